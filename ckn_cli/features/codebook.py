"""Visual words: learning them, and finding the nearest."""

import warnings

import numpy as np

from ckn_cli.resources import limited

ITERATIONS = 15


def learn_words(descriptors: np.ndarray, n_words: int, seed: int) -> np.ndarray:
    """(n_descriptors, width) -> (n_words, width), by k-means."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    # On one thread the sums keep their order, so the words are the same bit for bit at any --jobs.
    with limited(jobs=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # plain pictures have fewer distinct patches than words
        means = KMeans(n_words, init="random", n_init=1, max_iter=ITERATIONS, random_state=seed).fit(descriptors)
    return means.cluster_centers_.astype(np.float32)


def nearest_words(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """(..., width) descriptors -> (...) numbers of the nearest of the (n_words, width) words."""
    closeness = descriptors.reshape(-1, words.shape[1]) @ words.T
    closeness -= np.vecdot(words, words) / 2
    return closeness.argmax(axis=1).reshape(descriptors.shape[:-1])
