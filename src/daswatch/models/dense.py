"""The default SSLAE. With no padding and no normalisation, one pass over a waterfall scores every window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from daswatch.models.folder import as_card
from daswatch.models.layers import Layer, LayerSpec, Rhythm, RhythmSpec
from daswatch.models.network import FULL_SCALE_DB, Network, Stage

DB_PER_UNIT = 15.0
RARE_LOGIT = -4.0  # where every output starts, since events are rare
ENVELOPE_BIAS = 0.7  # keeps an envelope above 0, where the ReLU passes it, down to the floor of the levels

Specs = tuple[LayerSpec | RhythmSpec, ...]

ENCODER: Specs = (
    LayerSpec(16, (4, 3), stride=2),
    LayerSpec(32, (4, 1), stride=2, relayed=4),
    LayerSpec(48, (2, 1), stride=2, relayed=8),
)
CLASSIFIER: Specs = (
    RhythmSpec(envelopes=4, samples=4, rows=10, bins=16),  # 0.25 to 4 Hz, over 4 s
    LayerSpec(32, (3, 1)),
    LayerSpec(32, (1, 3)),
    LayerSpec(32, (3, 1), dilation=(3, 1)),
    LayerSpec(32, (1, 3), dilation=(1, 3)),
    LayerSpec(32, (3, 1), dilation=(9, 1)),
    LayerSpec(32, (1, 3), dilation=(1, 10)),
    LayerSpec(32, (2, 1), dilation=(8, 1)),
    LayerSpec(32, (1, 1)),
)


class DenseSSLAE(Network):
    """Strided layers find blows and rumbles; the rest read their rhythm over 18 s and their motion over 200 m.

    The score looks only 1.2 s ahead, so that an alarm comes early.
    """

    def __init__(
        self, bands: int, outputs: int, encoder: Specs = ENCODER, classifier: Specs = CLASSIFIER, lag: int = 24
    ) -> None:
        super().__init__()
        self.bands = bands
        self.lag = lag
        self.depth = len(encoder)
        layers: list[Any] = []
        width = bands + 1
        for spec in (*encoder, *classifier):
            layers.append(Layer(width, spec) if isinstance(spec, LayerSpec) else Rhythm(width, spec))
            width = layers[-1].width
        layers[0].unit = DB_PER_UNIT
        _start_envelopes(layers[0], layers[1].spec.relayed if len(encoder) > 1 else 0, bands)
        head = Layer(width, LayerSpec(outputs, (1, 1)), linear=True)
        nn.init.constant_(head.bias, RARE_LOGIT)
        self.layers: tuple[Layer | Rhythm, ...] = (*layers, head)
        self.encoder = nn.Sequential(*self.layers[: self.depth])
        self.classifier = nn.Sequential(*self.layers[self.depth :])
        self.window, stride = _field(self.layers)
        self.step = (stride, 1)
        self.latent_window, self.patch_rows = _field(self.layers[: self.depth])
        latent = self.layers[self.depth - 1].width
        self.decoder = nn.Sequential(
            Layer(latent, LayerSpec(latent // 2, (1, 1))),
            Layer(latent // 2, LayerSpec(bands * self.patch_rows, (1, 1)), linear=True),
        )

    @classmethod
    def from_description(cls, bands: int, outputs: int, description: dict[str, Any]) -> DenseSSLAE:
        encoder = tuple(map(_spec, description["encoder"]))
        classifier = tuple(map(_spec, description["classifier"]))
        return cls(bands, outputs, encoder, classifier, description["lag"])

    def describe(self) -> dict[str, Any]:
        specs = [as_card(layer.spec, optional=["relayed"]) for layer in self.layers[:-1]]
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
        top = (self.latent_window[0] - self.patch_rows) // 2
        left = self.latent_window[1] // 2
        wanted = levels_db[:, : self.bands, top : top + picture.shape[2], left : left + cells]
        return picture, wanted / FULL_SCALE_DB


def _spec(card: dict[str, Any]) -> LayerSpec | RhythmSpec:
    if "envelopes" in card:
        return RhythmSpec(**card)
    return replace(LayerSpec(**card), kernel=tuple(card["kernel"]), dilation=tuple(card["dilation"]))


@torch.no_grad()
def _start_envelopes(first: Layer, envelopes: int, bands: int) -> None:
    """Start the features that will be relayed as plain mean levels, each around its own part of the spectrum."""
    weights = first.weight.view_as(first.fixed)
    for k in range(envelopes):
        nearness = torch.exp(-2 * (torch.arange(bands) - (k + 1) * (bands - 1) / envelopes) ** 2)
        weights[k] = 0
        weights[k, 1:-1, :, :bands] = nearness
        weights[k] /= weights[k].sum()
        first.bias[k] = ENVELOPE_BIAS


def _field(layers: Sequence[Layer | Rhythm]) -> tuple[tuple[int, int], int]:
    """The rows and cells that one output of `layers` depends on, and the rows between outputs."""
    rows = 1
    cells = 1
    stride = 1
    for layer in layers:
        rows += (layer.span - 1) * stride
        cells += 2 * layer.margin
        stride *= layer.stride
    return (rows, cells), stride
