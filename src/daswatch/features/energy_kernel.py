"""Decimation, band filters and mean squares in one pass over the samples.

The inner loops run along the fibre, where channels are independent, so LLVM vectorises them.
`energy_reference` says the same in SciPy.
"""

import numpy as np
from numba import njit, prange

# NaN marks a masked value here, so only the flags that leave NaN alone are allowed.
FAST = {"contract", "arcp", "nsz"}

SETTLE_ROWS = 4
NOT_FINITE, CONSTANT = 0, 1

STRIP = 2048  # channels decimated together: long enough for the prefetcher
TILE = 256  # channels filtered together: their state stays in the first-level cache


@njit(fastmath=FAST, inline="always")
def _decimate(
    raw: np.ndarray,
    lo: int,
    hi: int,
    offset: np.ndarray,
    scale: float,
    rise: np.ndarray,
    total: np.ndarray,
    out: np.ndarray,
) -> None:
    """One output of a triangular filter: the last group's rising half plus this group's falling half."""
    factor, width = len(raw), hi - lo
    exact = offset.dtype.type
    row = raw[0, lo:hi]
    for c in range(width):
        total[c] = out[c] = np.float32((exact(row[c]) - offset[c]) * scale)
    for k in range(1, factor - 1, 2):
        row, following = raw[k, lo:hi], raw[k + 1, lo:hi]
        for c in range(width):
            one = total[c] + np.float32((exact(row[c]) - offset[c]) * scale)
            two = one + np.float32((exact(following[c]) - offset[c]) * scale)
            total[c] = two
            out[c] += one + two
    if factor % 2 == 0:
        row = raw[factor - 1, lo:hi]
        for c in range(width):
            total[c] += np.float32((exact(row[c]) - offset[c]) * scale)
            out[c] += total[c]
    for c in range(width):
        falling = out[c]
        out[c] = falling + rise[c]
        rise[c] = np.float32(factor) * total[c] - falling


@njit(fastmath=FAST, inline="always")
def _section(
    source: np.ndarray,
    out: np.ndarray,
    count: int,
    lo: int,
    hi: int,
    poles: np.ndarray,
    one: np.ndarray,
    two: np.ndarray,
) -> None:
    """(1 - z^-2) / (1 + a1 z^-1 + a2 z^-2), two samples a pass to halve the traffic in state."""
    a1, a2 = poles[0], poles[1]
    for t in range(0, count - 1, 2):
        x0, x1, y0, y1 = source[t, lo:hi], source[t + 1, lo:hi], out[t], out[t + 1]
        for c in range(hi - lo):
            w1, w2 = one[c], two[c]
            u = x0[c] - a2 * w2 - a1 * w1
            v = x1[c] - a2 * w1 - a1 * u
            y0[c], y1[c] = u - w2, v - w1
            one[c], two[c] = v, u
    if count % 2:
        x0, y0 = source[count - 1, lo:hi], out[count - 1]
        for c in range(hi - lo):
            u = x0[c] - a2 * two[c] - a1 * one[c]
            y0[c] = u - two[c]
            one[c], two[c] = u, one[c]


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _filter_row(
    slow: np.ndarray,
    count: int,
    first: int,
    poles: np.ndarray,
    gains: np.ndarray,
    delays: np.ndarray,
    work: np.ndarray,
    energy: np.ndarray,
) -> None:
    """Filter `slow[:count]`, a strip that starts at channel `first`, into `energy[band, channel]`."""
    width = min(slow.shape[1], energy.shape[1] - first)
    for lo in range(0, width, TILE):
        hi = min(lo + TILE, width)
        for band in range(len(poles)):
            for section in range(poles.shape[1]):
                source, a, b = (slow, lo, hi) if section == 0 else (work[(section + 1) % 2], 0, hi - lo)
                one = delays[band, section, 0, first + lo : first + hi]
                two = delays[band, section, 1, first + lo : first + hi]
                _section(source, work[section % 2], count, a, b, poles[band, section], one, two)
            out, weight = energy[band, first + lo : first + hi], gains[band] / np.float32(count)
            for c in range(hi - lo):
                out[c] = 0
            for t in range(count):
                y = work[(poles.shape[1] + 1) % 2, t]
                for c in range(hi - lo):
                    out[c] += weight * y[c] * y[c]


