"""The shipped experiment files, and what their tables say."""

import re
import statistics
from pathlib import Path

import numpy as np
import pytest
from generated import collection, planted, write_problem
from grids import OWN, SHIPPED, results, write_data, write_experiment
from pictures import picture
from sklearn.svm import LinearSVC

from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.experiments import runner
from ckn_cli.experiments.convergence import pair_error
from ckn_cli.experiments.datasets import simulate, table_of
from ckn_cli.experiments.definition import Simulation, read_experiment
from ckn_cli.experiments.peer import linear_svc
from ckn_cli.experiments.published import Figures
from ckn_cli.grid import Grid
from ckn_cli.labels import LabelTable
from ckn_cli.settings.request import Request


def cells_of(name):
    return read_experiment(SHIPPED / f"{name}.toml").expanded({}, {})


def table_rows(folder="out"):
    text = Path(folder, "table.tex").read_text(encoding="utf-8").partition("\\midrule\n")[2].partition("\\bottom")[0]
    lines = re.sub(r"\\textbf\{(.*?)\}", r"\1", text)
    return [line.removesuffix(r" \\").split(" & ") for line in lines.splitlines()]


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_file_loads_with_its_published_figures(path):
    experiment = read_experiment(path)
    published = Figures.read(experiment.published)
    for cell in experiment.expanded({}, {}):
        assert bool(published.of(cell)) == bool(published.cells and "default" not in cell.text("name"))


def test_the_tables_have_the_papers_cells_and_share_them():
    fits = {name: {cell.fit for cell in cells_of(name)} for name in ("table1", "table5", "table6", "corel5k")}
    assert [len(found) for found in fits.values()] == [168, 168, 90, 5]
    assert fits["table5"] == fits["table1"] and fits["corel5k"] < fits["table6"]
    assert {cell.fit for cell in cells_of("table7") if "default" not in cell.text("name")} < fits["table6"]
    assert sum(cell.fit.request.combine == "vote" for cell in cells_of("enrichment")) == 10
    published = Figures.read(read_experiment(SHIPPED / "corel5k.toml").published)
    assert [published.of(cell)["mf_concept"] for cell in cells_of("corel5k")] == [
        *("13.01", "14.04", "14.71", "16.23", "16.14")
    ]


def test_the_imageclef_tables_run_on_its_formats(ckn):
    Path("images/ab").mkdir(parents=True)
    for split, numbers in ("train", range(8)), ("test", range(8, 12)):
        for number in numbers:
            picture(number).save(f"images/ab/-{number}x_Q.jpg")
        rows = [f"-{number}x_Q {('aerial baby', 'sky')[number % 2]}\n" for number in numbers]
        Path(f"dev-{split}.txt").write_text("".join(rows))
    small = ["features=bow", "kernel=linear", "grid=2x2", "radius=1", "steps=1", "layers=3"]
    options = ["--data", ".", "--cache", "cache", "--jobs", 1, *(f"--set={setting}" for setting in small)]
    for number, only in (1, ""), (2, ""), (3, ""), (4, "name=ours: paper's protocol"), (5, ""):
        chosen = ["--only", only] if only else []
        ckn("run", SHIPPED / f"table{number}.toml", "-o", number, *options, *chosen, "--data-name", "ImageCLEF")
    assert [row["paper_mf_sample"] for row in results("1")] == ["39.55", "42.23", "43.50", "43.59", "44.34"]
    assert 0 < float(results("2")[0]["relative_error"]) < 10
    assert [bool(row["seconds_per_step"]) for row in results("3")] == [False, True]
    assert table_rows("4")[-1][-4:] == ["47.8", "30.0", "58.6", "-"]
    assert [row[1] for row in table_rows("5")] == ["1"] * 4

    other = ckn("run", SHIPPED / "table1.toml", "-o", "other", *options).stdout
    assert f"on {Path.cwd().name}" in other and "cannot be judged" in other and "at or above" not in other
    assert "paper_mf_sample" not in results("other")[0]


def test_cells_are_counted_against_the_paper_and_seeds_are_averaged(ckn):
    write_data()
    Path("paper.csv").write_text("variant,f1\ncf,99.9\nhandcrafted,1.0\n")
    top = 'title = "T"\ndata.name = "D"\ntable.metrics.f1 = "F"\n'
    top += 'published = {data = "D", cells = "paper.csv", target = "f1"}'
    write_experiment('variant = ["cf", "handcrafted", "layerwise"]\nensemble = 2\nnegatives = 1\nseed = [0, 1, 2]', top)
    text = ckn("run", "e.toml", "-o", "out", *OWN).stdout
    seeds = [float(row["f1"]) for row in results()[:3]]
    assert len(set(seeds)) == 3 and f"{statistics.mean(seeds):.2f} ± {statistics.stdev(seeds):.2f}" in text
    assert "1 of 2 cells are at or above the paper's F." in text
    assert f"These fall short: variant=cf ({round(statistics.mean(seeds), 2):g} against 99.9)." in text


