"""A plain timm loop: MODEL DTYPE PHOTOS.txt OUTPUT.npz. Prints the seconds per photo.

Photos pass through the network in batches, and each is described by its mean patch token.
"""

import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

SIZE, BATCH = 224, 8

name, dtype, paths = sys.argv[1], getattr(torch, sys.argv[2]), Path(sys.argv[3]).read_text().splitlines()
network = timm.create_model(name, pretrained="." in name, img_size=SIZE).eval().to(dtype)


def read(path: str) -> torch.Tensor:
    pixels = to_tensor(Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC))
    return normalize(pixels, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]).to(dtype)


@torch.inference_mode()
def describe(batch: list[str]) -> torch.Tensor:
    tokens = network.forward_features(torch.stack([read(path) for path in batch]))
    return tokens[:, network.num_prefix_tokens :].float().mean(dim=1)


describe(paths[:BATCH])
start = time.perf_counter()
features = torch.cat([describe(paths[first : first + BATCH]) for first in range(0, len(paths), BATCH)])
print((time.perf_counter() - start) / len(paths))
np.savez(sys.argv[4], features=features)
