"""Background tracking and pooling into cells, each beside its plain NumPy statement."""

import numpy as np
from numba import njit, prange

from daswatch.features.energy_kernel import FAST
from daswatch.features.launching import from_any_thread

TICK_ROWS = 10
# Each tick moves the background 3% of the way to the tick's energy, capped at 1.2 times the background.
# So it falls by up to 16 dB a minute but rises by only 3, and settles on the lulls of a busy road.
PACE = np.float32(0.03)
CAP = np.float32(1.2)

CEILING_DB = 50.0
MISSING_DB = -10.0  # in the standing level, which is otherwise never under 0
CEILING = np.float32(10 ** (CEILING_DB / 10))
MISSING = np.float32(10 ** (MISSING_DB / 10))
TO_DB = np.float32(10 / np.log(10))


@from_any_thread
@njit(parallel=True, fastmath=FAST, cache=True, nogil=True, error_model="numpy")
def divide_by_background(
    energy: np.ndarray, first_row: int, background: np.ndarray, tick: np.ndarray, quietest: np.ndarray
) -> None:
    """Turn `energy[row, band, channel]` into ratios in place. The rest is state, [band, channel]."""
    rows, bands, channels = energy.shape
    for band in prange(bands):
        floor = background[band]
        total = tick[band]
        least = quietest[band]
        for row in range(rows):
            values = energy[row, band]
            for c in range(channels):
                total[c] += values[c]
                values[c] /= floor[c]
            if (first_row + row + 1) % TICK_ROWS == 0:
                for c in range(channels):
                    mean = total[c] / np.float32(TICK_ROWS)
                    old = floor[c]
                    new = old + PACE * (min(mean, CAP * old) - old) if old > 0 else mean
                    floor[c] = new if mean > 0 else old
                    least[c] = mean if mean < least[c] else least[c]
                    total[c] = 0


def background_reference(energy: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Ratios for whole ticks of `energy[row, band, channel]`, from a known `background[band, channel]`."""
    ratios = []
    for tick in energy.reshape(-1, TICK_ROWS, *background.shape):
        ratios.append(tick / background)
        background = background + np.nan_to_num(PACE * (np.minimum(tick.mean(0), CAP * background) - background))
    return np.concatenate(ratios)


@from_any_thread
@njit(parallel=True, fastmath=FAST, cache=True, nogil=True, error_model="numpy")
def pool(ratios: np.ndarray, members: np.ndarray, standing: np.ndarray, floor: float, out: np.ndarray) -> None:
    """Average `ratios[row, band, channel]` over each cell's unmasked channels into `out[row, cell, plane]`.

    The last plane of bands takes the highest of all the bands that are left.
    """
    rows, bands, _ = ratios.shape
    top = out.shape[2] - 2
    for row in prange(rows):
        planes = out[row]
        for band in range(bands):
            values = ratios[row, band]
            for cell in range(len(members)):
                first = members[cell, 0]
                stop = members[cell, 1]
                total = np.float32(0)
                count = stop - first
                for c in range(first, stop):
                    total += values[c]
                if total != total:
                    total = np.float32(0)
                    count = np.uint32(0)
                    for c in range(first, stop):
                        if values[c] == values[c]:
                            total = total + values[c]
                            count = count + np.uint32(1)
                mean = min(max(total / np.float32(count), floor), CEILING) if count else np.float32(1)
                if band <= top:
                    planes[cell, band] = mean
                else:
                    planes[cell, top] = max(planes[cell, top], mean)
                if band == 0:
                    planes[cell, top + 1] = standing[cell] if count else MISSING


def pool_reference(
    ratios: np.ndarray, members: np.ndarray, standing: np.ndarray, floor: float, band_planes: int
) -> np.ndarray:
    means = np.ma.stack([np.ma.masked_invalid(ratios[:, :, a:b]).mean(axis=2) for a, b in members], axis=1)
    last = np.where(np.ma.getmaskarray(means)[:, :, 0], MISSING, standing)
    return np.dstack([as_planes(np.ma.filled(means, 1).clip(floor, CEILING), band_planes), last])


def as_planes(by_band: np.ndarray, band_planes: int) -> np.ndarray:
    """From [row, cell, band] to [row, cell, plane]. The last plane is the highest of the bands that are left."""
    top = band_planes - 1
    return np.dstack([by_band[:, :, :top], by_band[:, :, top:].max(axis=2)])


def missing_levels(rows: int, cells: int, bands: int) -> np.ndarray:
    """Levels, [row, cell, plane], for time or fibre of which nothing is known."""
    levels = np.zeros((rows, cells, bands + 1), np.float32)
    levels[:, :, bands] = MISSING_DB
    return levels
