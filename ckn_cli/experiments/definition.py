"""Experiment files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct, field

from ckn_cli.errors import CknError
from ckn_cli.experiments.shipped import shipped_folder
from ckn_cli.experiments.table_cells import UNSET, Cell, Values, check_names, expand, grouped
from ckn_cli.files.text import read_text
from ckn_cli.labels.blanks import Blank
from ckn_cli.metrics.annotation import METRICS
from ckn_cli.metrics.detection import OVERLAPS

BOX_METRICS = {f"map_box_{round(100 * overlap)}": str(overlap) for overlap in OVERLAPS}  # and their overlaps
MEASURES = (
    *METRICS,
    *BOX_METRICS,
    "precision_declared",
    "precision_found",
    "relative_error",
    "steps",
    "seconds",
    "seconds_per_step",
)
Positive = Annotated[int, msgspec.Meta(gt=0)]


class Section(Struct, forbid_unknown_fields=True):
    """A part of the file, in which a mistyped key is refused."""


class Simulation(Section):
    """Cuts `train` into `dev`, with all its labels, and `external`, with one label a photo."""

    dev_photos: Positive
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


class Data(Section):
    name: str | None = None
    test_photos: int | None = None  # data of another size is not given the name
    splits: dict[str, str] = field(default_factory=lambda: {"train": "train.csv", "test": "test.csv"})
    reference: str | None = None  # the fully labelled split that enrichment learns from
    blank: Blank | None = None  # what a row with no label means
    boxes: str | None = None  # the test photos' annotated objects
    scenes: dict[str, Positive] = {}
    simulate: Simulation | None = None


class Comparison(Section):
    """How often the variant `a` is not worse than `b`."""

    a: str
    b: str
    published: list[float] = []


class Gain(Section):
    """By how much the cells with the settings `of` beat those with the settings `over`."""

    of: Values
    over: Values


class Layout(Section):
    show: list[str] = []
    metrics: dict[str, str] = field(default_factory=lambda: {name: name for name in METRICS})  # and their headings
    comparisons: list[Comparison] = []
    gains: list[Gain] = []

    def __post_init__(self) -> None:
        """`map_box` stands for all its overlaps."""
        metrics: dict[str, str] = {}
        for name, heading in self.metrics.items():
            overlaps = {key: f"{heading} {key.rpartition('_')[2]}%" for key in BOX_METRICS}
            metrics |= overlaps if name == "map_box" else {name: heading}
        self.metrics = metrics


class Published(Section):
    data: str
    cells: str | None = None
    methods: str | None = None
    target: str | list[str] = []  # the metrics in which a cell must reach the published figures

    @property
    def targets(self) -> list[str]:
        return self.target.split() if isinstance(self.target, str) else self.target


class Experiment(Section):
    title: str
    cells: list[Values] = field(default_factory=lambda: [{}])
    notes: list[str] = []
    data: Data = field(default_factory=Data)
    settings: Values = {}
    table: Layout = field(default_factory=Layout)
    published: Published | None = None

    def expanded(self, changes: Mapping[str, list[Any]], only: Mapping[str, list[Any]]) -> list[Cell]:
        """The cells, with `changes` in place of the file's values, that have one of the values in `only`."""
        check_names(only)
        blocks = []
        for block in map(dict, self.cells):
            shared = self.settings if msgspec.convert(block.pop("inherit", True), bool) else {}
            blocks.append({**block, **shared, **block, **changes})  # the block's own keys come first
        cells = [cell for cell in expand(blocks) if cell.matches(only)]
        if not cells:
            raise CknError("no cell has the values that --only asks for. List the cells with --dry-run")
        return grouped(cells, lambda cell: tuple(map(cell.text, self.table.show)))


def find_experiment(name: str, folder: Path = Path()) -> Path:
    """The file `name` in `folder`, or else the experiment of that name that comes with ckn."""
    if (folder / name).is_file():
        return folder / name
    shipped = {path.stem: path for path in sorted(shipped_folder("experiments").glob("*.toml"))}
    if name.removesuffix(".toml") not in shipped:
        raise CknError(f"there is no file {folder / name}. The experiments that come with ckn are {', '.join(shipped)}")
    return shipped[name.removesuffix(".toml")]


def read_experiment(path: Path) -> Experiment:
    content = _read(path, ())
    try:
        experiment = msgspec.convert(content, Experiment)
        check_names(experiment.table.show)
        check_names(experiment.table.metrics, MEASURES, "metric")
        if experiment.published:
            check_names(experiment.published.targets, experiment.table.metrics, "metric of the table")
        for gain in experiment.table.gains:
            expand([gain.of, gain.over])
        for comparison in experiment.table.comparisons:
            expand([{"variant": [comparison.a, comparison.b]}])
            if len(comparison.published) not in (0, len(experiment.table.metrics)):
                raise CknError("a comparison needs one published figure for each metric of the table")
        if not experiment.cells:
            raise CknError("cells is an empty list")
        experiment.expanded({}, {})
    except (msgspec.ValidationError, CknError) as error:
        raise CknError(f"{path}: {str(error).replace('`$.', '`')}") from error
    return experiment


def _read(path: Path, children: tuple[Path, ...]) -> Values:
    """A file's content over that of the file which it `extends`, key by key within each section."""
    if path.resolve() in children:
        raise CknError(f"{path} extends itself")
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise CknError(f"{path} is not valid TOML: {error}") from error
    _anchor(content.get("published"), ("cells", "methods"), path.parent)
    blocks = content.get("cells")
    for block in content.get("settings"), *(blocks if isinstance(blocks, list) else []):
        _anchor(block, ("context",), path.parent)
    if "extends" not in content:
        return content
    merged = _read(find_experiment(str(content.pop("extends")), path.parent), (*children, path.resolve()))
    for key, value in content.items():
        merged[key] = merged[key] | value if isinstance(value, dict) and isinstance(merged.get(key), dict) else value
    return merged


def _anchor(section: object, keys: tuple[str, ...], folder: Path) -> None:
    """Make the paths under these keys count from `folder`. A value of a wrong type is left to be refused later."""

    def anchored(value: object) -> object:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return str(folder / value) if isinstance(value, str) and value != UNSET else value

    if isinstance(section, dict):
        section.update({key: anchored(section[key]) for key in keys if key in section})


def parse_values(text: str) -> list[Any]:
    """Values joined by commas. Each is read as in TOML, where that can be done, and is otherwise a text."""

    def parse(word: str) -> Any:
        try:
            return tomllib.loads(f"value = {word}")["value"]
        except tomllib.TOMLDecodeError:
            return word

    return [parse(word.strip()) for word in text.split(",")]
