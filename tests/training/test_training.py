import itertools
import logging
import re
from dataclasses import replace

import numpy as np
import pytest
from generated import PAPER, cells_of, collection, feature_set, mean_precision, planted

from ckn_cli.collection.collection import Collection
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.errors import CknError
from ckn_cli.kernels import store
from ckn_cli.model.decisions import annotate
from ckn_cli.model.file import load_model, save_model
from ckn_cli.resources import limited
from ckn_cli.settings.options import KERNELS, VARIANTS
from ckn_cli.settings.request import Request
from ckn_cli.svm import alternation, machines
from ckn_cli.training.train import train


def by_position(n_images, seed):
    """The same mark in one of two cells, both out of the border's reach."""
    rng = np.random.default_rng(seed)
    upper = rng.random(n_images) < 0.5
    cells = rng.normal(size=(n_images, 42, 4)) / 10
    cells[np.arange(n_images), np.where(upper, 2 * 6 + 2, 4 * 6 + 3), 0] += 3
    return feature_set(cells, (7, 6)), np.column_stack([upper, ~upper])


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_learned_context_solves_a_task_that_position_decides(variant):
    model = train(collection(*by_position(150, 0)), Request(**PAPER, variant=variant))
    features, truth = by_position(400, 1)
    accuracy = (annotate(model, features, top=1).decisions == truth).mean()
    assert 0.4 < accuracy < 0.6 if variant in ("cf", "handcrafted") else accuracy > 0.97


@pytest.mark.parametrize("pooling", ["layout", "attention"])
def test_the_other_poolings_solve_it_without_context(pooling):
    model = train(collection(*by_position(150, 0)), Request(**PAPER | {"pooling": pooling}, variant="cf"))
    assert mean_precision(model, *by_position(200, 1)) > 97


def test_defaults_solve_it_and_say_why():
    model = train(collection(*by_position(100, 0)), Request())
    features, truth = by_position(200, 1)
    assert (annotate(model, features).decisions == truth).mean() > 0.97
    assert {reason.split()[0] for reason in model.settings["choices"]} >= {"pooling", "outer", "C", "loss", "variant"}


def test_defaults_use_no_context_where_place_means_nothing():
    rng = np.random.default_rng(0)
    truth, cells = rng.random((200, 3)) < 0.3, rng.normal(size=(200, 6, 8))
    cells[:, :, :3] += 1.5 * truth[:, None]
    settings = train(collection(feature_set(cells, (2, 3)), truth), Request()).settings
    assert (settings["variant"], settings["layers"]) == ("cf", 1)


def test_what_the_user_sets_is_kept():
    given = {"variant": "stationary", "kernel": "poly", "outer": "none", "C": 0.02, "layers": 2, "steps": 3}
    model = train(collection(*planted(60, 0)), Request(**given))
    assert given.items() <= model.settings.items()
    assert [(entry["phase"], entry["step"]) for entry in model.settings["history"]] == [
        ("layerwise", 0),
        ("layerwise", 1),
        ("stationary", 0),
        ("stationary", 1),
        ("stationary", 2),
    ]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "extra", [{}, {"outer": "rbf", "calibrate": True}, {"ensemble": 9, "negatives": 1, "combine": "vote", "C": 30}]
)
def test_a_saved_model_gives_the_same_good_scores(variant, kernel, extra, tmp_path):
    given = PAPER | {"variant": variant, "kernel": kernel, "steps": 2, "outer_gamma": 0.5 if "outer" in extra else None}
    model = train(collection(*planted(80, 0, whole=True, strength=40)), Request(**given | extra, photo_weight=0.25))
    save_model(model, tmp_path / "model.npz")
    loaded, (features, truth) = load_model(tmp_path / "model.npz"), planted(60, 1, whole=True, strength=40)
    assert (loaded.scores(features) == model.scores(features)).all()
    assert (loaded.thresholds == model.thresholds).all() and loaded.settings["history"] == model.settings["history"]
    assert mean_precision(loaded, features, truth) > 55  # chance is 30


def test_an_ensemble_gives_the_mean_of_its_svms_or_their_share_of_yes_votes():
    photos, features = collection(*planted(100, 0, share=0.1)), planted(30, 1)[0]
    given = PAPER | {"variant": "classwise", "steps": 2, "ensemble": 10, "C": 10}
    mean, vote = train(photos, Request(**given)), train(photos, Request(**given, combine="vote", tau=0.3))
    (head,) = vote.heads
    each = head.scorer.scores(head.terms, head.cells(features)).reshape(30, 4, 10)
    assert mean.scores(features) == pytest.approx(each.mean(axis=2), abs=1e-4)
    assert vote.scores(features) == pytest.approx((each > 0).mean(axis=2))
    assert (annotate(vote, features).decisions == ((each > 0).sum(axis=2) > 3)).all()


