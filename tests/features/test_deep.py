"""Deep features, on tiny networks with random weights from a local file."""

from pathlib import Path

import numpy as np
import pytest
from pictures import assert_same_arrays, write_pictures
from PIL import Image

from ckn_cli.grid import Grid

timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")

from ckn_cli.features import timm_networks, torch_devices  # noqa: E402

SIZE = 64
VIT, CONVNET = "test_vit", "test_resnet"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.setattr(torch_devices, "fastest_dtype", lambda device: torch.float32)
    return write_pictures(tmp_path / "photos", 3)


def network_in_file(name, path="weights.pt", seed=0):
    torch.manual_seed(seed)
    network = timm.create_model(name, **({"img_size": SIZE} if name == VIT else {})).eval().requires_grad_(False)
    torch.save(network.state_dict(), path)
    return network


def run(ckn, name, *options, fails=False):
    arguments = ["--features", f"timm:{name}", "--weights", "weights.pt", "-o", "x.npz"]
    arguments += [] if "--input-size" in options else ["--input-size", SIZE]
    return ckn("extract", "photos", *arguments, *options, fails=fails)


def as_input(network, path, box=None):
    pixels = np.asarray(Image.open(path).resize((SIZE, SIZE), Image.Resampling.BICUBIC, box)) / 255
    scaled = (pixels - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    return torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None]


def test_a_transformer_gives_patch_tokens_as_cells_and_class_tokens_as_the_whole(ckn, photos):
    network = network_in_file(VIT)
    run(ckn, VIT, "--grid", "2x4")
    made, tokens = np.load("x.npz"), network.forward_features(as_input(network, photos[2]))[0]
    np.testing.assert_allclose(made["features"][2], tokens[1:].reshape(2, 2, 4, -1).mean(1).flatten(0, 1), atol=1e-4)
    whole = made["photo_features"][2].reshape(5, -1)
    for found, token in zip(whole[3:], (tokens[0], tokens[1:].mean(0)), strict=True):
        np.testing.assert_allclose(found, token / token.norm(), atol=1e-4)
    run(ckn, VIT, "--no-photo-features")
    assert "photo_features" not in np.load("x.npz")


def test_a_convolutional_network_gives_its_last_map(ckn, photos):
    network = network_in_file(CONVNET)
    run(ckn, CONVNET, "--grid", "1x2")
    made, sites = np.load("x.npz"), network.forward_features(as_input(network, photos[1]))[0]
    np.testing.assert_allclose(made["features"][1], sites.mean(1).T, atol=1e-4)
    assert "photo_features" not in made


def test_cropped_cells_pass_through_the_network_alone(ckn, photos):
    network = network_in_file(VIT)
    run(ckn, VIT, "--grid", "2x3")
    pooled_whole = np.load("x.npz")["photo_features"]
    run(ckn, VIT, "--grid", "2x3", "--cells", "cropped")
    tokens = network.forward_features(as_input(network, photos[0], (0, 20, 20, 40)))[0]
    np.testing.assert_allclose(np.load("x.npz")["features"][0, 3], tokens[1:].mean(0), atol=1e-4)
    np.testing.assert_allclose(np.load("x.npz")["photo_features"], pooled_whole, atol=1e-4)


def test_vgg_cells_are_the_fc7_of_their_region():
    torch.manual_seed(0)
    network = timm.models.VGG([4, "M", 6, "M"], mlp_ratio=1 / 256).eval().requires_grad_(False)
    inputs = torch.randn(2, 3, 28, 28)
    cells = timm_networks.fc7_of_cells(network, inputs, [Grid(1, 1), Grid(2, 2)])
    whole = network.forward_head(network.forward_features(inputs), pre_logits=True)
    top_right = network.forward_head(network.features[:-1](inputs)[:, :, :7, 7:], pre_logits=True)
    np.testing.assert_allclose(cells[:, [0, 2]], torch.stack([whole, top_right], dim=1), atol=1e-4)


