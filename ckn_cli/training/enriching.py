"""Enrichment by the model: its own beliefs fill in what the labels leave open, as soft targets, and it trains again.

This extends the second paper's rule. Each fold's beliefs come from heads that never saw the fold's labels, so the
held-out photos still judge honestly, and by their given labels alone.
"""

from collections.abc import Sequence

import numpy as np

from ckn_cli.collection.collection import Collection
from ckn_cli.collection.folds import UNKNOWN, as_targets
from ckn_cli.heads.lessons import Learner
from ckn_cli.model.omissions import if_not_given
from ckn_cli.selection.blend import choose_blend
from ckn_cli.selection.reasons import choose
from ckn_cli.settings.request import Request
from ckn_cli.training.calibrating import calibrate
from ckn_cli.training.heads import Heads, asked_for, fold_lessons, fold_scores

GAIN = 0.1  # points of held-out mAP that a round must add
MAX_ROUNDS = 3
BORROWED_EXAMPLES = 5  # a label expected on this many photos has half of its own rate of omission


def enriched(
    pool: Collection,
    folds: Sequence[np.ndarray],
    heads: Heads,
    incomplete: np.ndarray,
    request: Request,
    reasons: list[str],
) -> Heads:
    """The heads after as many rounds as held-out photos favour. `incomplete` marks photos that may lack labels."""
    what = "the omitted labels" if incomplete.any() else "unlabelled photos"
    tries = {"0 rounds": heads}
    figures = {"0 rounds": heads.held_out.mean_precision()}
    for number in range(1, (MAX_ROUNDS if incomplete.any() else 1) + 1):
        text, best = f"{number} round{'s' * (number > 1)}", max(figures.values())
        tries[text] = heads = _round(pool, folds, heads, incomplete, request)
        figures[text] = heads.held_out.mean_precision()
        if figures[text] < best + GAIN:
            break
    return tries[choose(reasons, f"learning from {what},", figures, GAIN)]


def _round(
    pool: Collection, folds: Sequence[np.ndarray], heads: Heads, incomplete: np.ndarray, request: Request
) -> Heads:
    everyone, given = np.arange(len(pool)), as_targets(pool.truth)
    calibrated = calibrate(pool, heads.held_out, incomplete)
    targets = []
    for number in range(len(folds)):
        raw = sum(heads.blend.weights[h] * heads.fitted[h].scores(number, everyone) for h in heads.blend.used)
        beliefs = calibrated.calibration(raw + heads.blend.offsets)
        rates = _rates(pool.truth[incomplete], beliefs[incomplete]) if calibrated.rates is None else calibrated.rates
        own = np.where(pool.truth == UNKNOWN, beliefs, given)
        own = np.where(incomplete[:, None] & (pool.truth == 0), if_not_given(beliefs, rates), own)
        targets.append(np.where((pool.truth == 1).any(axis=0), own, given))
    lessons = fold_lessons(pool, folds, targets)
    learners: list[Learner] = [heads.learners[h] for h in heads.blend.used]
    fitted = [learner.fit(lessons) for learner in learners]
    scores = [fold_scores(own, folds) for own in fitted]

    return Heads(learners, fitted, *choose_blend(learners, heads.held_out, scores, asked_for(learners, request), None))


def _rates(truth: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """The share of each label's photos that were given it, if the beliefs are right."""
    given, expected = (truth == 1).sum(axis=0), beliefs.sum(axis=0)
    shared = given.sum() / max(expected.sum(), 1)
    return ((given + BORROWED_EXAMPLES * shared) / (expected + BORROWED_EXAMPLES)).clip(0.02, 1)
