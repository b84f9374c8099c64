"""SigLIP 2: an image tower, and a text tower whose vectors lie in the same space."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from PIL import Image

from ckn_cli.artifacts.extractor_spec import Recipe
from ckn_cli.features.backbones import Outputs, mean_of_cells, side_by_side, unit
from ckn_cli.features.options import IMAGE_TEXT
from ckn_cli.features.pooling import window_shares
from ckn_cli.features.transformers.layers import Block, Linear, PatchEmbedding, Stack, Tensors, open_encoder
from ckn_cli.features.weights import loading, weights_file
from ckn_cli.grid import Grid
from ckn_cli.resources import progress, spans, thread_map

WEIGHTS = "model.safetensors"
TEXT_LENGTH = 64  # the text tower was trained on lower case, padded to this many tokens
TEXT_BATCH = 4


class Tower(msgspec.Struct):
    """What a tower's weights do not tell. config.json leaves out what is as in the base model."""

    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"


class Config(msgspec.Struct):
    vision_config: Tower
    text_config: Tower

    @classmethod
    def beside(cls, weights: Path) -> "Config":
        if weights.name != WEIGHTS or not weights.with_name("config.json").is_file():
            raise ValueError(f"give {WEIGHTS} in a copy of the model's folder, which also has config.json")
        return msgspec.json.decode(weights.with_name("config.json").read_bytes(), type=cls)


class ImageTower:
    usual_size, patch, n_parameters, cpu_pass = 224, 16, 93_000_000, 1
    has_whole = has_tokens = True
    mean: Sequence[float] = (0.5, 0.5, 0.5)
    std: Sequence[float] = (0.5, 0.5, 0.5)
    resampling = Image.Resampling.BILINEAR

    def __init__(self, features: str) -> None:
        self.hub_file: tuple[str, str] | None = IMAGE_TEXT[features], WEIGHTS

    def load(self, weights: Path, size: int, device: str) -> None:
        tower, tensors = Config.beside(weights).vision_config, Tensors(weights, "vision_model.")
        patches, positions = (
            tensors.linear("embeddings.patch_embedding"),
            tensors["embeddings.position_embedding.weight"],
        )
        self.embedding = PatchEmbedding(patches, positions, size, antialias=False)
        self.encoder, self.norm = open_encoder(_stack(tensors, tower, 2), device), tensors.norm("post_layernorm")
        self.head = PoolingHead(Tensors(weights, "vision_model.head."), tower.num_attention_heads, self.embedding.side)

    def forward(self, inputs: np.ndarray, grids: Sequence[Grid]) -> Outputs:
        """The tokens that are kept are those before the last block, which gives up some of what is local."""
        tokens, last = self.encoder(self.embedding(inputs))
        last, shape = self.norm(last), (len(inputs), self.embedding.side, self.embedding.side, -1)
        pooled = self.head(last)
        whole = side_by_side([pooled[:, 0], last.mean(axis=1)])
        return Outputs(mean_of_cells(last.reshape(shape), grids), whole, tokens.reshape(shape), pooled[:, None])


class PoolingHead:
    """The tower's attention pooling, on the whole photo and on each window. Its one query is folded into the keys."""

    def __init__(self, tensors: Tensors, n_heads: int, side: int) -> None:
        parts = np.split(tensors["attention.in_proj_weight"], 3), np.split(tensors["attention.in_proj_bias"], 3)
        queries, keys, self.values = map(Linear, *parts)
        query = queries(tensors["probe"]).reshape(n_heads, 1, -1)
        self.keys = (query @ keys.weight.reshape(n_heads, query.shape[2], -1))[:, 0] / query.shape[2] ** 0.5
        self.out, self.fc1, self.fc2 = map(tensors.linear, ("attention.out_proj", "mlp.fc1", "mlp.fc2"))
        self.norm = tensors.norm("layernorm")
        self.windows = np.vstack([np.ones(side * side, bool), window_shares(Grid(side, side)) > 0])

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        """(n, n_tokens, width) -> (n, 1 + n_windows, width)."""
        n, n_tokens, width = tokens.shape
        logits = np.where(self.windows, (self.keys @ tokens.swapaxes(1, 2))[:, :, None], -np.inf)
        shares = np.exp(logits - logits.max(axis=3, keepdims=True))  # (n, n_heads, 1 + n_windows, n_tokens)
        values = self.values(tokens).reshape(n, n_tokens, len(self.keys), -1).swapaxes(1, 2)
        pooled = self.out((shares @ values / shares.sum(axis=3, keepdims=True)).swapaxes(1, 2).reshape(n, -1, width))
        x = self.fc1(self.norm(pooled))
        return pooled + self.fc2(x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x))))


def embed_texts(recipe: Recipe, texts: Sequence[str], moved: Path | None = None) -> np.ndarray:
    """The text tower's vector of each text, of unit length: (n_texts, width)."""
    from tokenizers import Tokenizer

    weights = weights_file(recipe, (IMAGE_TEXT[recipe.features], WEIGHTS), moved)
    with loading(weights, recipe.features):
        tower, tensors = Config.beside(weights).text_config, Tensors(weights, "text_model.")
        tokenizer = Tokenizer.from_file(str(weights.with_name("tokenizer.json")))
        encoder, positions = (
            open_encoder(_stack(tensors, tower, 1), "cpu"),
            tensors["embeddings.position_embedding.weight"],
        )
        norm, head = tensors.norm("final_layer_norm"), tensors.linear("head")
    tokenizer.enable_truncation(TEXT_LENGTH)
    tokenizer.enable_padding(length=TEXT_LENGTH)
    ids = np.array([tokenizer.encode(text.lower()).ids for text in texts])

    def embed(span: slice) -> np.ndarray:
        (last,) = encoder(tensors.rows("embeddings.token_embedding.weight", ids[span]) + positions)
        bar.update(len(last))
        return head(norm(last[:, -1]))

    with progress("Reading the labels' names", len(texts), "text") as bar:
        return unit(np.vstack(thread_map(embed, spans(len(texts), TEXT_BATCH))))


def _stack(tower_tensors: Tensors, tower: Tower, n_kept: int) -> Stack:
    def block(number: int) -> Block:
        tensors = Tensors(tower_tensors.path, f"{tower_tensors.prefix}encoder.layers.{number}.")
        return Block(
            tensors.norm("layer_norm1"),
            tensors.linear("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            tensors.linear("self_attn.out_proj"),
            tensors.norm("layer_norm2"),
            tensors.linear("mlp.fc1"),
            tensors.linear("mlp.fc2"),
        )

    return Stack(block, tower.num_hidden_layers, tower.num_attention_heads, "tanh", n_kept)
