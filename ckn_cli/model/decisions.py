"""From a model and features to predictions."""

import math
from dataclasses import replace

import numpy as np

from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.errors import CknError
from ckn_cli.model import training_photos
from ckn_cli.model.boxes import blind_boxes
from ckn_cli.model.locating import locate
from ckn_cli.model.model import Model
from ckn_cli.resources import block_rows, require_memory, spans

BALANCE = 1.5  # of 1, 1.5, 2 and 3, the best for the harmonic mean of P and R on Corel5k's held-out photos


def check_rule(model: Model, top: int | None, threshold: float | None, balance: bool = False) -> None:
    """Refuse a rule that cannot be meant, before any work."""
    if threshold is not None and (top is not None or math.isnan(threshold)):
        raise CknError("give either --top or a number for --threshold")
    if balance and (top is None or not model.calibration):
        raise CknError("--balance needs --top, and a model that gives probabilities")
    from_0_to_1 = model.calibration or model.settings.get("combine") == "vote"
    if threshold is not None and from_0_to_1 and not 0 <= threshold < 1:
        hint = f" For {threshold:g}%, give {threshold / 100:g}" if 1 < threshold < 100 else ""
        raise CknError(f"{model.name} gives scores from 0 to 1, so --threshold must be at least 0 and below 1.{hint}")


def with_top(predictions: Predictions, count: int, thresholds: np.ndarray | None = None) -> Predictions:
    """Declare each photo's `count` best labels, by their scores, or by their scores over a power of `thresholds`.

    Among equals, the earlier label wins.
    """
    scores, decisions = predictions.scores, np.zeros(predictions.scores.shape, bool)
    for span in spans(len(scores), block_rows(16 * scores.shape[1])):
        merits = scores[span] if thresholds is None else scores[span] / thresholds**BALANCE
        np.put_along_axis(decisions[span], np.argsort(-merits, axis=1, kind="stable")[:, :count], True, axis=1)
    rule = f"top{count}" if thresholds is None else f"top{count}-balanced"
    return replace(predictions, decisions=decisions, settings=predictions.settings | {"decision": rule})


def annotate(
    model: Model,
    features: FeatureSet,
    top: int | None = None,
    threshold: float | None = None,
    boxes: str | None = None,
    balance: bool = False,
) -> Predictions:
    """Declare the `top` labels, those above one `threshold`, or by default those above their own thresholds.

    `boxes` is `blind` or `evidence`. With `balance`, the top labels are those that stand highest over their thresholds.
    """
    check_rule(model, top, threshold, balance)
    if boxes and features.sizes is None:
        raise CknError(f"boxes are in pixels, but {features.name} has no `sizes`: each photo's width and height")
    n_scores = len(features) * len(model.labels)
    require_memory(n_scores * (24 if boxes else 8), f"holding {n_scores:,} scores", "Raise --memory, or use shards")
    scores = model.scores(features)
    drawn, further = None, None
    if boxes == "evidence" and features.sizes is not None:
        drawn, further = locate(model, features, scores, features.sizes)
    elif boxes and features.sizes is not None:
        drawn = blind_boxes(features.sizes, len(model.labels))
    trained = {key: value for key, value in model.settings.items() if key not in ("history", "choices", "quality")}
    decision = "thresholds" if threshold is None else f"above{threshold:g}"
    predictions = Predictions(
        ids=features.ids,
        labels=model.labels,
        scores=scores,
        decisions=scores > (model.thresholds if threshold is None else threshold),
        boxes=drawn,
        sizes=features.sizes,
        settings={"decision": decision, "boxes": boxes, "grid": str(model.grid), "model": trained},
        further=further,
        identities=features.identities,
        trained_on=training_photos.among(features.fingerprints, model.training_set) if model.training_set else None,
    )
    return predictions if top is None else with_top(predictions, top, model.thresholds if balance else None)
