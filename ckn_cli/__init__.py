"""Deep context-aware kernel networks for putting keywords on photos."""

from typing import Any

__version__ = "0.1.0"
__all__ = ["ContextKernelClassifier"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line does not pay for scikit-learn.
    if name == "ContextKernelClassifier":
        from ckn_cli.estimator import ContextKernelClassifier

        return ContextKernelClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
