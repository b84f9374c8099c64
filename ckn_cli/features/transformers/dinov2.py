"""DINOv2, from the weights that timm publishes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ckn_cli.features.backbones import CLASS_TOKEN_BLOCKS, Outputs, with_class_tokens
from ckn_cli.features.options import BACKBONES
from ckn_cli.features.transformers.layers import Block, PatchEmbedding, Stack, Tensors, open_encoder
from ckn_cli.grid import Grid

WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}
DEPTH, HEAD_WIDTH = 12, 64


class Dinov2:
    usual_size, patch, cpu_pass = 224, 14, 1
    has_whole = has_tokens = True
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    resampling = Image.Resampling.BICUBIC

    def __init__(self, features: str) -> None:
        self.hub_file: tuple[str, str] | None = f"timm/{BACKBONES[features]}", "model.safetensors"
        self.n_parameters = DEPTH * 12 * WIDTHS[features] ** 2

    def load(self, weights: Path, size: int, device: str) -> None:
        tensors = Tensors(weights)
        positions = tensors["pos_embed"][0]
        self.class_token, self.norm = tensors["cls_token"] + positions[0], tensors.norm("norm")
        self.embedding = PatchEmbedding(tensors.linear("patch_embed.proj"), positions[1:], size, antialias=True)
        n_heads = positions.shape[1] // HEAD_WIDTH
        stack = Stack(lambda n: _block(Tensors(weights, f"blocks.{n}.")), DEPTH, n_heads, "none", CLASS_TOKEN_BLOCKS)
        self.encoder = open_encoder(stack, device)

    def forward(self, inputs: np.ndarray, grids: Sequence[Grid]) -> Outputs:
        n, side = len(inputs), self.embedding.side
        states = self.encoder(np.hstack([self.class_token.repeat(n, axis=0), self.embedding(inputs)]))
        sites = self.norm(states[-1][:, 1:]).reshape(n, side, side, -1)
        return with_class_tokens(sites, [self.norm(state[:, 0]) for state in states], grids)


def _block(tensors: Tensors) -> Block:
    return Block(
        tensors.norm("norm1"),
        tensors.linear("attn.qkv"),
        tensors.linear("attn.proj").times(tensors["ls1.gamma"]),
        tensors.norm("norm2"),
        tensors.linear("mlp.fc1"),
        tensors.linear("mlp.fc2").times(tensors["ls2.gamma"]),
    )
