"""Running the network over a stream of levels, each row passing through each layer once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from daswatch.features.grid import ROW_S, Rows
from daswatch.features.level_kernel import missing_levels
from daswatch.models.model import Model

MAX_VALUES = 300_000  # rows times cells in one pass


@dataclass(frozen=True, eq=False)
class Scores:
    """`values[step, place, output]` from 0 to 1, at the POSIX times `times_s[step]`."""

    times_s: np.ndarray
    values: np.ndarray


class Carry:
    """The rows that a sliding window has not finished with, kept where they need no copying for a while."""

    STATE = ("rows",)

    def __init__(self, span: int, stride: int) -> None:
        self.span, self.stride = span, stride
        self.buffer = np.empty(0)
        self.first = self.stop = 0

    @property
    def rows(self) -> np.ndarray:
        return self.buffer[self.first : self.stop]

    @rows.setter
    def rows(self, rows: np.ndarray) -> None:
        self.buffer, self.first, self.stop = rows, 0, len(rows)

    def extend(self, new: np.ndarray) -> np.ndarray:
        """Add rows, and return those that now make whole windows, if any do."""
        if self.span == self.stride == 1:
            return new
        if self.stop + len(new) > len(self.buffer):
            kept, room = self.rows, 3 * self.span + 2 * len(new)
            if len(self.buffer) < room:
                self.buffer = np.empty((room, *new.shape[1:]), new.dtype)
            self.first, self.stop = 0, len(kept)
            if len(kept):
                self.buffer[: len(kept)] = kept
        self.buffer[self.stop : self.stop + len(new)] = new
        self.stop += len(new)
        windows = (self.stop - self.first - self.span) // self.stride + 1
        if windows < 1:
            return new[:0]
        whole = self.rows[: self.span + (windows - 1) * self.stride]
        self.first += windows * self.stride
        return whole


class Scorer:
    """Scores the whole fibre from its first moment to its last; what lies outside is marked as missing."""

    STATE = ("row", "spoken_row", "carries", "absent")

    def __init__(self, model: Model, first_cell: int, cells: int) -> None:
        self.network, self.cells, self.bands = model.network, cells, len(model.features.bands_hz)
        (window_rows, window_cells), (step_rows, step_cells) = self.network.window, self.network.step
        self.margins = (window_cells // 2, (window_cells - 1) // 2)
        middle = 0.5 * (window_cells % 2)
        self.positions_m = (first_cell + middle + np.arange(0, cells, step_cells)) * model.features.cell_m
        self.stages = self.network.stages()
        self.carries = [Carry(stage.span, stage.stride) for stage in self.stages]
        self.absent = Carry(window_rows, step_rows)
        self.row: int | None = None  # the next row due
        self.spoken_row = 0  # the row that the next score speaks of

    def push(self, levels: Rows) -> Iterator[Scores]:
        network = self.network
        if self.row is not None and levels.first - self.row > network.window[0]:
            yield from self.flush()
        if self.row is None:
            self.spoken_row = -(-levels.first // network.step[0]) * network.step[0]
            self.row = self.spoken_row + network.lag - network.window[0]
        yield from self._feed(None, levels.first - self.row)
        yield from self._feed(levels.values, len(levels.values))
        self.row = levels.stop

    def flush(self) -> Iterator[Scores]:
        """Score the last rows, for which nothing more will come."""
        if self.row is not None:
            yield from self._feed(None, self.network.lag - 1)
        self.row = None
        for carry in (*self.carries, self.absent):
            carry.first = carry.stop = 0

    def _feed(self, levels: np.ndarray | None, count: int) -> Iterator[Scores]:
        most = max(self.network.step[0], MAX_VALUES // self.cells)
        left, right = self.margins
        for first in range(0, count, most):
            rows = min(most, count - first)
            if levels is None:
                padded = missing_levels(rows, left + self.cells + right, self.bands)
            else:
                margins = missing_levels(rows, left, self.bands), missing_levels(rows, right, self.bands)
                padded = np.concatenate([margins[0], levels[first : first + rows], margins[1]], axis=1)
            if scores := self._score(padded):
                yield scores

    @torch.inference_mode()
    def _score(self, rows: np.ndarray) -> Scores | None:
        network, (left, _) = self.network, self.margins
        absent = self.absent.extend(rows[:, left - 1 : left + self.cells + 1, -1] < 0)
        for stage, carry in zip(self.stages, self.carries, strict=True):
            rows = carry.extend(rows)
            if not len(rows):
                return None
            rows = stage(torch.from_numpy(rows)[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0).numpy()
        values = torch.from_numpy(rows).sigmoid().contiguous().numpy()
        # The network may bridge one dead cell, but says nothing of a dead stretch or a gap.
        absent = absent[network.window[0] - network.lag :: network.step[0]][: len(values)]
        values[(absent[:, :-2] & absent[:, 1:-1] & absent[:, 2:])[:, :: network.step[1]]] = 0
        times_s = (self.spoken_row + network.step[0] * np.arange(len(values))) * ROW_S
        self.spoken_row += network.step[0] * len(values)
        return Scores(times_s, values)
