"""From band energies to what the network sees: dB over each channel's own background, on the model's cells."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from daswatch.features.filters import FilterBank
from daswatch.features.grid import FeatureSpec, Rows
from daswatch.features.level_kernel import CEILING, TICK_ROWS, divide_by_background, pool
from daswatch.types import Layout

WARM_UP_ROWS = 200
STANDING_ROWS = 200
NEIGHBOURHOOD_M = 500.0
NEIGHBOUR_SHARE = 0.35
CATCH_UP_ROWS = 1200
CATCH_UP_RATIO = 10.0


class Levels:
    """Gives rows of [cell, plane] in dB: the planes of the bands, then the standing level.

    A background absorbs whatever lasts, even an excavator. The standing level keeps that in sight: it is
    how far a cell's background stands above that of the fibre around it. It is `MISSING_DB` where a cell
    has no usable channel.
    """

    STATE = ("waiting", "background", "tick", "quietest", "standing", "row")

    def __init__(self, spec: FeatureSpec, layout: Layout) -> None:
        self.first_cell, members = spec.cells(layout)
        self.members: Any = members.astype(np.uint32)
        self.reach = round(NEIGHBOURHOOD_M / spec.cell_m) | 1
        self.band_planes = spec.band_planes
        self.floor = np.float32(10 ** (spec.floor_db / 10))
        shape = (FilterBank.design(spec, layout.rate_hz).bands, layout.channels)
        self.waiting: list[Rows] = []  # rows held until there are enough to know the background
        self.row: int | None = None  # the next row, once the background is known
        self.background: Any = np.full(shape, np.nan, np.float32)
        self.tick: Any = np.full(shape, np.nan, np.float32)
        self.quietest: Any = np.zeros(shape, np.float32)  # of this minute's ticks; 0 until a whole minute starts
        self.standing: Any = np.ones(len(members), np.float32)

    def push(self, energy: Rows) -> Iterator[Rows]:
        """Levels for `energy`, which is overwritten; none during the first ten seconds, and then all of those."""
        if self.row is not None:
            yield from self._levels(energy)
            return
        self.waiting.append(energy)
        if sum(len(rows.values) for rows in self.waiting) >= WARM_UP_ROWS:
            yield from self.flush()

    def flush(self) -> Iterator[Rows]:
        """End the warm-up with the rows that there are."""
        waiting = self.waiting
        self.waiting = []
        if not waiting:
            return
        self._first_background(waiting)
        self._update_standing()
        for rows in waiting:
            yield from self._levels(rows)

    def skim(self, first: int, stop: int, mean: np.ndarray) -> None:
        """Follow the background through rows of one tick, from their mean energy alone, and give no levels."""
        if self.row is None:
            list(self.push(Rows(first, np.repeat(mean[None], stop - first, axis=0))))
            return
        self._before(first)
        divide_by_background(
            (mean * np.float32(stop - first))[None], stop - 1, self.background, self.tick, self.quietest
        )
        self._after(stop)

    def background_of(self, channels: slice) -> np.ndarray:
        return self.background[:, channels]

    def _first_background(self, waiting: list[Rows]) -> None:
        held = [row for rows in waiting for row in rows.values][:WARM_UP_ROWS]
        ticks = np.array(
            [np.mean(held[k - TICK_ROWS : k], axis=0) for k in range(len(held), TICK_ROWS - 1, -TICK_ROWS)]
        )
        if len(ticks):
            ticks.sort(axis=0)  # NaN goes last
            lower_third = np.isfinite(ticks).sum(axis=0, keepdims=True) // 3
            self.background = np.take_along_axis(ticks, lower_third, axis=0)[0]

    def _levels(self, energy: Rows) -> Iterator[Rows]:
        self._before(energy.first)
        for part in energy.split(STANDING_ROWS):
            planes = self._planes(part)
            self._after(part.stop)
            yield Rows(part.first, planes)

    def _before(self, first: int) -> None:
        if first != self.row:
            self.tick[:] = np.nan  # a tick with rows missing teaches nothing
            if self.row is not None and first - self.row > STANDING_ROWS:
                self.quietest[:] = 0

    def _planes(self, energy: Rows) -> Any:
        divide_by_background(energy.values, energy.first, self.background, self.tick, self.quietest)
        planes = np.empty((len(energy.values), len(self.members), self.band_planes + 1), np.float32)
        pool(energy.values, self.members, self.standing, self.floor, planes)
        return planes

    def _after(self, stop: int) -> None:
        self.row = stop
        if stop % CATCH_UP_ROWS == 0:
            self._catch_up()
        if stop % STANDING_ROWS == 0:
            self._update_standing()

    def _catch_up(self) -> None:
        """After a jump in gain, the slow rise alone would leave a channel at the ceiling for many minutes."""
        lasting = np.where(np.isfinite(self.quietest), self.quietest / CATCH_UP_RATIO, 0)
        np.maximum(self.background, lasting, out=self.background)
        self.quietest[:] = np.inf

    def _update_standing(self) -> None:
        known = np.flatnonzero(self.background[0] > 0)
        if not len(known):
            return
        sums = np.zeros((len(self.background), len(known) + 1))
        np.cumsum(np.log(self.background[:, known]), axis=1, out=sums[:, 1:])
        first, stop = np.searchsorted(known, self.members.T)
        cells = np.flatnonzero(stop > first)
        own = (sums[:, stop[cells]] - sums[:, first[cells]]) / (stop - first)[cells]
        reach = min(self.reach, len(cells) | 1)
        around = np.array(
            [ndimage.percentile_filter(band, 100 * NEIGHBOUR_SHARE, reach, mode="reflect") for band in own]
        )
        self.standing[cells] = np.exp(own - around).mean(axis=0).clip(1, CEILING)
