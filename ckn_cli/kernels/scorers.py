"""What a trained model keeps in order to score new photos, and to share each score out among the cells.

A scorer has one output per label, or one per voting SVM. Its inputs are mapped cells (n_images, n_cells, n_features)
and, if it uses them, mapped whole-photo features (n_images, width).

`shares` gives (n_images, n_outputs, n_cells). Row i of its `places` says with what weights cell i is tried in each
place; the identity gives each cell's share where it is.
"""

from dataclasses import dataclass

import numpy as np

from ckn_cli.kernels.cells import CellKernel, gaussian
from ckn_cli.kernels.engines import ExplicitMaps, tile_photos
from ckn_cli.kernels.photos import PhotoKernel
from ckn_cli.resources import block_rows, spans, thread_map


@dataclass(frozen=True)
class FoldedScorer:
    """A linear model: the network and the SVMs folded into one array."""

    bias: np.ndarray  # (n_outputs,)
    weights: np.ndarray  # (n_outputs, n_cells, n_features)
    whole_weights: np.ndarray | None = None  # (n_outputs, width)

    def scores(self, cells: np.ndarray, whole: np.ndarray | None) -> np.ndarray:
        scores = cells.reshape(len(cells), -1) @ self.weights.reshape(len(self.bias), -1).T + self.bias
        if self.whole_weights is not None and whole is not None:
            scores += whole @ self.whole_weights.T
        return scores

    def shares(self, cells: np.ndarray, whole: np.ndarray | None, places: np.ndarray) -> np.ndarray:
        """With the bias and the whole photo's part, the cells' shares sum to the score."""
        return (cells.swapaxes(0, 1) @ (places @ self.weights).transpose(1, 2, 0)).transpose(1, 2, 0)


