"""The default SSLAE. With no padding and no normalisation, one pass over a waterfall scores every window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from daswatch.models.network import FULL_SCALE_DB, Network, Stage

DB_PER_UNIT = 15.0


@dataclass(frozen=True)
class LayerSpec:
    """A convolution; pairs are (time, distance). One that keeps its width and pace adds its input back."""

    width: int
    kernel: tuple[int, int]
    stride: int = 1
    dilation: tuple[int, int] = (1, 1)


ENCODER = (
    LayerSpec(16, (4, 3), stride=2),
    LayerSpec(24, (4, 1), stride=2),
    LayerSpec(32, (2, 1), stride=2),
    LayerSpec(32, (3, 1)),
    LayerSpec(32, (1, 3)),
)
CLASSIFIER = (
    LayerSpec(32, (3, 1), dilation=(3, 1)),
    LayerSpec(32, (1, 3), dilation=(1, 3)),
    LayerSpec(32, (3, 1), dilation=(9, 1)),
    LayerSpec(32, (1, 3), dilation=(1, 10)),
    LayerSpec(32, (2, 1), dilation=(5, 1)),
    LayerSpec(32, (1, 1)),
)


@dataclass(eq=False)
class Convolution:
    """A layer with its weights as they are now, which a stream need not work out again for every block."""

    span: int
    stride: int
    dilation: tuple[int, int]
    linear: bool
    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        y = functional.conv2d(x, self.weight, self.bias, (self.stride, 1), 0, self.dilation)
        return y if self.linear else y.relu_()


class Layer(nn.Module):
    """Maps [batch, feature, row, cell] to fewer rows and cells. Output rows line up with the newest input."""

    skip: Tensor

    def __init__(self, inputs: int, spec: LayerSpec, linear: bool = False) -> None:
        super().__init__()
        self.spec, self.linear, self.stride = spec, linear, spec.stride
        self.unit = 1.0  # inputs count in this unit; dividing the weights is cheaper than dividing them
        residual = inputs == spec.width and spec.stride == 1 and not linear
        self.span = (spec.kernel[0] - 1) * spec.dilation[0] + 1
        self.margin = (spec.kernel[1] - 1) * spec.dilation[1] // 2
        fan_in = inputs * spec.kernel[0] * spec.kernel[1]
        gain = 0.5 if residual or linear else 1.4
        # A matrix, as Muon needs, whose rows are already in channels-last order.
        self.weight = nn.Parameter(torch.randn(spec.width, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(spec.width))
        # Adding the input back is an identity in the newest, middle tap, which costs nothing to run.
        skip = torch.zeros(spec.width, *spec.kernel, inputs)
        if residual:
            skip[:, -1, spec.kernel[1] // 2] = torch.eye(inputs)
        self.register_buffer("skip", skip, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.stage()(x)

    def stage(self) -> Convolution:
        weight = self.skip.add(self.weight.view_as(self.skip), alpha=1 / self.unit).permute(0, 3, 1, 2)
        return Convolution(self.span, self.stride, self.spec.dilation, self.linear, weight, self.bias)


class DenseSSLAE(Network):
    """Strided layers find blows and rumbles; dilated ones read their rhythm over 13 s and motion over 200 m.

    The score looks only 1.2 s ahead, so that an alarm comes early.
    """

    def __init__(
        self,
        bands: int,
        outputs: int,
        encoder: tuple[LayerSpec, ...] = ENCODER,
        classifier: tuple[LayerSpec, ...] = CLASSIFIER,
        lag: int = 24,
    ) -> None:
        super().__init__()
        self.bands, self.lag = bands, lag
        specs = (*encoder, *classifier)
        widths = (bands + 1, *(spec.width for spec in specs))
        layers = [Layer(inputs, spec) for inputs, spec in zip(widths, specs, strict=False)]
        layers[0].unit = DB_PER_UNIT
        head = Layer(widths[-1], LayerSpec(outputs, (1, 1)), linear=True)
        nn.init.constant_(head.bias, -4.0)  # events are rare
        self.depth, self.layers = len(encoder), (*layers, head)
        self.encoder = nn.Sequential(*self.layers[: self.depth])
        self.classifier = nn.Sequential(*self.layers[self.depth :])
        self.window, stride = _field(self.layers)
        self.step = (stride, 1)
        self.latent_window, self.patch_rows = _field(self.layers[: self.depth])
        latent = encoder[-1].width
        self.decoder = nn.Sequential(
            Layer(latent, LayerSpec(latent // 2, (1, 1))),
            Layer(latent // 2, LayerSpec(bands * self.patch_rows, (1, 1)), linear=True),
        )

    @classmethod
    def from_description(cls, bands: int, outputs: int, description: dict[str, Any]) -> DenseSSLAE:
        encoder, classifier = (
            tuple(LayerSpec(one["width"], tuple(one["kernel"]), one["stride"], tuple(one["dilation"])) for one in part)
            for part in (description["encoder"], description["classifier"])
        )
        return cls(bands, outputs, encoder, classifier, description["lag"])

    def describe(self) -> dict[str, Any]:
        specs = [asdict(layer.spec) for layer in self.layers[:-1]]
        return {"name": "dense", "lag": self.lag, "encoder": specs[: self.depth], "classifier": specs[self.depth :]}

    def stages(self) -> Sequence[Stage]:
        return [layer.stage() for layer in self.layers]

    def encode(self, levels_db: Tensor) -> Tensor:
        return self.encoder(levels_db)

    def classify(self, latent: Tensor) -> Tensor:
        return self.classifier(latent)

    def reconstruct(self, latent: Tensor, levels_db: Tensor) -> tuple[Tensor, Tensor]:
        """Each latent vector redraws the rows in the middle of its own field."""
        batch, _, steps, cells = latent.shape
        patches = self.decoder(latent).permute(0, 2, 3, 1).reshape(batch, steps, cells, self.patch_rows, self.bands)
        picture = patches.transpose(2, 3).reshape(batch, -1, cells, self.bands).permute(0, 3, 1, 2)
        top, left = (self.latent_window[0] - self.patch_rows) // 2, self.latent_window[1] // 2
        wanted = levels_db[:, : self.bands, top : top + picture.shape[2], left : left + cells]
        return picture, wanted / FULL_SCALE_DB


def _field(layers: tuple[Layer, ...]) -> tuple[tuple[int, int], int]:
    """The rows and cells that one output of `layers` depends on, and the rows between outputs."""
    rows, cells, stride = 1, 1, 1
    for layer in layers:
        rows += (layer.span - 1) * stride
        cells += 2 * layer.margin
        stride *= layer.spec.stride
    return (rows, cells), stride
