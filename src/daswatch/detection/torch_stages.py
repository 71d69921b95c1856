"""Any network's stages in PyTorch, with the rows that each carries from one block to the next."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from daswatch.models.network import Stage


class Carry:
    """The rows that a sliding window has not finished with, kept where they need no copying for a while."""

    STATE = ON_DEVICE = ("rows",)

    def __init__(self, span: int, stride: int, device: torch.device) -> None:
        self.span = span
        self.stride = stride
        self.device = device
        self.buffer = torch.empty(0)
        self.first = self.stop = 0

    @property
    def rows(self) -> Tensor:
        return self.buffer[self.first : self.stop]

    @rows.setter
    def rows(self, rows: Tensor) -> None:
        self.buffer = rows
        self.first = 0
        self.stop = len(rows)

    def extend(self, new: Tensor) -> Tensor | None:
        """Add rows, and return those that now make whole windows, if any do."""
        self.add(new)
        return self.take_windows()

    def take_windows(self) -> Tensor | None:
        windows = (self.stop - self.first - self.span) // self.stride + 1
        if windows < 1:
            return None
        whole = self.buffer[self.first : self.first + self.span + (windows - 1) * self.stride]
        self.first += windows * self.stride
        return whole

    def add(self, new: Tensor) -> None:
        count = new.shape[0]
        size = self.buffer.shape[0]
        if self.stop + count > size:
            kept = self.rows.clone() if 2 * self.first < self.stop else self.rows  # it may overlap its new place
            if size < (room := 3 * self.span + 2 * count):
                self.buffer = new.new_empty((room, *new.shape[1:]))
            self.stop = self.stop - self.first
            self.first = 0
            if self.stop:
                self.buffer[: self.stop] = kept
        self.buffer[self.stop : self.stop + count] = new
        self.stop += count


class TorchStages:
    """Passes each row through each stage once. Rows are [row, cell, feature]."""

    def __init__(self, stages: Sequence[Stage], device: torch.device) -> None:
        self.stages = stages
        self.carries = [Carry(stage.span, stage.stride, device) for stage in stages]

    def add(self, rows: Tensor) -> None:
        self.carries[0].add(rows)

    def run(self) -> Tensor | None:
        """The logits that the rows so far make due, if any."""
        rows = None
        for stage, carry in zip(self.stages, self.carries, strict=True):
            if rows is None:
                rows = carry.take_windows()
            elif stage.span > 1 or stage.stride > 1:
                rows = carry.extend(rows)
            if rows is None:
                return None
            rows = stage(rows[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
        return rows
