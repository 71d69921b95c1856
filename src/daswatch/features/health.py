"""Which channels can be believed, and for how much of the time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from daswatch.features.grid import ROW_S, Rows, on_host
from daswatch.types import SATURATED_SHARE, Layout

FAULTS = ("not finite", "constant", "saturated", "marked bad")
SATURATED = 2
MARKED = 3
WINDOW_ROWS = 100
MIN_PROBES = 20
STRIP = 1024  # channels whose extremes stay in the nearest cache through all the rows


@dataclass(frozen=True, eq=False)
class ChannelHealth:
    """`fault_s[fault, channel]` is how much of `seen_s` was masked; `bad[channel]`, what is masked now."""

    layout: Layout
    seen_s: float
    fault_s: np.ndarray
    bad: np.ndarray

    @property
    def usable_share(self) -> float:
        """Of all channels over all the time seen."""
        if not self.seen_s:
            return 0.0
        return 1 - float(np.minimum(self.fault_s.sum(axis=0), self.seen_s).mean()) / self.seen_s

    @property
    def faults_seen(self) -> list[str]:
        return [fault for fault in FAULTS if len(self.channels(fault))]

    def channels(self, fault: str) -> np.ndarray:
        """The numbers of the channels that had one of `FAULTS` at any time."""
        return np.flatnonzero(self.fault_s[FAULTS.index(fault)])


@njit(cache=True, nogil=True)
def _count_extremes(probes: np.ndarray, extremes: np.ndarray, hits: np.ndarray) -> None:
    """Track each channel's highest and lowest value in `probes[row, channel]`, and how often it has been at each."""
    for lo in range(0, probes.shape[1], STRIP):
        for side in range(2):
            extreme = extremes[side, lo : lo + STRIP]
            count = hits[side, lo : lo + STRIP]
            sign = 1 - 2 * side
            for row in range(len(probes)):
                probe = probes[row, lo : lo + STRIP]
                for c in range(len(probe)):
                    value = sign * np.float64(probe[c])  # float32 would flatten a small signal on a large offset
                    best = extreme[c]
                    count[c] = 1 if value > best else count[c] + (value == best)
                    extreme[c] = value if value > best else best


class HealthMonitor:
    """Counts masked rows by fault, and finds saturation from one sample in each row.

    A saturated channel sits at its own highest or lowest value, whatever the number type or unit.
    """

    STATE = ("rows", "faults", "masked", "saturated", "extremes", "hits", "probes")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows = 0
        self.faults: Any = np.zeros((len(FAULTS), layout.channels), np.int64)
        self.masked: Any = np.zeros(layout.channels, bool)
        self.saturated: Any = np.zeros(layout.channels, bool)
        self.extremes: Any = np.full((2, layout.channels), -np.inf)
        self.hits: Any = np.zeros((2, layout.channels), np.int32)
        self.probes = 0

    @property
    def bad(self) -> np.ndarray:
        """The channels that are masked now."""
        return on_host(self.masked)

    def screen(self, rows: Rows, probes: Any, marked: np.ndarray | None) -> None:
        """Blank the saturated and the marked channels of `rows`. `probes[row, channel]` is each row's first sample."""
        for part in rows.split(WINDOW_ROWS):
            self._probe(probes[part.first - rows.first : part.stop - rows.first])
            self.probes += len(part.values)
            self._blank(part.values, SATURATED, self.saturated)
            if marked is not None:
                self._blank(part.values, MARKED, marked)
            if part.stop % WINDOW_ROWS == 0 and self.probes >= MIN_PROBES:
                highest = self.extremes[0]
                lowest = -self.extremes[1]
                varies = (highest > lowest) & (highest < np.inf) & (lowest > -np.inf)
                self.saturated = varies & (self.hits[0] + self.hits[1] > SATURATED_SHARE * self.probes)
                self.extremes[:] = -np.inf
                self.hits[:] = 0
                self.probes = 0
        self.rows += len(rows.values)
        self.masked = ~(rows.values[-1, 0] >= 0)

    def _probe(self, probes: Any) -> None:
        _count_extremes(probes, self.extremes, self.hits)

    def _blank(self, values: Any, fault: int, mask: Any) -> None:
        if mask.any():
            values[:, :, mask] = np.nan
            self.faults[fault, mask] += len(values)

    def report(self) -> ChannelHealth:
        return ChannelHealth(self.layout, self.rows * ROW_S, on_host(self.faults) * ROW_S, self.bad.copy())
