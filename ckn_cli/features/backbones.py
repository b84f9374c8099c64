"""Loading a timm network, and choosing where and at what precision it runs. Nothing else imports torch."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from ckn_cli.errors import CknError
from ckn_cli.features.options import BACKBONES, TIMM_PREFIX

try:
    import timm
    import torch
except ImportError as error:
    raise CknError("deep features need the extra `deep`: in ckn's source folder, run pip install '.[deep]'") from error


def timm_name(features: str) -> str:
    return BACKBONES.get(features, features.removeprefix(TIMM_PREFIX))


def file_digest(path: Path) -> str:
    if not path.is_file():
        raise CknError(f"the weights file {path} is missing. If it has moved, give its new place with --weights")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def outline(name: str) -> Any:
    """The network without weights, which costs neither memory nor a download."""
    if not timm.is_model(name):
        raise CknError(f"timm has no model called {name!r}. timm.list_models(pretrained=True) lists them")
    try:
        with torch.device("meta"):
            return timm.create_model(name)
    except RuntimeError as error:
        raise CknError(f"timm cannot make {name}: {error}") from error


def load_network(name: str, input_size: int, weights: Path | None) -> Any:
    """The network with its pretrained weights, or those of a file. timm reads tensors only, and runs no pickle."""
    config = outline(name).pretrained_cfg
    try:
        network = timm.create_model(
            name,
            pretrained=True,
            pretrained_cfg_overlay=_local_source(weights, config) if weights else None,
            img_size=input_size if config.get("fixed_input_size") else None,
        )
    except MemoryError:
        raise
    except Exception as error:  # the hub client and each format's reader have errors of their own
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        if weights:
            raise CknError(f"{weights} does not hold weights for {name}: {cause}") from error
        raise CknError(
            f"cannot get the weights of {name}: {cause}. A local copy can be given with --weights"
        ) from error
    return network.eval()


def _local_source(weights: Path, config: dict[str, Any]) -> dict[str, Any]:
    """timm insists on every tensor only if the network keeps the file's own classifier, so that sets its size."""
    tensors = timm.models.load_state_dict(str(weights))
    if not tensors:
        raise ValueError("it is empty")
    head = config["classifier"] if isinstance(config["classifier"], str) else config["classifier"][0]
    n_classes = len(tensors.get(f"{head}.weight", ()))
    return {"state_dict": tensors, "num_classes": n_classes, "label_offset": 0}


def open_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CknError(f"cannot use --device {name}: {str(error).splitlines()[0]}") from error
    return torch.device(name)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, which is up to three times as fast and ranks photos as well."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
