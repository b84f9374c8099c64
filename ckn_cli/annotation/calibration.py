"""Turns SVM scores into probabilities that can be compared across labels, and gives each label a threshold.

Everything is fitted on out-of-fold scores. A curve shared by all labels, which knows how common each one is, comes
first; a label departs from it only as far as its own photos justify, so rare labels borrow strength from the rest.
A second curve lets the labels inform each other, through the sets of labels that training photos have.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ckn_cli.annotation.logistic import fit_logistic, sigmoid
from ckn_cli.metrics.ranking import average_precision
from ckn_cli.resources import block_rows, spans

log = logging.getLogger(__name__)

SHRINKAGE = np.array([10.0, 4.0])  # the penalties on a label's own slope and offset
SHARED_PENALTY = 0.1
SHARED_NEGATIVES = 100_000  # a sample of this many stands for them all
MIN_SLOPE = 0.1
FLOORS = np.array([[MIN_SLOPE], [0]])  # of a curve's first two weights: more evidence never lowers a probability
MAX_LABEL_SETS = 8192
SET_GAIN = 0.1  # points of out-of-fold mAP that label sets must add, besides two standard errors
MIN_THRESHOLD = 0.03  # or a label that cannot be learned would be declared everywhere
RARE = 0.01  # the share of photos at which a threshold is halfway down


@dataclass(frozen=True)
class Calibration:
    priors: np.ndarray  # (n_labels,): the share of photos with each label
    centres: np.ndarray  # (n_labels,), of the raw scores
    spreads: np.ndarray
    curve: np.ndarray  # (3, n_labels): the weights of `_terms`
    thresholds: np.ndarray  # (n_labels,)
    label_sets: np.ndarray | None = None  # (n_sets, n_labels), bool
    set_counts: np.ndarray | None = None  # (n_sets,)
    set_curve: np.ndarray | None = None  # (4, n_labels): the weights of `_set_terms`

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities from raw scores, both (n_images, n_labels)."""
        logits = _apply(self.curve, self._terms(scores))
        if self.set_curve is not None:
            logits = _apply(self.set_curve, self._set_terms(logits))
        return sigmoid(logits).astype(np.float32)

    def _terms(self, scores: np.ndarray) -> list[np.ndarray]:
        """The score, and how unusual it is for its label: a rare label's scores barely leave -1."""
        return [scores, np.arcsinh((scores - self.centres) / self.spreads)]

    def _set_terms(self, logits: np.ndarray, truth: np.ndarray | None = None) -> list[np.ndarray]:
        """The logit, the label's support among likely label sets, and the photo's expected number of labels.

        With `truth`, these are training photos, and each is left out of the sets.
        """
        assert self.label_sets is not None and self.set_counts is not None
        sets, support = self.label_sets.astype(np.float32), np.empty(logits.shape, np.float32)
        evidence = (logits - np.log(self.priors) / 2).astype(np.float32)
        for span in spans(len(logits), block_rows(16 * len(sets))):
            counts = self.set_counts
            if truth is not None:
                own = truth[span].astype(np.float32)
                counts = counts - (2 * own @ sets.T == own.sum(axis=1)[:, None] + sets.sum(axis=1))
            fit = evidence[span] @ sets.T + np.where(counts > 0, np.log(np.maximum(counts, 1)), np.float32(-1e6))
            likelihood = np.exp(np.maximum(fit - fit.max(axis=1, keepdims=True), -60))
            support[span] = likelihood @ sets / likelihood.sum(axis=1, keepdims=True)
        total = np.log(sigmoid(logits).sum(axis=1, keepdims=True) + 0.05)
        return [logits, np.log((support + 1e-4) / (1.001 - support)), np.broadcast_to(total, logits.shape)]

    @classmethod
    def fit(
        cls, scores: np.ndarray, truth: np.ndarray, usable: np.ndarray, known: np.ndarray, shares: np.ndarray
    ) -> "Calibration":
        """Fit on out-of-fold `scores` with their `truth`, where `usable`; each is (n_images, n_labels).

        `known` is the truth of all fully labelled training photos, these among them. A label that none of them
        has gets the shared curve, its share of all training photos from `shares`, and a typical threshold.
        """
        unseen = ~known.any(axis=0)
        priors = (np.where(unseen, shares * len(known), known.sum(axis=0)) + 0.5) / (len(known) + 1)
        centres = np.median(scores, axis=0)
        own, usable = np.where(usable, scores - centres, 0), usable & ~unseen
        plain = cls(priors, centres, own.std(axis=0) + np.float32(1e-3), np.zeros(0), np.zeros(0))
        curve = _fit_curve(plain._terms(scores), truth, usable, priors)
        curve[:2] = np.maximum(curve[:2], FLOORS)
        constant = np.ptp(scores, axis=0) == 0  # on every photo, or on none
        curve[:, constant] = 0
        curve[2, constant] = np.log(priors / (1 - priors))[constant]
        best = replace(plain, curve=curve)
        logits = _apply(curve, best._terms(scores))

        linked = replace(best, **_label_sets(known, priors))
        terms = linked._set_terms(logits, truth)
        set_curve = _fit_curve(terms, truth, usable, priors)
        set_curve[:2] = np.maximum(set_curve[:2], FLOORS)
        set_curve[:, constant | unseen] = [[1], [0], [0], [0]]
        linked_logits, judged = _apply(set_curve, terms), (truth & usable).any(axis=0)
        before, after = (100 * average_precision(truth, z)[judged] for z in (logits, linked_logits))
        gains = after - before
        helps = len(gains) > 1 and gains.mean() > max(SET_GAIN, 2 * gains.std(ddof=1) / len(gains) ** 0.5)
        if helps:
            best, logits = replace(linked, set_curve=set_curve), linked_logits
            log.info("The labels' co-occurrence raises out-of-fold mAP from %.2f to %.2f.", before.mean(), after.mean())
        thresholds = _thresholds(sigmoid(logits), priors)
        thresholds[unseen] = np.median(thresholds if unseen.all() else thresholds[~unseen])
        return replace(best, thresholds=np.where(constant, 0.5, thresholds).astype(np.float32))


