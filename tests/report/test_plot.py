from dataclasses import replace
from pathlib import Path

import lxml.etree
import numpy as np
import pytest
from generated import PAPER, cells_of, collection, feature_set, planted, random_network, write_problem
from matplotlib.colors import to_hex
from PIL import Image

from ckn_cli.context.network import Network
from ckn_cli.model.decisions import annotate
from ckn_cli.model.file import save_model
from ckn_cli.report.contexts import context_figure, distinctive_groups
from ckn_cli.report.curves import curves_figure
from ckn_cli.report.evidence import evidence_figure
from ckn_cli.report.figures import NEGATIVE, POSITIVE
from ckn_cli.report.label_bars import label_bars_figure
from ckn_cli.settings.request import Request
from ckn_cli.training.train import train

DOLLARS = r"$5 or $\x_"
FEATURES, TRUTH = planted(40, seed=0, strength=12)


@pytest.fixture(scope="module")
def model():
    trained = train(collection(FEATURES, TRUTH), Request(**PAPER, variant="classwise", steps=2))
    return replace(trained, labels=[DOLLARS, "sea", "sky", "tree"])


@pytest.fixture
def files(ckn, model):
    save_model(model, Path("model.npz"))
    write_problem("own", FEATURES, TRUTH)
    for name in ("7.jpg", "stranger.jpg"):
        Image.new("RGB", (90, 40), "teal").save(name)


def titles(figure):
    return [panel.get_title() for panel in figure.axes if panel.get_title()]


def svg_texts(name):
    return [node.text for node in lxml.etree.parse(name).iterfind(".//{*}text")]


def test_an_arrow_lies_in_its_cell_and_shows_its_neighbour_and_weight():
    network = random_network(np.random.default_rng(0), (3, 4), radius=2, groups=2)
    figure = context_figure(network, {"sky": 1}, layers=[2])
    assert titles(figure) == ["Handcrafted", "sky, layer 2"]
    arrows, weights = figure.axes[1].collections[-1], network.weights[1, 1]
    corners = np.array([path.vertices[:-1] @ (1, 1j) for path in arrows.get_paths()])
    cells, neighbours = (index % 4 + 0.5 + 1j * (index // 4 + 0.5) for index in network.neighbourhoods.links.T[1:])
    assert abs((corners - cells[:, None]).view(float)).max() < 0.5
    shafts = corners[:, 0] - corners[:, 3:5].mean(axis=1)
    assert shafts / abs(shafts) == pytest.approx((neighbours - cells) / abs(neighbours - cells))
    assert (abs(shafts) / abs(shafts).max()) ** 2 == pytest.approx(abs(weights) / abs(weights).max())
    assert [to_hex(color) for color in arrows.get_facecolor()] == [NEGATIVE if w < 0 else POSITIVE for w in weights]


def test_each_variant_gets_the_panels_that_differ():
    learned = random_network(np.random.default_rng(0), (2, 3))
    attentive = replace(Network.start(learned.neighbourhoods, 1), mask=np.arange(6.0)[None])
    for network, expected in (
        (learned, ["Handcrafted", "L, layer 1", "L, layer 2"]),
        (learned.stationary(), ["Handcrafted", "L, every layer"]),
        (Network.start(learned.neighbourhoods, 3), ["Handcrafted"]),
        (attentive, ["L, attention"]),
    ):
        assert titles(context_figure(network, {"L": 0})) == expected


def test_the_most_distinctive_contexts_come_first():
    network = random_network(np.random.default_rng(0), (2, 3)).classwise(6)
    network.weights[4] += 3
    network.weights[1] -= 2
    assert distinctive_groups(network, 2) == [4, 1]


def test_evidence_is_on_the_planted_cell_with_the_box_that_annotate_gives(model):
    row = model.scores(FEATURES)[:, 2].argmax()
    features = replace(feature_set(cells_of(FEATURES)[[row]], (2, 3)), sizes=np.array([[90, 40]]))
    panel = evidence_figure(model, features, Image.new("RGB", (90, 40)), [2]).axes[1]
    shares = panel.images[-1].get_array()
    assert np.unravel_index(shares.argmax(), shares.shape) == (0, 2)
    predictions = annotate(model, features, boxes="evidence")
    assert panel.patches[0].get_bbox().extents * (30, 20, 30, 20) == pytest.approx(predictions.boxes[0, 2], abs=1e-3)
    assert panel.get_title() == f"sky: {predictions.scores[0, 2]:.2f}"


def test_curves_keep_the_final_fit_apart():
    entries = [("layerwise", 0, 9, 50), ("layerwise", 1, 8, 60), ("classwise", 0, 7, 61), ("layerwise", 1, 11, None)]
    history = [dict(zip(("phase", "step", "objective", "held_out"), entry, strict=True)) for entry in entries]
    objective, held_out = (
        [line.get_xydata().tolist() for line in panel.lines] for panel in curves_figure(history).axes
    )
    assert objective == [[[0, 9], [1, 8]], [[0, 7]], [[1, 11]]]
    assert held_out == [[[0, 50], [1, 60]], [[0, 61]]]


def test_the_commands_write_figures_in_which_dollars_stay_text(ckn, files, model):
    ckn("plot", "context", "model.npz", "--photo", "7.jpg", "--label", DOLLARS, "--label", "SEA", "-o", "context.svg")
    assert {f"{DOLLARS}, layer 2", "sea, layer 1"} <= set(svg_texts("context.svg"))
    ckn("plot", "evidence", "model.npz", "7.jpg", "--features", "own.npz", "--label", DOLLARS, "-o", "evidence.svg")
    assert any(text.startswith(f"{DOLLARS}: {model.scores(FEATURES)[7, 0]:.2f}") for text in svg_texts("evidence.svg"))
    ckn("plot", "curves", "model.npz", "-o", "curves.PDF")
    assert Path("curves.PDF").read_bytes().startswith(b"%PDF")


def test_figures_say_that_a_context_was_tried_and_rejected(ckn):
    plain = train(collection(FEATURES, TRUTH), Request(**PAPER, variant="cf"))
    history = [{"phase": "layerwise", "step": step, "objective": 9.0 - step, "held_out": 50.0} for step in range(3)]
    save_model(replace(plain, settings={**plain.settings, "history": history}), Path("plain.npz"))
    for figure, words in (("context", "the links that the trial began with"), ("curves", "keeps none of them")):
        for text in (ckn("plot", figure, "plain.npz", "-o", "out.svg").output, " ".join(svg_texts("out.svg"))):
            assert words in text and "This model uses no context" in text


def test_a_context_file_is_drawn(ckn):
    ckn("build-context", "--grid", "2x3", "-o", "context.npz")
    ckn("plot", "context", "context.npz", "-o", "out.svg")
    assert "Handcrafted" in svg_texts("out.svg")
    assert "are for a model" in ckn("plot", "context", "context.npz", "--layer", 1, "-o", "out.svg", fails=True).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("context model.npz --label cow -o out.png", "has no label cow"),
        ("context model.npz --layer 3 -o out.png", "no layer 3"),
        ("context model.npz --photo own.csv -o out.png", "not a photo"),
        ("context plain.npz -o out.png", "no context to draw"),
        ("context model.npz plain.npz -o out.png", "plain has no context to draw"),
        ("context own.npz -o out.png", "model or context"),
        ("curves plain.npz -o out.png", "took no steps"),
        ("curves model.npz -o out.gif", ".png, .svg, .pdf"),
        ("evidence model.npz 7.jpg -o 7.jpg", "also an input"),
        ("evidence model.npz 7.jpg -o out.png", "--features"),
        ("evidence model.npz stranger.jpg --features own.npz -o out.png", "no single photo"),
    ],
)
def test_refusals(ckn, files, model, arguments, message):
    save_model(train(collection(FEATURES, TRUTH), Request(**PAPER, variant="cf")), Path("plain.npz"))
    assert message in ckn("plot", *arguments.split(), fails=True).output
    assert not list(Path().glob("out.*"))


