"""From photos to a model: select, alternate, fit the heads, enrich, and calibrate."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from ckn_cli.collection.collection import Collection
from ckn_cli.collection.enriching import training_truth
from ckn_cli.collection.folds import UNKNOWN, HeldOut, as_targets
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Network, Start
from ckn_cli.heads.attention_fitting import AttentionLearner
from ckn_cli.heads.kernel_fitting import KernelLearner, kernel_folds
from ckn_cli.heads.lessons import Fitted
from ckn_cli.heads.names_fitting import NamesLearner
from ckn_cli.model import chance, training_photos
from ckn_cli.model.model import Model
from ckn_cli.model.quality import measure_quality
from ckn_cli.model.vocabulary import Vocabulary
from ckn_cli.resources import affordable, noting_shortages
from ckn_cli.selection.search import Search, Selection
from ckn_cli.settings.history import History, steps_taken
from ckn_cli.settings.options import LEAST_SQUARES
from ckn_cli.settings.request import Request
from ckn_cli.settings.resolved import Settings
from ckn_cli.svm import alternation
from ckn_cli.svm.machines import MAX_GRAM_ROWS, gram_rows
from ckn_cli.svm.splits import make_split
from ckn_cli.training.calibrating import calibrate
from ckn_cli.training.checks import checked
from ckn_cli.training.enriching import enriched
from ckn_cli.training.heads import Heads, attention_learners, fit_heads, fold_lessons, names_learner
from ckn_cli.training.self_teaching import left_to_names, self_taught

log = logging.getLogger(__name__)

SEARCH_PHOTOS = 5000
POOL_PHOTOS = 6000  # unlabelled photos join the labelled ones up to this many


def train(collection: Collection, request: Request, start: Start | None = None) -> Model:
    """Train a model. `start` is a handcrafted context, radius 1 by default, or a learned network to go on from."""
    return train_and_judge(collection, request, start)[0]


def train_and_judge(collection: Collection, request: Request, start: Start | None = None) -> tuple[Model, HeldOut]:
    """The model, and the scores that it gives labelled photos when they are held out."""
    request = checked(collection, request, start)
    start = start or Neighbourhoods.build(collection.grid)
    pool = collection.with_unlabelled(POOL_PHOTOS) if request.calibrated else collection
    with noting_shortages() as shortages:
        affordable(min(len(pool), MAX_GRAM_ROWS), gram_rows())
        names = names_learner(pool.features, collection.descriptions, collection.truth, request)
        attention = attention_learners(pool.features, len(pool.labels), names, request, _links(start))
        if len(collection):
            model, held_out = _supervised(collection, pool, request, start, [*attention, *([names] if names else [])])
        else:
            model, held_out = Model.untrained(pool.labels, pool.layouts, start), collection.held_out([], [])
        trust = chance.trust(chance.lead_over_chance(held_out)) if len(collection) and request.calibrated else 1.0
        unseen = left_to_names(collection, names, trust) if names else np.zeros(0, int)
        if trust == chance.MIN_TRUST and len(unseen) < len(pool.labels):
            log.warning(
                "On held-out photos this model is no better than chance, so its probabilities stay at the labels' "
                "frequencies. It needs more photos, better labels or stronger features."
            )
        if names and unseen.size:
            log.info("Teaching itself %d labels from their names, on %d photos.", len(unseen), len(pool))
            model = self_taught(model, unseen, pool.truth, names, attention)
            held_out = replace(
                held_out, truth=np.where(np.isin(np.arange(len(pool.labels)), unseen), UNKNOWN, held_out.truth)
            )
            model = model.noting(unchecked=sorted({*model.unchecked, *(model.labels[k] for k in unseen)}))
    vocabularies = {number: Vocabulary.of(source) for number, source in enumerate(pool.features.sources)}
    model = replace(
        model,
        training_set=training_photos.remember(collection.features.fingerprints) if len(collection) else "",
        vocabularies={number: vocabulary for number, vocabulary in vocabularies.items() if vocabulary},
    )
    kinds, is_complete = [head.kind for head in model.heads], request.enrich != "model" or collection.has_reference
    n_examples = (collection.truth == 1).sum(axis=0)
    quality = measure_quality(model.labels, n_examples, held_out, model.thresholds, is_complete)
    return model.noting(
        heads="+".join(kinds),
        label_attention="attention" in kinds,
        names="names" in kinds,
        n_images=len(collection),
        keywords=dict(collection.keywords) or None,
        keeps_photos=model.keeps_photos,
        short_of_memory=max(shortages, default=None),
        **({"quality": quality} if request.calibrated else {}),
    ), held_out


def _supervised(
    collection: Collection,
    pool: Collection,
    request: Request,
    start: Start,
    others: list[AttentionLearner | NamesLearner],
) -> tuple[Model, HeldOut]:
    reasons: list[str] = []
    history: History = []
    sample = collection.sample(min(SEARCH_PHOTOS, gram_rows()), request.seed)
    selection = Search(sample, request, start, reasons, history).run(len(collection))
    settings = selection.settings
    network = _learn_context(collection if len(collection) <= gram_rows() else sample, selection, history)
    log.info("Fitting %d labels on %d photos.", len(collection.labels), len(collection))
    kernel_head, held_out = KernelLearner(collection, settings, network).fit_truth()
    model = Model.untrained(collection.labels, collection.layouts, start, network).noting(
        **settings.record()
        | {"layers": network.weights.shape[1] + 1, "steps": steps_taken(history), "calibrate": settings.calibrated},
        choices=reasons,
        history=history,
    )
    if not settings.calibrated:
        thresholds = np.full(len(model.labels), settings.tau if settings.combine == "vote" else 0, np.float32)
        return replace(
            model, heads=[kernel_head], head_weights=np.ones((1, len(thresholds)), np.float32), thresholds=thresholds
        ), held_out

    folds = kernel_folds(collection, settings)
    lessons = fold_lessons(
        pool, folds, [as_targets(pool.padded(training_truth(collection, settings, fold))) for fold in folds]
    )
    kernel = KernelLearner(pool, settings.by_least_squares(), network)
    by_fold = cache(lambda: kernel.fit(lessons))  # which only enrichment needs
    first = kernel, Fitted(lambda: kernel_head, lambda number, rows: by_fold().scores(number, rows)), held_out
    heads = fit_heads(pool, folds, lessons, first, others, request, _links(start), reasons)
    incomplete = _incomplete(collection, pool, request, settings)
    uses_unlabelled = len(pool) > len(collection) and request.loss in (None, LEAST_SQUARES)
    if (incomplete.any() or uses_unlabelled) and len(folds) > 1:
        before, heads = heads, enriched(pool, folds, heads, incomplete, request, reasons)
        if heads is not before:
            model = model.noting(loss=LEAST_SQUARES)
        if request.enrich == "model" or (incomplete.any() and heads is not before):
            model = model.noting(enrich="model")
    return _calibrated(model, pool, heads, incomplete)


def _links(start: Start) -> Neighbourhoods:
    return start.neighbourhoods if isinstance(start, Network) else start


def _learn_context(photos: Collection, selection: Selection, history: History) -> Network:
    if not selection.steps:
        return selection.network
    if any(count != 0 for _, count in selection.steps):
        log.info("Learning the context on %d photos.", len(photos))
    split = make_split(photos, selection.settings)
    return alternation.learn(photos, selection.settings, split, selection.network, selection.steps, history)


def _incomplete(collection: Collection, pool: Collection, request: Request, settings: Settings) -> np.ndarray:
    """Marks the labelled photos whose missing labels the model may fill in."""
    marks = np.zeros(len(pool), bool)
    if request.enrich == "model" or (request.enrich == "auto" and settings.loss == LEAST_SQUARES):
        marks[: len(collection)] = True
        marks[collection.reference] = not collection.has_reference
    return marks


def _calibrated(model: Model, pool: Collection, heads: Heads, incomplete: np.ndarray) -> tuple[Model, HeldOut]:
    calibration, thresholds, _ = calibrate(pool, heads.held_out, incomplete)
    model = replace(
        model,
        heads=[heads.fitted[number].head() for number in heads.blend.used],
        head_weights=heads.blend.weights[heads.blend.used],
        head_offsets=heads.blend.offsets,
        calibration=calibration,
        thresholds=thresholds,
    )
    probabilities = replace(heads.held_out, scores=calibration(heads.held_out.scores))
    return model.noting(unchecked=model.labels if incomplete[heads.held_out.rows].any() else []), probabilities
