"""Held-out training photos, and the score by which they judge."""

import math
from dataclasses import dataclass

import numpy as np

from ckn_cli.learning.collection import Collection
from ckn_cli.learning.enriching import training_truth
from ckn_cli.learning.settings import Settings
from ckn_cli.learning.tasks import Task, make_folds, make_tasks
from ckn_cli.metrics.ranking import average_precision

TIE_BREAK = 1e-3  # points of mAP per unit of hinge loss


@dataclass(frozen=True)
class Split:
    tasks: list[list[Task]]  # by label
    held_out: np.ndarray


def make_split(collection: Collection, settings: Settings, held_out: np.ndarray | None = None) -> Split:
    """The SVMs' tasks on all photos but these."""
    held_out = np.zeros(0, int) if held_out is None else held_out
    truth = training_truth(collection, settings, held_out)
    rows = np.setdiff1d(np.arange(len(collection)), held_out)
    return Split(make_tasks(truth, rows, settings.ensemble, settings.negatives, settings.seed), held_out)


def make_splits(collection: Collection, settings: Settings, enough: float = math.inf) -> list[Split]:
    """Up to five folds of the reference photos: as many as hold out `enough` photos between them."""
    folds = make_folds(collection.truth, collection.reference, settings.seed)
    count = math.ceil(min(len(folds), enough / len(folds[0])))
    return [make_split(collection, settings, fold) for fold in folds[:count]]


def label_precisions(truth: np.ndarray, splits: list[Split], scores: list[np.ndarray]) -> np.ndarray:
    """The held-out average precision, in percent, of each label that occurs there."""
    present = truth[np.concatenate([split.held_out for split in splits])] == 1
    return 100 * average_precision(present, np.vstack(scores))[present.any(axis=0)]


def held_out_score(truth: np.ndarray, splits: list[Split], scores: list[np.ndarray]) -> float:
    """Per-label mAP. Between rankings that are equally good, the one with wider margins is a hair ahead."""
    present = truth[np.concatenate([split.held_out for split in splits])] == 1
    precisions = label_precisions(truth, splits, scores)
    hinge = np.maximum(0, 1 - np.where(present, 1, -1) * np.vstack(scores)).mean()
    return float((precisions.mean() if len(precisions) else 0) - TIE_BREAK * hinge)
