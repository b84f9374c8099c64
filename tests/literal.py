"""The paper's equations as written: slow, wide and obvious. P is (T, n_directions, n_cells, n_cells)."""

import numpy as np


def cell_kernel_recursion(S, P, gamma):
    """Eq. (2) between the cells of two photos."""
    K = S
    for layer in P:
        K = S + gamma * sum(P_c @ K @ P_c.T for P_c in layer)
    return K


def cell_maps(phi0, P, gamma):
    """Eq. (3). phi0: (..., n_cells, width)."""
    phi = phi0
    for layer in P:
        phi = np.concatenate([phi0] + [np.sqrt(gamma) * P_c @ phi for P_c in layer], axis=-1)
    return phi


def photo_gram(phi0, P, gamma, mask=None, layout=0.0):
    """Eqs. (6) and (7), with a weight per cell and the maps of cells in the same place side by side."""
    phi = cell_maps(phi0, P, gamma)
    pooled = phi.sum(axis=1) if mask is None else np.einsum("i,pif->pf", mask, phi)
    placed = phi.reshape(len(phi), -1)
    return pooled @ pooled.T + layout * placed @ placed.T


def tensor_product(cells):
    return np.einsum("...a,...b->...ab", cells, cells).reshape(*cells.shape[:-1], -1)


def unary(counts):
    return (counts[..., None] > np.arange(counts.max())).reshape(*counts.shape[:-1], -1).astype(float)


def gaussian_map(cells, width):
    """An exact map of the rbf kernel, for these cells only."""
    flat = cells.reshape(-1, cells.shape[-1])
    values, vectors = np.linalg.eigh(np.exp(-((flat[:, None] - flat) ** 2).sum(axis=2) / width))
    return (vectors * np.sqrt(values.clip(0))).reshape(*cells.shape[:2], -1)
