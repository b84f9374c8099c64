"""Pictures of the context: the entries of P_c as arrows, layer by layer, as in the paper's Figs. 4 and 5."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from ckn_cli.context.neighbourhoods import Neighbourhoods, cell_offsets
from ckn_cli.context.network import Network
from ckn_cli.errors import CknError
from ckn_cli.grid import Grid
from ckn_cli.report.figures import NEGATIVE, POSITIVE, check_panels, photo_panels, show, styled

MAX_COLUMNS = 5
# The outline of an arrow of length 1 that is centred on 0 and points to 1, in the complex plane.
ARROW = np.array([0.5, -0.1 + 0.42j, -0.1 + 0.17j, -0.5 + 0.17j, -0.5 - 0.17j, -0.1 - 0.17j, -0.1 - 0.42j])
DISC = np.exp(2j * np.pi * np.arange(48) / 48)


class Part(NamedTuple):
    """One panel."""

    title: str
    neighbourhoods: Neighbourhoods
    values: np.ndarray  # the links' weights, or a mask
    is_mask: bool = False


def context_figure(
    network: Network, groups: dict[str, int], photo: Image.Image | None = None, layers: Sequence[int] = ()
) -> Figure:
    """The handcrafted context, and beside it what was learned. `groups` names the rows of a classwise network.

    `layers` count from 1 at the input, and the default is all.
    """
    _check(network, layers, "this model")
    return _figure([_parts(network, name, group, layers) for name, group in groups.items()], photo)


def side_by_side_figure(
    networks: Sequence[tuple[Network, dict[str, int]]], photo: Image.Image | None = None, layers: Sequence[int] = ()
) -> Figure:
    """Several networks' groups in one row, as in Fig. 5, by default at their last layer. Equal starts come once."""
    if len(grids := {str(network.neighbourhoods.grid) for network, _ in networks}) > 1:
        raise CknError(f"models side by side must share their grid, and these have {' and '.join(sorted(grids))}")
    row: list[Part] = []
    for network, groups in networks:
        _check(network, layers, next(iter(groups)))
        for name, group in groups.items():
            for part in _parts(network, name, group, layers or [network.weights.shape[1]]):
                if not any(part.title == other.title and np.array_equal(part.values, other.values) for other in row):
                    row.append(part)
    return _figure([row], photo)


def _check(network: Network, layers: Sequence[int], name: str) -> None:
    if not network.weights.size and (network.mask == 1).all():
        raise CknError(
            f"{name} has no context to draw: no cells are linked, and there is no attention mask. "
            "`ckn train --variant layerwise` learns a context, on a grid of several cells"
        )
    depth = network.weights.shape[1]
    if beyond := [layer for layer in layers if not 1 <= layer <= depth]:
        raise CknError(f"there is no layer {beyond[0]}: the number of context layers of {name} is {depth}")


@styled
def _figure(rows: Sequence[list[Part]], photo: Image.Image | None) -> Figure:
    check_panels(sum(map(len, rows)), "Choose fewer with --label or --layer")
    n_columns, grid = min(max(map(len, rows)), MAX_COLUMNS), rows[0][0].neighbourhoods.grid
    lines = [row[start : start + n_columns] for row in rows for start in range(0, len(row), n_columns)]
    radii = [_disc_radius(part.neighbourhoods) or 2 for part in rows[0] if not part.is_mask]
    figure, panels = photo_panels(len(lines), n_columns, grid, photo, 0.13 * (2 * max(radii) + 1) if radii else 0)
    for number, line in enumerate(lines):
        for panel, (title, neighbourhoods, values, is_mask) in zip(panels[number * n_columns :], line, strict=False):
            _draw_cells(panel, grid, photo)
            if is_mask:
                _draw_mask(panel, grid, values)
            else:
                _draw_links(panel, neighbourhoods, values)
            panel.set_title(title, pad=16)
            scale = f"weights from {values.min():.3g} to {values.max():.3g}"
            scale = scale if np.ptp(values) else f"all weights are {values[0]:.3g}"
            panel.annotate(scale, (0.5, 1), (0, 4), "axes fraction", "offset points", ha="center", size=8, alpha=0.7)
    signs = {"positive weight": POSITIVE, "negative weight": NEGATIVE}
    keys = [Line2D([], [], color=color, marker="s", linestyle="", label=sign) for sign, color in signs.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, handletextpad=0)
    return figure


def distinctive_groups(network: Network, count: int) -> list[int]:
    """The groups whose context is furthest from the mean one."""
    learned = np.hstack([network.weights.reshape(len(network.mask), -1), network.mask])
    return np.argsort(-np.linalg.norm(learned - learned.mean(axis=0), axis=1), kind="stable")[:count].tolist()


def _parts(network: Network, name: str, group: int, layers: Sequence[int]) -> list[Part]:
    links, weights = network.neighbourhoods, network.weights[group]
    parts = [Part("Handcrafted", links, links.weights)] if weights.size else []
    if (network.weights != links.weights).any():
        if len(weights) > 1 and (network.weights == network.weights[:, :1]).all():
            parts.append(Part(f"{name}, every layer", links, weights[0]))
        else:
            parts += [Part(f"{name}, layer {t}", links, weights[t - 1]) for t in layers or range(1, len(weights) + 1)]
    if (network.mask != 1).any():
        parts.append(Part(f"{name}, attention", links, network.mask[group], is_mask=True))
    return parts