@njit(fastmath=FAST, cache=True)
def _mask_row(
    slow: np.ndarray,
    count: int,
    first: int,
    swing: np.ndarray,
    energy: np.ndarray,
    settling: np.ndarray,
    faults: np.ndarray,
) -> bool:
    """Blank the channels that are faulty or still settling. True if some must start afresh."""
    width = len(settling)
    for c in range(width):
        swing[c] = count < 3  # a row that a recording only just reaches into cannot show a constant
    for t in range(2, count):  # the first output still holds half of the previous row
        now, before = slow[t], slow[t - 1]
        for c in range(width):
            swing[c] += abs(now[c] - before[c])
    top = energy[-1, first : first + width]
    suspects = 0
    for c in range(width):
        suspects += (swing[c] == 0) | (settling[c] != 0) | (not top[c] < np.inf)
    restart = False
    for c in range(width if suspects else 0):
        if swing[c] == 0 or not top[c] < np.inf:
            faults[CONSTANT if swing[c] == 0 else NOT_FINITE, first + c] += 1
            settling[c], restart = SETTLE_ROWS, True
        elif settling[c]:
            settling[c] -= 1
        else:
            continue
        for band in range(len(energy)):
            energy[band, first + c] = np.nan
    return restart


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _strip(
    samples: np.ndarray,
    bounds: np.ndarray,
    factor: int,
    scale: float,
    poles: np.ndarray,
    gains: np.ndarray,
    offset: np.ndarray,
    rise: np.ndarray,
    delays: np.ndarray,
    settling: np.ndarray,
    faults: np.ndarray,
    energy: np.ndarray,
    lo: int,
    hi: int,
) -> None:
    most = 0
    for row in range(len(energy)):
        most = max(most, (bounds[row + 1] - bounds[row]) // factor)
    slow, total = np.empty((most, hi - lo), np.float32), np.empty(hi - lo, np.float32)
    work = np.empty((2, most, TILE + 16), np.float32)
    restart = True
    for row in range(len(energy)):
        raw = samples[bounds[row] : bounds[row + 1]]
        for c in range(lo, hi if restart else lo):
            if settling[c] == SETTLE_ROWS:
                # Starting from the row's mean keeps a large offset from ringing the filters.
                mean = 0.0
                for t in range(len(raw)):
                    mean += raw[t, c]
                offset[c], rise[c] = mean / len(raw), 0
                for band in range(len(poles)):
                    for section in range(poles.shape[1]):
                        delays[band, section, 0, c] = delays[band, section, 1, c] = 0
        count = len(raw) // factor
        for t in range(count):
            group = raw[t * factor : (t + 1) * factor]
            _decimate(group, lo, hi, offset[lo:hi], scale, rise[lo:hi], total, slow[t])
        _filter_row(slow, count, lo, poles, gains, delays, work, energy[row])
        restart = _mask_row(slow, count, lo, total, energy[row], settling[lo:hi], faults)


@njit(parallel=True, cache=True, nogil=True)
def band_energies(
    samples: np.ndarray,
    bounds: np.ndarray,
    factor: int,
    scale: float,
    poles: np.ndarray,
    gains: np.ndarray,
    offset: np.ndarray,
    rise: np.ndarray,
    delays: np.ndarray,
    settling: np.ndarray,
    faults: np.ndarray,
    energy: np.ndarray,
    width: int,
) -> None:
    """Fill `energy[row, band, channel]` from `samples[bounds[row]:bounds[row + 1]]`, in strips of `width`."""
    channels = samples.shape[1]
    for strip in prange((channels + width - 1) // width):
        lo = strip * width
        _strip(
            samples,
            bounds,
            factor,
            scale,
            poles,
            gains,
            offset,
            rise,
            delays,
            settling,
            faults,
            energy,
            lo,
            min(lo + width, channels),
        )


def strip_width(channels: int, threads: int) -> int:
    """The widest strips that give every thread the same number of them."""
    strips = threads * -(-channels // (STRIP * threads))
    return 32 * -(-channels // (32 * strips))


@njit(parallel=True, cache=True, nogil=True)
def transpose(traces: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = traces.T`, a few channels at a time so that their cache lines are used up. NumPy is far slower."""
    channels, count = traces.shape
    for tile in prange((channels + 255) // 256):
        for lo in range(256 * tile, min(256 * tile + 256, channels), 32):
            part = traces[lo : lo + 32]
            for t in range(count):
                row = out[t, lo : lo + 32]
                for c in range(len(row)):
                    row[c] = part[c, t]
