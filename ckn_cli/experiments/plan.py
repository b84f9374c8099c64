"""The fits that an experiment needs, their order, and their places in the cache."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from ckn_cli.errors import CknError
from ckn_cli.experiments.datasets import TEST, TRAIN, Dataset
from ckn_cli.experiments.definition import BOX_METRICS, Experiment
from ckn_cli.experiments.digests import file_digest, is_whole, key_of
from ckn_cli.experiments.feature_cache import FeatureCache
from ckn_cli.experiments.table_cells import Cell, Fit, check_names, grouped, telling_keys
from ckn_cli.features.options import ExtractorOptions, Shard
from ckn_cli.grid import Grid

RECORD, PREDICTIONS, CONTEXT, MODEL = "record.json", "predictions.npz", "context.npz", "model.npz"
Family = list[Fit]  # a fit, and then those that start from it


class Record(msgspec.Struct):
    """What a finished fit measured and chose. It is written after the fit's other files."""

    files: list[str]
    figures: dict[str, int | float]
    chosen: dict[str, object] = {}
    short_of_memory: int | None = None  # the budget, if a larger one would have given another result
    thresholds: list[float] = []  # of each label


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    cells: list[Cell]
    dataset: Dataset
    features: FeatureCache
    folder: Path  # with a folder for each fit
    keep_models: bool = False
    memory: int = 0  # the budget that a fit would have now

    def __post_init__(self) -> None:
        reference = self.dataset.reference
        if not self.dataset.boxes and set(self.experiment.table.metrics) & set(BOX_METRICS):
            raise CknError("map_box needs the test photos' annotations. Give --boxes, or `boxes` under [data]")
        for cell in self.cells:
            check_names(cell.fit.splits, [split for split in self.dataset.splits if split != TEST], "training split")
            if not reference and (cell.rule.late or cell.fit.request.enrich not in ("none", "model")):
                raise CknError("enrichment needs `reference` under [data]: the name of the fully labelled split")
            if cell.fit.setup.redraw and (set(self.dataset.splits) != {TRAIN, TEST} or self.dataset.boxes):
                raise CknError("redraw needs the splits train and test, no others, and no boxes to score")
            if reference in cell.fit.splits[:-1]:
                raise CknError(f"train = {cell.fit.setup.train!r} must end with the reference split, {reference}")

    @cached_property
    def keys(self) -> list[str]:
        """The settings that name a cell."""
        return telling_keys(self.cells, self.experiment.table.show)

    def name(self, cell: Cell, keys: Iterable[str] | None = None) -> str:
        named = [(key, cell.text(key)) for key in (self.keys if keys is None else keys) if cell.text(key)]
        return " ".join(text if key == "name" else f"{key}={text}" for key, text in named) or "defaults"

    def fit_name(self, fit: Fit) -> str:
        own = [self.name(cell) for cell in self.cells if cell.fit == fit]
        return own[0] if own else next(f"the start of {self.name(c)}" for c in self.cells if c.fit.parent == fit)

    def families(self) -> list[Family]:
        """All fits, with those that share features, and then a kernel, next to each other."""
        families: dict[Fit, Family] = {}
        for fit in dict.fromkeys(cell.fit for cell in self.cells):
            family = families.setdefault(fit.parent or fit, [fit.parent or fit])
            family += [fit] if fit.parent else []
        return grouped(families.values(), lambda family: _costly_parts(family[0]))

    def left(self, families: Iterable[Family]) -> list[Family]:
        return [fits for family in families if (fits := [fit for fit in family if not self.is_done(fit)])]

    def extractions(self, families: Iterable[Family]) -> dict[ExtractorOptions, list[Grid]]:
        """The grids that each extractor has yet to describe for these fits."""
        grids = defaultdict(list)
        for extractor, grid in dict.fromkeys((family[0].extractor, family[0].grid) for family in families):
            if not self.features.has(extractor, grid):
                grids[extractor].append(grid)
        return dict(grids)

    def place(self, fit: Fit) -> Path:
        """The fit's folder, named by its inputs' content and its settings."""
        splits, reference = self.dataset.splits, self.dataset.reference
        unseen = None if fit.setup.redraw else TEST  # the split whose labels do not reach the fit
        inputs = [
            (self.features.key(fit.extractor, fit.grid, splits[name].source), name == unseen or splits[name].key)
            for name in (*fit.splits, *([reference] if reference else []), TEST)
        ]
        setup = replace(fit.setup, context=file_digest(Path(fit.setup.context)) if fit.setup.context else None)
        return self.folder / key_of(inputs, asdict(fit.extractor), fit.grid, asdict(setup), asdict(fit.request))

    def record(self, fit: Fit) -> Record | None:
        """That of a fit that need not be computed again: it is whole, and more memory would not change it."""
        try:
            record = msgspec.json.decode((self.place(fit) / RECORD).read_bytes(), type=Record)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            return None
        wanted = [MODEL] if self.keep_models and fit.setup.method == "ckn" else []
        is_outgrown = self.memory > (record.short_of_memory or self.memory)
        return (
            None
            if is_outgrown or not all(is_whole(self.place(fit) / name) for name in record.files + wanted)
            else record
        )

    def is_done(self, fit: Fit) -> bool:
        return self.record(fit) is not None


def _costly_parts(fit: Fit) -> tuple:
    return fit.extractor, fit.grid, fit.splits, fit.request.kernel, fit.request.normalize


def share(families: list[Family], shard: Shard) -> list[Family]:
    """A shard's consecutive families. Shards beyond the number of families get none."""
    if shard.number > len(families):
        return []
    return families[Shard(shard.number, min(shard.total, len(families))).span(len(families))]
