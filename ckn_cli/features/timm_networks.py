"""timm's networks as backbones."""

import inspect
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ckn_cli.errors import CknError
from ckn_cli.features.backbones import CLASS_TOKEN_BLOCKS, Outputs, mean_of_cells, with_class_tokens
from ckn_cli.features.options import BACKBONES, TIMM_PREFIX
from ckn_cli.features.pooling import overlaps
from ckn_cli.features.torch_devices import Device, Tensor, as_array, timm, torch
from ckn_cli.grid import Grid

INPUT_SIZE = 224
FC6_SIDE = 7
TORCHVISION_VGG_CLASSIFIER = "classifier.6"


class TimmNetwork:
    resampling, cpu_pass = Image.Resampling.BICUBIC, 8

    def __init__(self, features: str) -> None:
        self.name = BACKBONES.get(features, features.removeprefix(TIMM_PREFIX))
        if not timm.is_model(self.name):
            raise CknError(f"timm has no model called {self.name!r}. timm.list_models(pretrained=True) lists them")
        try:
            with torch.device("meta"):  # which costs neither memory nor a download
                self.network = outline = timm.create_model(self.name)
        except RuntimeError as error:
            raise CknError(f"timm cannot make {self.name}: {error}") from error
        config = outline.pretrained_cfg
        self.usual_size = INPUT_SIZE if features in BACKBONES else config["input_size"][-1]
        self.patch = int(np.max(getattr(getattr(outline, "patch_embed", None), "patch_size", 1)))
        self.n_parameters = sum(parameter.numel() for parameter in outline.parameters())
        self.has_whole, self.has_tokens = _has_class_token(outline), self.patch > 1
        self.mean, self.std = config["mean"], config["std"]
        repository = config.get("hf_hub_id")
        self.hub_file = (repository, config.get("hf_hub_filename") or "model.safetensors") if repository else None

    def load(self, weights: Path, size: int, device: str) -> None:
        """timm reads tensors only, and runs no pickle."""
        self.device = Device(device)
        config, tensors = self.network.pretrained_cfg, timm.models.load_state_dict(str(weights))
        if not tensors:
            raise ValueError("it is empty")
        # timm insists on every tensor only if the network keeps the file's own classifier, so that sets its size.
        n_classes = count_classes(tensors, config["classifier"])
        network = timm.create_model(
            self.name,
            pretrained=True,
            pretrained_cfg_overlay={"state_dict": tensors, "num_classes": n_classes, "label_offset": 0},
            img_size=size if config.get("fixed_input_size") else None,
        )
        self.network = self.device.network(network)
        for module in self.network.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.to(memory_format=torch.channels_last)

    def forward(self, inputs: np.ndarray, grids: Sequence[Grid]) -> Outputs:
        pixels = self.device.tensor(inputs).permute(0, 3, 1, 2)
        if isinstance(self.network, timm.models.VGG):
            return Outputs(as_array(fc7_of_cells(self.network, pixels, grids)))
        sites, class_tokens = _tokens(self.network, pixels) if self.has_whole else (_last_map(self.network, pixels), [])
        sites = as_array(sites.permute(0, 2, 3, 1))
        if sites.shape[1:3] == (1, 1) and any(grid.n_cells > 1 for grid in grids):
            raise CknError(
                "it ends in one vector for the whole photo, so all cells would be the same. "
                "Give --cells cropped or --grid 1x1, or another network"
            )
        if class_tokens:
            return with_class_tokens(sites, [as_array(token) for token in class_tokens], grids)
        return Outputs(mean_of_cells(sites, grids), tokens=sites)


def count_classes(tensors: Mapping[str, Tensor], classifier: str | Sequence[str]) -> int:
    """The size of the classifier in a weights file, which timm calls `classifier`. It is 0 if there is none."""
    if "visual.proj" in tensors:  # CLIP's projection, which timm makes the classifier
        return tensors["visual.proj"].shape[1]
    names = classifier if isinstance(classifier, str) else classifier[0], TORCHVISION_VGG_CLASSIFIER
    return next((len(tensors[f"{name}.weight"]) for name in names if f"{name}.weight" in tensors), 0)


def _has_class_token(network: Any) -> bool:
    return (
        getattr(network, "cls_token", None) is not None
        and hasattr(network, "forward_intermediates")
        and "return_prefix_tokens" in inspect.signature(network.forward_intermediates).parameters
    )


def _tokens(network: Any, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
    """A transformer's last patch tokens (n, n_features, rows, cols), and the class tokens of its last blocks."""
    blocks = network.forward_intermediates(
        inputs,
        indices=min(CLASS_TOKEN_BLOCKS, len(network.blocks)),
        return_prefix_tokens=True,
        norm=True,
        intermediates_only=True,
    )
    return blocks[-1][0], [prefix[:, 0] for _, prefix in blocks]


def _last_map(network: Any, inputs: Tensor) -> Tensor:
    """(n, n_features, rows, cols), whichever way the network lays out its last map."""
    sites = network.forward_features(inputs)
    if not torch.is_tensor(sites):
        raise CknError("it ends in several branches, and has no one map to take cells from. Choose another network")
    if sites.ndim == 3:
        side = int(sites.shape[1] ** 0.5)
        return sites[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return sites if sites.shape[1] == network.num_features else sites.permute(0, 3, 1, 2)


def fc7_of_cells(network: Any, inputs: Tensor, grids: Sequence[Grid]) -> Tensor:
    """(n, the cells of all grids, 4096): each cell's region of the last conv map takes the place of the whole map."""
    sites = network.features[:-1](inputs)
    fc6, fc7 = network.pre_logits.fc1, network.pre_logits.fc2
    regions = []
    for grid in grids:
        down, across = (overlaps(*counts) > 1e-6 for counts in zip(grid, sites.shape[2:], strict=True))
        for rows, cols in product(map(np.flatnonzero, down), map(np.flatnonzero, across)):
            region = sites[:, :, rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
            regions.append(torch.nn.functional.adaptive_max_pool2d(region, FC6_SIDE).permute(0, 2, 3, 1).flatten(1))
    features = torch.stack(regions, dim=1)
    for layer in (fc6, fc7):  # timm keeps them as convolutions, which are slower than these products
        features = torch.nn.functional.linear(features, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias).relu()
    return features