def test_bfloat16_changes_neither_the_extractor_nor_the_features_much(ckn, monkeypatch):
    network_in_file(VIT)
    run(ckn, VIT)
    exact = dict(np.load("x.npz"))
    monkeypatch.setattr(torch_devices, "fastest_dtype", lambda device: torch.bfloat16)
    run(ckn, VIT)
    fast = np.load("x.npz")
    assert fast["extractor"] == exact["extractor"]
    assert np.linalg.norm(fast["features"] - exact["features"]) < 0.03 * np.linalg.norm(exact["features"])


def test_jobs_and_batches_do_not_change_the_result(ckn, monkeypatch):
    network_in_file(VIT)
    run(ckn, VIT, "--cells", "cropped", "--jobs", 1)
    whole = dict(np.load("x.npz"))
    monkeypatch.setattr(timm_networks.TimmNetwork, "cpu_pass", 1)
    run(ckn, VIT, "--cells", "cropped", "--jobs", 3)
    for key in ("features", "photo_features"):
        np.testing.assert_allclose(np.load("x.npz")[key], whole[key], atol=1e-4)


def test_weights_may_move_but_not_change(ckn):
    network_in_file(CONVNET)
    run(ckn, CONVNET)
    again = ("extract", "photos", "--like", "x.npz", "-o", "y.npz")
    Path("weights.pt").rename("moved.pt")
    assert "weights.pt is missing" in ckn(*again, fails=True).output
    ckn(*again, "--weights", "moved.pt")
    assert_same_arrays("x.npz", "y.npz")
    network_in_file(CONVNET, seed=1)
    assert "its content differs" in ckn(*again, fails=True).output


@pytest.mark.parametrize("n_classes", [0, 7])
def test_weights_may_have_any_classifier(ckn, photos, n_classes):
    network = timm.create_model(CONVNET, num_classes=n_classes).eval().requires_grad_(False)
    torch.save(network.state_dict(), "weights.pt")
    run(ckn, CONVNET, "--grid", "1x1")
    expected = network.forward_features(as_input(network, photos[0])).mean((2, 3))
    np.testing.assert_allclose(np.load("x.npz")["features"][0], expected, atol=1e-4)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_weights_file_runs_no_code(ckn):
    torch.save({"weight": Touches()}, "weights.pt")
    assert "weights.pt does not hold weights for" in run(ckn, CONVNET, fails=True).output
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("no_such_net", [], "timm has no model called 'no_such_net'"),
        (f"{CONVNET}.no_such_tag", [], "timm cannot make"),
        (VIT, [], "does not hold weights for timm:test_vit"),
        (CONVNET, ["--photo-features"], "no whole-photo token"),
        (CONVNET, ["--device", "abacus"], "cannot use --device abacus"),
        (CONVNET, ["--device", "cuda:99"], "cannot use --device cuda:99"),
        (CONVNET, ["--input-size", "5"], "must be from 32 to 2048"),
        (VIT, ["--input-size", "70"], "must be a multiple of 16"),
        (CONVNET, ["--memory", "1M"], "of memory, and the budget is 1 MiB"),
    ],
)
def test_refusals(ckn, name, options, message):
    network_in_file(CONVNET)
    assert message in run(ckn, name, *options, fails=True).output


def test_a_network_without_a_map_gives_only_cropped_cells(ckn):
    torch.save(timm.create_model("pit_ti_224", img_size=SIZE).state_dict(), "weights.pt")
    assert "all cells would be the same" in run(ckn, "pit_ti_224", fails=True).output
    run(ckn, "pit_ti_224", "--cells", "cropped", "--grid", "1x2")
    left, right = np.load("x.npz")["features"][0]
    assert not np.allclose(left, right)


def test_a_network_of_several_branches_is_refused(ckn):
    torch.save(timm.create_model("coat_tiny").state_dict(), "weights.pt")
    assert "several branches" in run(ckn, "coat_tiny", fails=True).output


def test_the_classifier_of_torchvisions_vgg_is_found():
    with torch.device("meta"):
        theirs, ours = pytest.importorskip("torchvision").models.vgg16(num_classes=7), timm.create_model("vgg16")
    assert timm_networks.count_classes(theirs.state_dict(), ours.pretrained_cfg["classifier"]) == 7
