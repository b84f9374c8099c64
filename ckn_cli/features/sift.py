"""Dense SIFT: eight planes of oriented gradient, pooled into bins that neighbouring descriptors share."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEP = 8  # pixels between descriptors, and the size of their bins
BINS = 4
ORIENTATIONS = 8
WIDTH = BINS * BINS * ORIENTATIONS
WINDOW_SIGMA = 2.0  # in bins
CLIP = 0.2
MIN_NORM = 0.3  # of a descriptor of grey levels 0..255; below it a patch is flat, and its descriptor fades to zero
MIN_SUM = 3.0  # the same for RootSIFT; a lone straight edge sums to about this


def centres(length: int) -> np.ndarray:
    """The pixel at the centre of each descriptor, along a side of `length` pixels."""
    return (length % STEP + STEP) // 2 + STEP * np.arange(length // STEP)


def dense_sift(grey: np.ndarray) -> np.ndarray:
    """(height, width) grey levels -> (height // STEP, width // STEP, WIDTH) descriptors that cover the picture.

    A descriptor's axes are (bin row, bin column, orientation). As in VLFeat's fast mode, the Gaussian window is
    constant within a bin.
    """
    height, width = grey.shape
    planes = _orientation_planes(grey.astype(np.float32, copy=False))
    by_row = (_pooling(height) @ planes.reshape(height, -1)).reshape(-1, width, ORIENTATIONS)
    bins = _pooling(width) @ by_row
    rows, cols = height // STEP, width // STEP
    runs = sliding_window_view(bins.reshape(len(bins), -1), (BINS, BINS * ORIENTATIONS))[:, ::ORIENTATIONS]
    descriptors = runs.reshape(rows * cols, WIDTH) * _window()
    norms = _norms(descriptors)
    np.minimum(descriptors, CLIP * norms, out=descriptors)
    descriptors *= np.minimum(norms / MIN_NORM, 1) / np.maximum(_norms(descriptors), 1e-12)
    return descriptors.reshape(rows, cols, WIDTH)


def root_sift(descriptors: np.ndarray) -> np.ndarray:
    """Square roots of each descriptor's shares, so that distances are Hellinger's. Flat patches stay faint."""
    return np.sqrt(descriptors / np.maximum(descriptors.sum(axis=-1, keepdims=True), MIN_SUM))


def _norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))[:, None]


def _orientation_planes(grey: np.ndarray) -> np.ndarray:
    """(height * width, ORIENTATIONS): each gradient's length, split between the two nearest orientations."""
    dy, dx = (slope.ravel() for slope in np.gradient(grey))
    length = np.sqrt(dx * dx + dy * dy)
    angle = np.arctan2(dy, dx) * np.float32(ORIENTATIONS / (2 * np.pi))
    below = np.floor(angle)
    share_above = (angle - below) * length
    orientation = below.astype(np.int8)
    pixel = np.arange(0, grey.size * ORIENTATIONS, ORIENTATIONS)
    planes = np.zeros(grey.size * ORIENTATIONS, np.float32)
    planes[pixel + (orientation & ORIENTATIONS - 1)] = length - share_above
    planes[pixel + (orientation + 1 & ORIENTATIONS - 1)] = share_above
    return planes.reshape(-1, ORIENTATIONS)


@cache
def _pooling(length: int) -> np.ndarray:
    """(n_bins, length): each bin's triangular weights. The picture's edge is continued past its border."""
    bins = np.arange(length // STEP + BINS - 1)[:, None]
    offsets = np.arange(1 - STEP, STEP)
    pixels = centres(length)[0] - STEP * (BINS - 1) // 2 + STEP * bins + offsets
    weights = np.zeros((len(bins), length), np.float32)
    np.add.at(weights, (bins, pixels.clip(0, length - 1)), (STEP - np.abs(offsets)) / STEP**2)
    return weights


@cache
def _window() -> np.ndarray:
    """(WIDTH,): the Gaussian window's mean over each bin."""
    distances = (np.arange(BINS) - (BINS - 1) / 2)[:, None] + np.arange(1 - STEP, STEP) / STEP
    means = np.exp(-0.5 * (distances / WINDOW_SIGMA) ** 2).mean(axis=1)
    return np.outer(means, means).repeat(ORIENTATIONS).astype(np.float32)
