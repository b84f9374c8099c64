"""The kernel between training photos that the SVMs see."""

from functools import cached_property

import numpy as np

from ckn_cli.kernels.cells import gaussian
from ckn_cli.kernels.engines import Engine, ExplicitMaps, take
from ckn_cli.resources import budget, spans

VARIANCE_SAMPLE = 256
ONE = np.ones((1, 1))


def variances(engine: Engine, M: np.ndarray) -> np.ndarray:
    """s = tr(M Sigma) for each group. Where the photos do not differ, a scale that keeps rounding errors small."""
    s = np.einsum("gij,ij->g", M, engine.spread)
    size = np.trace(M, axis1=1, axis2=2) * (np.trace(engine.spread) / len(engine.spread) or 1)
    return np.where(s > 1e-7 * np.abs(size), s, np.trace(M, axis1=1, axis2=2))


class PhotoKernel:
    """The network's kernel and that of the whole-photo features, each at unit total variance, mixed.

    With `outer_gamma`, it is exp(-outer_gamma ||z_p - z_q||^2) over the mixed maps, again at unit total variance.
    """

    def __init__(
        self,
        engine: Engine,
        M: np.ndarray,
        whole: ExplicitMaps | None = None,
        photo_weight: float = 0.0,
        outer_gamma: float = 0.0,
    ) -> None:
        self.engine, self.outer_gamma = engine, outer_gamma
        self.n_images, self.n_groups = len(engine.cells), len(M)
        self.variances = variances(engine, M)
        self.M = M / self.variances[:, None, None]
        self.whole = whole if photo_weight else None
        self.cell_weight = 1 - photo_weight if self.whole else 1.0
        self.whole_weight = photo_weight / float(variances(self.whole, ONE[None])[0]) if self.whole else 0.0
        self._norms: dict[int, np.ndarray] = {}

    @property
    def explicit(self) -> bool:
        """Whether a classifier on this kernel folds into one array of weights."""
        return isinstance(self.engine, ExplicitMaps) and not self.outer_gamma

    def norms(self, group: int) -> np.ndarray:
        """The squared lengths of the photos' mixed maps."""
        if group not in self._norms:
            own = self.cell_weight * self.engine.norms(self.M[group])
            self._norms[group] = own + self.whole_weight * self.whole.norms(ONE) if self.whole else own
        return self._norms[group]

    def _unscaled(self, group: int, rows: np.ndarray | None, cols: np.ndarray | None) -> np.ndarray:
        def part(engine: Engine, M: np.ndarray) -> np.ndarray:
            return engine.whole_gram(M) if rows is None and cols is None else engine.gram(M, rows, cols)

        K = part(self.engine, self.M[group])
        if self.whole or self.outer_gamma:
            K = self.cell_weight * K
        if self.whole:
            K += self.whole_weight * part(self.whole, ONE)
        if self.outer_gamma:
            norms = self.norms(group)
            gaussian(K, take(norms, rows)[:, None], take(norms, rows if cols is None else cols), self.outer_gamma)
        return K

    @cached_property
    def outer_scale(self) -> float:
        """What brings the outer kernel to unit total variance, measured on a sample."""
        if not self.outer_gamma:
            return 1.0
        sample = np.sort(np.random.default_rng(0).permutation(self.n_images)[:VARIANCE_SAMPLE])
        return 1 / max(1 - float(self._unscaled(0, sample, None).mean()), 1e-3)

    def gram(self, group: int = 0, rows: np.ndarray | None = None, cols: np.ndarray | None = None) -> np.ndarray:
        """K between `rows` and `cols`, or among `rows` if there are no `cols`. Do not write to it."""
        K = self._unscaled(group, rows, cols)
        if self.outer_gamma:
            K *= self.outer_scale
        return K

    def scores(self, group: int, coefs: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """sum_q a_q K(p, q), as (n_rows, n_svms)."""
        if self.outer_gamma:
            support = np.flatnonzero(coefs.any(axis=0))
            rows = take(np.arange(self.n_images), rows)
            blocks = spans(len(rows), max(1, budget().memory // 64 // max(len(support), 1)))
            return np.vstack([self.gram(group, rows[span], support) @ coefs[:, support].T for span in blocks])
        scores = self.cell_weight * self.engine.scores(self.M[group], coefs, rows)
        return scores + self.whole_weight * self.whole.scores(ONE, coefs, rows) if self.whole else scores

    def objective(self, group: int, coefs: np.ndarray) -> tuple[float, np.ndarray]:
        """Eq. (8) at the SVMs' solution, and its gradient in M before scaling. Neither holds under an outer kernel."""
        Q = self.cell_weight * self.engine.moment(coefs)
        cell_part = float(np.vdot(Q, self.M[group]))
        whole_part = self.whole_weight * self.whole.moment(coefs).item() if self.whole else 0
        value = float(np.abs(coefs).sum(dtype=float)) - (cell_part + whole_part) / 2
        return value, (cell_part * self.engine.spread - Q) / (2 * self.variances[group])
