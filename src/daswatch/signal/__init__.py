"""The second paper's signal tools. Each works along the last axis, on any number of traces, on all cores."""

from daswatch.signal.denoising import METHODS, denoise
from daswatch.signal.images import gasf, recurrence_plot
from daswatch.signal.modes import Decomposition, vmd

__all__ = ["METHODS", "Decomposition", "denoise", "gasf", "recurrence_plot", "vmd"]
