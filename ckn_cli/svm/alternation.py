"""Learns the context: the SVMs are solved, the network takes a step down their objective, and so on."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ckn_cli.artifacts.sources import CELLS
from ckn_cli.collection.collection import Collection
from ckn_cli.context.network import Network
from ckn_cli.kernels.engines import Engine
from ckn_cli.kernels.terms import Place
from ckn_cli.resources import thread_map
from ckn_cli.settings.history import History, HistoryEntry
from ckn_cli.settings.options import LEAST_SQUARES
from ckn_cli.settings.resolved import Settings
from ckn_cli.svm.adam import Adam
from ckn_cli.svm.libsvm_dual import TOLERANCE
from ckn_cli.svm.machines import Hints, Trainer, expected_rows
from ckn_cli.svm.splits import Split, held_out_of

log = logging.getLogger(__name__)

MAX_STEPS = 30  # under held-out stopping
PATIENCE = 3
MIN_GAIN = 3e-5  # so that between perfect rankings, only clearly wider margins count
MAX_SETTLING_STEPS = 100
SETTLED = 1e-3  # the relative change of the scaled M
MAX_STEP_OPERATIONS = 5e11  # past this, the steps run on the kernel's principal components
STEP_TOLERANCE = 1e-2
STEP_COST = 3.0  # the SVMs' C where the final classifier is another
GROWTH, MAX_GROWTH = 1.25, 8  # of the step, while the objective falls
CLASSWISE_RATE = 0.5  # a label's own context has few photos to learn from


@dataclass(frozen=True)
class Step:
    """The SVMs' solution for one network."""

    network: Network
    objective: float
    scores: np.ndarray  # of the held-out photos
    change: float  # of the scaled M since the step before


def phases(collection: Collection, settings: Settings, start: Network, warm: bool) -> list[str]:
    """What is learned, in order. Stationary and classwise contexts start from a learned layerwise one."""
    places = collection.term_weights(settings)
    if not any(place.part == CELLS and start.covers(collection.layouts[place.source].grid) for place in places):
        return []
    if settings.variant in ("cf", "handcrafted") or not start.weights.size:
        return ["attention"] if settings.pooling == "attention" and start.mask.size > 1 else []
    return [settings.variant] if warm or settings.variant == "layerwise" else ["layerwise", settings.variant]


def enter(network: Network, phase: str, n_labels: int) -> Network:
    """The network in the form that a phase learns."""
    if phase == "classwise":
        return network.classwise(n_labels)
    return network.stationary() if phase == "stationary" else network


def _step_engine(collection: Collection, place: Place, settings: Settings, split: Split, n_groups: int) -> Engine:
    """A term's engine, or its principal components if a step on it would take too long."""
    engine, n_images = collection.engine(place, settings), len(collection)
    entries = n_images**2
    if n_groups > 1:
        entries = sum(min(entries, sum(expected_rows(task) ** 2 for task in members)) for members in split.tasks)
    if settings.exact or place.part != CELLS or entries * engine.entry_cost <= MAX_STEP_OPERATIONS:
        return engine
    n_components = 1 << int(np.log2(max(1, MAX_STEP_OPERATIONS / entries / engine.cells.shape[1])))
    method = settings.normalize[place.source]
    return collection.store(*place).approximate(settings.kernel, method, n_components, "the context's steps only")


