"""Groups of near-copies: re-saved, resized and burst photos, which must not vouch for one another."""

import numpy as np

from ckn_cli.artifacts.blocks import BlockArray
from ckn_cli.collection.folds import N_FOLDS
from ckn_cli.kernels.cell_kernels import signed_root
from ckn_cli.resources import block_rows, spans, thread_map

# Two photos are near-copies if the cosines of their features and of their thumbnails, about the collection's mean,
# reach any one of these pairs. A plain thumbnail, such as a dot in the sky, is like many others, so it needs support.
FEATURE_LIKENESS = 0.85
LIKENESS = np.array([(FEATURE_LIKENESS, -np.inf), (0.35, 0.75), (-np.inf, 0.93)])
# The share of that distance that is allowed, tried in turn until the groups leave enough to hold out.
TOLERANCES = (1, 0.3, 0.05, 1e-3)
OUTLINE_WIDTH, MIN_WIDTH = 256, 32  # narrower features are alike by chance, so only equal ones count
SMALL_GROUP = 0.1  # of the collection


def find_originals(cells: BlockArray, thumbnails: np.ndarray | None, truth: np.ndarray) -> np.ndarray:
    """For each photo, the first row of its group. A group is any chain of near-copies, of any size."""
    is_wide, nothing = cells.shape[1] * cells.shape[2] >= MIN_WIDTH, np.zeros((len(truth), 1), np.float32)
    outlines = _outline(cells) if is_wide else nothing
    small = nothing if thumbnails is None else _about_the_mean(thumbnails.astype(np.float32))
    flat = np.arange(len(truth))[:, None] if is_wide else cells.read().reshape(len(truth), -1)
    equal = first_rows(np.unique(flat, axis=0, return_inverse=True)[1].ravel())
    for tolerance in TOLERANCES:
        originals = _join_alike(equal, outlines, small, 1 - tolerance * (1 - LIKENESS))
        if _leaves_enough(originals, truth == 1):
            return originals
    return np.arange(len(truth))  # equal rows are then a common pattern, and not one photo


def first_rows(groups: np.ndarray) -> np.ndarray:
    """For each row, the first one with the same group number."""
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return first[group_of]


def _outline(cells: BlockArray) -> np.ndarray:
    """A short vector for each photo that keeps the angles between photos, cell by cell, roughly."""
    width = cells.shape[1] * cells.shape[2]
    rng = np.random.default_rng(0)
    order, signs = rng.permutation(width), rng.choice(np.array([-1, 1], np.float32), width)
    starts = np.unique(np.arange(OUTLINE_WIDTH) * width // OUTLINE_WIDTH)

    def outline(span: slice) -> np.ndarray:
        block = cells.take(np.arange(span.start, span.stop))
        flat = np.take(block.reshape(len(block), -1), order, axis=1).astype(np.result_type(block, np.float32))
        return np.add.reduceat(signed_root(flat) * signs, starts, axis=1)  # the root keeps large features in check

    outlines = thread_map(outline, spans(cells.shape[0], block_rows(64 * width)))
    return _about_the_mean(np.vstack(outlines).astype(float)).astype(np.float32)


def _about_the_mean(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors - vectors.mean(axis=0)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _join_alike(
    originals: np.ndarray, outlines: np.ndarray, thumbnails: np.ndarray, likeness: np.ndarray
) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_images = len(originals)
    for span in spans(n_images, block_rows(16 * n_images)):
        by_features, by_thumbnails = (vectors[span] @ vectors[: span.stop].T for vectors in (outlines, thumbnails))
        rows, others = np.nonzero((by_features >= likeness[0, 0]) | (by_thumbnails >= likeness[1, 1]))
        cosines = np.column_stack([by_features[rows, others], by_thumbnails[rows, others]])
        alike = np.any(np.all(cosines[:, None] >= likeness, axis=2), axis=1)
        rows, others = rows[alike], others[alike]
        pairs = originals[rows + span.start], originals[others]
        if (pairs[0] != pairs[1]).any():
            graph = coo_array((np.ones(len(rows), bool), pairs), shape=(n_images, n_images))
            originals = first_rows(connected_components(graph, directed=False)[1][originals])
    return originals


def _leaves_enough(originals: np.ndarray, present: np.ndarray) -> bool:
    """Whether the groups are of photos, and not of whole subjects, which could not be learned once held out.

    A group swallows a label if it is large and holds over a third of the label's photos. One long burst may do that.
    """
    sizes = np.bincount(originals)
    large = np.flatnonzero(sizes > max(SMALL_GROUP * len(originals), N_FOLDS))
    shares = np.array([present[originals == original].sum(axis=0) for original in large]).reshape(-1, present.shape[1])
    n_swallowing = (3 * shares > present.sum(axis=0)).any(axis=1).sum()
    return bool(np.count_nonzero(sizes) >= (4 * N_FOLDS if n_swallowing else 2) and n_swallowing <= 1)