def _apply(curve: np.ndarray, terms: list[np.ndarray]) -> np.ndarray:
    return sum((weights * term for weights, term in zip(curve, terms, strict=False)), curve[-1])


def _fit_curve(terms: list[np.ndarray], truth: np.ndarray, usable: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Each label's weight on each term, then its offset: (n_terms + 1, n_labels)."""
    odds = np.log(priors / (1 - priors))
    commonness = odds - odds.mean()
    negatives = usable & ~truth
    rate = min(1, SHARED_NEGATIVES / max(negatives.sum(), 1))
    rows, labels = np.nonzero((usable & truth) | (negatives & (np.random.default_rng(0).random(truth.shape) < rate)))
    y = truth[rows, labels]
    X = np.array([term[rows, labels] for term in terms] + [np.ones(len(y))])
    X = np.vstack([X, X * commonness[labels]])
    # The fit starts from, and with few photos stays near, a logit equal to the first term.
    shared = fit_logistic(X[None], y[None], np.where(y, 1, 1 / rate)[None], X[:1], np.full(len(X), SHARED_PENALTY))[0]
    curve = shared[: len(X) // 2, None] + shared[len(X) // 2 :, None] * commonness
    curve[0] += 1

    logits = np.ascontiguousarray(_apply(curve, terms).T)
    for span in spans(len(logits), max(1, 50_000 // len(truth))):
        z = logits[span]
        X = np.stack([z / 2 + 1, np.ones(z.shape)], axis=1)  # the slope turns about a logit of -2
        slope, offset = fit_logistic(X, truth.T[span], usable.T[span], z, SHRINKAGE).T
        curve[:, span] *= np.maximum(1 + slope / 2, MIN_SLOPE)
        curve[-1, span] += slope + offset
    return curve


def _label_sets(known: np.ndarray, priors: np.ndarray) -> dict:
    """The distinct sets of labels and their counts. Past the limit, the frequent ones and those of rare labels."""
    packed, counts = np.unique(np.packbits(known, axis=1), axis=0, return_counts=True)
    sets = np.unpackbits(packed, axis=1, count=known.shape[1]).astype(bool)
    keep = np.argsort(np.where(sets, priors, 1).min(axis=1) / counts, kind="stable")[:MAX_LABEL_SETS]
    return {"label_sets": sets[keep], "set_counts": counts[keep].astype(np.float32)}


def _thresholds(probabilities: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Thresholds from the best F1 that each label can expect, if the probabilities are right.

    Half of that F1 is best over endlessly many photos. In a real batch a rare label has a photo or two, and
    missing those costs more than a false alarm, so its threshold slides down to a fifth.
    """
    ranked = -np.sort(-probabilities, axis=0)
    expected = 2 * ranked.cumsum(axis=0) / (np.arange(1, len(ranked) + 1)[:, None] + ranked.sum(axis=0))
    return np.maximum((0.2 + 0.3 * priors / (priors + RARE)) * expected.max(axis=0), MIN_THRESHOLD)
