"""Fits SVMs on explicit maps, in time linear in the number of photos, for collections too large for a Gram matrix.

All labels share each pass over the maps, so the work is matrix products. SciPy's L-BFGS needs a gradient
everywhere, so the hinge's corner is rounded off.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from ckn_cli.kernels.cells import ERROR_SAMPLE, relative_error
from ckn_cli.kernels.engines import ExplicitMaps, root
from ckn_cli.kernels.photos import PhotoKernel
from ckn_cli.kernels.scorers import FoldedScorer, Scorer, dual_scorer
from ckn_cli.kernels.store import scratch_array
from ckn_cli.learning.machines import gram_rows
from ckn_cli.learning.tasks import Task
from ckn_cli.resources import block_rows, budget, progress, spans

log = logging.getLogger(__name__)

ROUNDING = 0.5  # the width of the hinge's rounded corner, which at 0.5 bends as the squared hinge does
CURVED_SHARE = 0.05  # about this share of the photos lies on that corner
MAX_ITERATIONS = 300
MAX_LANDMARKS = 5000


def fit_primal(
    kernel: PhotoKernel, task_sets: list[list[list[Task]]], C: float, loss: str, each: bool
) -> tuple[Scorer, list[np.ndarray]]:
    """Solve several sets of tasks on the same maps.

    Returns the scorer of the last set, with an output per label or per SVM if `each`, and every set's mean
    scores on all photos, (n_images, n_labels).
    """
    n_sets, n_labels, n_members = len(task_sets), len(task_sets[0]), len(task_sets[0][0])
    landmarks = None if kernel.explicit else _landmarks(kernel, task_sets[-1])
    scores, weights, biases = [], [], []
    for group, labels in enumerate(np.split(np.arange(n_labels), kernel.n_groups)):
        Z, penalty = (_maps(kernel, group), None) if landmarks is None else _similarities(kernel, group, landmarks)
        W, b = solve(Z, [task for tasks in task_sets for label in labels for task in tasks[label]], C, loss, penalty)
        W, b = W.reshape(n_sets, len(labels), n_members, -1), b.reshape(n_sets, len(labels), n_members)
        scores.append([Z @ W[k].mean(axis=1).T + b[k].mean(axis=1) for k in range(n_sets)])
        weights.append(W[-1].reshape(-1, Z.shape[1]) if each else W[-1].mean(axis=1))
        biases.append(b[-1].ravel() if each else b[-1].mean(axis=1))
    bias = np.concatenate(biases)
    if landmarks is None:
        scorer: Scorer = _folded(kernel, weights, bias)
    else:
        coefs = np.zeros((len(bias), kernel.n_images), np.float32)
        coefs[:, landmarks] = np.vstack(weights)
        scorer = dual_scorer(kernel, coefs, bias)
    return scorer, [np.hstack(columns) for columns in zip(*scores, strict=True)]


def _maps(kernel: PhotoKernel, group: int) -> np.ndarray:
    """The photos' explicit maps: R X, then the whole-photo features."""
    engine, whole = kernel.engine, kernel.whole
    assert isinstance(engine, ExplicitMaps)
    R = root(kernel.M[group]) * np.float32(kernel.cell_weight**0.5)
    width = len(R) * engine.cells.shape[2]
    Z = scratch_array((kernel.n_images, width + (whole.cells.shape[2] if whole else 0)))
    for span in spans(len(Z), block_rows(engine.cells[0].nbytes)):
        Z[span, :width] = engine.maps(R, span)
        if whole:
            Z[span, width:] = kernel.whole_weight**0.5 * whole.cells[span, 0]
    return Z


def _folded(kernel: PhotoKernel, weights: list[np.ndarray], bias: np.ndarray) -> FoldedScorer:
    """Turn each group's weights on its maps into weights on the cells."""
    n_features, on_cells, on_whole = kernel.engine.cells.shape[2], [], []
    for M, W in zip(kernel.M, weights, strict=True):
        R = root(M) * np.float32(kernel.cell_weight**0.5)
        on_cells.append(R.T @ W[:, : len(R) * n_features].reshape(len(W), len(R), n_features))
        on_whole.append(kernel.whole_weight**0.5 * W[:, len(R) * n_features :])
    scorer = FoldedScorer(bias, np.concatenate(on_cells))
    return replace(scorer, whole_weights=np.vstack(on_whole)) if kernel.whole else scorer


def _landmarks(kernel: PhotoKernel, tasks: list[list[Task]]) -> np.ndarray:
    """Photos that stand for the rest under a kernel with no explicit map. Those with rare labels are favoured."""
    chance = np.ones(kernel.n_images)
    for rows, positive in (members[0] for members in tasks):
        chance[rows[positive]] += kernel.n_images / len(tasks) / max(positive.sum(), 1)
    count = min(MAX_LANDMARKS, gram_rows())
    return np.sort(np.random.default_rng(0).choice(kernel.n_images, count, replace=False, p=chance / chance.sum()))


