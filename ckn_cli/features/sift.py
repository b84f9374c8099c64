"""Dense SIFT: eight planes of oriented gradient, pooled into bins that neighbouring descriptors share."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEP = 8  # pixels between descriptors, and the size of their bins
BINS = 4
ORIENTATIONS = 8
WIDTH = BINS * BINS * ORIENTATIONS
KNOTS = np.linspace(-np.pi, np.pi, ORIENTATIONS + 1, dtype=np.float32)
TRIANGLE = (STEP - np.abs(np.arange(-STEP, STEP, dtype=np.float32))) / STEP**2  # a bin's weights along one side
WINDOW_SIGMA = 2.0  # in bins
CLIP = 0.2
MIN_NORM = 0.3  # of a descriptor of grey levels 0..255; below it a patch is flat, and its descriptor fades to zero
MIN_SUM = 3.0  # the same for RootSIFT; a lone straight edge sums to about this


def dense_sift(grey: np.ndarray) -> np.ndarray:
    """(height, width) grey levels -> (height // STEP, width // STEP, WIDTH) descriptors that cover the picture.

    A descriptor's axes are (bin row, bin column, orientation). As in VLFeat's fast mode, the Gaussian window is
    constant within a bin.
    """
    height, width = grey.shape
    bins = _bins(grey.astype(np.float32, copy=False))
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


def _bins(grey: np.ndarray) -> np.ndarray:
    """(bin rows, bin columns, ORIENTATIONS): the gradients' lengths, split between the two nearest orientations.

    That split is a triangle over the angle, and a triangle is the second difference of ramps max(angle, knot).
    Pooling is linear, so the ramps, which are cheap, are pooled, and the differences are taken on the small result.
    """
    dy, dx = (slope[_pixels(len(grey))] for slope in np.gradient(grey))
    length, turned = np.sqrt(dx * dx + dy * dy), np.arctan2(dy, dx)
    turned *= length
    ramp = np.empty_like(length)
    under_bins = sliding_window_view(ramp, len(TRIANGLE), axis=0)[::STEP]
    pooled = np.empty((len(KNOTS), *under_bins.shape[:2]), np.float32)
    for knot, out in zip(KNOTS, pooled, strict=True):
        np.maximum(np.multiply(length, knot, out=ramp), turned, out=ramp)
        np.matmul(under_bins, TRIANGLE, out=out)
    bins = np.tensordot(pooled @ _pooling(grey.shape[1]), _differences(), axes=(0, 0))
    return np.maximum(bins, 0, out=bins)


def _pixels(length: int) -> np.ndarray:
    """The pixels under all bins along one side. The picture's edge is continued past its border."""
    first_centre = (length % STEP + STEP) // 2
    return (first_centre - STEP * (BINS + 1) // 2 + np.arange(STEP * (length // STEP + BINS))).clip(0, length - 1)


@cache
def _pooling(length: int) -> np.ndarray:
    """(length, n_bins): each pixel's weight in each bin."""
    under_bins = sliding_window_view(_pixels(length), len(TRIANGLE))[::STEP]
    weights = np.zeros((length, len(under_bins)), np.float32)
    np.add.at(weights, (under_bins, np.arange(len(under_bins))[:, None]), np.broadcast_to(TRIANGLE, under_bins.shape))
    return weights


@cache
def _differences() -> np.ndarray:
    """(n_knots, ORIENTATIONS): from ramps to orientations, starting with the one that points right."""
    inner = np.diff(np.eye(len(KNOTS)), n=2) / (KNOTS[1] - KNOTS[0])
    # The last ramp is the length times pi; what the others leave of the length points left, where angles wrap.
    left = np.eye(len(KNOTS))[-1] / np.pi - inner.sum(axis=1)
    return np.roll(np.column_stack([left, inner]), ORIENTATIONS // 2, axis=1).astype(np.float32)


@cache
def _window() -> np.ndarray:
    """(WIDTH,): the Gaussian window's mean over each bin."""
    distances = (np.arange(BINS) - (BINS - 1) / 2)[:, None] + np.arange(1 - STEP, STEP) / STEP
    means = np.exp(-0.5 * (distances / WINDOW_SIGMA) ** 2).mean(axis=1)
    return np.outer(means, means).repeat(ORIENTATIONS).astype(np.float32)