def alternate(collection: Collection, settings: Settings, split: Split, network: Network, phase: str) -> Iterator[Step]:
    """Yield the solution at `network`, and then at each network that follows from it, without end."""
    settings = replace(settings, outer="none")
    if settings.loss == LEAST_SQUARES:  # the context is always learned with SVMs
        settings = replace(settings, loss="hinge", C=STEP_COST)
    tolerance = TOLERANCE
    if not (settings.exact or settings.until_settled):
        split, tolerance = split.thinned(), STEP_TOLERANCE
    engines = {
        place: _step_engine(collection, place, settings, split, len(network.mask))
        for place in collection.term_weights(settings)
    }
    first_rate, growth = settings.learning_rate * (CLASSWISE_RATE if phase == "classwise" else 1), 1 / GROWTH
    link_size = np.abs(network.neighbourhoods.weights).mean() if network.weights.size else 0
    link_optimiser, mask_optimiser = Adam(), Adam()
    hints: Hints | None = None
    last_objective, last_M = np.inf, None
    while True:
        kernel = collection.kernel(settings, network, engines)
        trainer = Trainer(kernel, settings.loss)
        machines = trainer.fit(split.tasks, settings.C, hints, tolerance)
        scores = trainer.scores(machines, split.held_out) if len(split.held_out) else np.zeros(0)
        del trainer
        hints, groups = machines.hints, machines.by_group(kernel.n_groups)
        values, G = zip(*thread_map(lambda pair: kernel.objective(*pair), enumerate(groups)), strict=True)  # noqa: B023
        objective = float(sum(values))
        if settings.loss == "squared":
            objective -= float(np.vdot(groups, groups)) / (4 * settings.C)
        M = next(term.M for term in kernel.terms if term.learned)
        change = np.inf if last_M is None else np.linalg.norm(M - last_M) / np.linalg.norm(last_M)
        yield Step(network, objective, scores, float(change))

        growth = min(growth * GROWTH, MAX_GROWTH) if objective < last_objective else growth / 2
        rate = first_rate * growth
        last_objective, last_M = objective, M
        d_weights, d_mask = network.backward(np.stack(G))
        weights, mask = network.weights, network.mask
        if phase != "attention":
            shared = d_weights.sum(axis=1, keepdims=True) if phase == "stationary" else d_weights
            weights = weights + rate * link_size * link_optimiser.direction(shared)
        if settings.pooling == "attention":
            mask = mask + rate / 2 * mask_optimiser.direction(d_mask)
        network = replace(network, weights=weights, mask=mask)


def count_steps(
    collection: Collection,
    settings: Settings,
    splits: list[Split],
    networks: list[Network],
    plan: list[str],
    history: History,
) -> tuple[list[int], list[Network]]:
    """How many steps of each phase are best for the held-out photos, and each split's network after them."""
    counts = []
    for phase in plan:
        runs = [
            alternate(collection, settings, split, enter(network, phase, len(collection.labels)), phase)
            for split, network in zip(splits, networks, strict=True)
        ]
        best, best_score = 0, -np.inf
        for number, steps in enumerate(zip(*runs, strict=True)):
            score = held_out_of(collection, splits, [step.scores for step in steps]).score()
            _record(history, phase, number, float(np.mean([step.objective for step in steps])), score)
            if score > best_score + MIN_GAIN:
                best, best_score, networks = number, score, [step.network for step in steps]
            if number >= min(best + PATIENCE, MAX_STEPS):
                break
        counts.append(best)
    return counts, networks


def learn(
    collection: Collection,
    settings: Settings,
    split: Split,
    network: Network,
    plan: list[tuple[str, int | None]],
    history: History | None,
) -> Network:
    """Take each phase's number of steps or, for None, step until the network settles."""
    for phase, count in plan:
        network = enter(network, phase, len(collection.labels))
        if count == 0:
            continue
        for number, step in enumerate(alternate(collection, settings, split, network, phase)):
            network = step.network
            if history is not None:
                _record(history, phase, number, step.objective)
            if number == (count or MAX_SETTLING_STEPS) or (count is None and step.change < SETTLED):
                break
    return network


def _record(history: History, phase: str, step: int, objective: float, held_out: float | None = None) -> None:
    history.append(HistoryEntry(phase=phase, step=step, objective=objective, held_out=held_out))
    log.info(
        "  %s step %d: objective %.6g%s",
        *(phase, step, objective, "" if held_out is None else f", held-out mAP {held_out:.2f}"),
    )
