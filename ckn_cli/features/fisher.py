"""Fisher vectors: how a photo's local descriptors depart from a mixture of Gaussians."""

from typing import NamedTuple

import numpy as np

from ckn_cli.features.codebook import fitting

ITERATIONS = 12
MAX_SAMPLE = 20_000
MIN_VARIANCE = 1e-4
MIN_WEIGHT = 1e-4
MIN_LOG_RATIO = -30  # smaller posteriors would be subnormal numbers, which are slow


class Mixture(NamedTuple):
    """Gaussians with diagonal covariances, in the descriptors' leading principal axes."""

    axes: np.ndarray  # (width, n_axes)
    weights: np.ndarray  # (n_gaussians,)
    means: np.ndarray  # (n_gaussians, n_axes)
    variances: np.ndarray  # (n_gaussians, n_axes)


def learn_mixture(descriptors: np.ndarray, n_axes: int, n_gaussians: int, seed: int) -> Mixture:
    from sklearn.mixture import GaussianMixture

    sample = np.random.default_rng(seed).permutation(descriptors)[:MAX_SAMPLE].astype(np.float64)
    model = GaussianMixture(
        n_gaussians,
        covariance_type="diag",
        reg_covar=MIN_VARIANCE,
        max_iter=ITERATIONS,
        init_params="k-means++",
        random_state=seed,
    )
    with fitting():
        axes = np.linalg.eigh(np.cov(sample.T)).eigenvectors[:, -n_axes:]
        model.fit(sample @ axes)
    arrays = axes, np.maximum(model.weights_, MIN_WEIGHT), model.means_, model.covariances_
    return Mixture(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def fisher_vector(descriptors: np.ndarray, mixture: Mixture) -> np.ndarray:
    """(..., width) -> (2 * n_gaussians * n_axes,): the gradients by each Gaussian's mean and by its deviation.

    The entries get a signed square root, and then a mean square of 1.
    """
    axes, weights, means, variances = mixture
    points = descriptors.reshape(-1, len(axes)) @ axes
    moments = np.hstack([points, points**2])
    log_joint = np.hstack([means / variances, -0.5 / variances]) @ moments.T
    log_joint += (np.log(weights) - 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1))[:, None]
    log_joint -= log_joint.max(axis=0)
    posteriors = np.exp(log_joint.clip(min=MIN_LOG_RATIO, out=log_joint), out=log_joint)
    posteriors /= posteriors.sum(axis=0)
    counts = posteriors.sum(axis=1, keepdims=True)
    sums, squares = np.hsplit(posteriors @ moments, 2)
    by_mean = (sums - counts * means) / np.sqrt(variances)
    by_deviation = ((squares - 2 * means * sums + counts * means**2) / variances - counts) / 2**0.5
    vector = (np.hstack([by_mean, by_deviation]) / np.sqrt(weights)[:, None]).ravel()
    sizes = np.abs(vector)
    return np.copysign(np.sqrt(sizes / max(sizes.mean(), 1e-12)), vector)
