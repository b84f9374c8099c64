"""An experiment's table and its notes, as plain text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckn_cli import __version__
from ckn_cli.experiments.plan import Plan
from ckn_cli.experiments.published import Figures
from ckn_cli.experiments.results import NONE, Repeats, Result
from ckn_cli.experiments.table_cells import given_keys
from ckn_cli.experiments.verdicts import against_published, comparison_rows, gain_rows

UNRANKED = ("relative_error", "steps", "seconds", "seconds_per_step")


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    n_names: int  # the columns that name a row, before its figures
    notes: list[str]
    ranked: tuple[int, ...] = ()  # the columns in which a higher figure is a better one

    @property
    def alignment(self) -> list[str]:
        return ["left" if column < self.n_names else "right" for column in range(len(self.header))]

    def best(self) -> set[tuple[int, int]]:
        """The row and column of each highest figure, as printed, where there are several to compare."""
        best = set()
        for column in self.ranked:
            texts = enumerate(cells[column].partition(" ")[0] for cells in self.rows)
            figures = {row: float(text) for row, text in texts if text.replace(".", "", 1).isdecimal()}
            if len(figures) > 1:
                best |= {(row, column) for row, figure in figures.items() if figure == max(figures.values())}
        return best


def make_table(plan: Plan, results: Sequence[Result], published: Figures) -> Table:
    experiment, keys = plan.experiment, [key for key in plan.keys if key != "seed"] or ["features"]
    by_name = defaultdict(list)
    for result in results:
        by_name[tuple(map(result.cell.text, keys))].append(result)
    groups = [Repeats(members) for members in by_name.values()]
    metrics, comparable = experiment.table.metrics, published.data == plan.dataset.name
    beside: list[list[str]] = []
    if experiment.table.gains:
        header, rows = gain_rows(plan, results)
    elif experiment.table.comparisons:
        header, rows = ["comparison", "runs"], comparison_rows(plan, groups, keys)
        beside = [[f"{x:.1f}" for x in comparison.published] for comparison in experiment.table.comparisons]
    else:
        header = list(keys)
        rows = [[group.cell.text(key) or NONE for key in keys] + list(map(group.text, metrics)) for group in groups]
        found = [published.of(group.cell) for group in groups]
        beside = [[figures.get(metric, NONE) for metric in metrics] if figures else [] for figures in found]
        for method in published.methods if comparable else ():
            names = [method.settings.get(key, NONE) for key in keys]
            rows.append(names + [method.figures.get(metric, NONE) for metric in metrics])
            beside.append([])
    n_names, header = len(header), [*header, *metrics.values()]
    notes = against_published(plan, groups, keys, published) if comparable else []
    if any(beside):
        header.append(f"paper's {'/'.join(metrics.values())}" + ("" if comparable else f" on {published.data}"))
        rows = [[*row, "/".join(figures) or NONE] for row, figures in zip(rows, beside, strict=True)]
    if published.data and not comparable:
        notes.append(f"The published figures are for {published.data}, so ours cannot be judged against them.")
    notes += [*experiment.notes, *_provenance(plan, groups)]
    columns = () if experiment.table.comparisons or experiment.table.gains else enumerate(metrics, n_names)
    ranked = tuple(column for column, metric in columns if metric not in UNRANKED)
    return Table(f"{experiment.title}, on {plan.dataset.name}", header, rows, n_names, notes, ranked)


def _provenance(plan: Plan, groups: list[Repeats]) -> list[str]:
    notes = []
    if unfinished := sum(not result.figures for group in groups for result in group.results):
        notes.append(f"{unfinished} of {len(plan.cells)} cells are not finished.")
    if (n_seeds := max(len(group.results) for group in groups)) > 1:
        gain = f"A gain is the mean over {n_seeds} seeds, with its 95% interval by Student's t."
        figure = f"A figure with ± is the mean and the standard deviation over {n_seeds} seeds."
        notes.append(gain if plan.experiment.table.gains else figure)
    shared = [key for key in given_keys(plan.cells) if len({cell.text(key) for cell in plan.cells}) == 1]
    sizes = ", ".join(f"{name} {len(split.rows):,}" for name, split in plan.dataset.splits.items())
    return [*notes, f"All cells: {plan.name(plan.cells[0], shared)}. Photos: {sizes}. ckn {__version__}."]
