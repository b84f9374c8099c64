"""Deep features: cells pooled from one pass of a pretrained network, or cropped and passed one by one."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ckn_cli.artifacts.extractor_spec import ExtractorSpec, Recipe
from ckn_cli.artifacts.packing import Packing
from ckn_cli.artifacts.sources import REGIONS, TOKENS
from ckn_cli.errors import CknError
from ckn_cli.features.backbones import Backbone, Outputs, unit
from ckn_cli.features.base import Description
from ckn_cli.features.options import IMAGE_TEXT, NAMES, ExtractorOptions
from ckn_cli.features.pooling import cell_boxes
from ckn_cli.features.transformers import dinov2
from ckn_cli.features.transformers.siglip import ImageTower
from ckn_cli.features.weights import loading, weights_file, with_weights
from ckn_cli.grid import Grid
from ckn_cli.resources import block_rows, budget, limited, require_memory, spans, thread_map

DEVICE_PASS, USUAL_PIXELS = 64, 224**2  # inputs of one forward pass, if they have so many pixels
PASS_PHOTOS = 32  # for each core, between two waits for all of them
BYTES_PER_PIXEL = 1000  # activations of the hungriest named backbone, VGG-16, in float32
PACKED_BYTES, REGION_BYTES = 80_000, 20_000  # for a photo's tokens and regions together, and for the regions


def open_backbone(features: str, own_weights: str | None) -> Backbone:
    """A user's own weights for DINOv2 go to timm, which knows the many forms that they come in."""
    if features in IMAGE_TEXT:
        return ImageTower(features)
    if features in dinov2.WIDTHS and not own_weights:
        return dinov2.Dinov2(features)
    from ckn_cli.features.timm_networks import TimmNetwork

    return TimmNetwork(features)


def create_spec(options: ExtractorOptions) -> ExtractorSpec:
    backbone, cells = open_backbone(options.features, options.weights), options.cells or "pooled"
    if options.photo_features and not backbone.has_whole:
        raise CknError(f"{options.features} has no whole-photo token for --photo-features")
    has_tokens = backbone.has_tokens and cells == "pooled"
    if options.tokens and not has_tokens:
        raise CknError("--tokens is for a transformer with pooled cells")
    size = options.input_size or backbone.usual_size
    if options.input_size and size % backbone.patch:  # the network would leave out the photo's last rows and columns
        raise CknError(f"--input-size must be a multiple of {backbone.patch} for {options.features}, not {size}")
    recipe = Recipe(
        options.features,
        photo_features=backbone.has_whole and options.photo_features is not False,
        cells=cells,
        input_size=size,
        tokens=has_tokens and options.tokens is not False,
    )
    return ExtractorSpec(with_weights(recipe, backbone.hub_file, options.weights))


class DeepFeatures:
    """Photos are squeezed to a square, so that the network's map covers the whole photo."""

    def __init__(self, spec: ExtractorSpec, grids: Sequence[Grid], device: str, weights: Path | None = None) -> None:
        self.recipe, self.grids = spec.recipe, grids
        self.backbone = open_backbone(self.recipe.features, self.recipe.weights)
        self.size, self.cropped = self.recipe.input_size or self.backbone.usual_size, self.recipe.cells == "cropped"
        # The named backbones stay far inside float16's range; nothing is known of other weights.
        self.stored_dtype = np.float16 if self.recipe.features in NAMES and not self.recipe.weights else np.float32
        # Each photo is shown whole, or cell by cell, or both.
        self.views: list[tuple[float, ...]] = [box for grid in grids if self.cropped for box in cell_boxes(grid)]
        if self.recipe.photo_features or not self.cropped:
            self.views.append((0, 0, 1, 1))
        self.side = self.size * (max(map(max, grids)) if self.cropped else 1)
        self._plan_memory(on_cpu=device.partition(":")[0] == "cpu")
        path = weights_file(self.recipe, self.backbone.hub_file, weights)
        with loading(path, self.recipe.features):
            self.backbone.load(path, self.size, device)
        self.mean, self.std = 255 * np.array([self.backbone.mean, self.backbone.std], np.float32)

    def _plan_memory(self, on_cpu: bool) -> None:
        weights, one_input = 8 * self.backbone.n_parameters, BYTES_PER_PIXEL * self.size**2
        require_memory(weights + one_input, f"{self.recipe.features} at input size {self.size}")
        fitting = (budget().memory - weights) // one_input
        # On a CPU, each core runs passes of its own: cores that share a pass would wait for one another.
        self.pass_size = max(
            1, min((self.backbone.cpu_pass if on_cpu else DEVICE_PASS) * USUAL_PIXELS // self.size**2, fitting)
        )
        self.workers = min(budget().jobs, fitting // self.pass_size) if on_cpu else 1
        self.batch = min(
            self.workers * max(PASS_PHOTOS, 4 * self.pass_size), block_rows(3 * self.size**2 * len(self.views))
        )

    def prepare(self, image: Image.Image) -> np.ndarray:
        """(n_views, size, size, 3) pixels."""
        boxes = np.array(self.views, float) * np.tile(image.size, 2)
        return np.array([image.resize((self.size, self.size), self.backbone.resampling, tuple(box)) for box in boxes])

    def describe(self, prepared: Sequence[np.ndarray]) -> list[Description]:
        inputs = np.concatenate(prepared)
        passes = [inputs[span] for span in spans(len(inputs), self.pass_size)]
        try:
            with limited(self.workers if len(passes) > 1 else None):
                views = [view for found in thread_map(self._forward, passes) for view in found]
        except (RuntimeError, AssertionError, AttributeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise CknError(f"{self.recipe.features} fails at input size {self.size}: {cause}") from error
        ends, descriptions = np.cumsum([grid.n_cells for grid in self.grids]), []
        for start in range(0, len(views), len(self.views)):
            own = views[start : start + len(self.views)]
            cells = np.split(np.concatenate([view.cells[0] for view in own]), ends)[:-1]
            descriptions.append(own[-1]._replace(cells=cells))
        return descriptions

    def _forward(self, pixels: np.ndarray) -> list[Description]:
        """A description of each (size, size, 3) input, with the cells of all grids in one array."""
        outputs = self.backbone.forward((pixels - self.mean) / self.std, [Grid(1, 1)] if self.cropped else self.grids)
        cells, whole = outputs.cells.astype(self.stored_dtype), outputs.whole if self.recipe.photo_features else None
        wholes = [None] * len(cells) if whole is None else whole.astype(self.stored_dtype)
        return [Description([cells[row]], wholes[row], self._packed(outputs, row)) for row in range(len(cells))]

    def _packed(self, outputs: Outputs, row: int) -> dict[str, tuple[Packing, np.ndarray]]:
        packed = {}
        if self.recipe.tokens and outputs.regions is not None:
            packed[REGIONS] = _pack(outputs.regions[row], REGION_BYTES)
        if self.recipe.tokens and outputs.tokens is not None:
            packed[TOKENS] = _pack(outputs.tokens[row], PACKED_BYTES - sum(len(data) for _, data in packed.values()))
        return packed


def _pack(sites: np.ndarray, n_bytes: int) -> tuple[Packing, np.ndarray]:
    """sites: (rows, cols, width)."""
    packing = Packing.within(n_bytes, *sites.shape)
    return packing, packing.pack(unit(sites.reshape(-1, sites.shape[2])))
