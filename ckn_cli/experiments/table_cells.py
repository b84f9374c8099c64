"""A cell of an experiment: one value for each setting."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from ckn_cli.context.network import Start
from ckn_cli.errors import CknError
from ckn_cli.features.options import BAGS, DEFAULT_GRID, ExtractorOptions
from ckn_cli.grid import Grid
from ckn_cli.settings.request import Request
from ckn_cli.training.inputs import named_start

Values = dict[str, Any]
Part = TypeVar("Part")
Item = TypeVar("Item")
UNSET = "default"  # TOML has no null


@dataclass(frozen=True)
class Setup:
    method: Literal["ckn", "linear-svc", "convergence"] = "ckn"
    train: str = "train"  # the splits to learn from, joined by +
    given: Literal["all", "one"] | Annotated[int, msgspec.Meta(ge=0)] = "all"  # labels a photo, or labelled photos
    radius: float | None = None
    gamma: float | None = None
    directions: int | None = None
    context: str | None = None  # a file, in place of the three above
    timed_steps: Annotated[int, msgspec.Meta(ge=0)] = 0
    redraw: bool = False  # whether the seed also draws the test photos and the codebook
    boxes: Literal["blind", "evidence"] | None = None


@dataclass(frozen=True)
class Rule:
    """How scores become keywords."""

    top: Annotated[int, msgspec.Meta(ge=1)] | Literal["thresholds"] = "thresholds"
    balance: bool = False  # whether the top labels are those that stand highest over their thresholds
    late: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None  # the sigma of late enrichment


@dataclass(frozen=True)
class Fit:
    """What is computed and cached. Cells that differ only in their rule share one."""

    extractor: ExtractorOptions
    grid: Grid
    setup: Setup
    request: Request

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(self.setup.train.split("+"))

    @property
    def draw(self) -> int | None:
        """The seed that divides the photos, unless the data's own splits stand."""
        return self.request.seed if self.setup.redraw else None

    @property
    def parent(self) -> "Fit | None":
        """The fit whose learned context this one starts from."""
        if self.setup.method == "ckn" and self.request.variant in ("stationary", "classwise"):
            return replace(self, request=replace(self.request, variant="layerwise"))
        return None

    def start(self) -> Start | None:
        """The context that the cell names, if it names one."""
        setup = self.setup
        return named_start(self.grid, setup.context, setup.radius, setup.gamma, setup.directions)


DEFAULTS: Values = {"name": None, "grid": str(DEFAULT_GRID)} | {
    field.name: field.default for part in (ExtractorOptions, Setup, Rule, Request) for field in fields(part)
}


@dataclass(frozen=True)
class Cell:
    values: Values  # those that were given
    fit: Fit
    rule: Rule

    @classmethod
    def of(cls, given: Values) -> "Cell":
        values = {key: value for key, value in given.items() if value != UNSET}
        grid = Grid.parse(str(values.get("grid", DEFAULT_GRID)))
        fit = Fit(_convert(values, ExtractorOptions), grid, _convert(values, Setup), Request.of(values))
        if fit.draw and fit.extractor.codebook is None and set(fit.extractor.features.split("+")) & set(BAGS):
            fit = replace(fit, extractor=replace(fit.extractor, codebook=fit.draw))
        fit.start()
        rule = _convert(values, Rule)
        if rule.balance and (rule.top == "thresholds" or not fit.request.calibrated or fit.setup.method != "ckn"):
            raise CknError("balance needs top, and a model that gives probabilities")
        return cls(values, fit, rule)

    def text(self, key: str) -> str:
        return as_text(self.values.get(key, DEFAULTS[key]))

    def matches(self, wanted: Mapping[str, Iterable[Any]]) -> bool:
        return all(self.text(key) in map(as_text, values) for key, values in wanted.items())


def _convert(values: Values, part: type[Part]) -> Part:
    try:
        return msgspec.convert(values, part)
    except msgspec.ValidationError as error:
        raise CknError(str(error).replace("`$.", "`")) from error


def as_text(value: Any) -> str:
    if value is None or value == UNSET:
        return ""
    return str(value).lower() if isinstance(value, bool) else f"{value:g}" if isinstance(value, float) else str(value)


def check_names(names: Iterable[str], known: Iterable[str] = DEFAULTS, what: str = "setting") -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, list(known), 1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}"
            raise CknError(f"{name!r} is not a {what}. {hint}")


def expand(blocks: Iterable[Values]) -> list[Cell]:
    """Each block's product of lists, with the last list changing fastest. A repeated cell is kept once."""
    cells: dict[tuple[str, Fit, Rule], Cell] = {}
    for block in blocks:
        check_names(block)
        if empty := [key for key, value in block.items() if value == []]:
            raise CknError(f"{empty[0]} is an empty list")
        for values in itertools.product(*(value if isinstance(value, list) else [value] for value in block.values())):
            cell = Cell.of(dict(zip(block, values, strict=True)))
            cells.setdefault((cell.text("name"), cell.fit, cell.rule), cell)
    return list(cells.values())


def grouped(items: Iterable[Item], traits: Callable[[Item], tuple]) -> list[Item]:
    """Bring together the items that share their first trait, then their second, and so on. The first seen leads."""
    first: dict[tuple, int] = {}

    def place(item: Item) -> list[int]:
        own = traits(item)
        return [first.setdefault(own[: depth + 1], len(first)) for depth in range(len(own))]

    return sorted(items, key=place)


def given_keys(cells: Sequence[Cell]) -> list[str]:
    return list(dict.fromkeys(key for cell in cells for key in cell.values))


def telling_keys(cells: Sequence[Cell], shown: Sequence[str]) -> list[str]:
    """The settings in `shown`, and as many more as it takes to tell the cells apart."""

    def count(keys: list[str]) -> int:
        return len({tuple(map(cell.text, keys)) for cell in cells})

    keys = list(shown)
    for key in sorted(given_keys(cells), key=lambda key: (key != "name", key == "seed")):
        if count([*keys, key]) > count(keys):
            keys.append(key)
    return keys or ["features"]
