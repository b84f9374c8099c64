"""Held-out training photos, and the score by which they judge."""

import math
from dataclasses import dataclass

import numpy as np

from ckn_cli.learning.collection import Collection
from ckn_cli.learning.enriching import training_truth
from ckn_cli.learning.settings import Settings
from ckn_cli.learning.tasks import Task, make_folds, make_tasks
from ckn_cli.metrics.ranking import average_precision

FEW_MEMBERS = 3
TIE_BREAK = 1e-3  # points of mAP per unit of hinge loss


@dataclass(frozen=True)
class Split:
    tasks: list[list[Task]]  # by label
    held_out: np.ndarray

    def thinned(self) -> "Split":
        """A few SVMs of each ensemble. Over all labels, that is a large enough sample to compare or to step by."""
        return Split([members[:FEW_MEMBERS] for members in self.tasks], self.held_out)


def make_split(collection: Collection, settings: Settings, held_out: np.ndarray | None = None) -> Split:
    """The SVMs' tasks on all photos but these and their copies."""
    held_out = np.zeros(0, int) if held_out is None else held_out
    truth = training_truth(collection, settings, held_out)
    rows = np.flatnonzero(~np.isin(collection.cells.originals, collection.cells.originals[held_out]))
    return Split(make_tasks(truth, rows, settings.ensemble, settings.negatives, settings.seed), held_out)


def make_splits(collection: Collection, settings: Settings, enough: float = math.inf) -> list[Split]:
    """Up to five folds of the reference photos: as many as hold out `enough` photos between them."""
    reference, originals = collection.reference, collection.cells.originals[collection.reference]
    distinct = reference[np.sort(np.unique(originals, return_index=True)[1])]
    folds = make_folds(collection.truth, distinct, settings.seed)
    folds = [reference[np.isin(originals, collection.cells.originals[fold])] for fold in folds]
    count = math.ceil(min(len(folds), enough / len(folds[0])))
    return [make_split(collection, settings, fold) for fold in folds[:count]]


def held_out_score(truth: np.ndarray, splits: list[Split], scores: list[np.ndarray]) -> float:
    """Per-label mAP. Between rankings that are equally good, the one with wider margins is a hair ahead."""
    present = truth[np.concatenate([split.held_out for split in splits])] == 1
    precisions = 100 * average_precision(present, np.vstack(scores))[present.any(axis=0)]
    hinge = np.maximum(0, 1 - np.where(present, 1, -1) * np.vstack(scores)).mean()
    return float((precisions.mean() if len(precisions) else 0) - TIE_BREAK * hinge)
