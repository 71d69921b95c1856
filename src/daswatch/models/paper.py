"""The first paper's network, which judges each 4.8 s by 102.4 m window on its own.

Its layer tables are not public. This layout is a reconstruction with the stated 12 x 8 x 3 latent and, for
three bands and one class, the stated 2,155 parameters in encoder and classifier.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from daswatch.features.grid import FeatureSpec
from daswatch.models.network import FULL_SCALE_DB, Network, Stage

PAPER_FEATURES = FeatureSpec(((4, 10), (20, 40), (35, 40)), order=4, cell_m=1.6)
TWO_BAND_FEATURES = FeatureSpec(((20, 40), (35, 40)), order=4, cell_m=1.6)
BATCH = 128  # windows at a time, when scoring a waterfall


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def _widen(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)


class PaperSSLAE(Network):
    """`encode` takes a batch of single windows; `forward` slides over a waterfall of any size."""

    window = (96, 64)
    step = (4, 4)
    lag = 48
    span = window[0]
    stride = step[0]

    def __init__(self, bands: int, outputs: int) -> None:
        super().__init__()
        self.bands = bands
        self.encoder = nn.Sequential(*_block(bands, 4), *_block(4, 8), *_block(8, 3))
        self.classifier = nn.Sequential(*_block(3, 8), *_block(8, 16), nn.Flatten(), nn.Linear(96, outputs))
        self.decoder = nn.Sequential(_widen(3, 8), nn.ReLU(), _widen(8, 4), nn.ReLU(), _widen(4, bands), nn.Sigmoid())

    def describe(self) -> dict[str, Any]:
        return {"name": "paper"}

    def stages(self) -> Sequence[Stage]:
        return [self]

    def image(self, levels_db: Tensor) -> Tensor:
        return (levels_db[:, : self.bands] / FULL_SCALE_DB).clamp(0, 1)

    def encode(self, levels_db: Tensor) -> Tensor:
        image = self.image(levels_db)
        # With so few planes, batch norm learns several times faster when each plane lies together in memory.
        return self.encoder(image.contiguous() if self.training else image)

    def classify(self, latent: Tensor) -> Tensor:
        return self.classifier(latent)[:, :, None, None]

    def reconstruct(self, latent: Tensor, levels_db: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoder(latent.contiguous(memory_format=torch.channels_last)), self.image(levels_db)

    def forward(self, levels_db: Tensor) -> Tensor:
        return self._slide(levels_db, lambda windows: self.classifier(self.encoder(windows)))

    def encode_windows(self, levels_db: Tensor) -> Tensor:
        """The latent of each window of a waterfall, flattened from 3 x 12 x 8: [batch, feature, step, cell]."""
        return self._slide(levels_db, lambda windows: self.encoder(windows).flatten(1))

    def _slide(self, levels_db: Tensor, read: Callable[[Tensor], Tensor]) -> Tensor:
        windows = self.image(levels_db).unfold(2, self.window[0], self.step[0]).unfold(3, self.window[1], self.step[1])
        batch, _, steps, cells = windows.shape[:4]
        places = torch.cartesian_prod(torch.arange(batch), torch.arange(steps), torch.arange(cells))
        answers = [
            read(windows[b, :, s, c].contiguous(memory_format=torch.channels_last))
            for b, s, c in (part.T for part in places.split(BATCH))
        ]
        return torch.cat(answers).view(batch, steps, cells, -1).permute(0, 3, 1, 2)
