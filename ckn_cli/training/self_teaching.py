"""Labels with hardly any example start from their names, and attention learns them on the user's own photos."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ckn_cli.collection.collection import Collection
from ckn_cli.heads.attention import AttentionHead, Parameters
from ckn_cli.heads.attention_fitting import AttentionLearner
from ckn_cli.heads.lessons import Lesson
from ckn_cli.heads.names import NamesHead
from ckn_cli.heads.names_fitting import NamesLearner
from ckn_cli.model.calibration import Calibration
from ckn_cli.model.logistic import sigmoid
from ckn_cli.model.model import Model

SHARPENING = 1.5  # of the names' logits, as targets
ATTENTION_SHARE, HALF_SHARE_PHOTOS = 0.65, 100  # of the score, with endless photos; and how many give half of that
THRESHOLD = 0.4
MAX_EXAMPLES, MIN_TRUST = 2, 0.9  # so few examples cannot calibrate a label, so a name that agrees with them teaches it
MIN_MODEL_TRUST = 0.5


def left_to_names(collection: Collection, names: NamesLearner, model_trust: float) -> np.ndarray:
    """The listed labels that have no example or, if there are unlabelled photos to learn on, too few.

    All have too few if the held-out photos cannot tell the model from chance, which flattens its probabilities.
    """
    n_examples = (collection.truth == 1).sum(axis=0)
    too_few = (n_examples <= MAX_EXAMPLES) | (model_trust < MIN_MODEL_TRUST)
    hardly_any = too_few & (names.trust >= MIN_TRUST) & (collection.unlabelled is not None)
    return np.flatnonzero(collection.described & ((n_examples == 0) | hardly_any))


def self_taught(
    model: Model, columns: np.ndarray, truth: np.ndarray, names: NamesLearner, learners: Sequence[AttentionLearner]
) -> Model:
    """The model, in which these labels now rest on names and on attention that has learned from them.

    A name's score is absolute, so a keyword that fits no photo is taught as absent from all of them.
    """
    n_images, heads, weights = len(names.scores), list(model.heads), model.head_weights.copy()
    weights[:, columns] = 0
    lesson = Lesson(
        np.arange(n_images), np.maximum(sigmoid(SHARPENING * names.scores[:, columns]), truth[:, columns] == 1)
    )
    share = ATTENTION_SHARE * n_images / (n_images + HALF_SHARE_PHOTOS) if learners else 0.0
    teachers: list[AttentionLearner | NamesLearner] = [*learners, names]
    for learner in teachers:
        place = next((p for p, head in enumerate(heads) if _is_of(head, learner)), len(heads))
        if place == len(heads):
            heads.append(_untaught(learner, len(model.labels)))
            weights = np.vstack([weights, np.zeros(len(model.labels), np.float32)])
        head = heads[place]
        if isinstance(learner, AttentionLearner) and isinstance(head, AttentionHead):
            own = replace(learner, directions=learner.directions[:, columns], context=head.context)
            heads[place] = head.with_labels(columns, own.fit_each([lesson])[0])
            weights[place, columns] = share / len(learners) / SHARPENING
        else:
            weights[place, columns] = 1 - share
    offsets, thresholds = model.head_offsets.copy(), model.thresholds.copy()
    offsets[columns], thresholds[columns] = 0, THRESHOLD
    calibration = (model.calibration or Calibration.straight(1.0, offsets * 0)).straight_for(columns)
    return replace(
        model, heads=heads, head_weights=weights, head_offsets=offsets, calibration=calibration, thresholds=thresholds
    )


def _is_of(head: object, learner: AttentionLearner | NamesLearner) -> bool:
    if isinstance(learner, NamesLearner):
        return isinstance(head, NamesHead)
    return isinstance(head, AttentionHead) and head.tokens is learner.token_map


def _untaught(learner: AttentionLearner | NamesLearner, n_labels: int) -> AttentionHead | NamesHead:
    if isinstance(learner, NamesLearner):
        return learner.head
    n_types = learner.context.n_types if learner.context else 0
    shapes = (len(learner.directions), n_labels), n_labels, (n_types, n_labels)
    return learner.head(Parameters(*(np.zeros(shape, np.float32) for shape in shapes)))
