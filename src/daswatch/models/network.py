"""What training and detection need of a first-stage network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from torch import Tensor, nn

FULL_SCALE_DB = 30.0  # the level that is 1 in a reconstruction


class Stage(Protocol):
    """A step that turns `span` rows into one, and moves on by `stride` rows."""

    span: int
    stride: int

    def __call__(self, x: Tensor) -> Tensor: ...


class Network(nn.Module, ABC):
    """An encoder, a decoder and a classifier over levels in dB, [batch, plane, row, cell].

    One score depends on `window` (rows, cells), and the next is `step` (rows, cells) further on. It speaks
    of the middle cell, `lag` rows before the window's end.
    """

    window: tuple[int, int]
    step: tuple[int, int]
    lag: int
    encoder: nn.Module
    decoder: nn.Module
    classifier: nn.Module

    @abstractmethod
    def encode(self, levels_db: Tensor) -> Tensor: ...

    @abstractmethod
    def classify(self, latent: Tensor) -> Tensor:
        """Logits, [batch, class, step, cell]."""

    @abstractmethod
    def reconstruct(self, latent: Tensor, levels_db: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's picture, and the part of the input that it should match."""

    @abstractmethod
    def stages(self) -> Sequence[Stage]:
        """`forward` as a chain, so that a stream can carry each link's last rows from block to block."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The architecture, as `model.json` holds it."""

    def forward(self, levels_db: Tensor) -> Tensor:
        return self.classify(self.encode(levels_db))
