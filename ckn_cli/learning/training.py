"""From labelled photos to a model: choose the settings, learn the context, fit the SVMs and calibrate them."""

import logging
from dataclasses import asdict, replace

import numpy as np

from ckn_cli.annotation.calibration import Calibration
from ckn_cli.annotation.model import Model
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Network
from ckn_cli.errors import CknError, name_some
from ckn_cli.kernels.photos import PhotoKernel
from ckn_cli.kernels.scorers import Scorer, dual_scorer
from ckn_cli.learning import alternation
from ckn_cli.learning.collection import Collection
from ckn_cli.learning.holdout import Split, make_split, make_splits
from ckn_cli.learning.machines import Trainer, gram_rows
from ckn_cli.learning.search import LAYERS, Search, Start
from ckn_cli.learning.settings import Settings
from ckn_cli.resources import require_memory

log = logging.getLogger(__name__)

SEARCH_PHOTOS = 5000
CALIBRATION_PHOTOS = 5000
MIN_MEMORY = 64 << 20


def train(collection: Collection, given: Settings, start: Start | None = None) -> Model:
    """Train a model. `start` is a handcrafted context, radius 1 by default, or a learned network to go on from."""
    given = _checked(collection, given, start)
    start = start or Neighbourhoods.build(collection.grid)
    history: alternation.History = []
    sample = collection.sample(min(SEARCH_PHOTOS, gram_rows()), given.seed)
    plan = Search(sample, given, start, history).run()
    settings, network = plan.settings, plan.start

    if plan.steps:
        photos = collection if len(collection) <= gram_rows() else sample
        if any(count != 0 for _, count in plan.steps):
            log.info(
                "Learning the context on %s %d photos.", "all" if photos is collection else "a sample of", len(photos)
            )
        network = alternation.learn(photos, settings, make_split(photos, settings), network, plan.steps, history)

    calibrated = settings.calibrate and settings.combine == "mean"
    folds = make_splits(collection, settings, CALIBRATION_PHOTOS) if calibrated else []
    kernel = collection.kernel(settings, network)
    log.info("Fitting %d labels on %d photos.", len(collection.labels), len(collection))
    scorer, held_out_scores = _fit(kernel, settings, make_split(collection, settings), folds)
    record = asdict(settings) | {
        "layers": network.weights.shape[1] + 1,
        "steps": sum(1 for entry in history if entry["step"] and entry["held_out"] is None),
        "calibrate": calibrated,
        "n_images": len(collection),
        "choices": plan.reasons,
        "history": history,
    }
    return Model(
        labels=collection.labels,
        widths=collection.widths,
        extractor=collection.extractor,
        network=network,
        cell_map=kernel.engine.cell_map,
        whole_map=kernel.whole.cell_map if kernel.whole else None,
        scorer=scorer,
        calibration=_calibrate(collection, folds, held_out_scores) if calibrated else None,
        settings=record,
    )


def _checked(collection: Collection, given: Settings, start: Start | None) -> Settings:
    """Refuse what cannot work, before any work, and settle what the user's other settings imply."""
    neighbourhoods = start.neighbourhoods if isinstance(start, Network) else start
    if neighbourhoods and neighbourhoods.grid != collection.grid:
        raise CknError(f"the context is for the grid {neighbourhoods.grid}, but the features have {collection.grid}")
    if given.photo_weight and not collection.whole:
        raise CknError("--photo-weight needs `photo_features`, and these features have none")
    if given.enrich != "none" and len(collection.reference) == len(collection):
        raise CknError("--enrich needs two collections or more, the last one fully labelled")
    if len(collection.reference) < 2:
        raise CknError("the last collection needs at least two photos")
    if given.kernel:
        collection.cells.cell_map(given.kernel, "none")
    n_svms = len(collection.labels) * max(1, given.ensemble)
    n_outputs = n_svms if given.combine == "vote" else len(collection.labels)
    n_weights = n_outputs * collection.grid.n_cells * collection.widths[0]
    require_memory(MIN_MEMORY + 12 * n_svms * len(collection) + 8 * n_weights, f"training {n_svms} SVMs")

    if isinstance(start, Network):
        layers = start.weights.shape[1] + 1
        if len(start.mask) > 1:
            raise CknError("a classwise model has a context per label, so training cannot start from it")
        if given.layers not in (None, layers):
            raise CknError(f"the starting model has {layers} layers, not the {given.layers} asked for")
        pooling = "layout" if start.layout else "sum" if (start.mask == 1).all() else "attention"
        given = replace(given, layers=layers, pooling=given.pooling or pooling)
    if given.variant == "classwise":
        n_bytes = 8 * len(collection.labels) * collection.grid.n_cells**2 * ((given.layers or LAYERS) + 11)
        require_memory(n_bytes, "a context per label", "Raise --memory, or use a coarser grid or another variant")
    if given.variant is None and (start or given.layers or given.steps is not None or given.until_settled):
        given = replace(given, variant="layerwise")

    idle = {
        "--tau has no effect without --combine vote": given.tau != Settings.tau and given.combine != "vote",
        "--negatives has no effect without --ensemble": given.negatives != Settings.negatives and not given.ensemble,
        "--enrich-as has no effect without --enrich": given.enrich_as == "unknown" and given.enrich == "none",
    }
    for note in (note for note, applies in idle.items() if applies):
        log.warning("%s.", note)
    for what, constant in (("no", ~(collection.truth == 1).any(axis=0)), ("every", collection.truth.all(axis=0))):
        if constant.any() and given.enrich == "none":
            names = name_some([collection.labels[k] for k in np.flatnonzero(constant)])
            log.warning("These labels are on %s training photo, so their scores are constant: %s.", what, names)
    return given


def _fit(kernel: PhotoKernel, settings: Settings, everything: Split, folds: list[Split]) -> tuple[Scorer, list]:
    """The scorer trained on all photos, and each fold's held-out scores."""
    assert settings.C
    each = settings.combine == "vote"
    if max(len(task.rows) for members in everything.tasks for task in members) > gram_rows():
        from ckn_cli.learning.primal import fit_primal

        scorer, scores = fit_primal(
            kernel, [split.tasks for split in (*folds, everything)], settings.C, settings.loss, each
        )
        return scorer, [found[fold.held_out] for fold, found in zip(folds, scores, strict=False)]
    trainer = Trainer(kernel, settings.loss)
    machines = trainer.fit(everything.tasks, settings.C)
    scores = [
        trainer.scores(trainer.fit(fold.tasks, settings.C, machines.hints, 1e-2), fold.held_out) for fold in folds
    ]
    del trainer
    return dual_scorer(kernel, *machines.outputs(each)), scores


def _calibrate(collection: Collection, folds: list[Split], scores: list[np.ndarray]) -> Calibration:
    truth = collection.truth == 1
    # A fold that left a label with one class only gives a constant, which says nothing of the final SVM.
    usable = [[members[0].positive.any() and not members[0].positive.all() for members in fold.tasks] for fold in folds]
    return Calibration.fit(
        scores=np.vstack(scores),
        truth=truth[np.concatenate([fold.held_out for fold in folds])],
        usable=np.repeat(np.array(usable), [len(fold.held_out) for fold in folds], axis=0),
        known=truth[collection.reference],
        shares=truth.mean(axis=0),
    )
