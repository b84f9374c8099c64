"""Visual words: learning them, and finding the nearest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ckn_cli.resources import limited

ITERATIONS = 15
SEARCH_AXES = 64


@contextmanager
def fitting() -> Iterator[None]:
    """Run scikit-learn on one thread, where sums keep their order and so give the same bits at any --jobs."""
    from sklearn.exceptions import ConvergenceWarning

    with limited(jobs=1), warnings.catch_warnings():
        # A fixed number of iterations is enough, and plain pictures have fewer distinct patches than words.
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def learn_words(descriptors: np.ndarray, n_words: int, seed: int) -> np.ndarray:
    """(n_descriptors, width) -> (n_words, width), by k-means."""
    from sklearn.cluster import KMeans

    enough = np.resize(descriptors, (max(len(descriptors), n_words), descriptors.shape[1]))
    with fitting():
        means = KMeans(n_words, init="random", n_init=1, max_iter=ITERATIONS, random_state=seed).fit(enough)
    return means.cluster_centers_.astype(np.float32)


class Codebook:
    """Finds the nearest word along the leading principal axes of the words.

    SIFT words hardly differ along the other axes, so leaving those out halves the work and only decides near ties.
    """

    def __init__(self, words: np.ndarray) -> None:
        """`words`: (n_words, width)."""
        self.n_words, mean = len(words), words.mean(axis=0)
        with limited(jobs=1):
            self.axes = np.linalg.eigh(np.cov(words.T)).eigenvectors[:, -SEARCH_AXES:].astype(np.float32)
            self.words = (words - mean) @ self.axes
            # Along the axes that are left out, a descriptor is taken to lie at the words' mean.
            self.offsets = self.words @ (mean @ self.axes) + np.vecdot(words - mean, words - mean) / 2

    def nearest(self, descriptors: np.ndarray) -> np.ndarray:
        """(..., width) descriptors -> (...) numbers of their words."""
        closeness = descriptors.reshape(-1, len(self.axes)) @ self.axes @ self.words.T
        closeness -= self.offsets
        return closeness.argmax(axis=1).reshape(descriptors.shape[:-1])
