"""A quick measure of one tick of raw samples. Every check of the fibre works from these."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numba import njit

from daswatch.cover import noise
from daswatch.io.signatures import SIGNED_CHANNELS, memorable, row_signatures, spread_channels
from daswatch.types import Block

TICK_S = 0.5
LOOK_S = 4.0  # between looks at the noise, which then cost a twentieth of what detection does
PROBED_ROWS = (
    24  # of a tick; they give a channel's level to 1.3 dB, at any rate, for a small share of the filters' cost
)
SWING_ROWS = 5  # probed rows, which is 0.1 s: so a swing takes in the lowest band of the ground
STILL_ROWS = 9  # probed rows; a channel that holds one value for so long has lost its light for part of the tick
MOST_SECTIONS = 16
SIGNATURES_HZ = 4.0  # remembered for each section; a repeated buffer of 1 s then has a few


@dataclass(frozen=True, eq=False)
class Probe:
    """Arrays are [channel], and 0 where a channel is constant or not finite. `step` is 0 if it is constant for a while.

    Attributes:
        step: The RMS change from one sample to the next. It is mostly the instrument's own noise.
        swing: The RMS change over a tenth of a second. It equals `step` for white noise, and the ground raises it.
        likeness: The correlation of the swings with those of the next channel.
        full_scale: The largest value that the samples' type holds; infinite for floats.
        signatures: For each of `sections`, the hashes of a few rows.
        noise_db: The noise of [band, stretch], in one tick of each `LOOK_S`.
    """

    step: np.ndarray
    swing: np.ndarray
    likeness: np.ndarray
    full_scale: float
    signatures: list[list[int]]
    noise_db: np.ndarray | None = None


def sections(channels: int) -> np.ndarray:
    """The edges of the runs of channels that are checked for repeats, each on its own."""
    count = int(np.clip(channels // (SIGNED_CHANNELS // 2), 1, MOST_SECTIONS))
    return np.linspace(0, channels, count + 1).astype(np.int64)


def probe(tick: Block) -> Probe | None:
    """None for the scrap of a tick that a gap may leave. The samples must be native and contiguous."""
    samples = tick.samples
    if len(samples) <= PROBED_ROWS:
        return None
    step, swing, likeness = _measure(samples, np.linspace(0, len(samples) - 2, PROBED_ROWS).astype(np.int64))
    full_scale = np.inf if samples.dtype.kind == "f" else 2.0 ** (8 * samples.dtype.itemsize - 1)
    is_a_look = round(tick.start.timestamp() / TICK_S) % round(LOOK_S / TICK_S) == 0 and tick.duration_s > 0.8 * TICK_S
    return Probe(step, swing, likeness, full_scale, _signatures(tick), noise.noise_db(tick) if is_a_look else None)


def _signatures(tick: Block) -> list[list[int]]:
    """Each hash is of two rows in their order, which a quiet integer channel seldom gives twice by chance."""
    edges = sections(tick.layout.channels)
    channels = np.array([spread_channels(edges[k], edges[k + 1]) for k in range(len(edges) - 1)])
    rows = row_signatures(tick.samples, channels)
    pairs = rows[:-1] * np.uint64(3) + rows[1:]
    kept = memorable(pairs, round(tick.rate_hz / SIGNATURES_HZ)) & (rows[:-1] != rows[1:])
    return [pairs[kept[:, k], k].tolist() for k in range(len(channels))]


@njit(cache=True, nogil=True, fastmath={"reassoc"}, error_model="numpy")
def _measure(samples: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    channels = samples.shape[1]
    steps = np.zeros(channels)
    swings = np.zeros(channels)
    products = np.zeros(channels)
    swing = np.zeros(channels + 1)
    still = np.zeros(channels, np.int32)  # for how many rows, until that is enough
    for k in range(len(rows)):
        one = samples[rows[k]]
        following = samples[rows[k] + 1]
        distant = samples[rows[k - SWING_ROWS]]
        for c in range(channels):
            steps[c] += (np.float64(following[c]) - np.float64(one[c])) ** 2
            swing[c] = np.float64(distant[c]) - np.float64(one[c])
        before = samples[rows[max(k - 1, 0)]]
        for c in range(channels):
            is_still = (following[c] == one[c]) & (before[c] == one[c])
            still[c] = (still[c] + 1) * (is_still | (still[c] >= STILL_ROWS))
        for c in range(channels):
            swings[c] += swing[c] ** 2
            products[c] += swing[c] * swing[c + 1]
    steps[still >= STILL_ROWS] = 0
    likeness = np.zeros(channels)
    likeness[:-1] = products[:-1] / (np.sqrt(swings[:-1]) * np.sqrt(swings[1:]))
    return _finite(np.sqrt(steps / len(rows))), _finite(np.sqrt(swings / len(rows))), _finite(likeness)


@njit(cache=True, nogil=True)
def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)
