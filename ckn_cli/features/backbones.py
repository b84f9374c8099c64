"""What all pretrained networks offer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from ckn_cli.features.pooling import overlaps
from ckn_cli.grid import Grid

CLASS_TOKEN_BLOCKS = 4  # the last blocks, whose class tokens describe the whole photo


class Outputs(NamedTuple):
    cells: np.ndarray  # (n, the cells of all grids, n_features)
    whole: np.ndarray | None = None  # (n, width)
    tokens: np.ndarray | None = None  # (n, rows, cols, width)
    regions: np.ndarray | None = None  # (n, 1, n_regions, width)


class Backbone(Protocol):
    """A network, known in outline until `load` reads its weights."""

    usual_size: int
    patch: int  # the input's side must be a multiple of this
    n_parameters: int
    cpu_pass: int  # how many inputs of 224 pixels a side a core passes fastest together
    has_whole: bool
    has_tokens: bool
    mean: Sequence[float]  # of each colour, from 0 to 1
    std: Sequence[float]
    resampling: Image.Resampling
    hub_file: tuple[str, str] | None  # the repository and file of the pretrained weights

    def load(self, weights: Path, size: int, device: str) -> None: ...

    def forward(self, inputs: np.ndarray, grids: Sequence[Grid]) -> Outputs:
        """inputs: (n, size, size, 3), standardised. Several threads call this at once."""


def mean_of_cells(sites: np.ndarray, grids: Sequence[Grid]) -> np.ndarray:
    """(n, rows, cols, n_features) -> (n, the cells of all grids, n_features). A site counts by the area it covers."""
    n, rows, cols, n_features = sites.shape
    shares = np.vstack([np.kron(overlaps(grid.rows, rows), overlaps(grid.cols, cols)) for grid in grids])
    return shares @ sites.reshape(n, rows * cols, n_features)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.vecdot(vectors, vectors))[..., None].clip(min=1e-12)


def side_by_side(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Several (n, width) descriptions of the whole photo as one, each of unit length."""
    return np.hstack([unit(vector) for vector in vectors])


def with_class_tokens(sites: np.ndarray, class_tokens: Sequence[np.ndarray], grids: Sequence[Grid]) -> Outputs:
    """The outputs of a transformer whose whole photo is its class tokens and its mean patch token."""
    return Outputs(mean_of_cells(sites, grids), side_by_side([*class_tokens, sites.mean(axis=(1, 2))]), sites)
