"""Which photos each SVM learns from, and which are held out."""

from typing import NamedTuple

import numpy as np

UNKNOWN = -1  # in a truth matrix, beside 1 and 0: the photo counts neither for the label nor against it
N_FOLDS = 5


class Task(NamedTuple):
    """One SVM's training photos."""

    rows: np.ndarray  # in rising order
    positive: np.ndarray  # one bool per row


def make_tasks(truth: np.ndarray, rows: np.ndarray, ensemble: int, negatives: float, seed: int) -> list[list[Task]]:
    """Each label's SVMs: one on all `rows`, or `ensemble` on all positives and a draw of the negatives."""
    tasks = []
    for label, column in enumerate(np.ascontiguousarray(truth[rows].T)):
        if not ensemble:
            known = column != UNKNOWN
            tasks.append([Task(rows if known.all() else rows[known], column[known] == 1)])
            continue
        present, absent = np.flatnonzero(column == 1), np.flatnonzero(column == 0)
        rng = np.random.default_rng([seed, label])
        count = min(len(absent), max(1, round(negatives * len(present))))
        draws = [np.sort(np.append(present, rng.choice(absent, count, replace=False))) for _ in range(ensemble)]
        tasks.append([Task(rows[draw], column[draw] == 1) for draw in draws])
    return tasks


def deal(truth: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """The rows, shuffled and then grouped by each photo's rarest label, so that any even stride is a fair sample."""
    rows = np.random.default_rng(seed).permutation(rows)
    present = truth[rows] == 1
    by_rarity = np.argsort(present.sum(axis=0), kind="stable")
    return rows[np.argsort(present[:, by_rarity].argmax(axis=1), kind="stable")]


def make_folds(truth: np.ndarray, rows: np.ndarray, seed: int) -> list[np.ndarray]:
    """Cut `rows` into up to five folds, with the photos of rare labels spread over them."""
    dealt = deal(truth, rows, seed)
    return [np.sort(dealt[first::N_FOLDS]) for first in range(min(N_FOLDS, len(rows)))]


def sample_rows(truth: np.ndarray, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """At most `count` of the rows, with the labels in proportion."""
    if count >= len(rows):
        return rows
    return np.sort(deal(truth, rows, seed)[np.arange(count) * len(rows) // count])
