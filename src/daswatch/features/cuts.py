"""Finding where a fibre is cut. Beyond a cut, channels go silent or turn to full-scale noise, to the very end."""

from __future__ import annotations

import numpy as np
from numba import njit

from daswatch.types import Layout

PAIRS = 24  # of neighbouring samples, looked at in each tick
SILENT, SILENT_AT_START = 1 / 12, 1 / 100  # a lead-in cable in a plant room can be 30 dB louder than the ground
LOUD, ALL_LOUD = 8.0, 30.0
EVEN = 1.8  # full-scale noise is as loud on every channel, within this factor
WHITE = 0.8
FULL_SCALE = 0.25
MIN_TAIL_M, MIN_TAIL_CHANNELS = 20.0, 4
LONG_TAIL_M = 500.0  # no lorry is that long, so such a tail need not have a sharp edge
SAME_M = 12.0
CONFIRM_TICKS = 4


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _roughness(samples: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean step from one sample to the next, and between distant samples."""
    near, far = np.zeros(samples.shape[1]), np.zeros(samples.shape[1])
    for k in range(len(rows)):
        one, following, distant = samples[rows[k]], samples[rows[k] + 1], samples[rows[k - 1]]
        for c in range(len(near)):
            near[c] += abs(np.float64(following[c]) - np.float64(one[c]))
            far[c] += abs(np.float64(distant[c]) - np.float64(one[c]))
    return near / len(rows), far / len(rows)


class CutFinder:
    """Compares each tick of samples with each channel's usual quiet, which it follows down fast and up slowly.

    `cut` is the first channel beyond a confirmed cut, and `suspect` that of this tick alone.
    """

    STATE = ("usual", "suspect", "cut", "streak", "ticks")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.least = min(layout.channels, max(MIN_TAIL_CHANNELS, round(MIN_TAIL_M / layout.spacing_m)))
        self.usual: np.ndarray | None = None
        self.suspect: int | None = None
        self.cut: int | None = None
        self.streak = 0  # ticks for which `suspect` has stayed the same
        self.ticks = 0

    @property
    def first_lost(self) -> int | None:
        """From this channel on, nothing should be believed."""
        return min((one for one in (self.suspect, self.cut) if one is not None), default=None)

    def push(self, samples: np.ndarray) -> None:
        """`samples[time, channel]` is native and contiguous."""
        if len(samples) < PAIRS:
            return
        level, far = _roughness(samples, np.linspace(0, len(samples) - 2, PAIRS).astype(np.int64))
        level[~np.isfinite(level)] = 0
        top = float(np.median(level[-self.least :]))
        noisy = (level < EVEN * top) & (level > top / EVEN) & (top > WHITE * np.median(far[-self.least :]))
        railed = samples.dtype.kind != "f" and top > FULL_SCALE * 2 ** (8 * samples.dtype.itemsize - 1)
        usual = self.usual = self._first_guess(level, noisy) if self.usual is None else self.usual
        typical = _median(usual)
        silent = level <= SILENT * np.minimum(usual, typical)
        edge = self._edge(silent | (noisy & (railed | (level > LOUD * np.minimum(usual, typical)))))
        if (
            edge is not None
            and not silent[-self.least :].mean() > 0.5
            and not railed
            and not self._sharp(level, edge, top)
        ):
            edge = (
                self.cut
                if self.cut is not None and abs(edge - self.cut) * self.layout.spacing_m <= LONG_TAIL_M
                else None
            )
        same = edge == self.suspect or (
            edge is not None and self.suspect is not None and abs(edge - self.suspect) * self.layout.spacing_m <= SAME_M
        )
        self.suspect, self.streak, self.ticks = edge, self.streak + 1 if same else 1, self.ticks + 1
        if self.streak >= CONFIRM_TICKS and (edge is None or self.cut is None or self.streak == CONFIRM_TICKS):
            self.cut = edge
        live = slice(self.first_lost)
        followed = np.clip(level[live], 0.7 * usual[live], 1.01 * usual[live])
        usual[live] = np.where(level[live] == 0, usual[live], np.where(usual[live] > 0, followed, level[live]))

    def _first_guess(self, level: np.ndarray, noisy: np.ndarray) -> np.ndarray:
        """With no past to go by, a tail that is nothing like the fibre before it is taken to be cut already."""
        usual, head = level.copy(), _median(level[: 4 * self.least])
        for odd, test in (
            (noisy, lambda ratio: ratio > LOUD),
            (level <= SILENT_AT_START * head, lambda ratio: ratio <= SILENT_AT_START),
        ):
            if (
                (edge := self._edge(odd))
                and (before := _median(level[:edge]))
                and test(np.median(level[edge:]) / before)
            ):
                usual[edge:] = before
        return usual

    def _edge(self, lost: np.ndarray) -> int | None:
        """The start of the tail in which the lost channels most outweigh the others."""
        edge = len(lost) - 1 - int(np.cumsum(np.where(lost[::-1], 1, -3)).argmax())
        return edge if len(lost) - edge >= self.least and lost[edge:].mean() > 0.85 else None

    def _sharp(self, level: np.ndarray, edge: int, top: float) -> bool:
        """Whether the noise begins at once, as no sound in the ground does."""
        if edge < self.least:
            return self.usual is not None and top > ALL_LOUD * _median(self.usual)
        long = (len(level) - edge) * self.layout.spacing_m > LONG_TAIL_M
        return long or bool(np.median(level[edge - self.least : edge]) < top / 4)


def _median(levels: np.ndarray) -> float:
    """Of the live channels; 0 if there are none."""
    live = levels[:: len(levels) // 2000 + 1]
    return float(np.median(live[live > 0])) if live.any() else 0.0
