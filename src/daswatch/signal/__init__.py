"""The second paper's signal tools. Each works along the last axis, on any number of traces, on all cores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daswatch.signal.images import gasf, recurrence_plot
from daswatch.signal.modes import Decomposition, vmd

if TYPE_CHECKING:
    from daswatch.signal.denoising import METHODS, denoise

__all__ = ["METHODS", "Decomposition", "denoise", "gasf", "recurrence_plot", "vmd"]


def __getattr__(name: str) -> Any:
    """The denoisers load when first used, so that the networks do without PyWavelets."""
    if name not in __all__:
        raise AttributeError(f"module 'daswatch.signal' has no attribute {name!r}")
    return getattr(import_module("daswatch.signal.denoising"), name)
