"""Decimation, band filters and mean squares in one pass over the samples.

The inner loops run along the fibre, where channels are independent, so LLVM vectorises them.
`energy_reference` says the same in SciPy.
"""

import numpy as np
from numba import njit, prange

from daswatch.features.launching import from_any_thread

# NaN marks a masked value here, so only the flags that leave NaN alone are allowed.
FAST = {"contract", "arcp", "nsz"}

Four = tuple[float, float, float, float]

SETTLE_ROWS = 4
NOT_FINITE = 0
CONSTANT = 1

STRIP = 4096  # channels filtered together: long enough for the prefetcher


@njit(fastmath=FAST, inline="always")
def _tap(raw: np.ndarray, k: int, lo: int, hi: int) -> tuple[np.ndarray, np.float32, np.float32]:
    """A group's row `k`, and its weight in this output and in the next. Rows past the group weigh nothing."""
    inside = k < len(raw)
    return raw[k * inside, lo:hi], np.float32((len(raw) - k) * inside), np.float32(k * inside)


@njit(fastmath=FAST, inline="always")
def _decimate(
    raw: np.ndarray, lo: int, hi: int, offset: np.ndarray, scale: float, rise: np.ndarray, out: np.ndarray
) -> None:
    """One output of a triangular filter: the last group's rising half plus this group's falling half."""
    exact = offset.dtype.type
    if len(raw) == 1:
        only = raw[0, lo:hi]
        for c in range(hi - lo):
            out[c] = np.float32((exact(only[c]) - offset[c]) * scale)
        return
    for c in range(hi - lo):
        out[c] = rise[c]
        rise[c] = 0
    for k in range(0, len(raw), 5):  # five rows a pass, which at 1 kHz is a whole group
        r0, f0, g0 = _tap(raw, k, lo, hi)
        r1, f1, g1 = _tap(raw, k + 1, lo, hi)
        r2, f2, g2 = _tap(raw, k + 2, lo, hi)
        r3, f3, g3 = _tap(raw, k + 3, lo, hi)
        r4, f4, g4 = _tap(raw, k + 4, lo, hi)
        for c in range(hi - lo):
            x0 = np.float32((exact(r0[c]) - offset[c]) * scale)
            x1 = np.float32((exact(r1[c]) - offset[c]) * scale)
            x2 = np.float32((exact(r2[c]) - offset[c]) * scale)
            x3 = np.float32((exact(r3[c]) - offset[c]) * scale)
            x4 = np.float32((exact(r4[c]) - offset[c]) * scale)
            out[c] += f0 * x0 + f1 * x1 + f2 * x2 + f3 * x3 + f4 * x4
            rise[c] += g0 * x0 + g1 * x1 + g2 * x2 + g3 * x3 + g4 * x4


@njit(fastmath=FAST, inline="always")
def _step(x: float, a1: float, a2: float, one: float, two: float) -> tuple[float, float, float]:
    """(1 - z^-2) / (1 + a1 z^-1 + a2 z^-2): the output, and the two delays."""
    u = x - a2 * two - a1 * one
    return u - two, u, one


@njit(fastmath=FAST, inline="always")
def _two_sections(x: float, poles: Four, delays: Four, total: float) -> tuple[Four, float]:
    """One sample through two sections: their delays, and `total` with the square of the output added."""
    u, one, two = _step(x, poles[0], poles[1], delays[0], delays[1])
    y, three, four = _step(u, poles[2], poles[3], delays[2], delays[3])
    return (one, two, three, four), total + y * y


