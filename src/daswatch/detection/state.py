"""Saving and restoring the attributes that a streaming object names in its `STATE`. Nothing is pickled."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from daswatch.features.grid import Rows, on_host


def pack(header: dict[str, Any], root: object) -> bytes:
    """An `.npz` of the arrays under `root`, with a JSON tree of everything else."""
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray | torch.Tensor):
            arrays[name := str(len(arrays))] = on_host(value)
            return {"array": name}
        if isinstance(value, Rows):
            return {"first": value.first, "values": encode(value.values)}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if hasattr(value, "STATE"):
            return {"state": {name: encode(getattr(value, name)) for name in value.STATE}}
        return value.item() if isinstance(value, np.generic) else value

    tree = json.dumps({**header, "root": encode(root)})
    file = io.BytesIO()
    np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
    return file.getvalue()


def unpack(data: bytes) -> tuple[dict[str, Any], Mapping[str, np.ndarray]]:
    arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
    return json.loads(arrays["tree"].tobytes()), arrays


def load(target: object, data: bytes) -> None:
    """Fill in `target` from what `pack` gave."""
    tree, arrays = unpack(data)
    restore(target, tree["root"], arrays)


def copy(source: object, target: object) -> None:
    load(target, pack({}, source))


def restore(fresh: Any, saved: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value that `saved` describes. Objects with a `STATE` are not made, but filled in from `fresh`."""
    if isinstance(saved, list):
        return [restore(fresh[k] if k < len(fresh or ()) else None, item, arrays) for k, item in enumerate(saved)]
    if not isinstance(saved, dict):
        return saved
    if "array" in saved:
        return arrays[saved["array"]]
    if "values" in saved:
        return Rows(saved["first"], restore(None, saved["values"], arrays))
    for name in fresh.STATE:
        value = restore(getattr(fresh, name), saved["state"][name], arrays)
        setattr(
            fresh,
            name,
            torch.as_tensor(value, device=fresh.device) if name in getattr(fresh, "ON_DEVICE", ()) else value,
        )
    return fresh
