"""The parts of a transformer, as arrays."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from safetensors import safe_open

EPSILON = 1e-6  # of every layer norm


class Linear(NamedTuple):
    weight: np.ndarray  # (n_outputs, n_inputs)
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x.reshape(-1, x.shape[-1]) @ self.weight.T + self.bias).reshape(*x.shape[:-1], -1)

    def times(self, factors: np.ndarray) -> "Linear":
        return Linear(self.weight * factors[:, None], self.bias * factors)


class Norm(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt(np.vecdot(x, x) / x.shape[-1] + EPSILON)[..., None]
        return x * self.weight + self.bias


class Block(NamedTuple):
    """x += proj(attention(qkv(norm1(x)))), and then x += fc2(gelu(fc1(norm2(x))))."""

    norm1: Norm
    qkv: Linear
    proj: Linear
    norm2: Norm
    fc1: Linear
    fc2: Linear


class Stack(NamedTuple):
    """A transformer's blocks. They are read one at a time, as they take four times the memory of their int8 form."""

    block: Callable[[int], Block]
    depth: int
    n_heads: int
    gelu: str  # "none" for the exact one, or "tanh"
    n_kept: int  # the last blocks, whose outputs are wanted


# From (n, n_tokens, width) to the same after each kept block.
Encoder = Callable[[np.ndarray], Sequence[np.ndarray]]


def open_encoder(stack: Stack, device: str) -> Encoder:
    if device == "cpu":
        from ckn_cli.features.transformers.int8 import Int8Encoder

        return Int8Encoder(stack)
    from ckn_cli.features.transformers.on_device import DeviceEncoder

    return DeviceEncoder(stack, device)


class Tensors:
    """Those of a .safetensors file whose names begin with `prefix`, read when they are asked for."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.path, self.prefix = path, prefix

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.prefix + name).astype(np.float32, copy=False)

    def rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Some rows of a table that is too large to read whole."""
        distinct, places = np.unique(rows, return_inverse=True)
        with safe_open(self.path, "numpy") as file:
            table = file.get_slice(self.prefix + name)
            return np.vstack([table[row : row + 1] for row in distinct.tolist()]).astype(np.float32)[places]

    def linear(self, *names: str) -> Linear:
        """One layer, or several side by side."""
        return Linear(*(np.concatenate([self[f"{name}.{part}"] for name in names]) for part in Linear._fields))

    def norm(self, name: str) -> Norm:
        return Norm(self[f"{name}.weight"], self[f"{name}.bias"])


class PatchEmbedding:
    """From (n, size, size, 3) inputs to (n, n_patches, width) tokens that know their places."""

    def __init__(self, convolution: Linear, positions: np.ndarray, size: int, antialias: bool) -> None:
        self.patch, width = convolution.weight.shape[-1], len(convolution.bias)
        self.side, trained = size // self.patch, round(len(positions) ** 0.5)
        self.linear = Linear(convolution.weight.transpose(0, 2, 3, 1).reshape(width, -1), convolution.bias)
        resize = (_antialiased_bicubic if antialias else _bicubic)(trained, self.side)
        self.positions = np.kron(resize, resize) @ positions

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        patches = inputs.reshape(len(inputs), self.side, self.patch, self.side, -1).swapaxes(2, 3)
        return self.linear(patches.reshape(len(inputs), self.side**2, -1)) + self.positions


def _antialiased_bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): Pillow's resampling, which timm follows."""
    return np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), Image.Resampling.BICUBIC))


def _bicubic(old: int, new: int, a: float = -0.75) -> np.ndarray:
    """(new, old): Keys' cubic convolution as PyTorch has it, with the edges repeated."""
    sources = np.arange(-2, old + 2)
    d = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - sources)
    weights = np.select([d <= 1, d < 2], [((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4)])
    return (weights @ np.eye(old)[sources.clip(0, old - 1)]).astype(np.float32)
