"""The labelled photos that an experiment runs on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from ckn_cli.errors import CknError
from ckn_cli.experiments.definition import Data, Simulation
from ckn_cli.experiments.digests import key_of
from ckn_cli.experiments.scenes import write_scenes
from ckn_cli.experiments.table_cells import check_names
from ckn_cli.labels import LabelTable, read_labels

TRAIN, TEST = "train", "test"


@dataclass(frozen=True)
class Split:
    """Some rows of a table. Splits with one `source` share a features file."""

    source: str
    table: LabelTable
    rows: np.ndarray

    @cached_property
    def key(self) -> str:
        return key_of(self.table.ids, self.table.keywords, self.rows.tolist())


def table_of(splits: Sequence[Split]) -> LabelTable:
    """The rows of these splits as a table of their own."""
    rows = [(split.table, row) for split in splits for row in split.rows.tolist()]
    return replace(
        splits[0].table,
        ids=[table.ids[row] for table, row in rows],
        keywords=[table.keywords[row] for table, row in rows],
        vocabulary=splits[0].table.vocabulary if len(splits) == 1 else [],
        unknown=frozenset(),
        undecided={place: table.undecided[row] for place, (table, row) in enumerate(rows) if row in table.undecided},
        reviewed=frozenset(place for place, (table, row) in enumerate(rows) if row in table.reviewed),
    )


@dataclass(frozen=True)
class Dataset:
    name: str
    sources: dict[str, LabelTable]  # the tables as they were read
    splits: dict[str, Split]
    reference: str | None
    boxes: Path | None = None  # the test photos' annotated objects

    def parts(self, name: str, draw: int | None) -> list[Split]:
        """A split's photos. With a seed as `draw`, those of `train` and `test` are pooled and dealt again."""
        if draw is None:
            return [self.splits[name]]
        train, test = self.splits[TRAIN], self.splits[TEST]
        is_test = np.random.default_rng(draw).permutation(len(train.rows) + len(test.rows)) < len(test.rows)
        marks = np.split(is_test == (name == TEST), [len(train.rows)])
        return [
            replace(split, rows=split.rows[own]) for split, own in zip((train, test), marks, strict=True) if own.any()
        ]

    def truth(self, draw: int | None = None) -> LabelTable:
        return self.sources[TEST] if draw is None else table_of(self.parts(TEST, draw))


def open_dataset(data: Data, folder: Path | None, files: Mapping[str, str], name: str | None, cache: Path) -> Dataset:
    """Read the splits in `folder`. `files` takes the place of some of the experiment's own file names."""
    check_names(files, data.splits, "split")
    if TEST not in data.splits or len(data.splits) < 2:
        raise CknError(f"an experiment needs a split called {TEST}, and another to learn from")
    own = not files and not (folder and data.scenes)
    if folder is None:
        if not data.scenes:
            raise CknError(f"give --data, the folder that holds {' and '.join(data.splits.values())}")
        check_names(data.scenes, data.splits, "split")
        folder = _draw_scenes(data.scenes, cache)
    sources = {}
    for split, file in {**data.splits, **files}.items():
        if not (folder / file).exists():
            raise CknError(f"{folder} has no {file}. Name the table of that split with --split {split}=FILE")
        sources[split] = read_labels(folder.resolve() / file, blank=data.blank)
    if name is None:
        own = own and data.test_photos in (None, len(sources[TEST].ids))
        name = data.name if own and data.name else folder.resolve().name
    splits = {split: Split(split, table, _labelled_rows(table)) for split, table in sources.items()}
    if data.simulate:
        check_names(["train"], splits, "split")
        splits |= simulate(sources["train"], data.simulate)
        name = f"a simulation from {name}"
    check_names([data.reference] if data.reference else [], [split for split in splits if split != TEST], "split")
    boxes = folder / data.boxes if data.boxes else None
    if boxes and not boxes.exists():
        raise CknError(f"{folder} has no {data.boxes}. Name the test photos' annotations with --boxes")
    return Dataset(name, sources, splits, data.reference, boxes)


def _labelled_rows(table: LabelTable) -> np.ndarray:
    return np.delete(np.arange(len(table.ids)), sorted(table.unknown))


def simulate(table: LabelTable, simulation: Simulation) -> dict[str, Split]:
    """Random photos keep all their labels, as `dev`. The others keep a random one, as in a web crawl."""
    rows = _labelled_rows(table)
    if simulation.dev_photos >= len(rows):
        raise CknError(f"{table.name} has {len(rows)} photos, too few for dev_photos = {simulation.dev_photos}")
    rng = np.random.default_rng(simulation.seed)
    dev, external = np.split(rng.permutation(rows), [simulation.dev_photos])
    thinned = [labels[rng.integers(len(labels) or 1) :][:1] for labels in table.keywords]
    return {
        "external": Split("train", replace(table, keywords=thinned), np.sort(external)),
        "dev": Split("train", table, np.sort(dev)),
    }


def _draw_scenes(counts: dict[str, int], cache: Path) -> Path:
    folder = cache / "scenes" / key_of(list(counts.items()))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not all((folder / f"{split}.csv").exists() for split in counts):
            write_scenes(folder, counts)
    return folder
