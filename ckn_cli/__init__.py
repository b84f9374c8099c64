"""Deep context-aware kernel networks for putting keywords on photos."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Each is imported on first use, so that the command line does not pay for scikit-learn.
_HOMES = {
    "ContextKernelClassifier": "estimator",
    "FeatureSet": "artifacts.feature_sets",
    "Predictions": "artifacts.predictions",
    "evaluate": "api",
    "extract": "api",
    "read_labels": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"ckn_cli.{_HOMES[name]}"), name)
