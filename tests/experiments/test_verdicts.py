"""Redrawn splits, gains with intervals, and metrics beyond `evaluate`'s."""

import json
from pathlib import Path

import numpy as np
import pytest
from generated import planted, write_problem
from grids import OWN, results, write_experiment
from scipy import stats

from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.experiments import runner
from ckn_cli.experiments.table_cells import Cell
from ckn_cli.labels import read_labels


@pytest.fixture
def run(ckn):
    write_problem("train", *planted(40, 0, strength=40))
    write_problem("test", *planted(30, 1, strength=40))
    with np.load("test.npz") as file:
        ids = [f"t{name}" for name in file["ids"]]
        np.savez("test.npz", **dict(file) | {"ids": ids, "sizes": np.tile([100, 50], (len(ids), 1))})
    header, *rows = Path("test.csv").read_text().splitlines()
    Path("test.csv").write_text("\n".join([header, *(f"t{row}" for row in reversed(rows))]))
    return lambda *options, fails=False: ckn("run", "e.toml", "-o", "out", *OWN, *options, fails=fails)


def test_each_seed_draws_test_photos_that_it_does_not_learn_from(run, monkeypatch):
    learned, train = [], runner.train
    monkeypatch.setattr(runner, "train", lambda photos, *rest: learned.append(photos) or train(photos, *rest))
    write_experiment('variant = "cf"\nredraw = true\nseed = [0, 1]')
    run()
    cells = {
        name: row
        for file in map(np.load, ("train.npz", "test.npz"))
        for name, row in zip(file["ids"], file["features"], strict=True)
    }
    tested = [Predictions.load(Path("out", row["predictions"])).ids for row in results()]
    assert set(tested[0]) != set(tested[1])
    for ids, photos, row in zip(tested, learned, results(), strict=True):
        seen = {own.tobytes() for own in photos.features.sources[0].parts["features"].read()}
        assert len(ids) == 30 and seen == {own.tobytes() for name, own in cells.items() if name not in ids}
        assert float(row["map_concept"]) > 60  # rows out of order would give about 40


def test_a_redrawn_bag_of_words_has_the_seeds_codebook():
    def codebook(**values):
        return Cell.of({"seed": 2} | values).fit.extractor.codebook

    assert (codebook(redraw=True), codebook(), codebook(redraw=True, features="vgg16")) == (2, None, None)


def test_a_gain_is_paired_within_seeds_and_has_students_interval(run):
    top = 'title = "T"\ntable.metrics.map_concept = "mAP"\n'
    top += 'table.gains = [{of = {variant = "layerwise"}, over = {variant = "cf"}}]'
    write_experiment('variant = ["cf", "layerwise"]\nC = [0.1, 1]\nseed = [0, 1, 2]\nredraw = true', top)
    text = run().stdout
    cf, layerwise = np.reshape([float(row["map_concept"]) for row in results()], (2, 2, 3)).mean(axis=1)
    low, high = stats.ttest_rel(layerwise, cf).confidence_interval()
    assert f"6 of 6 {(layerwise - cf).mean():+.1f} ({low:.1f} to {high:.1f})" in " ".join(text.split())
    assert "layerwise over cf no pair -" in " ".join(run("--only", "variant=cf").stdout.split())


def test_a_cell_must_reach_every_target(run):
    Path("paper.csv").write_text("variant,precision,recall\ncf,1,99.9\nhandcrafted,1,1\n")
    top = 'title = "T"\ndata.name = "D"\ntable.metrics = {precision = "P", recall = "R"}\n'
    top += 'published = {data = "D", cells = "paper.csv", target = ["precision", "recall"]}'
    write_experiment('variant = ["cf", "handcrafted"]', top)
    text = run().stdout
    assert "1 of 2 cells are at or above the paper's P, R." in text and "One at a time: P 2, R 1." in text


def test_map_box_is_that_of_evaluate(run, ckn):
    write_experiment('variant = "cf"\nboxes = ["default", "evidence"]', 'title = "T"\ntable.metrics.map_box = "MAP"')
    assert "Give --boxes" in run(fails=True).output
    truth = read_labels(Path("test.csv"), blank="absent")
    objects = [(row, truth.vocabulary.index(label)) for row, labels in enumerate(truth.keywords) for label in labels]
    coco = {
        "images": [{"id": row, "file_name": name, "width": 100, "height": 50} for row, name in enumerate(truth.ids)],
        "categories": [{"id": k, "name": label} for k, label in enumerate(truth.vocabulary)],
        "annotations": [{"image_id": row, "category_id": k, "bbox": [0, 0, 55, 50]} for row, k in objects],
    }
    Path("boxes.json").write_text(json.dumps(coco))
    assert "MAP 90%" in run("--boxes", "boxes.json").stdout
    blind, evidence = results()
    assert float(blind["map_box_50"]) == float(blind["map_box_0"]) > 50 and float(blind["map_box_60"]) == 0
    scored = ckn("evaluate", f"out/{evidence['predictions']}", "test.csv", "--boxes", "boxes.json", *OWN[-2:], "--json")
    assert float(evidence["map_box_20"]) == pytest.approx(json.loads(scored.stdout)["map_box"]["0.2"], abs=1e-3)


def test_a_balanced_cell_is_that_of_annotate(run, ckn):
    write_experiment('variant = "cf"\ncalibrate = true\ntop = 2\nbalance = true')
    run("--keep-models")
    (row,) = results()
    ckn("annotate", f"out/cache/fits/{row['cache_key']}/model.npz", "test.npz", "--top", 2, "--balance", "-o", "p.npz")
    assert (np.load("p.npz")["decisions"] == np.load(f"out/{row['predictions']}")["decisions"]).all()
    assert "balance needs" in run("--set", "calibrate=false", fails=True).output