def _similarities(kernel: PhotoKernel, group: int, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K between all photos and the landmarks, and among the landmarks."""
    Z = scratch_array((kernel.n_images, len(landmarks)))
    for span in spans(len(Z), len(landmarks)):
        Z[span] = kernel.gram(group, np.arange(span.start, span.stop), landmarks)
    among = Z[landmarks]
    among[np.diag_indices(len(among))] *= 1.001  # photos may repeat
    among[np.diag_indices(len(among))] += 1e-3
    if group == 0:
        checked = np.delete(np.arange(len(Z)), landmarks)[:: 1 + len(Z) // ERROR_SAMPLE]
        mapped = solve_triangular(np.linalg.cholesky(among), Z[checked].T, lower=True)
        log.info(
            "Approximating the kernel on %d landmark photos. Its measured error between other photos is %.1f%%.",
            *(len(landmarks), 100 * relative_error(kernel.gram(0, checked), mapped.T @ mapped)),
        )
    return Z, among


def _whitener(Z: np.ndarray, mean: np.ndarray, C: float, penalty: np.ndarray | None) -> np.ndarray | None:
    """T such that the objective is nearly round in u, for w = T' u. None if it would cost more than it saves."""
    if penalty is None and Z.shape[1] > min(MAX_LANDMARKS, gram_rows()):
        return None
    stride = max(1, len(Z) // (2 * Z.shape[1] + 2000))
    sample = Z[::stride]
    curvature = np.eye(Z.shape[1]) if penalty is None else penalty.astype(float)
    for span in spans(len(sample), block_rows(Z[0].nbytes)):
        block = sample[span] - mean.astype(float)
        curvature += (stride * C * CURVED_SHARE / ROUNDING) * (block.T @ block)
    lower = np.linalg.cholesky(curvature).astype(np.float32)
    return solve_triangular(lower, np.eye(len(lower), dtype=np.float32), lower=True, overwrite_b=True)


def solve(
    Z: np.ndarray, tasks: list[Task], C: float, loss: str = "hinge", penalty: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise w' penalty w / 2 + C sum loss(y (Z w + b)) for each task. Returns W (n_tasks, width) and b."""
    mean = Z.mean(axis=0, dtype=float).astype(np.float32)
    T = _whitener(Z, mean, C, penalty)
    size = max(1, budget().memory // 4 // (32 * len(Z) + 400 * Z.shape[1]))
    parts = [_solve_together(Z, mean, T, tasks[span], C, loss, penalty) for span in spans(len(tasks), size)]
    return np.vstack([W for W, _ in parts]), np.concatenate([b for _, b in parts])


def _solve_together(
    Z: np.ndarray,
    mean: np.ndarray,
    T: np.ndarray | None,
    tasks: list[Task],
    C: float,
    loss: str,
    penalty: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    Y = np.zeros((len(tasks), len(Z)), np.float32)  # 0 where a photo is not in the task
    for row, task in zip(Y, tasks, strict=True):
        row[task.rows] = np.where(task.positive, 1, -1)
    bias_scale = (1 + C * CURVED_SHARE / ROUNDING * len(Z)) ** -0.5
    # Both losses are shortfall^2 / 2 ROUNDING short of a margin. The hinge then goes on straight.
    margin, steepest = (1 + ROUNDING / 2, 1) if loss == "hinge" else (1, np.inf)
    start = np.where(Y.sum(axis=1) > 0, 1, -1) * margin  # the majority's side

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = x.reshape(len(tasks), -1).astype(np.float32)
        W = x[:, :-1] if T is None else x[:, :-1] @ T
        return W, (start + bias_scale * x[:, -1] - W @ mean).astype(np.float32)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        W, b = unpack(x)
        shortfall = margin * np.abs(Y) - Y * (W @ Z.T + b[:, None])
        slope = np.clip(shortfall / ROUNDING, 0, steepest)
        pull = W if penalty is None else W @ penalty
        value = (
            C * np.sum(slope * (shortfall - slope * (ROUNDING / 2)), dtype=float) + np.sum(W * pull, dtype=float) / 2
        )
        slope *= -C * Y
        d_bias = slope.sum(axis=1, keepdims=True)
        d_W = pull + slope @ Z - d_bias * mean
        bar.update()
        return value, np.hstack([d_W if T is None else d_W @ T.T, bias_scale * d_bias], dtype=float).ravel()

    with progress("fitting", MAX_ITERATIONS, "pass") as bar:
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-5, "gtol": 1e-6}
        found = minimize(
            objective, np.zeros(len(tasks) * (Z.shape[1] + 1)), jac=True, method="L-BFGS-B", options=options
        )
    log.debug("L-BFGS took %d passes.", found.nfev)
    return unpack(found.x)
