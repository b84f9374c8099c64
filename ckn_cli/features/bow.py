"""Bags of visual words: `bow`, the paper's, and `bow-color`."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ckn_cli.data.feature_sets import ExtractorSpec
from ckn_cli.data.grid import Grid
from ckn_cli.features import sift
from ckn_cli.features.base import Description
from ckn_cli.features.cells import count_words
from ckn_cli.features.codebook import learn_words, nearest_words

WIDTH, HEIGHT = 500, 400
SIFT_WORDS = 500
SAMPLE_DESCRIPTORS = 50_000


def local_descriptors(image: Image.Image, name: str) -> dict[str, np.ndarray]:
    grey = image.convert("F").resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
    return {"sift": sift.dense_sift(np.asarray(grey))}


def sample_descriptors(image: Image.Image, name: str, n_photos: int, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    return {
        kind: rng.permutation(found.reshape(-1, found.shape[-1]))[: SAMPLE_DESCRIPTORS // n_photos].copy()
        for kind, found in local_descriptors(image, name).items()
    }


def learn_spec(name: str, samples: Sequence[dict[str, np.ndarray]], seed: int) -> ExtractorSpec:
    words = learn_words(np.concatenate([sample["sift"] for sample in samples]), SIFT_WORDS, seed)
    parts = [SIFT_WORDS] if name == "bow" else [SIFT_WORDS, 432]
    return ExtractorSpec({"features": name, "parts": parts, "seed": seed}, {"sift_words": words})


class BagOfWords:
    side = WIDTH
    batch = 64

    def __init__(self, spec: ExtractorSpec, grids: Sequence[Grid]) -> None:
        self.name, self.arrays, self.grids = spec.settings["features"], spec.arrays, grids

    def prepare(self, image: Image.Image) -> Description:
        maps = [(nearest_words(local_descriptors(image, self.name)["sift"], self.arrays["sift_words"]), SIFT_WORDS)]
        if self.name != "bow":
            hsv = np.asarray(image.resize((160, 128), Image.Resampling.BILINEAR).convert("HSV")).astype(int)
            maps.append((hsv[..., 0] * 12 // 256 * 36 + hsv[..., 1] * 6 // 256 * 6 + hsv[..., 2] * 6 // 256, 432))
        return Description(
            [np.hstack([count_words(*words, grid) for words in maps]).astype(np.uint16) for grid in self.grids], None
        )

    def describe(self, prepared: Sequence[Description]) -> list[Description]:
        return list(prepared)
