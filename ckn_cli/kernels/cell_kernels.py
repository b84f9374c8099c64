"""S, the similarity between two cells, and the maps that prepare cells for it."""

from dataclasses import dataclass, replace

import numpy as np

from ckn_cli.artifacts.container import Artifact, or_empty
from ckn_cli.errors import CknError
from ckn_cli.resources import block_rows, spans
from ckn_cli.settings.options import KERNELS, NORMALISATIONS, CellFunction

MAX_LANDMARKS = 2048
ERROR_SAMPLE = 1000


@dataclass(frozen=True)
class CellKernel:
    """`linear` x.y; `poly` (x.y)^2, the tensor product; `hi` sum min(x, y); `rbf` exp(-||x - y||^2 / width)."""

    name: str = "linear"
    width: float = 1.0
    function: CellFunction | None = None  # a user's own, in place of the named ones

    @classmethod
    def of(cls, kernel: str | CellFunction) -> "CellKernel":
        return cls(kernel) if isinstance(kernel, str) else cls("custom", function=kernel)

    @classmethod
    def suited_to(cls, name: str, sample: np.ndarray) -> "CellKernel":
        """The kernel whose width, if it has one, is the mean squared distance between the sample's cells."""
        return cls(name, 2 * float(sample.var(axis=0, dtype=float).sum()) or 1.0) if name == "rbf" else cls(name)

    def __call__(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """S between all cells of x (..., n_features) and all of y, as a matrix."""
        x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
        if self.function:
            S = np.array(self.function(x, y), np.float32, order="C")
            if S.shape != (len(x), len(y)) or not np.isfinite(S).all():
                raise CknError(f"the kernel must give a finite {len(x)} by {len(y)} matrix, and gave {S.shape}")
            return S
        if self.name == "hi":
            from ckn_cli.kernels.loops import intersections

            return intersections(x, y)
        S = x @ y.T
        if self.name == "poly":
            np.square(S, out=S)
        elif self.name == "rbf":
            gaussian(S, np.einsum("ij,ij->i", x, x)[:, None], np.einsum("ij,ij->i", y, y), 1 / self.width)
        return S


def gaussian(products: np.ndarray, x_norms: np.ndarray, y_norms: np.ndarray, gamma: float) -> np.ndarray:
    """Turn inner products into exp(-gamma ||x - y||^2), in place, given the squared norms."""
    products -= x_norms / 2
    products -= y_norms / 2
    products *= 2 * gamma
    np.clip(products, -60, 0, out=products)  # rounding must not pass 1, and subnormal numbers are slow
    return np.exp(products, out=products)


def signed_root(values: np.ndarray) -> np.ndarray:
    """Square roots that keep their sign, in place."""
    if values.min(initial=0) >= 0:
        return np.sqrt(values, out=values)
    return np.copysign(np.sqrt(np.abs(values)), values, out=values)


def normalise(cells: np.ndarray, method: str, parts: tuple[int, ...] = (), order: int = 2) -> np.ndarray:
    """Bring float cells to unit length (`unit`), rooted first (`root`), in place. Other methods leave them.

    `parts` gives the widths of histograms that stand side by side. Each gets an equal share of the length.
    """
    if method == "root":
        signed_root(cells)
    if method in ("root", "unit"):
        pieces = np.split(cells, np.cumsum(parts[:-1], dtype=int), axis=-1)
        for piece in pieces:
            power = np.einsum("...i,...i->...", piece, piece) if order == 2 else np.abs(piece).sum(axis=-1)
            length = (power * len(pieces)) ** (1 / order)
            piece /= np.where(length > 0, length, 1)[..., None]
    return cells


@dataclass(frozen=True)
class CellMap:
    """Takes cells as extracted to the vectors that training works on.

    Cells are normalised and, with `mean`, centred, which an SVM with a bias does not notice. With `projection`,
    they go on to the kernel's principal components, whose inner products approximate S up to such a centring.
    """

    width: int  # of a cell as extracted
    method: str
    parts: tuple[int, ...] = ()
    scale: float | np.ndarray = 1.0  # keeps numbers within float32's range; one per feature for `standard`
    kernel: CellKernel = CellKernel()
    mean: np.ndarray | None = None  # (n_features,)
    landmarks: np.ndarray | None = None  # (n_landmarks, n_features), unless the kernel is linear
    projection: np.ndarray | None = None  # (n_landmarks, n_components), or (n_features, n_components) if linear
    origin: np.ndarray | None = None  # (n_components,): the mean of the components
    error: float = 0.0  # of the approximation, relative

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        cells = np.multiply(cells, self.scale, dtype=np.result_type(cells, np.float32)).astype(np.float32, copy=False)
        cells = normalise(cells, self.method, self.parts, order=1 if self.kernel.name == "hi" else 2)
        if self.mean is not None:
            cells -= self.mean
        if self.projection is None:
            return cells
        flat = cells.reshape(-1, cells.shape[-1])
        out = np.empty((len(flat), self.projection.shape[1]), np.float32)
        for span in spans(len(flat), block_rows(4 * len(self.projection))):
            S = flat[span] if self.landmarks is None else self.kernel(flat[span], self.landmarks)
            np.matmul(S, self.projection, out=out[span])
        if self.origin is not None:
            out -= self.origin
        return out.reshape(*cells.shape[:-1], -1)

    @property
    def remaining(self) -> CellKernel:
        """The kernel that is still to be applied to the mapped cells."""
        return self.kernel if self.projection is None else CellKernel()

    @property
    def output_width(self) -> int:
        return self.width if self.projection is None else self.projection.shape[1]

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        if self.kernel.function:
            raise CknError("a model file cannot hold your own kernel function. Pickle the estimator instead")
        arrays = {
            "method": np.array(self.method),
            "parts": np.array(self.parts, int),
            "scale": np.asarray(self.scale),
            "kernel.name": np.array(self.kernel.name),
            "kernel.width": np.array(self.kernel.width),
            "mean": or_empty(self.mean),
            "landmarks": or_empty(self.landmarks),
            "projection": or_empty(self.projection),
            "origin": or_empty(self.origin),
            "error": np.array(self.error),
        }
        return {prefix + key: array for key, array in arrays.items()}

    @classmethod
    def read(cls, artifact: Artifact, prefix: str, width: int) -> "CellMap":
        method, scale = artifact.choice(f"{prefix}method", NORMALISATIONS), artifact.numbers(f"{prefix}scale")
        parts = tuple(artifact.numbers(f"{prefix}parts", None).astype(int).tolist())
        if scale.shape not in ((), (width,)) or (parts and (min(parts) < 1 or sum(parts) != width)):
            raise ValueError(f"`{prefix}scale` and `{prefix}parts` must fit {width} features")
        landmarks = artifact.optional(f"{prefix}landmarks", None, width)
        projection = artifact.optional(f"{prefix}projection", width if landmarks is None else len(landmarks), None)
        return cls(
            width=width,
            method=method,
            parts=parts,
            scale=scale if scale.ndim else scale.item(),
            kernel=CellKernel(
                artifact.choice(f"{prefix}kernel.name", KERNELS), artifact.number(f"{prefix}kernel.width", 1e-300)
            ),
            mean=artifact.optional(f"{prefix}mean", width),
            landmarks=landmarks,
            projection=projection,
            origin=artifact.optional(f"{prefix}origin", 0 if projection is None else projection.shape[1]),
            error=artifact.number(f"{prefix}error"),
        )

    def approximated(self, sample: np.ndarray, n_components: int) -> "CellMap":
        """The kernel PCA (Nyström) map of a shuffled sample of cells as extracted.

        Its error is measured on cells that are not landmarks.
        """
        n_checked = min(ERROR_SAMPLE, len(sample) // 4 + 1)
        checked, landmarks = sample[:n_checked], self(sample[n_checked:][:MAX_LANDMARKS])
        values, vectors = np.linalg.eigh(self.kernel(landmarks, landmarks).astype(float))
        keep = max(1, min(n_components, int(np.sum(values > 1e-7 * values[-1]))))
        projection = (vectors[:, -keep:] / np.sqrt(np.maximum(values[-keep:], 1e-30))).astype(np.float32)
        if self.kernel.name == "linear":
            mapped = replace(self, projection=landmarks.T @ projection)
        else:
            mapped = replace(self, landmarks=landmarks, projection=projection)
        cells, components = self(checked), mapped(checked)
        error = relative_error(self.kernel(cells, cells), components @ components.T)
        return replace(mapped, origin=components.mean(axis=0), error=error)


def relative_error(exact: np.ndarray, approximate: np.ndarray) -> float:
    """How far apart two Gram matrices are in the Frobenius norm, once both are centred."""
    exact, approximate = (K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean() for K in (exact, approximate))
    return float(np.linalg.norm(exact - approximate) / (np.linalg.norm(exact) or 1))
