"""The model's view of time, fibre and frequency. Rows count from 1970 and cells from 0 m."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from daswatch.errors import UsageError
from daswatch.types import Layout

ROW_US = 50_000
ROW_S = ROW_US / 1e6
MIN_RATE_HZ = 100.0

Band = tuple[float, float]  # its lower and its upper edge, in Hz


@dataclass(frozen=True)
class FeatureSpec:
    """How samples become levels.

    Attributes:
        bands_hz: Butterworth bands, lowest first. Each gives one plane of levels.
        order: The order of the filters.
        cell_m: The length of fibre that is pooled into one cell.
        upper_bands_hz: Bands above the others, which share one more plane: the loudest of those that the rate
            carries. So one network serves every rate.
        floor_db: Levels further under the background than this are raised to it.
    """

    bands_hz: tuple[Band, ...] = ((4, 10), (10, 22), (22, 45), (45, 90))
    order: int = 2
    cell_m: float = 6.4
    upper_bands_hz: tuple[Band, ...] = ()
    floor_db: float = -3.0

    def __post_init__(self) -> None:
        if not self.bands_hz or not all(0 < low < high for low, high in (*self.bands_hz, *self.upper_bands_hz)):
            raise UsageError(f"each band must run from a lower to a higher frequency, not {self.bands_hz}")
        if not 2 <= self.order <= 8 or not self.cell_m >= 0.1:
            raise UsageError("the filter order must be 2 to 8, and a cell at least 0.1 m")

    @property
    def plane_bands_hz(self) -> tuple[Band, ...]:
        """The frequencies behind each plane of band levels."""
        if not self.upper_bands_hz:
            return self.bands_hz
        return (*self.bands_hz, (self.upper_bands_hz[0][0], self.upper_bands_hz[-1][1]))

    @property
    def band_planes(self) -> int:
        return len(self.plane_bands_hz)

    def cells(self, layout: Layout) -> tuple[int, np.ndarray]:
        """The first cell's number, and each cell's channels as [cell, (first, stop)].

        A cell that falls between two channels takes the nearer.
        """
        # The nudge keeps a channel that lies on a cell's edge from changing sides with rounding.
        cell_of = np.floor(layout.positions_m / self.cell_m + 1e-6).astype(np.int64)
        cells = np.arange(cell_of[0], cell_of[-1] + 1)
        first = np.searchsorted(cell_of, cells)
        stop = np.searchsorted(cell_of, cells, side="right")
        nearest = np.rint(((cells + 0.5) * self.cell_m - layout.first_channel_m) / layout.spacing_m)
        empty = first == stop
        first[empty] = nearest[empty]
        stop[empty] = first[empty] + 1
        return int(cells[0]), np.stack([first, stop], axis=1)


# One upper band would drown a saw at 300 Hz in the noise of a 10 kHz recording, so there are three. The floor is low
# because a street's lulls lie under its background, and a faint walker's cadence shows in the gaps between the steps.
DEFAULT_FEATURES = FeatureSpec(upper_bands_hz=((90, 450), (450, 2200), (2200, 45_000)), floor_db=-9.0)


def on_host(values: Any) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.cpu().numpy()


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive rows on the time grid: `values[i]` is row number `first + i`."""

    first: int
    values: Any  # an array or, on a GPU, a tensor

    @property
    def stop(self) -> int:
        return self.first + len(self.values)

    def between(self, first: int, stop: int) -> Rows:
        first = min(max(first, self.first), self.stop)
        return Rows(first, self.values[first - self.first : max(first, min(stop, self.stop)) - self.first])

    def split(self, period: int) -> Iterator[Rows]:
        """The same rows, cut before every row whose number is a multiple of `period`."""
        edges = [self.first, *range((self.first // period + 1) * period, self.stop, period), self.stop]
        for first, stop in pairwise(edges if len(self.values) else ()):
            yield Rows(first, self.values[first - self.first : stop - self.first])