def test_comparisons_count_the_runs_in_which_a_variant_is_not_worse(ckn):
    write_data()
    top = 'title = "T"\ntable = {metrics.f1 = "F", comparisons = [{a = "layerwise", b = "cf"}, {a = "cf", b = "cf"}]}'
    write_experiment('C = [0.01, 1, 30]\nvariant = ["layerwise", "cf"]', top)
    ckn("run", "e.toml", "-o", "out", *OWN)
    learned, plain = np.array([float(row["f1"]) for row in results()]).reshape(3, 2).T
    assert table_rows() == [
        ["layerwise vs. cf", "3", f"{100 * np.mean(learned >= plain):.1f}"],
        ["cf vs. cf", "3", "100.0"],
    ]


def test_names_stay_text(ckn):
    write_data()
    write_experiment("""name = ['=1+1', '[../x] <b>5% & \\input']\nvariant = "cf" """)
    ckn("run", "e.toml", "-o", "out", *OWN)
    assert results()[0]["name"] == "'=1+1"
    assert table_rows()[1][0] == r"{[}../x] \ensuremath{<}b\ensuremath{>}5\% \& \textbackslash{}input"
    assert "<b>5%" not in Path("out/report.html").read_text(encoding="utf-8")
    assert len(list(Path("out/predictions").iterdir())) == 2


def test_the_relative_error_of_a_worked_case():
    # Two cells side by side and S all ones: the diagonal goes 1, 1.1, 1.11, and the rest stays 1.
    context = Neighbourhoods.build(Grid(1, 2), gamma=0.1)
    assert pair_error(np.ones((2, 2)), context, 2) == pytest.approx(0.1 / 2.1 / 2)
    assert pair_error(np.ones((2, 2)), context, 3) == pytest.approx(0.01 / 2.21 / 2)


def test_a_simulation_splits_the_photos_and_thins_the_labels():
    table = LabelTable([str(row) for row in range(50)], [("a", "b", "c"), ()] * 25)
    one, same, other = (simulate(table, Simulation(10, seed)) for seed in (0, 0, 1))
    assert len(one["dev"].rows) == 10 and sorted([*one["dev"].rows, *one["external"].rows]) == list(range(50))
    full, kept = table.matrix(), table_of([one["external"]]).matrix(table.vocabulary)
    assert (table_of([one["dev"]]).matrix(table.vocabulary) == full[one["dev"].rows]).all()
    assert (kept.sum(axis=1) == full[one["external"].rows].any(axis=1)).all() and kept.any(axis=0).all()
    assert one["external"].key == same["external"].key != other["external"].key


def test_the_enrichment_runs_on_a_users_collections(ckn, monkeypatch):
    for seed, split in enumerate(("external", "dev", "test")):
        features, truth = planted(30, seed, grid=(1, 1), n_labels=3, whole=True)
        truth[:, 1] = truth[:, 0] & (split != "external")  # label0 implies label1, which the crawl lacks
        write_problem(split, features, truth)
        features.save(Path(f"{split}.npz"))
    seen, original = [], runner.train
    monkeypatch.setattr(runner, "train", lambda photos, *rest: seen.append(photos.truth) or original(photos, *rest))
    options = "--split", "external=external.csv", "--set", "grid=1x1"
    ckn("run", SHIPPED / "enrichment.toml", "-o", "out", *OWN, *options)
    assert [len(truth) for truth in seen[:10]] == [30] * 5 + [60] * 5
    assert not seen[0][:, 1].any() and (seen[1][:, 1] == seen[1][:, 0]).all()
    late = Predictions.load(Path("out", next(row["predictions"] for row in results() if row["late"])))
    assert late.decisions[:, 0].any() and (late.decisions[:, 0] == late.decisions[:, 1]).all()


def test_a_simulation_is_called_one(ckn):
    write_data(grid=(1, 1))
    Path("e.toml").write_text(f"extends = '{SHIPPED}/enrichment-simulated.toml'\ndata.simulate.dev_photos = 15")
    text = ckn("run", "e.toml", "-o", "out", *OWN, "--only", "enrich=0.5", "--data-name", "D").stdout
    assert "on a simulation from D" in text and "external 25, dev 15" in " ".join(text.split())


@pytest.mark.parametrize("whole", [True, False])
def test_the_peer_is_scikit_learns_svm_on_unit_vectors(whole):
    (known, truth), (new, _) = planted(40, 0, whole=whole), planted(10, 1, whole=whole)
    truth[:, 3] = False
    train, test = (
        part.sources[0].parts["photo_features"].read()
        if whole
        else np.sqrt(part.sources[0].parts["features"].read().mean(axis=1))
        for part in (known, new)
    )
    train, test = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (train, test))
    found = linear_svc(collection(known, truth), new, Request())
    expected = LinearSVC(C=found.settings["C"]).fit(train, truth[:, 0]).decision_function(test)
    np.testing.assert_allclose(found.scores[:, 0], expected, atol=5e-3)
    assert (found.scores.argmin(axis=1) == 3).all()


def test_the_ablation_runs(ckn):
    for seed, split in enumerate(("train", "test")):
        features, truth = planted(30, seed, grid=(1, 2), n_labels=2, whole=True)
        write_problem(split, features, truth)
        features.save(Path(f"{split}.npz"))
    ckn("run", SHIPPED / "ablation.toml", "-o", "out", *OWN, "--set", "features=own", "--set", "grid=1x2")
    assert len({row["cache_key"] for row in results()}) == len(results()) == 6
