"""An experiment's features: the user's own files where there are any, and otherwise extracted once and kept."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec
from filelock import FileLock

from ckn_cli.artifacts.container import Artifact, write_artifact
from ckn_cli.artifacts.extractor_spec import ExtractorSpec
from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.artifacts.sources import source_prefix, source_prefixes
from ckn_cli.errors import CknError
from ckn_cli.experiments.datasets import TEST
from ckn_cli.experiments.digests import file_digest, is_whole, key_of
from ckn_cli.features.extraction import extract
from ckn_cli.features.merging import merge
from ckn_cli.features.options import ExtractorOptions, Shard
from ckn_cli.features.specs import create_specs
from ckn_cli.grid import Grid
from ckn_cli.labels import LabelTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    sources: dict[str, LabelTable]
    pattern: str | None = None  # of the user's files, with {features}, {grid} and {split}
    device: str = "cpu"
    _digests: dict[Path | str, str] = field(default_factory=dict, init=False)  # of files, and of splits' photos

    def key(self, extractor: ExtractorOptions, grid: Grid, split: str) -> str:
        """What decides these features. It is known before they are extracted."""
        if given := self._given(extractor, grid):
            return self._file_key(given[split])
        return key_of(self._extractor_key(extractor), grid, self._photos_key(split))

    def path(self, extractor: ExtractorOptions, grid: Grid, split: str) -> Path:
        given = self._given(extractor, grid)
        return given[split] if given else self.folder / f"{self.key(extractor, grid, split)}.npz"

    def has(self, extractor: ExtractorOptions, grid: Grid) -> bool:
        return bool(self._given(extractor, grid)) or all(is_whole(self.path(extractor, grid, s)) for s in self.sources)

    def load(self, extractor: ExtractorOptions, grid: Grid, split: str) -> FeatureSet:
        features = FeatureSet.load(self.path(extractor, grid, split))
        recipes = [source.extractor.recipe for source in features.sources if source.extractor]
        held: dict[str, object] = {"grid": features.grid}
        for recipe in recipes:
            held |= msgspec.to_builtins(recipe)
        held["features"] = (
            "+".join(r.features for r in recipes) if len(recipes) == len(features.sources) else extractor.features
        )
        for name, wanted in {**asdict(extractor), "weights": None, "grid": grid}.items():
            if wanted is not None and held.get(name, wanted) != wanted:
                raise CknError(f"{features.name} has {name} {held[name]}, but the cell needs {wanted}")
        return features

    def prepare(self, extractor: ExtractorOptions, grids: Sequence[Grid], shard: Shard | None = None) -> None:
        """Make the files that are missing, in one pass for all grids, or a shard's part of each."""
        grids = [grid for grid in grids if not self._given(extractor, grid)]
        for split in self.sources:
            targets = {grid: self.path(extractor, grid, split) for grid in grids}
            targets = {grid: _part(path, shard) for grid, path in targets.items() if not is_whole(path)}
            if not targets:
                continue
            self.folder.mkdir(parents=True, exist_ok=True)
            work = self.folder / key_of(self._extractor_key(extractor), self._photos_key(split), shard)
            with FileLock(work.with_suffix(".lock")):
                left = {grid: path for grid, path in targets.items() if not (is_whole(path) or _join_parts(path))}
                if left:
                    self._extract(extractor, split, shard, left, work.with_suffix(".partial"))

    def _extract(
        self, extractor: ExtractorOptions, split: str, shard: Shard | None, targets: dict[Grid, Path], partial: Path
    ) -> None:
        table, grids = self.sources[split], list(targets)
        span = shard.span(len(table.ids)) if shard else slice(None)
        specs = self.specs(extractor)
        log.info("Extracting %s from %s, for %s.", extractor.features, split, ", ".join(map(str, grids)))
        wanted = [(spec, grid) for grid in grids for spec in specs]
        features = extract(table.ids[span], table.photo_paths()[span], wanted, device=self.device, parts=partial)
        for grid, path in targets.items():
            replace(features, sources=tuple(source for source in features.sources if source.grid == grid)).save(path)
        partial.unlink()

    def specs(self, extractor: ExtractorOptions) -> list[ExtractorSpec]:
        """The extractors with their codebooks, which the first job to need them learns for all."""
        path = self.folder / f"{self._extractor_key(extractor)}.extractor.npz"
        with FileLock(path.with_suffix(".lock")):
            if not is_whole(path):
                tables = [table for split, table in self.sources.items() if split != TEST]
                photos = [photo for table in tables for photo in table.photo_paths()]
                specs = create_specs(extractor, photos, extractor.codebook or 0)
                stored = [spec.stored(source_prefix(number)) for number, spec in enumerate(specs)]
                write_artifact(path, "features", {}, {key: array for own in stored for key, array in own.items()})
        artifact = Artifact(path, "features")
        return [spec for prefix in source_prefixes(artifact) if (spec := ExtractorSpec.read(artifact, prefix))]

    def _given(self, extractor: ExtractorOptions, grid: Grid) -> dict[str, Path]:
        """The user's file for each split, or nothing."""
        if self.pattern is None:
            return {}
        name = self.pattern.replace("{features}", extractor.features).replace("{grid}", str(grid))
        paths = {split: Path(name.replace("{split}", split)) for split in self.sources}
        missing = [path for path in paths.values() if not path.is_file()]
        if 0 < len(missing) < len(paths):
            raise CknError(f"{missing[0]} is missing. All splits must share an extractor, so give all or none of them")
        return {} if missing else paths

    def _extractor_key(self, extractor: ExtractorOptions) -> str:
        extractor.by_source()  # which refuses a name that is no extractor's
        weights = Path(extractor.weights) if extractor.weights else None
        photos = [self._photos_key(split) for split in self.sources if split != TEST]
        return key_of(asdict(replace(extractor, weights=self._file_key(weights) if weights else None)), photos)

    def _file_key(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = file_digest(path)
        return self._digests[path]

    def _photos_key(self, split: str) -> str:
        if split not in self._digests:
            table = self.sources[split]
            self._digests[split] = key_of(table.ids, [file_digest(path) for path in table.photo_paths()])
        return self._digests[split]


def _part(path: Path, shard: Shard | None) -> Path:
    return path.with_suffix(f".{shard.number}-of-{shard.total}.npz") if shard else path


def _join_parts(path: Path) -> bool:
    """Make `path` from its shards' parts, if all of them are there."""
    for first in path.parent.glob(f"{path.stem}.1-of-*.npz"):
        total = int(first.stem.rpartition("-")[2])
        parts = [_part(path, Shard(number, total)) for number in range(1, total + 1)]
        if all(is_whole(part) for part in parts):
            merge([FeatureSet.load(part) for part in parts]).save(path)
            for part in parts:
                part.unlink()
            return True
    return False