def test_variants_tie_and_free_the_weights_that_they_should():
    photos = collection(*planted(60, 0))
    weights = {v: train(photos, Request(**PAPER, variant=v, steps=4)).network.weights for v in VARIANTS}
    assert (weights["handcrafted"] == 1).all() and weights["cf"].size == 0
    assert (weights["stationary"][0, 0] == weights["stationary"][0, 1]).all()
    assert not np.allclose(weights["layerwise"][0, 0], weights["layerwise"][0, 1])
    assert len(weights["classwise"]) == 4 and not np.allclose(weights["classwise"][0], weights["classwise"][1])


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_the_papers_stopping_rule_lowers_the_objective_until_it_settles(loss):
    photos = collection(*planted(60, 0))
    model = train(photos, Request(**PAPER, until_settled=True, loss=loss))
    assert 5 < model.settings["steps"] < 100 and model.history[-1]["objective"] < 0.9 * model.history[0]["objective"]
    last = [
        train(photos, Request(**PAPER, steps=model.settings["steps"] - back, loss=loss, exact=True)) for back in (2, 1)
    ]
    M = [one.heads[0].terms[0].M for one in (*last, model)]
    changes = [np.linalg.norm(after - before) / np.linalg.norm(before) for before, after in itertools.pairwise(M)]
    assert changes[0] >= 1e-3 > changes[1]


def test_training_goes_on_from_a_learned_context():
    photos = collection(*planted(60, 0))
    first = train(photos, Request(**PAPER, steps=3, layers=4))
    second = train(photos, Request(**PAPER, variant="classwise", steps=0), first.network)
    assert (second.network.weights == first.network.weights).all() and second.settings["layers"] == 4


def test_the_number_of_jobs_does_not_change_the_result():
    scores = []
    for jobs in (1, 3):
        with limited(jobs):
            model = train(collection(*planted(90, 0)), Request(ensemble=3, variant="classwise", seed=7))
        scores.append(model.scores(planted(20, 1)[0]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize("given", [{}, {"ensemble": 2, "variant": "classwise"}, {"outer": "rbf", "kernel": "hi"}])
@pytest.mark.parametrize("n_images", [2, 3, 40])
def test_lopsided_labels_and_tiny_collections_train(given, n_images):
    features, truth = planted(n_images, 0)
    truth[:, 0], truth[:, 1], truth[:, 2] = True, np.arange(n_images) == 1, False
    predictions = annotate(train(collection(features, truth), Request(**given)), planted(10, 1)[0])
    assert np.isfinite(predictions.scores).all()
    assert predictions.decisions[:, 0].all() and not predictions.decisions[:, 2].any()


@pytest.mark.parametrize("given", [{}, {"kernel": "rbf", "outer": "rbf", "steps": 2}])
@pytest.mark.parametrize("value", [0, 3])
def test_photos_that_all_look_alike_get_the_labels_frequency(given, value):
    features, truth = feature_set(np.full((40, 4, 20), value), (2, 2)), (np.arange(40) % 4 == 0)[:, None]
    assert train(collection(features, truth), Request(**given)).scores(features) == pytest.approx(0.25, abs=0.1)


@pytest.mark.parametrize("factor", [1e-40, 1e60])
def test_the_scale_of_a_users_features_does_not_matter(factor):
    features, truth = by_position(60, 0)
    scaled = feature_set(cells_of(features) * factor, (7, 6))
    settings = Request(**PAPER | {"kernel": "poly"}, variant="handcrafted")
    expected = train(collection(features, truth), settings).scores(features)
    assert train(collection(scaled, truth), settings).scores(scaled) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"outer": "rbf", "calibrate": True},
        {"variant": "classwise"},
        {"kernel": "hi"},
        {"ensemble": 2, "combine": "vote"},
        {"ensemble": 2, "negatives": 0.5},
    ],
)
def test_past_the_size_of_a_gram_matrix_accuracy_holds(given, monkeypatch):
    settings = Request(**PAPER | {"pooling": "layout", "steps": 2, "photo_weight": 0.25} | given)
    photos, test = planted(400, 0, whole=True), planted(400, 1, whole=True)
    exact = mean_precision(train(collection(*photos), settings), *test)
    monkeypatch.setattr(machines, "MAX_GRAM_ROWS", 250)
    assert mean_precision(train(collection(*photos), settings), *test) > exact - 2


def test_slow_steps_run_on_components_but_the_final_svms_are_exact(monkeypatch, caplog):
    monkeypatch.setattr(alternation, "MAX_STEP_OPERATIONS", 1)
    with caplog.at_level(logging.INFO, "ckn_cli"):
        model = train(collection(*planted(80, 0, width=50)), Request(**PAPER, steps=2))
    assert "steps only" in caplog.text and model.heads[0].terms[0].cell_map.projection is None


