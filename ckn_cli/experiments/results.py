"""Each cell's predictions and figures, from the cache."""

import statistics
from dataclasses import dataclass, replace

import numpy as np

from ckn_cli.artifacts.enriched import enrich_predictions
from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.experiments.datasets import table_of
from ckn_cli.experiments.definition import BOX_METRICS
from ckn_cli.experiments.plan import PREDICTIONS, Plan, Record
from ckn_cli.experiments.table_cells import Cell
from ckn_cli.labels import LabelTable
from ckn_cli.labels.objects import Annotations, read_objects
from ckn_cli.labels.table_enrichment import Method
from ckn_cli.metrics.annotation import evaluate
from ckn_cli.metrics.detection import score_boxes
from ckn_cli.model.boxes import blind_boxes
from ckn_cli.model.decisions import with_top

NONE = "-"  # in a table, for what is not there


@dataclass(frozen=True)
class Result:
    cell: Cell
    figures: dict[str, float]  # empty if the cell is not finished
    chosen: dict[str, object]  # the settings that training ended with


@dataclass(frozen=True)
class Repeats:
    """The results of cells that differ only in their seed."""

    results: list[Result]

    @property
    def cell(self) -> Cell:
        return self.results[0].cell

    def values(self, metric: str) -> list[float]:
        """One for each seed, or none if a seed lacks it."""
        values = [result.figures[metric] for result in self.results if metric in result.figures]
        return values if len(values) == len(self.results) else []

    def mean(self, metric: str) -> float | None:
        """Rounded as it is printed, so that a verdict agrees with the table."""
        return round(statistics.fmean(values), 2) if (values := self.values(metric)) else None

    def text(self, metric: str) -> str:
        values = self.values(metric)
        if len(values) > 1:
            return f"{self.mean(metric):.2f} ± {statistics.stdev(values):.2f}"
        return NONE if not values else str(values[0]) if isinstance(values[0], int) else f"{values[0]:.2f}"


def predictions_of(plan: Plan, cell: Cell) -> Predictions:
    predictions, rule, dataset = Predictions.load(plan.place(cell.fit) / PREDICTIONS), cell.rule, plan.dataset
    if rule.top != "thresholds":
        record = plan.record(cell.fit) if rule.balance else None
        predictions = with_top(predictions, rule.top, np.array(record.thresholds, np.float32) if record else None)
    if rule.late and dataset.reference:
        reference = table_of([dataset.splits[dataset.reference]])
        predictions = enrich_predictions(predictions, Method(reference, rule.late, 1, 0))[0]
    return predictions


def _score(predictions: Predictions, truth: LabelTable, objects: Annotations | None) -> dict[str, float]:
    """Papers differ on which labels mean precision is taken over, so two further readings are given."""
    evaluation = evaluate(predictions, truth)
    figures = dict(evaluation.overall)
    for name, count in ("precision_declared", "predicted"), ("precision_found", "correct"):
        precisions = [label["precision"] for label in evaluation.per_label.values() if label[count]]
        figures[name] = sum(precisions) / max(len(precisions), 1)
    if objects:
        if predictions.boxes is None and predictions.sizes is not None:
            predictions = replace(predictions, boxes=blind_boxes(predictions.sizes, len(predictions.labels)))
        means = score_boxes(predictions, evaluation.aligned, truth, objects).mean
        figures |= {name: means[overlap] for name, overlap in BOX_METRICS.items()}
    return figures


def collect(plan: Plan) -> list[Result]:
    """A result for each cell, finished or not."""
    results, objects = [], read_objects(plan.dataset.boxes) if plan.dataset.boxes else None
    for cell in plan.cells:
        record = plan.record(cell.fit) or Record([], {})
        figures = dict(record.figures)
        if PREDICTIONS in record.files:
            figures |= _score(
                replace(predictions_of(plan, cell), name="a cell"), plan.dataset.truth(cell.fit.draw), objects
            )
        results.append(Result(cell, figures, record.chosen))
    return results
