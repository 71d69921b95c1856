"""The model folder: `model.json` and `weights.safetensors`, and never a pickle."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from daswatch.errors import ModelError, OutputError
from daswatch.files import PathLike, replacing

FORMAT_VERSION = 2
CARD = "model.json"
WEIGHTS = "weights.safetensors"

Weights = dict[str, Tensor]


def as_bytes(weights: Weights) -> bytes:
    return safetensors.save({name: value.cpu().contiguous() for name, value in weights.items()})


def as_card(record: Any, optional: Collection[str]) -> dict[str, Any]:
    """A dataclass as the card holds it. The `optional` fields are left out while they have their defaults.

    Format 1 lacks those fields, and its models must keep their hashes.
    """
    defaults = {field.name: field.default for field in fields(record) if field.name in optional}
    return {name: value for name, value in asdict(record).items() if name not in defaults or value != defaults[name]}


def check_model_folder(folder: Path) -> None:
    """Saving replaces the whole folder, so it must hold nothing but a model."""
    if folder.exists() and (not folder.is_dir() or {path.name for path in folder.iterdir()} - {CARD, WEIGHTS}):
        raise OutputError(f"{folder}: holds something other than a model; choose a new or an empty folder")


def write_folder(folder: PathLike, card: dict[str, Any], weights: Weights) -> None:
    check_model_folder(Path(folder))
    with replacing(folder, parents=True) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(as_bytes(weights))
        (draft / CARD).write_text(json.dumps({"format_version": FORMAT_VERSION, **card}, indent=1) + "\n")


@contextmanager
def reading_folder(path: Path) -> Iterator[tuple[dict[str, Any], Weights]]:
    """The card and the weights. Whatever goes wrong while a model is built from them is a `ModelError`."""
    try:
        card = json.loads((path / CARD).read_bytes())
        if card["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path}: has model format version {card['format_version']}, and this daswatch reads up to "
                f"{FORMAT_VERSION}; upgrade daswatch"
            )
        weights = safetensors.load((path / WEIGHTS).read_bytes())
        if not all(value.isfinite().all() for value in weights.values()):
            raise ValueError("some weights are not finite")
        yield card, weights
    except OSError as error:
        raise ModelError(f"{path}: is not a model folder: {Path(error.filename).name}: {error.strerror}") from error
    except KeyError as error:
        raise ModelError(f"{path}: {CARD} lacks {error}") from error
    except (ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise ModelError(f"{path}: is a damaged model: {' '.join(str(error).split())[:200]}") from error