@dataclass(frozen=True)
class SupportScorer:
    """A kernel model: the training photos that support it, and their coefficients."""

    bias: np.ndarray  # (n_outputs,)
    coefs: np.ndarray  # (n_outputs, n_support)
    M: np.ndarray  # (n_groups, n_cells, n_cells), scaled
    support: np.ndarray  # (n_support, n_cells, n_features)
    kernel: CellKernel
    whole_support: np.ndarray | None = None  # (n_support, width)
    whole_weight: float = 0.0
    outer_gamma: float = 0.0
    norms: np.ndarray | None = None  # (n_groups, n_support), for the outer kernel

    @property
    def _linear(self) -> bool:
        return self.kernel.name == "linear" and len(self.M) == 1

    @property
    def _grouped(self) -> np.ndarray:
        """The coefficients as (n_groups, n_support, outputs per group)."""
        return self.coefs.reshape(len(self.M), -1, len(self.support)).swapaxes(1, 2)

    def _tiles(self, cells: np.ndarray) -> list[slice]:
        return spans(len(self.support), tile_photos(cells.shape[1]))

    def _similarities(self, cells: np.ndarray, tile: slice) -> np.ndarray:
        """S as (n_images, n_cells, support photos, n_cells)."""
        n_images, n_cells, _ = cells.shape
        return self.kernel(cells, self.support[tile]).reshape(n_images, n_cells, -1, n_cells)

    def _gram(self, cells: np.ndarray, whole: np.ndarray | None) -> np.ndarray:
        """K against the support, as (n_groups, n_images, n_support)."""
        n_images, flat_M = len(cells), self.M.reshape(len(self.M), -1)
        if self._linear:
            K = ((self.M[0] @ cells).reshape(n_images, -1) @ self.support.reshape(len(self.support), -1).T)[None]
        else:
            K = np.empty((len(self.M), n_images, len(self.support)), np.float32)

            def fill(tile: slice) -> None:
                pairs = self._similarities(cells, tile).swapaxes(1, 2).reshape(-1, flat_M.shape[1])
                K[:, :, tile] = (flat_M @ pairs.T).reshape(len(self.M), n_images, -1)

            thread_map(fill, self._tiles(cells))
        whole_norms = 0
        if self.whole_support is not None and whole is not None:
            K += self.whole_weight * (whole @ self.whole_support.T)
            whole_norms = self.whole_weight * np.einsum("pf,pf->p", whole, whole)
        if self.norms is not None:
            own = flat_M @ np.stack([self.kernel(X, X).ravel() for X in cells], axis=1) + whole_norms
            gaussian(K, own[:, :, None], self.norms[:, None, :], self.outer_gamma)
        return K

    def _blocks(self, cells: np.ndarray, whole: np.ndarray | None, depth: int) -> list[tuple]:
        """The photos in blocks that each have room for `depth` numbers per support photo."""
        size = block_rows(4 * depth * len(self.support))
        if not self._linear:
            size = min(size, tile_photos(cells.shape[1]))
        return [(cells[span], None if whole is None else whole[span]) for span in spans(len(cells), size)]

    def scores(self, cells: np.ndarray, whole: np.ndarray | None) -> np.ndarray:
        parts = [self._gram(*block) @ self._grouped for block in self._blocks(cells, whole, len(self.M))]
        return np.concatenate(parts, axis=1).swapaxes(0, 1).reshape(len(cells), -1) + self.bias

    def shares(self, cells: np.ndarray, whole: np.ndarray | None, places: np.ndarray) -> np.ndarray:
        """The slope of the score as one cell's map is scaled, with the length of the photo's map held still."""
        M = places @ self.M
        mixed = (M[0] @ self.support).transpose(1, 2, 0) if self._linear else None

        def of_block(cells: np.ndarray, whole: np.ndarray | None) -> np.ndarray:
            # terms[g, p, i, q] is cell i's part of the inner kernel between photo p and support photo q.
            if mixed is not None:
                terms = (cells.swapaxes(0, 1) @ mixed).swapaxes(0, 1)[None]
            else:
                tiles = thread_map(
                    lambda tile: np.einsum("gij,piqj->gpiq", M, self._similarities(cells, tile), optimize=True),
                    self._tiles(cells),
                )
                terms = np.concatenate(tiles, axis=3)
            if self.norms is not None:
                terms = terms * (2 * self.outer_gamma * self._gram(cells, whole))[:, :, None]
            return (terms @ self._grouped[:, None]).transpose(1, 0, 3, 2).reshape(len(cells), -1, cells.shape[1])

        return np.concatenate([of_block(*block) for block in self._blocks(cells, whole, len(M) * cells.shape[1])])


Scorer = FoldedScorer | SupportScorer


def dual_scorer(kernel: PhotoKernel, coefs: np.ndarray, bias: np.ndarray) -> Scorer:
    """The scorer of SVMs with these dual coefficients, (n_outputs, n_images), on the training photos."""
    engine, whole = kernel.engine, kernel.whole
    M = (kernel.cell_weight * kernel.M).astype(np.float32)
    if kernel.explicit:
        assert isinstance(engine, ExplicitMaps)
        V = engine.combine(coefs)
        weights = (M[:, None] @ V.reshape(len(M), -1, *V.shape[1:])).reshape(V.shape)
        return FoldedScorer(bias, weights, kernel.whole_weight * whole.combine(coefs)[:, 0] if whole else None)
    used = np.count_nonzero(coefs, axis=0) > 0
    used[0] = True  # a model whose labels are all constant still needs a shape
    return SupportScorer(
        bias=bias,
        coefs=kernel.outer_scale * coefs[:, used],
        M=M,
        support=engine.cells if used.all() else engine.cells[used],
        kernel=engine.cell_map.remaining,
        whole_support=whole.cells[used, 0] if whole else None,
        whole_weight=kernel.whole_weight,
        outer_gamma=kernel.outer_gamma,
        norms=np.stack([kernel.norms(g)[used] for g in range(len(M))]) if kernel.outer_gamma else None,
    )
