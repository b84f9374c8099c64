"""A transformer's blocks on a PyTorch device, as timm's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ckn_cli.features.torch_devices import Device, as_array, timm, torch
from ckn_cli.features.transformers.layers import EPSILON, Block, Stack

TIMM_PLACES = {"qkv": "attn.qkv", "proj": "attn.proj", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}


class DeviceEncoder:
    def __init__(self, stack: Stack, device: str) -> None:
        self.device, self.n_kept = Device(device), stack.n_kept
        self.blocks = [self.device.network(_as_timms(stack.block(number), stack)) for number in range(stack.depth)]

    def __call__(self, tokens: np.ndarray) -> Sequence[np.ndarray]:
        states = [self.device.tensor(tokens)]
        for block in self.blocks:
            states = [*states, block(states[-1])][-self.n_kept :]
        return [as_array(state) for state in states]


def _as_timms(block: Block, stack: Stack) -> Any:
    hidden, width = block.fc1.weight.shape
    module = timm.models.vision_transformer.Block(
        width,
        stack.n_heads,
        mlp_ratio=(hidden + 0.5) / width,  # which timm rounds down
        qkv_bias=True,
        act_layer=partial(torch.nn.GELU, approximate=stack.gelu),
        norm_layer=partial(torch.nn.LayerNorm, eps=EPSILON),
    )
    module.load_state_dict(
        {
            f"{TIMM_PLACES.get(name, name)}.{part}": torch.tensor(array)
            for name, layer in block._asdict().items()
            for part, array in layer._asdict().items()
        }
    )
    return module
