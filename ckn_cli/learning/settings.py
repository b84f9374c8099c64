"""What a user can set about training. None means that held-out training photos decide."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ckn_cli.errors import CknError

MAX_LAYERS = 64
MAX_ENSEMBLE = 1000

CHOICES = {
    "variant": ("cf", "handcrafted", "layerwise", "stationary", "classwise"),
    "kernel": ("linear", "poly", "hi", "rbf"),
    "outer": ("none", "rbf"),
    "pooling": ("sum", "layout", "attention"),
    "normalize": ("root", "unit", "standard", "none"),
    "loss": ("hinge", "squared"),
    "combine": ("mean", "vote"),
    "enrich_as": ("positive", "unknown"),
}
# The lowest and highest values of the numeric settings, both allowed.
RANGES = {
    "C": (1e-6, 1e6),
    "layers": (1, MAX_LAYERS),
    "steps": (0, 10_000),
    "learning_rate": (1e-6, 100),
    "photo_weight": (0, 1),
    "outer_gamma": (1e-3, 100),
    "ensemble": (0, MAX_ENSEMBLE),
    "negatives": (1e-3, 1e6),
    "tau": (0, 0.999),
    "seed": (0, 2**32 - 1),
}
WHOLE_NUMBERS = ("layers", "steps", "ensemble", "seed")


@dataclass(frozen=True)
class Settings:
    variant: str | None = None
    kernel: str | None = None
    outer: str | None = None
    outer_gamma: float | None = None
    C: float | None = None
    loss: str = "hinge"
    layers: int | None = None  # 3, or as many as a learned starting context has
    pooling: str | None = None
    photo_weight: float | None = None
    normalize: str | None = None
    steps: int | None = None
    until_settled: bool = False
    learning_rate: float = 0.5
    ensemble: int = 0
    negatives: float = 3
    combine: str = "mean"
    tau: float = 0.5
    calibrate: bool = True
    enrich: str | float = "none"  # or "auto", "per-label", or a sigma
    enrich_as: str | None = None
    exact: bool = False
    seed: int = 0

    @classmethod
    def recorded(cls, record: Mapping[str, Any]) -> "Settings":
        """The settings in a model's record. That counts the steps taken even where settling decided them."""
        given = {field.name: record[field.name] for field in fields(cls)}
        if given["until_settled"]:
            given["steps"] = None
        return cls(**given)

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in (*allowed, getattr(Settings, name)):
                raise CknError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        for name, (low, high) in RANGES.items():
            if getattr(self, name) is not None or getattr(Settings, name) is not None:
                number = checked_number(name, getattr(self, name), low, high, name in WHOLE_NUMBERS)
                object.__setattr__(self, name, int(number) if name in WHOLE_NUMBERS else number)
        for name in ("until_settled", "calibrate", "exact"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.enrich not in ("none", "auto", "per-label"):
            object.__setattr__(
                self, "enrich", checked_number("enrich (auto, per-label, none or a sigma)", self.enrich, 1e-6, 1)
            )
        if self.steps is not None and self.until_settled:
            raise CknError("--steps and --until-settled both say when to stop. Give one of them")
        if self.combine == "vote" and not self.ensemble:
            raise CknError("a vote needs an ensemble. Add --ensemble 10")
        if self.outer == "none" and self.outer_gamma is not None:
            raise CknError("--outer-gamma belongs to --outer rbf, not to --outer none")


def checked_number(name: str, value: object, low: float, high: float, whole: bool = False) -> float:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        number = math.nan
    if not low <= number <= high or (whole and number % 1):
        kind = "a whole number" if whole else "a number"
        raise CknError(f"{name} must be {kind} from {low:g} to {high:.10g}, not {value}")
    return number
