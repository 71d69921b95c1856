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

STRIP = 1024  # channels whose state stays in the nearest cache through all the rows
ONE = np.float32(1)
ONE_CHANNEL = np.uint64(1)  # an unsigned index spares numba its test for a negative one
MANTISSA_BITS = np.int32(23)
ROOT_OF_A_HALF_BITS = np.float32(0.5**0.5).view(np.int32)


@from_any_thread
@njit(parallel=True, fastmath=FAST, cache=True, nogil=True, error_model="numpy")
def divide_by_background(
    energy: np.ndarray, first_row: int, background: np.ndarray, tick: np.ndarray, quietest: np.ndarray
) -> None:
    """Turn `energy[row, band, channel]` into ratios in place. The rest is state, [band, channel]."""
    rows, bands, channels = energy.shape
    strips = (channels + STRIP - 1) // STRIP
    for part in prange(bands * strips):
        band, strip = divmod(np.int64(part), strips)
        lo = strip * STRIP
        floor = background[band, lo : lo + STRIP]
        total = tick[band, lo : lo + STRIP]
        least = quietest[band, lo : lo + STRIP]
        for row in range(rows):
            values = energy[row, band, lo : lo + STRIP]
            for c in range(len(values)):
                total[c] += values[c]
                values[c] /= floor[c]
            if (first_row + row + 1) % TICK_ROWS == 0:
                for c in range(len(values)):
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


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _cell_means(values: np.ndarray, members: np.ndarray, means: np.ndarray) -> None:
    """Over each cell's unmasked channels, or NaN if it has none."""
    for cell in range(len(members)):
        first = members[cell, 0]
        stop = members[cell, 1]
        total = values[first]
        channel = first + ONE_CHANNEL
        while channel < stop:  # a `for` would be unrolled, which costs more than a cell's few channels
            total += values[channel]
            channel += ONE_CHANNEL
        means[cell] = total / np.float32(stop - first)
        if total != total:
            means[cell] = np.nanmean(values[first:stop])


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _to_db(values: np.ndarray) -> None:
    """In place, for positive numbers. LLVM vectorises this series, but not `np.log`."""
    for k in range(len(values)):
        bits = np.float32(values[k]).view(np.int32)
        exponent = np.int32(np.int32(bits - ROOT_OF_A_HALF_BITS) >> MANTISSA_BITS)
        near_one = np.int32(bits - np.int32(exponent << MANTISSA_BITS)).view(np.float32)
        # ln x = 2 artanh s, where s = (x - 1) / (x + 1) is at most 0.18, so four terms are as exact as float32.
        s = (near_one - ONE) / (near_one + ONE)
        artanh = s * (ONE + s * s * (np.float32(1 / 3) + s * s * (np.float32(1 / 5) + s * s * np.float32(1 / 7))))
        values[k] = TO_DB * (np.float32(2) * artanh + np.float32(np.log(2)) * np.float32(exponent))


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _pool_row(ratios: np.ndarray, members: np.ndarray, standing: np.ndarray, floor: float, out: np.ndarray) -> None:
    cells, planes = out.shape
    top = planes - 2
    means = np.empty(cells, np.float32)
    for band in range(len(ratios)):
        _cell_means(ratios[band], members, means)
        for cell in range(cells if band == 0 else 0):
            out[cell, top + 1] = standing[cell] if means[cell] == means[cell] else MISSING
        for cell in range(cells):
            means[cell] = min(max(means[cell], floor), CEILING) if means[cell] == means[cell] else ONE
        for cell in range(cells):
            out[cell, min(band, top)] = means[cell] if band <= top else max(out[cell, top], means[cell])
    _to_db(out.reshape(-1))


@from_any_thread
@njit(parallel=True, cache=True, nogil=True)
def pool(ratios: np.ndarray, members: np.ndarray, standing: np.ndarray, floor: float, out: np.ndarray) -> None:
    """Average `ratios[row, band, channel]` over each cell's unmasked channels into `out[row, cell, plane]`, in dB.

    The last plane of bands takes the highest of all the bands that are left.
    """
    for row in prange(len(ratios)):
        _pool_row(ratios[row], members, standing, floor, out[row])


def pool_reference(
    ratios: np.ndarray, members: np.ndarray, standing: np.ndarray, floor: float, band_planes: int
) -> np.ndarray:
    means = np.ma.stack([np.ma.masked_invalid(ratios[:, :, a:b]).mean(axis=2) for a, b in members], axis=1)
    last = np.where(np.ma.getmaskarray(means)[:, :, 0], MISSING, standing)
    return 10 * np.log10(np.dstack([as_planes(np.ma.filled(means, 1).clip(floor, CEILING), band_planes), last]))


def as_planes(by_band: np.ndarray, band_planes: int) -> np.ndarray:
    """From [row, cell, band] to [row, cell, plane]. The last plane is the highest of the bands that are left."""
    top = band_planes - 1
    return np.dstack([by_band[:, :, :top], by_band[:, :, top:].max(axis=2)])


def missing_levels(rows: int, cells: int, bands: int) -> np.ndarray:
    """Levels, [row, cell, plane], for time or fibre of which nothing is known."""
    levels = np.zeros((rows, cells, bands + 1), np.float32)
    levels[:, :, bands] = MISSING_DB
    return levels
