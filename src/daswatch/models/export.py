"""Either stage as ONNX, with what a caller needs to feed it in the metadata."""

from __future__ import annotations

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from daswatch.errors import UsageError
from daswatch.features.grid import ROW_S
from daswatch.features.level_kernel import CEILING_DB, MISSING_DB
from daswatch.files import PathLike, check_writable, replacing
from daswatch.models.clip_model import ClipModel, load_clip_model
from daswatch.models.dense import DenseSSLAE
from daswatch.models.dense_onnx import as_onnx
from daswatch.models.folder import reading_folder
from daswatch.models.model import BUNDLED, Model, load_model


class _FirstStage(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.network

    def forward(self, levels: Tensor) -> Tensor:
        return self.network.classify(self.network.encode(levels)).sigmoid()


class _SecondStage(nn.Module):
    def __init__(self, model: ClipModel) -> None:
        super().__init__()
        self.network = model.network

    def forward(self, traces: Tensor, images: Tensor | None = None) -> Tensor:
        return self.network.head(self.network.embed(traces, images)).softmax(dim=1)  # type: ignore[arg-type]


def export(folder: PathLike | None, out: PathLike, stage: str | None = None) -> str:
    """Write the `first` or the `second` stage of a model folder, by default the first if it has one, and say which."""
    if Path(out).suffix.lower() != ".onnx" or stage not in (None, "first", "second"):
        raise UsageError("--out must end in .onnx, and --stage be first or second")
    check_writable(Path(out))
    with reading_folder(folder := Path(folder or BUNDLED)) as (card, _):
        stage = stage or ("first" if "architecture" in card else "second")
    graph, about = _first(load_model(folder)) if stage == "first" else _second(load_clip_model(folder))
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in (about | {"stage": stage}).items()})
    with replacing(out) as draft:
        onnx.save(graph, draft, "protobuf")
    return stage


def _traced(module: nn.Module, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    """By PyTorch's exporter, for batches of any size."""
    shapes = {name: {0: torch.export.Dim.DYNAMIC} for name in inputs}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.backends.mkldnn.flags(enabled=False):
        program = torch.onnx.export(
            module.eval(), (), kwargs=inputs, dynamic_shapes=shapes, output_names=["scores"], verbose=False
        )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold stack traces, with this machine's paths
    return program.model_proto


def _first(model: Model) -> tuple[onnx.ModelProto, dict[str, Any]]:
    network = model.network
    dense = isinstance(network, DenseSSLAE)
    about = {
        **model.settings(),
        "hash": model.hash,
        "input": "levels[batch, plane, row, cell], float32, in dB. Each band's plane is its mean energy over each "
        "channel's own background, averaged over the cell. If there are upper_bands_hz, one more plane is the "
        "highest of those that the sample rate carries, or else repeats the plane before it. The last plane is how far "
        "the cell's background stands above the fibre around it. Where nothing is known, the bands are 0 and the last "
        "plane is missing_db. "
        + ("Any size from one window up." if dense else "One window exactly.")
        + " daswatch.levels(source, model, padded=True) makes them.",
        "output": "scores[batch, output, step, cell], from 0 to 1. Each speaks of the middle cell of its window, "
        "lag_rows before the window's end.",
        "planes": model.features.band_planes + 1,
        "outputs": model.output_names,
        "level_range_db": [model.features.floor_db, CEILING_DB],
        "missing_db": MISSING_DB,
        "row_s": ROW_S,
        "window": network.window,
        "step": network.step,
        "lag_rows": network.lag,
    }
    if isinstance(network, DenseSSLAE):
        return as_onnx(network), about
    return _traced(
        _FirstStage(model), {"levels": torch.zeros(2, model.features.band_planes + 1, *network.window)}
    ), about


def _second(model: ClipModel) -> tuple[onnx.ModelProto, dict[str, Any]]:
    spec = model.spec
    inputs = {"traces": torch.zeros(2, model.spec.length)}
    told = "traces[batch, length], float32 at rate_hz: less its mean, through the denoiser and its rule if named, "
    told += "over its standard deviation."
    if spec.grt:
        inputs["images"] = torch.zeros(2, 2, spec.grt.image, spec.grt.image)
        shown = "abs(traces)" if spec.envelope else "traces"
        told += f" images[batch, 2, size, size]: gasf and recurrence_plot of {shown}."
        if spec.grt.recurrence_span or spec.grt.recurrence_threshold:
            told += f" recurrence_plot takes size={spec.grt.image + spec.grt.recurrence_span}, "
            told += f"dimension={spec.grt.recurrence_dimension}, delay={spec.grt.recurrence_delay} "
            told += f"and threshold={spec.grt.recurrence_threshold}."
    about = {**model.settings(), "input": told, "output": "scores[batch, class], which sum to 1."}
    return _traced(_SecondStage(model), inputs), about
