"""A plain timm loop: MODEL ROWS COLS DTYPE PHOTOS.txt OUTPUT.npz. Prints the seconds per photo.

Each cell is cropped and passed through the network in batches, and described by its mean patch token.
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

SIZE, BATCH = 224, 8

name, rows, cols, dtype = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), getattr(torch, sys.argv[4])
paths = Path(sys.argv[5]).read_text().splitlines()
network = timm.create_model(name, pretrained=True, img_size=SIZE).eval().to(dtype)


def crop(path: str, row: int, col: int) -> torch.Tensor:
    photo = Image.open(path).convert("RGB")
    box = np.array([col, row, col + 1, row + 1]) * np.tile(photo.size, 2) / [cols, rows, cols, rows]
    pixels = to_tensor(photo.resize((SIZE, SIZE), Image.Resampling.BICUBIC, tuple(box)))
    return normalize(pixels, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]).to(dtype)


@torch.inference_mode()
def describe(cells: list[tuple[str, int, int]]) -> torch.Tensor:
    tokens = network.forward_features(torch.stack([crop(*cell) for cell in cells]))
    return tokens[:, network.num_prefix_tokens :].float().mean(dim=1)


cells = list(product(paths, range(rows), range(cols)))
describe(cells[:BATCH])
start = time.perf_counter()
features = torch.cat([describe(cells[first : first + BATCH]) for first in range(0, len(cells), BATCH)])
print((time.perf_counter() - start) / len(paths))
np.savez(sys.argv[6], features=features.reshape(len(paths), rows * cols, -1))
