"""Boxes for labels that were learned without any: left, top, right and bottom edges, in upright pixels."""

import numpy as np

from ckn_cli.data.grid import Grid
from ckn_cli.resources import block_rows, spans

LEVEL = 0.6  # of the way from the map's floor to its peak
POINTS = 32  # per side of a map, between which the evidence is interpolated


def blind_boxes(sizes: np.ndarray, n_labels: int) -> np.ndarray:
    """The whole photo for every label, (n_images, n_labels, 4)."""
    boxes = np.zeros((len(sizes), n_labels, 4), np.float32)
    boxes[:, :, 2:] = sizes[:, None]
    return boxes


def _interpolation(n_cells: int) -> np.ndarray:
    """The matrix that spreads a value per cell linearly over a whole number of points per cell."""
    n_points = n_cells * -(-POINTS // n_cells)
    places = (np.arange(n_points) + 0.5) * n_cells / n_points - 0.5
    return np.column_stack([np.interp(places, np.arange(n_cells), unit) for unit in np.eye(n_cells)]).astype(np.float32)


def evidence_boxes(shares: np.ndarray, grid: Grid, sizes: np.ndarray) -> np.ndarray:
    """The box around the connected region of each peak. shares: (n_images, n_labels, n_cells)."""
    maps = shares.reshape(-1, *grid).astype(np.float32)
    down, across = _interpolation(grid.rows), _interpolation(grid.cols)
    blocks = spans(len(maps), block_rows(16 * len(down) * len(across)))
    unit_boxes = np.vstack([_peak_boxes(down @ maps[span] @ across.T) for span in blocks])
    return (unit_boxes.reshape(*shares.shape[:2], 4) * np.tile(sizes, 2)[:, None]).astype(np.float32)


def _peak_boxes(maps: np.ndarray) -> np.ndarray:
    """Boxes as shares of the width and height. maps: (n_maps, height, width)."""
    from scipy import ndimage

    flat = maps.reshape(len(maps), -1)
    peak, lowest = flat.max(axis=1), flat.min(axis=1)
    floor = np.where(peak > 0, np.minimum(0, peak), lowest)
    high = maps >= np.minimum(floor + LEVEL * (peak - floor), peak - 1e-5 * np.abs(peak))[:, None, None]
    within_a_map = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    regions = ndimage.label(high, within_a_map)[0]
    inside = regions == regions.reshape(flat.shape)[np.arange(len(flat)), flat.argmax(axis=1), None, None]
    lines = inside.any(axis=1), inside.any(axis=2)
    first = [line.argmax(axis=1) / line.shape[1] for line in lines]
    last = [1 - line[:, ::-1].argmax(axis=1) / line.shape[1] for line in lines]
    return np.column_stack(first + last)
