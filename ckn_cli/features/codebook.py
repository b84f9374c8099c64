"""Visual words: learning them, and finding the nearest."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ckn_cli.resources import limited

ITERATIONS = 15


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


def nearest_words(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """(..., width) descriptors -> (...) numbers of the nearest of the (n_words, width) words."""
    closeness = descriptors.reshape(-1, words.shape[1]) @ words.T
    closeness -= np.vecdot(words, words) / 2
    return closeness.argmax(axis=1).reshape(descriptors.shape[:-1])
