"""Choosing between the CPU and a GPU."""

from __future__ import annotations

import torch

from daswatch.errors import UsageError


def choose_device(name: str) -> torch.device:
    """`auto` is the CPU, until the GPU path has been measured on a GPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"--device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch, and this machine lacks one")
    return torch.device("cuda" if name == "cuda" else "cpu")
