"""The default network as an ONNX graph of convolutions, which takes any size.

PyTorch's exporter needs ten seconds to prove that of the same layers, and leaves reshaping in the graph.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from daswatch.models.dense import DenseSSLAE
from daswatch.models.layers import LEAST_POWER, Convolution, Rhythm

OPSET = 18  # it has all that is needed, and older runtimes than the newest open it
TO_THE_END = np.iinfo(np.int64).max


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        """Each input is the name of an earlier output, or a constant. Gives the name of this output."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Tensor) -> str:
        self.constants.append(numpy_helper.from_array(values.detach().numpy(), f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def as_onnx(network: DenseSSLAE) -> onnx.ModelProto:
    """From `levels[batch, plane, row, cell]` to `scores[batch, output, step, cell]`."""
    graph = _Graph()
    last = "levels"
    for stage in network.stages():
        if isinstance(stage, Convolution):
            last = graph.add(
                "Conv", last, stage.weight, stage.bias, strides=(stage.stride, 1), dilations=stage.dilation
            )
            last = last if stage.linear else graph.add("Relu", last)
        elif isinstance(stage, Rhythm):
            last = _add_rhythm(graph, last, stage)
    graph.nodes.append(helper.make_node("Sigmoid", [last], ["scores"]))
    levels = helper.make_tensor_value_info("levels", TensorProto.FLOAT, ["batch", network.bands + 1, "row", "cell"])
    outputs = network.layers[-1].width
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", outputs, "step", "scored_cell"])
    whole = helper.make_graph(graph.nodes, "first stage", [levels], [scores], graph.constants)
    return helper.make_model_gen_version(
        whole, producer_name="daswatch", opset_imports=[helper.make_opsetid("", OPSET)]
    )


def _add_rhythm(graph: _Graph, features: str, rhythm: Rhythm) -> str:
    """Each envelope is a group of the convolutions, and all groups have the same weights."""
    groups = rhythm.spec.envelopes

    def of_each_envelope(source: str, weight: Tensor) -> str:
        return graph.add("Conv", source, weight.repeat(groups, 1, 1, 1), group=groups)

    def part(starts: list[int], stops: list[int]) -> str:
        """By feature and by row."""
        return graph.add("Slice", features, torch.tensor(starts), torch.tensor(stops), torch.tensor([1, 2]))

    envelopes = part([0, 0], [rhythm.relayed, TO_THE_END])
    others = part([rhythm.relayed, rhythm.span - 1], [TO_THE_END, TO_THE_END])
    real = of_each_envelope(envelopes, rhythm.cosines)
    imaginary = of_each_envelope(envelopes, rhythm.sines)
    power = graph.add("Add", graph.add("Mul", real, real), graph.add("Mul", imaginary, imaginary))
    strengths = graph.add("Sqrt", graph.add("Add", power, torch.tensor(LEAST_POWER)))
    peaks = graph.add("Relu", of_each_envelope(strengths, rhythm.contrast[:, :, None, None]))
    mixed = graph.add("Conv", peaks, rhythm.weight[:, :, None, None], rhythm.bias)
    return graph.add("Relu", graph.add("Add", mixed, others))
