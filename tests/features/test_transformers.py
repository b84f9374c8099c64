"""The int8 encoder against plain arithmetic, and DINOv2 against timm, with random weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, softmax

from ckn_cli.features.transformers import dinov2
from ckn_cli.features.transformers.int8 import Int8Encoder, hadamard, quantise
from ckn_cli.features.transformers.layers import Block, Linear, Norm, Stack
from ckn_cli.grid import Grid

WIDTH, HEADS = 96, 3


def random_block(rng):
    """As in trained networks, one channel leaves each norm far larger than the others."""

    def linear(n_outputs, n_inputs):
        weight = rng.normal(size=(n_outputs, n_inputs)) / n_inputs**0.5
        return Linear(weight.astype(np.float32), rng.normal(size=n_outputs).astype(np.float32) / 10)

    gains = np.where(np.arange(WIDTH) == 5, 30, 1).astype(np.float32)
    qkv, fc1 = (Linear(layer.weight / gains, layer.bias) for layer in (linear(3 * WIDTH, WIDTH), linear(160, WIDTH)))
    norm = Norm(gains, rng.normal(size=WIDTH).astype(np.float32) / 10)
    return Block(norm, qkv, linear(WIDTH, WIDTH), norm, fc1, linear(WIDTH, 160))


def plainly(block, x):
    q, k, v = (part.reshape(*x.shape[:2], HEADS, -1) for part in np.split(block.qkv(block.norm1(x)), 3, axis=2))
    shares = softmax(np.einsum("nihd,njhd->nhij", q, k) / q.shape[3] ** 0.5, axis=3)
    x = x + block.proj(np.einsum("nhij,njhd->nihd", shares, v).reshape(x.shape))
    hidden = block.fc1(block.norm2(x))
    return x + block.fc2(hidden * (1 + erf(hidden / 2**0.5)) / 2)


def error(found, expected):
    return np.linalg.norm(found - np.asarray(expected)) / np.linalg.norm(expected)


def test_int8_blocks_follow_the_plain_ones_whatever_the_batch(monkeypatch):
    rng = np.random.default_rng(0)
    blocks, tokens = [random_block(rng) for _ in range(3)], rng.normal(size=(4, 11, WIDTH)).astype(np.float32)
    tokens[0, 0], tokens[1, 1] = 0, 1000 * tokens[1, 1]
    encoder = Int8Encoder(Stack(blocks.__getitem__, 3, HEADS, "none", n_kept=2))
    second = plainly(blocks[1], plainly(blocks[0], tokens))
    for found, expected in zip(encoder(tokens), (second, plainly(blocks[2], second)), strict=True):
        assert error(found - tokens, expected - tokens) < 0.06
    np.testing.assert_array_equal(encoder(tokens[2:3])[1][0], encoder(tokens)[1][2])
    monkeypatch.setattr("ckn_cli.features.transformers.int8.TURNED_CHANNELS", 1)
    unturned = Int8Encoder(Stack(blocks.__getitem__, 2, HEADS, "none", n_kept=1))(tokens)[0]
    assert error(unturned - tokens, second - tokens) > 0.09


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0, 1e-20, 1, 1e20]))
def test_weights_round_to_half_a_step_and_no_pair_can_overflow(seed, n_pairs, size):
    weight = (size * np.random.default_rng(seed).standard_cauchy((5, 2 * n_pairs))).astype(np.float32)
    rounded, steps = quantise(weight)
    assert (abs(rounded * steps[:, None] - weight) <= 0.501 * steps[:, None]).all()
    for sign in 1, -1:
        largest_sums = 255 * (sign * rounded.astype(int)).clip(min=0).reshape(5, -1, 2).sum(axis=2)
        assert largest_sums.max() <= np.iinfo(np.int16).max


@pytest.mark.parametrize("width", [7, 48, 768])
def test_the_turn_keeps_products(width):
    turn = hadamard(width)
    assert width % len(turn) == 0
    np.testing.assert_allclose(turn @ turn.T, np.eye(len(turn)), atol=1e-6)


@pytest.mark.parametrize(("device", "tolerance"), [("cpu:0", 1e-4), ("cpu", 0.02)])
def test_dinov2_agrees_with_timm(device, tolerance, tmp_path, monkeypatch):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    from safetensors.torch import save_file

    monkeypatch.setattr("ckn_cli.features.torch_devices.fastest_dtype", lambda place: torch.float32)
    torch.manual_seed(0)
    shape = {"embed_dim": 128, "num_heads": 2, "init_values": 0.7, "img_size": 98}
    network = timm.create_model("vit_small_patch14_dinov2", **shape).eval().requires_grad_(False)
    network.pos_embed.normal_(), network.cls_token.normal_()
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    network.set_input_size((56, 56))
    inputs, ours = (
        np.random.default_rng(0).normal(size=(2, 56, 56, 3)).astype(np.float32),
        dinov2.Dinov2("dinov2-small"),
    )
    ours.load(tmp_path / "weights.safetensors", 56, device)
    found = ours.forward(inputs, [Grid(4, 4)])
    layers = network.get_intermediate_layers(torch.tensor(inputs).permute(0, 3, 1, 2), 4, False, True, norm=True)
    whole = torch.stack([*(prefix[:, 0] for _, prefix in layers), layers[-1][0].mean(1)], dim=1)
    assert error(found.cells, layers[-1][0]) < tolerance
    assert error(found.whole, torch.nn.functional.normalize(whole, dim=2).flatten(1)) < tolerance