def _draw_cells(panel: Axes, grid: Grid, photo: Image.Image | None) -> None:
    show(panel, photo or Image.new("RGB", (1, 1), "#dfe4ea"), grid, alpha=0.5)
    panel.hlines(range(1, grid.rows), 0, grid.cols, "white", linewidth=0.8)
    panel.vlines(range(1, grid.cols), 0, grid.rows, "white", linewidth=0.8)


def _cell_shape(panel: Axes, grid: Grid) -> np.ndarray:
    """The width and height, in cells, of the largest square in a cell."""
    ratio = (panel.get_box_aspect() or 1) * grid.cols / grid.rows
    return np.array([min(1, ratio), min(1, 1 / ratio)])


def _centres(cells: np.ndarray, grid: Grid) -> np.ndarray:
    row, col = np.divmod(cells, grid.cols)
    return np.column_stack([col, row]) + 0.5


def _strengths(values: np.ndarray) -> np.ndarray:
    return abs(values) / (abs(values).max(initial=0) or 1)


def _fill(panel: Axes, grid: Grid, places: np.ndarray, outlines: np.ndarray, values: np.ndarray) -> None:
    """Draw each complex outline at its place, in the colour of its value's sign."""
    corners = places[:, None] + np.stack([outlines.real, outlines.imag], axis=2) * _cell_shape(panel, grid)
    colors = np.where(values < 0, NEGATIVE, POSITIVE).tolist()
    panel.add_collection(
        PolyCollection(list(corners), facecolors=colors, linewidths=0, alpha=0.85, zorder=3), autolim=False
    )


def _disc_radius(neighbourhoods: Neighbourhoods) -> float | None:
    """The radius, if each cell has one link to each other cell within it and no further link."""
    distance = np.hypot(*cell_offsets(neighbourhoods.grid))
    counts = np.zeros(distance.shape, int)
    np.add.at(counts, tuple(neighbourhoods.links[:, 1:].T), 1)
    radius = float(distance[counts > 0].max(initial=0))
    return radius if (counts == ((distance > 0) & (distance <= radius))).all() else None


def _draw_links(panel: Axes, neighbourhoods: Neighbourhoods, weights: np.ndarray) -> None:
    if radius := _disc_radius(neighbourhoods):
        _draw_maps(panel, neighbourhoods, weights, radius)
    else:
        _draw_arcs(panel, neighbourhoods, weights)


def _draw_maps(panel: Axes, neighbourhoods: Neighbourhoods, weights: np.ndarray, radius: float) -> None:
    """Each cell holds a small map of its neighbourhood, with an arrow whose area is the weight at each neighbour."""
    grid = neighbourhoods.grid
    cells, neighbours = (_centres(neighbourhoods.links[:, column], grid) for column in (1, 2))
    offsets = neighbours - cells
    step = 0.48 / (abs(offsets).max() + 0.65)  # between two arrows, so that the outer ones stay in the cell
    places = cells + offsets * step * _cell_shape(panel, grid)
    turns = np.exp(1j * np.arctan2(offsets[:, 1], offsets[:, 0]))
    length = step * (1.25 if radius == 1 else 1)  # longer, if there are no diagonal ones
    _fill(panel, grid, places, (length * turns * np.sqrt(_strengths(weights)))[:, None] * ARROW, weights)


def _draw_arcs(panel: Axes, neighbourhoods: Neighbourhoods, weights: np.ndarray) -> None:
    """Any links, as arrows from cell to neighbour whose width is the weight. A link to the cell itself is a loop.

    Each type bends by its own amount, so that links between the same two cells stay apart.
    """
    grid, types = neighbourhoods.grid, neighbourhoods.links[:, :1]
    cells, neighbours = (_centres(neighbourhoods.links[:, column], grid) for column in (1, 2))
    chords = (neighbours - cells) / _cell_shape(panel, grid) @ np.array([[1], [1j]])  # (n_links, 1), complex
    bends, along = 0.12 + 0.26 * (types + 1) / neighbourhoods.n_types, np.linspace(0, 1, 24)
    is_loop = chords == 0
    lengths = np.where(is_loop, 1, abs(chords))
    along_arc = (0.1 + along * (lengths - 0.3)) / lengths  # short of both centres, where other arrows meet
    arcs = chords * (along_arc + 4j * bends / lengths * along_arc * (1 - along_arc))
    spines = np.where(is_loop, bends * 0.6 * (1 - np.exp(1.7j * np.pi * along)), arcs)
    headings = np.exp(1j * np.angle(np.gradient(spines, axis=1)))
    strengths = _strengths(weights)[:, None]
    sides = 0.03j * strengths * headings
    head = spines[:, -1:] + 0.15 * np.sqrt(strengths) * headings[:, -1:] * np.array([0.55j, 1, -0.55j])
    _fill(panel, grid, cells, np.hstack([spines + sides, head, (spines - sides)[:, ::-1]]), weights)


def _draw_mask(panel: Axes, grid: Grid, mask: np.ndarray) -> None:
    discs = 0.33 * np.sqrt(_strengths(mask))[:, None] * DISC
    _fill(panel, grid, _centres(np.arange(grid.n_cells), grid), discs, mask)
