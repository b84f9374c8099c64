"""Holds the training photos' features, and picks the engine for a kernel: exact if it can, approximate if not."""

import logging
import math
import tempfile
from dataclasses import replace

import numpy as np

from ckn_cli.artifacts.blocks import BlockArray
from ckn_cli.errors import CknError
from ckn_cli.kernels.cell_kernels import ERROR_SAMPLE, MAX_LANDMARKS, CellKernel, CellMap
from ckn_cli.kernels.engines import Engine, ExplicitMaps, PairTable
from ckn_cli.resources import affordable, block_rows, budget, format_size, require_memory, spans, thread_map
from ckn_cli.settings.options import CellFunction

log = logging.getLogger(__name__)

MAX_TABLE_OPERATIONS = 1e13  # about half a minute on two cores
MAX_COMPONENTS = 1024
MIN_COMPONENTS = 32
MAPPED_PHOTOS = 128  # at once, so that they stay in the processor's cache
MIN_NORMALISED_WIDTH = 16  # a shorter vector's length is too large a part of what it says


def scratch_array(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """An array in memory or, past a quarter of the budget, in a temporary file."""
    itemsize = np.dtype(dtype).itemsize
    if itemsize * math.prod(shape) <= budget().memory / 4:
        return np.empty(shape, dtype)
    log.info("Keeping %s of prepared features in %s.", format_size(itemsize * math.prod(shape)), tempfile.gettempdir())
    with tempfile.TemporaryFile() as file:
        for _ in range(shape[0]):  # a full disk must fail here, as a mapped write would crash instead
            file.write(bytes(itemsize * math.prod(shape[1:])))
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def usual_method(width: int, signed: bool) -> str:
    """The normalisation that suits features like these."""
    return "none" if width < MIN_NORMALISED_WIDTH else "unit" if signed else "root"


class CellStore:
    """Cells as extracted, (n_images, n_cells, n_features), with the engines last built on them."""

    def __init__(self, raw: BlockArray, parts: tuple[int, ...] = ()) -> None:
        small = math.prod(raw.shape) * raw.dtype.itemsize <= budget().memory / 16
        self.raw, self.parts = BlockArray.of(raw.read()) if small else raw, parts
        self._engines: dict[tuple[str | CellFunction, str, int | None], Engine] = {}
        self._survey()

    def _survey(self) -> None:
        """Find the range of the values, and draw a sample of cells."""
        n_images, n_cells, n_features = self.raw.shape
        rng = np.random.default_rng(0)
        drawn = rng.choice(n_images * n_cells, min(n_images * n_cells, MAX_LANDMARKS + ERROR_SAMPLE), replace=False)
        self.sample = np.empty((len(drawn), n_features), self.raw.dtype)
        low, high, start = 0.0, 0.0, 0
        for block in self.raw.blocks():
            flat = block.reshape(-1, n_features)
            inside = (start <= drawn) & (drawn < start + len(flat))
            self.sample[inside] = flat[drawn[inside] - start]
            flat = flat.astype(np.float32) if flat.dtype == np.float16 else flat  # far faster to compare
            low, high, start = min(low, float(flat.min())), max(high, float(flat.max())), start + len(flat)
        self.signed = low < 0
        self._scale = 2.0 ** -min(max(math.frexp(max(high, -low))[1], -120), 1000)

    @property
    def usual_method(self) -> str:
        return usual_method(self.raw.shape[2], self.signed)

    def cell_map(self, kernel: str | CellFunction, method: str) -> CellMap:
        if kernel == "hi" and self.signed:
            raise CknError("the hi kernel needs features that are never negative. Use linear, poly or rbf for these")
        plain = CellMap(
            self.raw.shape[2], method, self.parts, 1.0 if callable(kernel) else self._scale, CellKernel.of(kernel)
        )
        if method == "standard":
            deviations = (self.sample.astype(float) * self._scale).std(axis=0)
            plain = replace(plain, scale=self._scale / np.where(deviations > 1e-12, deviations, 1))
        if kernel not in ("linear", "rbf"):
            return plain
        sample = plain(self.sample)
        return replace(plain, kernel=CellKernel.suited_to(plain.kernel.name, sample), mean=sample.mean(axis=0))

    def table_operations(self) -> float:
        n_images, n_cells, n_features = self.raw.shape
        return float(n_images * n_cells) ** 2 * n_features

    def engine(self, kernel: str | CellFunction, method: str, exact: bool = False) -> Engine:
        """An exact engine while memory and time allow. With `exact`, time is no reason to approximate."""
        if kernel == "linear":
            return self._engine(kernel, method, None)
        n_images, n_cells, _ = self.raw.shape
        needed = 2 * PairTable.size(n_images, n_cells)
        if exact:
            require_memory(
                needed, f"the exact {CellKernel.of(kernel).name} kernel", "Raise --memory, or leave out --exact"
            )
        if exact or (self.table_operations() <= MAX_TABLE_OPERATIONS and affordable(needed, budget().memory) == needed):
            return self._engine(kernel, method, None)
        return self.approximate(
            kernel, method, int(affordable(MAX_COMPONENTS, budget().memory // 16 // (n_images * n_cells)))
        )

    def approximate(
        self, kernel: str | CellFunction, method: str, n_components: int, purpose: str = "training"
    ) -> Engine:
        return self._engine(kernel, method, min(MAX_COMPONENTS, max(MIN_COMPONENTS, n_components)), purpose)

    def _engine(self, kernel: str | CellFunction, method: str, n_components: int | None, purpose: str = "") -> Engine:
        key = kernel, method, n_components
        if key not in self._engines:
            # Keep only what serves the same kernel, and of that only the largest.
            kept = [other for other in self._engines if other[:2] == key[:2]]
            kept = sorted(kept, key=lambda other: other[2] or math.inf)[-1:]
            self._engines = {other: self._engines[other] for other in kept}
            cell_map = self.cell_map(kernel, method)
            if n_components:
                cell_map = cell_map.approximated(self.sample, n_components)
                log.info(
                    "Approximating the %s kernel by %d components for %s, as the exact one would take too long or "
                    "too much memory. Its measured error between cells is %.1f%%.",
                    *(cell_map.kernel.name, cell_map.output_width, purpose, 100 * cell_map.error),
                )
            kind = ExplicitMaps if cell_map.remaining.name == "linear" else PairTable
            self._engines[key] = kind(self._mapped(cell_map), cell_map)
        return self._engines[key]

    def _mapped(self, cell_map: CellMap) -> np.ndarray:
        cells = scratch_array((*self.raw.shape[:2], cell_map.output_width))
        size = min(block_rows(4 * math.prod(self.raw.shape[1:])), MAPPED_PHOTOS)

        def fill(span: slice) -> None:
            cells[span] = cell_map(self.raw.take(np.arange(span.start, span.stop)))

        thread_map(fill, spans(len(cells), size))
        return cells
