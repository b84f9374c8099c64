"""The choices that define an extraction."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from ckn_cli.errors import CknError
from ckn_cli.grid import Grid

DEFAULT_FEATURES = "bow-color"
FEATURES_FOR_NAMES = "siglip2-base"
DEFAULT_GRID = Grid(4, 5)
BAGS = ("bow", "bow-color")
BACKBONES = {
    "vgg16": "vgg16.tv_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "dinov2-base": "vit_base_patch14_dinov2.lvd142m",
}
IMAGE_TEXT = {"siglip2-base": "google/siglip2-base-patch16-224"}
NAMES = (*BAGS, *BACKBONES, *IMAGE_TEXT)
TIMM_PREFIX = "timm:"
CELL_MODES = ("pooled", "cropped")
INPUT_SIZES = range(32, 2049)
DEEP_ONLY = ("cells", "input_size", "tokens", "weights")


def parse_features(text: str) -> str:
    """One extractor's name, or several joined by +."""
    names = [name.strip() for name in text.split("+")]
    for name in names:
        if name not in NAMES and not (name.startswith(TIMM_PREFIX) and name != TIMM_PREFIX):
            raise CknError(f"{name!r} is not an extractor. Choose {', '.join(NAMES)} or {TIMM_PREFIX}NAME")
        if names.count(name) > 1:
            raise CknError(f"{text} names {name} twice")
    return "+".join(names)


@dataclass(frozen=True)
class ExtractorOptions:
    """The options of `ckn extract` of the same names. None leaves the choice to the extractor.

    In an experiment, `features` may also name a user's own files.
    """

    features: str = DEFAULT_FEATURES
    photo_features: bool | None = None
    cells: str | None = None
    input_size: int | None = None
    tokens: bool | None = None
    weights: str | None = None
    codebook: int | None = None  # in an experiment, the seed of a bag of words

    def __post_init__(self) -> None:
        if self.cells not in (None, *CELL_MODES):
            raise CknError(f"cells are {' or '.join(CELL_MODES)}, not {self.cells!r}")
        if self.input_size is not None and self.input_size not in INPUT_SIZES:
            raise CknError(f"--input-size must be from {INPUT_SIZES[0]} to {INPUT_SIZES[-1]}, not {self.input_size}")

    def by_source(self) -> list["ExtractorOptions"]:
        """The options of each extractor that `features` names."""
        names = parse_features(self.features).split("+")
        deep = [name for name in names if name not in BAGS]
        if "bow" in names and self.photo_features:
            raise CknError("bow has no description of the whole photo for --photo-features")
        for option in DEEP_ONLY:
            if not deep and getattr(self, option) is not None:
                raise CknError(f"--{option.replace('_', '-')} is for deep features, not for {self.features}")
        if self.weights and len(deep) > 1:
            raise CknError("--weights is for one network. Extract each one alone, and join them with `ckn merge`")
        return [
            replace(self, features=name) if name in deep else ExtractorOptions(name, self.photo_features)
            for name in names
        ]


class Shard(NamedTuple):
    """The `number`th of `total` consecutive runs of a list of photos, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})/(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise CknError(f"{text!r} is not a shard. Write I/N with I from 1 to N, such as 1/4")
        return cls(int(match[1]), int(match[2]))

    def span(self, n_photos: int) -> slice:
        if self.total > n_photos:
            raise CknError(f"{n_photos} photos cannot fill {self.total} shards")
        return slice((self.number - 1) * n_photos // self.total, self.number * n_photos // self.total)
