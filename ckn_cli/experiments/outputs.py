"""The files that an experiment ends with."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from ckn_cli.artifacts.container import Artifact
from ckn_cli.errors import CknError
from ckn_cli.experiments.definition import MEASURES
from ckn_cli.experiments.latex import as_latex
from ckn_cli.experiments.plan import Plan
from ckn_cli.experiments.published import Figures
from ckn_cli.experiments.results import Result, collect, predictions_of
from ckn_cli.experiments.table_cells import as_text, given_keys
from ckn_cli.experiments.tables import Table, make_table
from ckn_cli.files.locks import taking_turns
from ckn_cli.files.outputs import check_folder, check_output, protect, write_text
from ckn_cli.files.provenance import is_untouched_artifact
from ckn_cli.files.text import defuse
from ckn_cli.metrics.annotation import METRICS

CHOSEN = (
    "variant",
    "kernel",
    "outer",
    "outer_gamma",
    "pooling",
    "loss",
    "C",
    "photo_weight",
    "source_weights",
    "heads",
    "enrich",
    "enrich_as",
)
GALLERY_CELLS = 3
TABLE_FILES = ("results.csv", "table.txt", "table.tex", "report.html")
WRITTEN_AS = "run_file"  # the setting in which a cell's predictions record their own name


def check_outputs(folder: Path, inputs: Sequence[Path] = ()) -> None:
    check_folder(folder / "predictions")
    for name in TABLE_FILES:
        check_output(folder / name, inputs)


def write_outputs(plan: Plan, published: Figures, folder: Path) -> Table:
    check_outputs(folder)
    with taking_turns(folder / "results.csv"):
        results, files = collect(plan), _file_names(plan)
        table = make_table(plan, results, published)
        scored = {file: result for file, result in zip(files, results, strict=True) if "f1" in result.figures}
        for file, result in scored.items():
            predictions = predictions_of(plan, result.cell)
            (folder / file).parent.mkdir(exist_ok=True)
            protect(folder / file)
            replace(predictions, settings={**predictions.settings, WRITTEN_AS: file}).save(folder / file)
        write_text(folder / "results.csv", _csv(plan, results, published, files))
        write_text(folder / "table.txt", as_plain_text(table))
        write_text(folder / "table.tex", as_latex(table))
        _write_page(plan, table, list(scored.values()), folder / "report.html")
        for path in folder.glob("predictions/*.npz"):
            if (file := f"predictions/{path.name}") not in scored and _is_written_as(path, file):
                path.unlink()
    return table


def _is_written_as(path: Path, file: str) -> bool:
    """Whether a run wrote these predictions under this name, and nobody has changed them."""
    try:
        return is_untouched_artifact(path) and Artifact(path).settings.get(WRITTEN_AS) == file
    except CknError:
        return False


def _file_names(plan: Plan) -> list[str]:
    """For each cell's predictions. The number keeps apart the names that differ only in punctuation."""
    words = [re.sub(r"[^\w.]+", "-", " ".join(map(cell.text, plan.keys)), flags=re.ASCII) for cell in plan.cells]
    return [f"predictions/{number:03}-{word.strip('-')[:100]}.npz" for number, word in enumerate(words, 1)]


def _csv(plan: Plan, results: Sequence[Result], published: Figures, files: Sequence[str]) -> str:
    keys = list(dict.fromkeys([*plan.keys, *given_keys(plan.cells)]))
    rows = []
    for result, file in zip(results, files, strict=True):
        cell, figures = result.cell, result.figures
        theirs = published.of(cell) if published.data == plan.dataset.name else {}
        row = {"data": plan.dataset.name} | {key: cell.text(key) for key in keys}
        for name in MEASURES:
            # A cell's own `steps` setting, where it has one, is also the number that was taken.
            row[name] = as_text(round(figures[name], 4)) if name in figures else row.get(name, "")
        row |= {f"paper_{name}": theirs.get(name, "") for name in MEASURES}
        row |= {f"chosen_{key}": "" if key in cell.values else as_text(result.chosen.get(key)) for key in CHOSEN}
        row["predictions"] = file if "f1" in figures else ""
        rows.append(row | {"cache_key": plan.place(cell.fit).name, "status": "done" if figures else "unfinished"})
    columns = [column for column in rows[0] if column in METRICS or any(row[column] for row in rows)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *([defuse(row[key]) for key in columns] for row in rows)])
    return text.getvalue()


def as_plain_text(table: Table) -> str:
    body = tabulate(table.rows, table.header, "simple", colalign=table.alignment, disable_numparse=True)
    notes = [textwrap.fill(note, 110, break_on_hyphens=False) for note in table.notes]
    return "\n".join([table.caption, "", body, "", *notes, ""])


def _write_page(plan: Plan, table: Table, scored: Sequence[Result], path: Path) -> None:
    """The table, over a gallery of the cells with the best `mf_concept`."""
    from ckn_cli.report.page import write_report

    shown = [result for result in scored if result.cell.fit.draw is None]  # the others have test photos of their own
    best = sorted(shown, key=lambda result: -result.figures["mf_concept"])[:GALLERY_CELLS]
    systems = {plan.name(result.cell): predictions_of(plan, result.cell) for result in best}
    tables = [(table.caption, table.header, table.rows)]
    write_report(path, systems, plan.dataset.truth(), title=table.caption, tables=tables, notes=table.notes)