@njit(fastmath=FAST, cache=True, error_model="numpy")
def _mean_square(
    rows: np.ndarray,
    first: int,
    offset: np.ndarray,
    scale: float,
    poles: np.ndarray,
    gain: float,
    delays: np.ndarray,
    lo: int,
    out: np.ndarray,
) -> None:
    """Of `(rows[time, first:] - offset) * scale` through a band's last two sections, for a strip from channel `lo`.

    Five samples a pass keep the delays in registers, which spares most of the loads and stores.
    """
    count = len(rows)
    width = len(out)
    exact = offset.dtype.type
    weight = gain / np.float32(count)
    four_poles = (poles[-2, 0], poles[-2, 1], poles[-1, 0], poles[-1, 1])
    one = delays[-2, 0, lo : lo + width]
    two = delays[-2, 1, lo : lo + width]
    three = delays[-1, 0, lo : lo + width]
    four = delays[-1, 1, lo : lo + width]
    for c in range(width):
        out[c] = 0
    for t in range(0, count - 4, 5):
        r0 = rows[t, first:]
        r1 = rows[t + 1, first:]
        r2 = rows[t + 2, first:]
        r3 = rows[t + 3, first:]
        r4 = rows[t + 4, first:]
        for c in range(width):
            state = (one[c], two[c], three[c], four[c])
            total = np.float32(0)
            state, total = _two_sections(np.float32((exact(r0[c]) - offset[c]) * scale), four_poles, state, total)
            state, total = _two_sections(np.float32((exact(r1[c]) - offset[c]) * scale), four_poles, state, total)
            state, total = _two_sections(np.float32((exact(r2[c]) - offset[c]) * scale), four_poles, state, total)
            state, total = _two_sections(np.float32((exact(r3[c]) - offset[c]) * scale), four_poles, state, total)
            state, total = _two_sections(np.float32((exact(r4[c]) - offset[c]) * scale), four_poles, state, total)
            one[c], two[c], three[c], four[c] = state
            out[c] += weight * total
    for t in range(count - count % 5, count):
        row = rows[t, first:]
        for c in range(width):
            state = (one[c], two[c], three[c], four[c])
            total = np.float32(0)
            state, total = _two_sections(np.float32((exact(row[c]) - offset[c]) * scale), four_poles, state, total)
            one[c], two[c], three[c], four[c] = state
            out[c] += weight * total


@njit(fastmath=FAST, cache=True)
def _first_sections(slow: np.ndarray, lo: int, poles: np.ndarray, delays: np.ndarray, work: np.ndarray) -> np.ndarray:
    """`slow[time, channel]` through all but a band's last two sections, for a strip that starts at channel `lo`."""
    count, width = slow.shape
    for section in range(len(poles) - 2):
        a1 = poles[section, 0]
        a2 = poles[section, 1]
        one = delays[section, 0, lo : lo + width]
        two = delays[section, 1, lo : lo + width]
        for t in range(count):
            x = slow[t]
            y = work[section % 2, t]
            for c in range(width):
                y[c], one[c], two[c] = _step(x[c], a1, a2, one[c], two[c])
        slow = work[section % 2, :count]
    return slow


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
        now = slow[t]
        before = slow[t - 1]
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
            settling[c] = SETTLE_ROWS
            restart = True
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
    factors: np.ndarray,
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
        most = max(most, (bounds[row + 1] - bounds[row]) // factors.min())
    slow = np.empty((most, hi - lo), np.float32)
    swing = np.empty(hi - lo, np.float32)
    work = np.empty((2, most, hi - lo), np.float32)
    no_offset = np.zeros(hi - lo, np.float32)
    restart = True
    for row in range(len(energy)):
        raw = samples[bounds[row] : bounds[row + 1]]
        for c in range(lo, hi if restart else lo):
            if settling[c] == SETTLE_ROWS:
                # Starting from the row's mean keeps a large offset from ringing the filters.
                mean = 0.0
                for t in range(len(raw)):
                    mean += raw[t, c]
                offset[c] = mean / len(raw)
                for band in range(len(poles)):
                    rise[band, c] = 0
                    for section in range(poles.shape[1]):
                        delays[band, section, 0, c] = delays[band, section, 1, c] = 0
        # From the top down, so that `slow` is left with the lowest rate, in which a constant channel is sought.
        for band in range(len(poles) - 1, -1, -1):
            factor = factors[band]
            count = len(raw) // factor
            out = energy[row, band, lo:hi]
            if factor == 1 < factors[0] and poles.shape[1] == 2:  # copying the samples would cost as much as filtering
                _mean_square(raw, lo, offset[lo:hi], scale, poles[band], gains[band], delays[band], lo, out)
                continue
            if band == len(poles) - 1 or factor != factors[band + 1]:
                for t in range(count):
                    group = raw[t * factor : (t + 1) * factor]
                    _decimate(group, lo, hi, offset[lo:hi], scale, rise[band, lo:hi], slow[t])
            rows = _first_sections(slow[:count], lo, poles[band], delays[band], work)
            _mean_square(rows, 0, no_offset, np.float32(1), poles[band], gains[band], delays[band], lo, out)
        restart = _mask_row(slow, count, lo, swing, energy[row], settling[lo:hi], faults)


@from_any_thread
@njit(parallel=True, cache=True, nogil=True)
def band_energies(
    samples: np.ndarray,
    bounds: np.ndarray,
    factors: np.ndarray,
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
            factors,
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


@from_any_thread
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
