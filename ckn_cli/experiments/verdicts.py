"""How cells compare: with one another, and with the published figures."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from ckn_cli.experiments.definition import Gain
from ckn_cli.experiments.plan import Plan
from ckn_cli.experiments.published import Figures
from ckn_cli.experiments.results import NONE, Repeats, Result
from ckn_cli.experiments.table_cells import Values, as_text

NAMED_CELLS = 10  # that fall short. More are only counted

Pair = tuple[Result, Result]


def comparison_rows(plan: Plan, groups: list[Repeats], keys: list[str]) -> list[list[str]]:
    """Among finished pairs that differ only in the variant, the percentage in which `a` is not worse than `b`."""
    runs: dict[tuple[str, ...], dict[str, Repeats]] = defaultdict(dict)
    for group in groups:
        if all(map(group.values, plan.experiment.table.metrics)):
            runs[tuple(group.cell.text(key) for key in keys if key != "variant")][group.cell.text("variant")] = group
    rows = []
    for comparison in plan.experiment.table.comparisons:
        pairs = [
            (run[comparison.a], run[comparison.b]) for run in runs.values() if {comparison.a, comparison.b} <= {*run}
        ]
        shares = [
            f"{100 * statistics.fmean((a.mean(m) or 0) >= (b.mean(m) or 0) for a, b in pairs):.1f}" if pairs else NONE
            for m in plan.experiment.table.metrics
        ]
        rows.append([f"{comparison.a} vs. {comparison.b}", str(len(pairs)), *shares])
    return rows


def gain_rows(plan: Plan, results: Sequence[Result]) -> tuple[list[str], list[list[str]]]:
    """The headings of the names, and a row for each gain and each choice of the settings that the table shows."""
    layout, rows = plan.experiment.table, []
    finished = [result for result in results if set(layout.metrics) <= set(result.figures)]
    for gain in layout.gains:
        by_row = defaultdict(list)
        for pair in _pairs(gain, finished, plan.keys):
            by_row[tuple(pair[0].cell.text(key) or NONE for key in layout.show)].append(pair)
        name = " over ".join(" ".join(map(as_text, side.values())) for side in (gain.of, gain.over))
        for names, pairs in by_row.items():
            moved = f"{sum(bool(ours.figures.get('steps')) for ours, _ in pairs)} of {len(pairs)}"
            rows.append([name, *names, moved, *(_interval(pairs, metric) for metric in layout.metrics)])
        if not by_row:
            rows.append([name, *[NONE] * len(layout.show), "no pair", *[NONE] * len(layout.metrics)])
    return ["gain", *layout.show, "learned a context"], rows


def _pairs(gain: Gain, results: Sequence[Result], keys: Sequence[str]) -> list[Pair]:
    """Cells of the gain's two sides that agree in every other setting."""
    others = [key for key in keys if key not in gain.of | gain.over]

    def side(settings: Values) -> list[tuple[tuple[str, ...], Result]]:
        wanted = {key: [value] for key, value in settings.items()}
        return [(tuple(map(result.cell.text, others)), result) for result in results if result.cell.matches(wanted)]

    return [(ours, theirs) for key, ours in side(gain.of) for other, theirs in side(gain.over) if key == other]


def _interval(pairs: Sequence[Pair], metric: str) -> str:
    """The cells of one seed share their photos, so each seed is one observation."""
    from scipy.special import stdtrit

    by_seed = defaultdict(list)
    for ours, theirs in pairs:
        by_seed[ours.cell.fit.request.seed].append(ours.figures[metric] - theirs.figures[metric])
    gains = [statistics.fmean(own) for own in by_seed.values()]
    mean = statistics.fmean(gains)
    if len(gains) == 1:
        return f"{mean:+z.1f}"
    reach = stdtrit(len(gains) - 1, 0.975) * statistics.stdev(gains) / len(gains) ** 0.5
    return f"{mean:+z.1f} ({mean - reach:z.1f} to {mean + reach:z.1f})"


def against_published(plan: Plan, groups: list[Repeats], keys: list[str], published: Figures) -> list[str]:
    """How many cells reach the paper's figures, and which do not."""
    targets = plan.experiment.published.targets if plan.experiment.published else []
    judged = [
        (group, theirs) for group in groups if targets and set(targets) <= set(theirs := published.of(group.cell))
    ]
    finished = [(group, theirs) for group, theirs in judged if all(map(group.values, targets))]
    if not finished:
        return []
    misses = [[m for m in targets if (group.mean(m) or 0) < float(theirs[m])] for group, theirs in finished]
    headings = [plan.experiment.table.metrics[metric] for metric in targets]
    notes = [f"{misses.count([])} of {len(judged)} cells are at or above the paper's {', '.join(headings)}."]
    if len(targets) > 1:
        counts = (sum(metric not in missed for missed in misses) for metric in targets)
        notes.append(f"One at a time: {', '.join(f'{h} {n}' for h, n in zip(headings, counts, strict=True))}.")
    short = []
    for (group, theirs), missed in zip(finished, misses, strict=True):
        if gaps := ", ".join(f"{group.mean(metric):g} against {theirs[metric]}" for metric in missed):
            short.append(f"{plan.name(group.cell, keys)} ({gaps})")
    return notes + [f"These fall short: {'; '.join(short)}."] * (0 < len(short) <= NAMED_CELLS)
