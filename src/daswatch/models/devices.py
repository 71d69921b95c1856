"""Choosing between the CPU and a GPU."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from daswatch.errors import UsageError
from daswatch.extras import require


def choose_device(name: str) -> torch.device:
    """`auto` is the CPU, until the GPU path has been measured on a GPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(f"--device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch, and this machine lacks one")
    return torch.device("cuda" if name == "cuda" else "cpu")


@contextmanager
def in_full_precision(device: torch.device) -> Iterator[None]:
    """cuDNN convolves in TF32 unless told otherwise, and its ten bits would move a faint score over its threshold."""
    if device.type != "cuda":
        yield
        return
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def detection_gpu(name: str) -> torch.device | None:
    """Where the Triton kernels keep their arrays, if they are to be used: in its interpreter, on the CPU."""
    if name == "cuda" and os.environ.get("TRITON_INTERPRET") == "1":
        return torch.device("cpu")
    if (device := choose_device(name)).type == "cpu":
        return None
    require("cuda", "--device cuda")
    return device