def test_several_models_stand_side_by_side_at_their_last_layer(files, ckn):
    for variant in "layerwise", "stationary":
        save_model(
            train(collection(FEATURES, TRUTH), Request(**PAPER, variant=variant, steps=2)), Path(f"{variant}.npz")
        )
    ckn("plot", "context", "layerwise.npz", "stationary.npz", "model.npz", "--label", "sky", "-o", "all.svg")
    shown = [text for text in svg_texts("all.svg") if "weight" not in text]
    assert shown == ["Handcrafted", "layerwise, layer 2", "stationary, every layer", "model: sky, layer 2"]
    save_model(train(collection(*planted(20, 0, (2, 2))), Request(**PAPER, variant="handcrafted")), Path("other.npz"))
    assert "share their grid" in ckn("plot", "context", "model.npz", "other.npz", "-o", "x.svg", fails=True).output


def test_labels_are_drawn_beside_the_best_of_the_others_with_losses_too():
    figures = {"ours": {"sea": 50, DOLLARS: 90}, "b": {"Sea": 70, DOLLARS: 10}, "c": {"sea": 60, DOLLARS: 20}}
    figure, caption = label_bars_figure(figures, "AP")
    assert [bar.get_height() for bar in figure.axes[0].patches] == [90, 50, 20, 70]
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == [DOLLARS, "sea"]
    assert caption == "ours leads on 1 of 2 labels, and trails on 1."


def test_the_chart_of_labels_reads_any_predictions(files, ckn):
    ckn("plot", "labels", "own.csv", "own.csv", "--blank", "absent", "-o", "labels.svg")
    assert {"own", "label0", "label3"} <= set(svg_texts("labels.svg"))
    assert "--boxes" in ckn("plot", "labels", "own.csv", "own.csv", "--overlap", 0.3, "-o", "x.svg", fails=True).output
