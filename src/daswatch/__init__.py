"""Intrusion detection on buried optical fibre.

Names load when first used, so that importing daswatch does not import torch or numba.
"""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from daswatch.errors import (
    DaswatchError,
    DaswatchWarning,
    InputError,
    ModelError,
    NotExaminedError,
    OutputError,
    UsageError,
)

if TYPE_CHECKING:
    from daswatch.batch.arrays import FibreArray, latents, levels, scores
    from daswatch.batch.compare import compare
    from daswatch.batch.detect import detect
    from daswatch.batch.evaluate import evaluate
    from daswatch.batch.inspection import inspect
    from daswatch.batch.sensitivity import sensitivity
    from daswatch.batch.simulate import simulate
    from daswatch.datasets.tables import write_table
    from daswatch.detection.detector import Detector
    from daswatch.history.report import report
    from daswatch.io.reading import read, read_blocks
    from daswatch.models.export import export
    from daswatch.models.model import Model, load_model
    from daswatch.store.backup import backup
    from daswatch.training.train import train
    from daswatch.training.tune import tune
    from daswatch.types import Block, Event, Label

__version__ = "0.1.0"

# By default OpenMP's idle threads spin. Two detectors on the same cores then each take 16 times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_HOMES = {
    "Block": "types",
    "Detector": "detection.detector",
    "Event": "types",
    "FibreArray": "batch.arrays",
    "Label": "types",
    "Model": "models.model",
    "backup": "store.backup",
    "compare": "batch.compare",
    "detect": "batch.detect",
    "evaluate": "batch.evaluate",
    "export": "models.export",
    "inspect": "batch.inspection",
    "latents": "batch.arrays",
    "levels": "batch.arrays",
    "load_model": "models.model",
    "read": "io.reading",
    "read_blocks": "io.reading",
    "report": "history.report",
    "scores": "batch.arrays",
    "sensitivity": "batch.sensitivity",
    "simulate": "batch.simulate",
    "train": "training.train",
    "tune": "training.tune",
    "write_table": "datasets.tables",
}

__all__ = [
    "Block",
    "DaswatchError",
    "DaswatchWarning",
    "Detector",
    "Event",
    "FibreArray",
    "InputError",
    "Label",
    "Model",
    "ModelError",
    "NotExaminedError",
    "OutputError",
    "UsageError",
    "backup",
    "compare",
    "detect",
    "evaluate",
    "export",
    "inspect",
    "latents",
    "levels",
    "load_model",
    "read",
    "read_blocks",
    "report",
    "scores",
    "sensitivity",
    "simulate",
    "train",
    "tune",
    "write_table",
]


def __getattr__(name: str) -> Any:
    if name in ("clips", "signal"):
        return import_module(f"daswatch.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'daswatch' has no attribute {name!r}")
    return getattr(import_module(f"daswatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
