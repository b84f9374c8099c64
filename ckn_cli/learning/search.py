"""Chooses whatever the user left open, one setting at a time, on held-out training photos."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Network
from ckn_cli.kernels.engines import PairTable
from ckn_cli.learning import alternation
from ckn_cli.learning.collection import Collection
from ckn_cli.learning.holdout import Split, held_out_score, make_splits
from ckn_cli.learning.machines import Hints, Trainer
from ckn_cli.learning.settings import Settings
from ckn_cli.resources import budget

log = logging.getLogger(__name__)

LAYERS = 3
LAYOUT_PER_CELL = 0.5  # lambda in A_0 = 1 1' + lambda I is this times the number of cells
COSTS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
OUTER_GAMMAS = (0.25, 0.5, 1.0, 2.0)
PHOTO_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 0.9)  # the cells always keep a say, as boxes are drawn from them
JUDGES, STOPPING_JUDGES = 2500, 800  # held-out photos that are enough to compare settings, and to stop
KERNEL_TRIAL_OPERATIONS, KERNEL_TRIAL_BYTES = 6e11, 2e9
# Points of held-out mAP that a change must gain. What is slower, or was picked from more tries, must gain more.
GAIN, CONTEXT_GAIN, KERNEL_GAIN = 0.05, 0.3, 0.5

Start = Neighbourhoods | Network


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with nothing left open
    start: Network
    steps: list[tuple[str, int | None]]  # each phase and its number of steps, or None to go on until it settles
    reasons: list[str]


def starting_network(start: Start, settings: Settings) -> Network:
    neighbourhoods = start.neighbourhoods if isinstance(start, Network) else start
    layout = LAYOUT_PER_CELL * neighbourhoods.grid.n_cells if settings.pooling == "layout" else 0.0
    if isinstance(start, Network) and settings.variant not in ("cf", "handcrafted"):
        return replace(start, layout=layout, mask=start.mask if settings.pooling == "attention" else start.mask**0)
    return Network.start(neighbourhoods, 1 if settings.variant == "cf" else settings.layers or LAYERS, layout)


class Judge:
    """Scores settings on the held-out photos of one collection, and remembers the scores."""

    def __init__(self, collection: Collection, start: Start) -> None:
        self.collection, self.start = collection, start
        self._known: dict[Settings, float] = {}
        self._hints: dict[int, Hints] = {}
        self._trainer: tuple[Settings, Trainer] | None = None

    def __call__(self, settings: Settings) -> float:
        if settings not in self._known:
            key = replace(settings, C=None, enrich="none", enrich_as=None)
            if self._trainer is None or self._trainer[0] != key:
                self._trainer = None
                kernel = self.collection.kernel(settings, starting_network(self.start, settings))
                self._trainer = key, Trainer(kernel, settings.loss)
            splits = make_splits(self.collection, settings, JUDGES)
            scores = [self._scores(self._trainer[1], settings, split) for split in splits]
            self._known[settings] = held_out_score(self.collection.truth, splits, scores)
        return self._known[settings]

    def of_networks(self, settings: Settings, splits: list[Split], networks: list[Network]) -> float:
        self._trainer = None
        pairs = zip(splits, networks, strict=True)
        scores = [
            self._scores(Trainer(self.collection.kernel(settings, net), settings.loss), settings, split)
            for split, net in pairs
        ]
        return held_out_score(self.collection.truth, splits, scores)

    def _scores(self, trainer: Trainer, settings: Settings, split: Split) -> np.ndarray:
        assert settings.C
        fold = int(split.held_out[0])
        machines = trainer.fit(split.thinned().tasks, settings.C, self._hints.get(fold), tolerance=3e-2)
        self._hints[fold] = machines.hints
        return trainer.scores(machines, split.held_out)


class Search:
    def __init__(self, collection: Collection, given: Settings, start: Start, history: alternation.History) -> None:
        self.collection, self.given, self.start, self.history = collection, given, start, history
        self.judge = Judge(collection, start)
        self.reasons: list[str] = []
        self.best = replace(
            given,
            variant=given.variant or "cf",
            kernel=given.kernel or "linear",
            outer=given.outer or ("rbf" if given.outer_gamma else "none"),
            C=given.C or 1.0,
            pooling=given.pooling or "sum",
            photo_weight=(0.5 if given.photo_weight is None else given.photo_weight) if collection.whole else 0.0,
            normalize=given.normalize or collection.cells.usual_method,
            enrich="none" if given.enrich == "auto" else given.enrich,
            enrich_as=given.enrich_as or "positive",
        )
        if self.best.outer == "rbf":
            self.best = replace(self.best, outer_gamma=given.outer_gamma or 0.5)

    def run(self) -> Plan:
        given, several_cells = self.given, self.collection.grid.n_cells > 1
        if given.pooling is None and several_cells and given.photo_weight != 1:
            self._compare("pooling", {"layout": {"pooling": "layout"}})
        if given.normalize is None and given.C is None and self.collection.extractor is None:
            others = [method for method in ("unit", "standard", "none") if method != self.best.normalize]
            self._compare("normalize", {method: {"normalize": method} for method in others})
        if given.outer is None and given.outer_gamma is None:
            self._compare("outer", {"rbf": {"outer": "rbf", "outer_gamma": 0.5}})
        if given.photo_weight is None and self.collection.whole:
            self._walk("photo_weight", PHOTO_WEIGHTS)
        if given.outer_gamma is None and self.best.outer == "rbf":
            self._walk("outer_gamma", OUTER_GAMMAS)
        if given.C is None:
            self._walk("C", COSTS)
        if given.enrich == "auto":
            self._choose_enrichment()
        if given.kernel is None and given.photo_weight != 1:
            self._choose_kernel()
        steps = self._choose_steps()
        return Plan(self.best, starting_network(self.start, self.best), steps, self.reasons)

    def _say(self, name: str, chosen: str, scores: dict[str, float], note: str = "") -> None:
        others = ", ".join(f"{score:.2f} for {text}" for text, score in scores.items() if text != chosen)
        self.reasons.append(f"{name} {chosen}: held-out mAP {scores[chosen]:.2f}, against {others}{note}")
        log.info("Chose %s.", self.reasons[-1])

    def _compare(
        self, name: str, changes: dict[str, dict[str, Any]], gain: float = GAIN, judge: Judge | None = None
    ) -> None:
        """Move to the best of these changes, if it gains enough."""
        judge, present = judge or self.judge, str(getattr(self.best, name))
        scores = {present: judge(self.best)} | {text: judge(replace(self.best, **c)) for text, c in changes.items()}
        chosen = max(changes, key=scores.__getitem__)
        note = "" if judge.collection is self.collection else f", on a sample of {len(judge.collection)} photos"
        if scores[chosen] >= scores[present] + gain:
            self.best = replace(self.best, **changes[chosen])
        else:
            note += f" (a change must gain {gain:g})" if scores[chosen] > scores[present] else ""
            chosen = present
        self._say(name, chosen, scores, note)

    def _walk(self, name: str, ladder: Sequence[float]) -> None:
        """Climb a ladder of values, or else descend it, while the score rises."""
        first = place = ladder.index(getattr(self.best, name))
        scores = {place: self.judge(self.best)}
        for way in (1, -1):
            while 0 <= place + way < len(ladder) and (way == 1 or place <= first):
                change: dict[str, Any] = {name: ladder[place + way]}
                scores[place + way] = self.judge(replace(self.best, **change))
                # Between perfect rankings, only the margins tell: follow them.
                if scores[place + way] < scores[place] + (GAIN if scores[place] < 100 - GAIN else 1e-6):
                    break
                place, self.best = place + way, replace(self.best, **change)
        self._say(name, f"{ladder[place]:g}", {f"{ladder[k]:g}": scores[k] for k in sorted(scores)})

    def _choose_enrichment(self) -> None:
        uses = [self.given.enrich_as] if self.given.enrich_as else ["unknown", "positive"]
        sigmas = ("per-label", 0.75, 0.5, 0.25)
        changes = {f"{sigma} as {use}": {"enrich": sigma, "enrich_as": use} for use in uses for sigma in sigmas}
        self._compare("enrich", changes, CONTEXT_GAIN)

    def _choose_kernel(self) -> None:
        """A kernel costs the square of the number of cells, so the kernels meet on a sample."""
        table_bytes = PairTable.size(len(self.collection), self.collection.grid.n_cells)
        room = min(KERNEL_TRIAL_BYTES, budget().memory / 4)
        share = min(KERNEL_TRIAL_OPERATIONS / self.collection.cells.table_operations(), room / table_bytes) ** 0.5
        sample = self.collection.sample(max(50, int(share * len(self.collection))), self.given.seed)
        judge = self.judge if sample is self.collection else Judge(sample, self.start)
        names = ["poly", "rbf"] + ([] if self.collection.cells.signed else ["hi"])
        self._compare("kernel", {name: {"kernel": name} for name in names}, KERNEL_GAIN, judge)

    def _phases(self, settings: Settings) -> list[str]:
        return alternation.phases(settings, starting_network(self.start, settings), isinstance(self.start, Network))

    def _choose_steps(self) -> list[tuple[str, int | None]]:
        given, phases = self.given, self._phases(self.best)
        if given.until_settled:
            return [(phase, None) for phase in phases]
        if given.steps is not None:  # two phases share them
            halves = [given.steps // 2, given.steps - given.steps // 2]
            return list(zip(phases, halves if len(phases) == 2 else [given.steps], strict=False))
        options = {"as it is": self.best}
        if given.variant is None and self._phases(learned := replace(self.best, variant="layerwise")):
            options = {"cf": self.best, "layerwise": learned}
            if given.pooling is None and self.best.pooling == "sum":
                options["cf with attention"] = replace(self.best, pooling="attention")
        if len(options) == 1 and not phases:
            return []
        splits = make_splits(self.collection, self.best, STOPPING_JUDGES)
        steps, scores = {}, {}
        for text, settings in options.items():
            phases, start = self._phases(settings), starting_network(self.start, settings)
            counts, networks = alternation.count_steps(self.collection, settings, splits, start, phases, self.history)
            steps[text] = list(zip(phases, counts, strict=True))
            if len(options) > 1:
                scores[text] = self.judge.of_networks(settings, splits, networks)
        chosen = next(iter(options))
        if scores:
            best = max(scores, key=scores.__getitem__)
            close = (
                f" (a change must gain {CONTEXT_GAIN:g})" if 0 < scores[best] - scores[chosen] < CONTEXT_GAIN else ""
            )
            chosen = chosen if close else best
            self._say("variant", chosen, scores, close)
        self.best = options[chosen]
        if given.variant is None and steps[chosen] == [("layerwise", 0)]:
            self.best = replace(self.best, variant="handcrafted")
        for phase, count in steps[chosen]:
            self.reasons.append(f"{count} {phase} steps: held-out mAP was highest there")
            log.info("Chose %s.", self.reasons[-1])
        return list(steps[chosen])
