"""Computes fits, one after another, into the cache."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import msgspec
import numpy as np

from ckn_cli.artifacts.container import Artifact, write_artifact
from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.collection.collection import Collection
from ckn_cli.collection.enriching import training_truth
from ckn_cli.collection.folds import UNKNOWN
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Network
from ckn_cli.errors import CknError
from ckn_cli.experiments.convergence import relative_error
from ckn_cli.experiments.datasets import TEST
from ckn_cli.experiments.peer import linear_svc
from ckn_cli.experiments.plan import CONTEXT, MODEL, PREDICTIONS, RECORD, Family, Plan, Record
from ckn_cli.experiments.scarce import scarce_collection
from ckn_cli.experiments.table_cells import Fit
from ckn_cli.files.outputs import write_text
from ckn_cli.labels import all_labels
from ckn_cli.labels.joining import join
from ckn_cli.model.decisions import annotate
from ckn_cli.model.file import save_model
from ckn_cli.model.model import Model
from ckn_cli.resources import budget
from ckn_cli.selection.search import first_settings
from ckn_cli.settings.history import steps_taken
from ckn_cli.settings.request import Request
from ckn_cli.svm import alternation
from ckn_cli.svm.splits import NOBODY, make_split
from ckn_cli.training.inputs import labelled_part
from ckn_cli.training.train import train

log = logging.getLogger(__name__)

Failures = dict[Fit, str]


def run_families(plan: Plan, families: Sequence[Family]) -> Failures:
    """Compute whatever of these is not in the cache. A failure ends only its own fit and those that start from it."""
    families = plan.left(families)
    fits, failures = [fit for family in families for fit in family], Failures()
    runner, extractions = Runner(plan), plan.extractions(families)
    for number, fit in enumerate(fits, 1):
        if fit.parent in failures:
            failures[fit] = f"its layerwise start failed: {failures[fit.parent]}"
        if fit in failures:
            continue
        log.info("[%d/%d] %s", number, len(fits), plan.fit_name(fit))
        try:
            if grids := extractions.pop(fit.extractor, None):
                affected = [other for other in fits if other.extractor == fit.extractor and other.grid in grids]
                plan.features.prepare(fit.extractor, grids)
        except Exception as error:
            failures |= dict.fromkeys(affected, explain(error))
        try:
            if fit not in failures:
                log.info("Done in %.1f s.", runner.compute(fit))
        except Exception as error:
            failures[fit] = explain(error)
        if fit in failures:
            log.info("Failed: %s", failures[fit])
    return failures


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, CknError | OSError) else f"{type(error).__name__}: {error}"


class Runner:
    """Holds one collection at a time, because a collection holds its kernel."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._held: tuple[object, Collection] | None = None

    def compute(self, fit: Fit) -> float:
        """Fill the fit's folder, and return the seconds that it took."""
        folder, started = self.plan.place(fit), time.perf_counter()
        folder.mkdir(parents=True, exist_ok=True)
        collection = self._collection(fit)
        if fit.setup.method == "convergence":
            start = fit.start() or Neighbourhoods.build(fit.grid)
            neighbourhoods = start.neighbourhoods if isinstance(start, Network) else start
            record = Record([], {"relative_error": relative_error(collection, neighbourhoods, fit.request)})
        elif fit.setup.method == "linear-svc":
            predictions = linear_svc(collection, self._test_features(fit), fit.request)
            predictions.save(folder / PREDICTIONS)
            record = Record([PREDICTIONS], {}, predictions.settings)
        else:
            record = self._train(fit, collection)
        record.figures["seconds"] = time.perf_counter() - started
        write_text(folder / RECORD, msgspec.json.format(msgspec.json.encode(record).decode(), indent=1))
        return record.figures["seconds"]

    def _train(self, fit: Fit, collection: Collection) -> Record:
        folder, request, reference = self.plan.place(fit), fit.request, self.plan.dataset.reference
        test, start, budgets = self._test_features(fit), fit.start(), []
        if reference and reference not in fit.splits and request.enrich not in ("none", "auto", "model"):
            # The reference gives the rules, and none of its photos is trained on. Its rows come last.
            both = self._join(fit, (*fit.splits, reference))
            truth = training_truth(both, first_settings(both, request), NOBODY)
            collection, request = replace(collection, truth=truth[: len(collection)]), replace(request, enrich="none")
        if fit.parent:
            start = Network.read(Artifact(self.plan.place(fit.parent) / CONTEXT, "context"))
            budgets.append((self.plan.record(fit.parent) or Record([], {})).short_of_memory)
        model = train(collection, request, start)
        annotate(model, test, boxes=fit.setup.boxes).save(folder / PREDICTIONS)
        write_artifact(folder / CONTEXT, "context", {}, model.network.stored())
        if self.plan.keep_models:
            save_model(model, folder / MODEL)
        figures: dict[str, float] = {"steps": steps_taken(model.history)}
        if fit.setup.timed_steps and model.settings["variant"] not in ("cf", "handcrafted"):
            figures["seconds_per_step"] = _time_steps(collection, model, fit.setup.timed_steps)
        budgets.append(budget().memory if model.settings["short_of_memory"] else None)
        shortage = min(filter(None, budgets), default=None)
        return Record([PREDICTIONS, CONTEXT], figures, dict(model.settings), shortage, model.thresholds.tolist())

    def _collection(self, fit: Fit) -> Collection:
        key = fit.extractor, fit.grid, fit.splits, fit.draw, fit.setup.given == "all" or (fit.setup.given, fit.request)
        if self._held is None or self._held[0] != key:
            self._held = None
            self._held = key, self._join(fit, fit.splits)
        return self._held[1]

    def _join(self, fit: Fit, names: Sequence[str]) -> Collection:
        """These splits as one collection, with their labels and those of the reference."""
        dataset = self.plan.dataset
        splits = [split for name in names for split in dataset.parts(name, fit.draw)]
        reference = [dataset.splits[dataset.reference]] if dataset.reference else []
        labels, parts = all_labels(split.table for split in (*splits, *reference)), []
        for split in splits:
            outside = frozenset(range(len(split.table.ids))) - frozenset(split.rows.tolist())
            features = self.plan.features.load(fit.extractor, fit.grid, split.source)
            features, truth = labelled_part(features, replace(split.table, unknown=outside), labels)
            inside = np.flatnonzero((truth != UNKNOWN).any(axis=1))
            parts.append((features.select(inside), truth[inside]))
        if fit.setup.given != "all":
            return scarce_collection(parts, labels, fit.setup.given, fit.request)
        return Collection.of(parts, labels, last_is_reference=names[-1] == dataset.reference)

    def _test_features(self, fit: Fit) -> FeatureSet:
        dataset = self.plan.dataset
        if fit.draw is None:
            features = self.plan.features.load(fit.extractor, fit.grid, TEST)
            join(features.ids, dataset.truth(), name=features.name, identities=features.identities)
            return features
        parts = []
        for split in dataset.parts(TEST, fit.draw):
            features = self.plan.features.load(fit.extractor, fit.grid, split.source)
            rows, table_rows = join(features.ids, split.table, name=features.name, identities=features.identities)
            order = np.argsort(table_rows)
            parts.append(features.select(rows[order][np.isin(table_rows[order], split.rows)]))
        # The two tables may lie in different folders, where the photos were checked above.
        return replace(FeatureSet.concatenate(parts, dataset.truth(fit.draw).ids), identities=None)


def _time_steps(collection: Collection, model: Model, count: int) -> float:
    """The mean seconds of an alternation on all the photos: backpropagation, the new kernel and its SVMs."""
    settings = first_settings(collection, Request.recorded(model.settings))
    start = Network.start(model.network.neighbourhoods, settings.layers, model.network.layout)
    start = alternation.enter(start, settings.variant, len(model.labels))
    steps = alternation.alternate(collection, settings, make_split(collection, settings), start, settings.variant)
    next(steps)  # the solution at the start is no alternation
    started = time.perf_counter()
    for _ in islice(steps, count):
        pass
    return (time.perf_counter() - started) / count
