"""Writes generated features, in which each label adds its own pattern to a few cells of noise."""

from pathlib import Path

import click
import numpy as np

from ckn_cli.artifacts.blocks import BlockArray
from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.artifacts.packing import Packing
from ckn_cli.artifacts.sources import CELLS, TOKENS, Source
from ckn_cli.commands.options import GRID
from ckn_cli.features.backbones import unit
from ckn_cli.grid import Grid
from ckn_cli.labels import LabelTable, write_labels

PACKING = Packing.within(80_000, 14, 14, 768)
KINDS, MARKED = 20_000, 4  # of background tokens; and the tokens that each of a photo's labels tints


def _tokens(drawn: np.ndarray, n_labels: int, rng: np.random.Generator) -> BlockArray:
    """drawn: (n_images, per_photo) labels."""
    vectors = unit(np.random.default_rng(0).standard_normal((n_labels + KINDS, PACKING.width), np.float32))

    def photo(labels: np.ndarray) -> np.ndarray:
        tokens = vectors[n_labels + rng.integers(KINDS, size=PACKING.grid.n_cells)]
        tokens[rng.integers(len(tokens), size=(MARKED, len(labels)))] += 0.15 * vectors[labels]
        return PACKING.pack(unit(tokens))

    shape = len(drawn), PACKING.n_bytes
    return BlockArray(shape, np.dtype(np.uint8), lambda rows: np.array([photo(labels) for labels in drawn[rows]]))


@click.command()
@click.argument("stem", type=Path)
@click.argument("n_images", type=int)
@click.argument("grid", type=GRID)
@click.argument("width", type=int)
@click.argument("n_labels", type=int)
@click.argument("per_photo", type=int)
@click.argument("seed", type=int)
@click.option("--tokens", is_flag=True, help="Add 14x14 tokens, packed like a backbone's.")
def main(
    stem: Path, n_images: int, grid: Grid, width: int, n_labels: int, per_photo: int, seed: int, tokens: bool
) -> None:
    """Write STEM.npz and STEM.csv. The labels' patterns are the same for every seed."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    places = fixed.random((n_labels, grid.n_cells, 1)) < 0.25
    places[np.arange(n_labels), fixed.integers(grid.n_cells, size=n_labels)] = True
    patterns = (fixed.normal(size=(n_labels, 1, width)) * places).reshape(n_labels, -1)
    patterns *= 5 / np.linalg.norm(patterns, axis=1, keepdims=True)
    drawn = rng.integers(n_labels, size=(n_images, per_photo))

    def take(rows: np.ndarray) -> np.ndarray:  # each row is read once, in order
        noise = rng.standard_normal((len(rows), patterns.shape[1]), np.float32)
        for column in drawn[rows].T:
            noise += patterns[column]
        return np.maximum(noise, 0, out=noise).reshape(-1, grid.n_cells, width)

    ids = [f"{seed}/{row}.jpg" for row in range(n_images)]
    cells = BlockArray((n_images, grid.n_cells, width), np.dtype(np.float32), take)
    source = Source(grid, {CELLS: cells})
    if tokens:
        source = Source(grid, {CELLS: cells, TOKENS: _tokens(drawn, n_labels, rng)}, packings={TOKENS: PACKING})
    FeatureSet(ids, (source,)).save(stem.with_suffix(".npz"))
    write_labels(
        LabelTable(ids, [tuple(f"label{k}" for k in set(row)) for row in drawn.tolist()]), stem.with_suffix(".csv")
    )


if __name__ == "__main__":
    main()
