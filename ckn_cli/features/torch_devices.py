"""PyTorch, which the extra `deep` brings: where it runs, and at what precision."""

from importlib import import_module
from typing import Any

import numpy as np

from ckn_cli.errors import CknError
from ckn_cli.resources import available_jobs, budget


def deep_library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise CknError(
            "vgg16, timm:NAME, DINOv2 with --weights, and --device need the extra `deep`: "
            "in ckn's source folder, run pip install '.[deep]'"
        ) from error


torch, timm = deep_library("torch"), deep_library("timm")
Tensor = Any  # torch's


class Device:
    def __init__(self, name: str) -> None:
        try:
            torch.zeros(1, device=name).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise CknError(f"cannot use --device {name}: {str(error).splitlines()[0]}") from error
        self.place = torch.device(name)
        self.dtype = fastest_dtype(self.place)
        hold_to_budget()

    def network(self, network: Any) -> Any:
        return network.eval().requires_grad_(False).to(self.place, self.dtype)

    def tensor(self, array: np.ndarray) -> Tensor:
        """The input of a pass. Torch's number of threads is set for the thread that makes it."""
        hold_to_budget()
        return torch.from_numpy(array).to(self.place, self.dtype)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()


def hold_to_budget() -> None:
    torch.set_num_threads(min(budget().jobs, available_jobs()))


def fastest_dtype(place: Any) -> Any:
    """bfloat16 where the hardware has it, which is up to three times as fast and ranks photos as well."""
    if place.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = place.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32