def test_an_approximated_model_is_saved_whole(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "MAX_TABLE_OPERATIONS", 0)
    features, truth = planted(80, 0)
    model = train(collection(features, truth), Request(**PAPER | {"kernel": "hi"}, steps=1))
    save_model(model, tmp_path / "model.npz")
    assert model.heads[0].terms[0].cell_map.error > 0
    assert (load_model(tmp_path / "model.npz").scores(features) == model.scores(features)).all()


def test_features_past_the_budget_are_kept_on_disk_with_the_same_result(monkeypatch):
    (features, truth), settings = planted(100, 0), Request(**PAPER, steps=1)
    expected = train(collection(features, truth), settings).scores(features)
    monkeypatch.setattr(store, "budget", lambda: replace(machines.budget(), memory=1000))
    photos = collection(features, truth)
    assert train(photos, settings).scores(features) == pytest.approx(expected, abs=1e-3)
    assert isinstance(photos.store().engine("linear", "root").cells.base, np.memmap)


def test_enrichment_is_chosen_when_missing_labels_mislead_and_not_when_none_are_missing():
    def two_collections(hide):
        parts = []
        for n_images, seed in ((400, 0), (100, 1)):
            rng = np.random.default_rng(seed)
            scene = rng.integers(0, 6, n_images)
            cells = 3 * np.eye(16)[scene] + rng.normal(size=(n_images, 16))
            truth = np.column_stack([scene == 0, scene <= (0 if hide and not seed else 1), scene == 1])
            if hide and not seed:
                truth[:, 1] = (scene == 0) & (rng.random(n_images) < 0.3)
            parts.append((feature_set(cells[:, None], (1, 1)), truth))
        return Collection.of(parts, ["beach", "sea", "boat"], last_is_reference=True)

    settings = Request(**PAPER, enrich="auto")
    assert train(two_collections(hide=True), settings).settings["enrich"] != "none"
    assert train(two_collections(hide=False), settings).settings["enrich"] == "none"


def test_a_label_that_the_reference_lacks_is_still_declared():
    (crawl, crawl_truth), (dev, dev_truth) = (planted(200, seed, strength=12) for seed in (0, 1))
    lacking = np.flatnonzero(~dev_truth[:, 3])
    parts = [(crawl, crawl_truth), (dev.select(lacking), dev_truth[lacking])]
    model = train(Collection.of(parts, list("abcd"), last_is_reference=True), Request(enrich="auto", kernel="linear"))
    features, truth = planted(200, 2, strength=12)
    assert (annotate(model, features).decisions == truth)[:, 3].mean() > 0.85


def test_a_feature_on_a_far_larger_scale_does_not_drown_the_others():
    def problem(seed):
        rng = np.random.default_rng(seed)
        cells = rng.random((200, 1, 8)) * ([1] * 7 + [10_000])
        return feature_set(cells, (1, 1)), cells[:, 0, :3] > 0.6

    assert mean_precision(train(collection(*problem(0)), Request()), *problem(1)) > 98


def test_copies_of_a_photo_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    cells, truth = np.tile(rng.normal(size=(80, 1, 50)), (3, 1, 1)), np.tile(rng.random((80, 4)) < 0.3, (3, 1))
    model = train(collection(feature_set(cells, (1, 1)), truth), Request(outer="rbf", C=10))
    held_out = [float(re.search(r"mAP ([\d.]+)", reason)[1]) for reason in model.settings["choices"]]
    assert 20 < max(held_out) < 45  # noise stays near chance, which is 30


def test_a_context_per_label_that_cannot_fit_is_refused_before_any_step(caplog):
    photos = collection(*planted(10, 0, grid=(32, 32), width=4))
    with limited(memory=200 << 20), caplog.at_level(logging.INFO, "ckn_cli"), pytest.raises(CknError, match="448 MiB"):
        train(photos, Request(**PAPER, variant="classwise", steps=2))
    assert "step" not in caplog.text


def test_a_context_for_another_grid_names_both():
    features, truth = planted(10, 0)
    with pytest.raises(CknError, match="3x2.*2x3"):
        train(collection(features, truth), Request(), Neighbourhoods.build(features.grid._replace(rows=3, cols=2)))


@pytest.mark.parametrize("variant", ["stationary", "classwise"])
def test_steps_after_a_learned_start_are_counted_without_what_it_has_seen(variant):
    def judged(model):
        return [
            (e["step"], e["held_out"]) for e in model.history if e["phase"] == variant and e["held_out"] is not None
        ]

    problem = planted(80, 0, strength=1)
    start = train(photos := collection(*problem), Request(**PAPER, variant="layerwise")).network
    from_scratch = judged(train(collection(*problem), Request(**PAPER, variant=variant)))
    for own in photos, collection(*problem):
        assert judged(train(own, Request(**PAPER, variant=variant), start)) == from_scratch
