"""The last minutes of a lane, as samples and as a picture, each within a cap in bytes."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from daswatch.features.grid import ROW_S, FeatureSpec, Rows
from daswatch.reports.waterfall import Picture, colours
from daswatch.types import Block, Layout

SAMPLE_BYTES, SAMPLE_S = 300 * 2**20, 130.0
PICTURE_BYTES, PICTURE_ROWS = 128 * 2**20, 12_000


class Recent:
    """One thread adds, and others may read."""

    def __init__(self, spec: FeatureSpec, layout: Layout) -> None:
        self.spec, self.layout = spec, layout
        self.first_cell, members = spec.cells(layout)
        self.rgb = np.zeros((min(PICTURE_ROWS, PICTURE_BYTES // (3 * len(members))), len(members), 3), np.uint8)
        self.row: int | None = None  # the next one; `rgb` is a ring
        self.blocks: deque[Block] = deque()
        self.bytes = 0

    def add_samples(self, block: Block) -> None:
        self.blocks.append(block)
        self.bytes += block.samples.nbytes
        while self.bytes > SAMPLE_BYTES or (block.end - self.blocks[0].start).total_seconds() > SAMPLE_S:
            self.bytes -= self.blocks.popleft().samples.nbytes
            if not self.blocks:
                return

    def add_levels(self, levels: Rows) -> None:
        if levels.values.shape[1] == self.rgb.shape[1]:
            if self.row is not None:
                self.rgb[np.arange(max(self.row, levels.first - len(self.rgb)), levels.first) % len(self.rgb)] = 0
            self.rgb[np.arange(levels.first, levels.stop) % len(self.rgb)] = colours(levels.values)
            self.row = levels.stop

    def samples(self, since_s: float, channels: slice) -> list[Block]:
        """Copies of some channels, from the block that holds a POSIX time on."""
        blocks = [block for block in self.blocks.copy() if block.end.timestamp() > since_s + 1e-4]
        return [narrowed(block, channels) for block in blocks]

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where in `rgb` each row is; -1 if it is not."""
        newest = self.row or 0
        return np.where((rows < newest) & (rows >= newest - len(self.rgb)), rows % len(self.rgb), -1)

    def picture(self, first_row: int, stop_row: int, from_m: float, to_m: float) -> Picture:
        """Rows that it does not hold are blank."""
        cell_m = self.spec.cell_m
        first = int(np.clip(from_m // cell_m - self.first_cell, 0, self.rgb.shape[1] - 1))
        stop = int(np.clip(to_m // cell_m - self.first_cell + 1, first + 1, self.rgb.shape[1]))
        rgb = self.rgb[places := self.places(np.arange(first_row, stop_row)), first:stop]
        rgb[places < 0] = 0
        edges_m = ((self.first_cell + cell) * cell_m for cell in (first, stop))
        return Picture(rgb, first_row * ROW_S, stop_row * ROW_S, *edges_m)


def channels_between(layout: Layout, from_m: float, to_m: float, most: int) -> slice:
    first, last = (
        np.clip(round((end_m - layout.first_channel_m) / layout.spacing_m), 0, layout.channels - 1)
        for end_m in (from_m, to_m)
    )
    return slice(int(first), int(last) + 1, int(last - first) // most + 1)


def narrowed(block: Block, channels: slice) -> Block:
    first_m = block.first_channel_m + channels.start * block.spacing_m
    samples, spacing_m = block.samples[:, channels].copy(), block.spacing_m * channels.step
    return replace(block, samples=samples, spacing_m=spacing_m, first_channel_m=first_m, bad_channels=None)
