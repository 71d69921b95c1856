"""Band energies, background and pooling in Triton. The references beside the numba kernels describe these too.

A program owns a tile of channels for a whole launch, so the filters' state stays in registers and each sample is
read from memory once.
"""

import triton
import triton.language as tl

from daswatch.features import energy_kernel, level_kernel

MOST_SECTIONS = 4
SETTLE_ROWS = tl.constexpr(energy_kernel.SETTLE_ROWS)
NOT_FINITE = tl.constexpr(energy_kernel.NOT_FINITE)
CONSTANT = tl.constexpr(energy_kernel.CONSTANT)
TICK_ROWS = tl.constexpr(level_kernel.TICK_ROWS)
PACE = tl.constexpr(float(level_kernel.PACE))
CAP = tl.constexpr(float(level_kernel.CAP))
CEILING = tl.constexpr(float(level_kernel.CEILING))
MISSING = tl.constexpr(float(level_kernel.MISSING))
TO_DB = tl.constexpr(float(level_kernel.TO_DB))


@triton.jit
def _load_section(
    poles: tl.tensor,
    delays: tl.tensor,
    band: tl.tensor,
    c: tl.tensor,
    mask: tl.tensor,
    channels: tl.tensor,
    k: tl.constexpr,
    SECTIONS: tl.constexpr,
    BANDS: tl.constexpr,
) -> tuple:
    at = (band * SECTIONS + k) * 2
    there = k < SECTIONS
    a1 = tl.load(poles + at, (band < BANDS) & there, 0)
    a2 = tl.load(poles + at + 1, (band < BANDS) & there, 0)
    one = tl.load(delays + at * channels + c, mask & there, 0)
    two = tl.load(delays + (at + 1) * channels + c, mask & there, 0)
    return a1, a2, one, two


@triton.jit
def _store_section(
    delays: tl.tensor,
    one: tl.tensor,
    two: tl.tensor,
    band: tl.tensor,
    c: tl.tensor,
    mask: tl.tensor,
    channels: tl.tensor,
    k: tl.constexpr,
    SECTIONS: tl.constexpr,
) -> None:
    if k < SECTIONS:
        at = (band * SECTIONS + k) * 2
        tl.store(delays + at * channels + c, one, mask)
        tl.store(delays + (at + 1) * channels + c, two, mask)


@triton.jit
def _section(x: tl.tensor, a1: tl.tensor, a2: tl.tensor, one: tl.tensor, two: tl.tensor) -> tuple:
    """(1 - z^-2) / (1 + a1 z^-1 + a2 z^-2): the output, and the two delays."""
    u = x - a2 * two - a1 * one
    return u - two, u, one


@triton.jit(do_not_specialize=["rows"])
def band_energies(
    samples: tl.tensor,
    bounds: tl.tensor,
    scale: tl.tensor,
    poles: tl.tensor,
    gains: tl.tensor,
    offsets: tl.tensor,
    rises: tl.tensor,
    delays: tl.tensor,
    settlings: tl.tensor,
    faults: tl.tensor,
    energy: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    FACTOR: tl.constexpr,
    SECTIONS: tl.constexpr,
    BANDS: tl.constexpr,
    BAND_TILE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """As `energy_kernel.band_energies`, for bands that share one factor. Values are [1, channel] or [band, channel]."""
    c = (tl.program_id(0) * TILE + tl.arange(0, TILE))[None, :]
    band = tl.arange(0, BAND_TILE)[:, None]
    inside = c < channels
    mask = inside & (band < BANDS)
    unit = tl.load(scale)
    gain = tl.load(gains + band, band < BANDS, 0)
    offset = tl.load(offsets + c, inside, 0)
    rise = tl.load(rises + c, inside, 0)
    settling = tl.load(settlings + c, inside, 0)
    a01, a02, w01, w02 = _load_section(poles, delays, band, c, mask, channels, 0, SECTIONS, BANDS)
    a11, a12, w11, w12 = _load_section(poles, delays, band, c, mask, channels, 1, SECTIONS, BANDS)
    a21, a22, w21, w22 = _load_section(poles, delays, band, c, mask, channels, 2, SECTIONS, BANDS)
    a31, a32, w31, w32 = _load_section(poles, delays, band, c, mask, channels, 3, SECTIONS, BANDS)
    row = 0
    while row < rows:
        first = tl.load(bounds + row)
        stop = tl.load(bounds + row + 1)
        fresh = (settling == SETTLE_ROWS) & inside
        if tl.max(fresh.to(tl.int32)) > 0:  # starting from the row's mean keeps a large offset from ringing the filters
            mean = tl.zeros((1, TILE), tl.float64)
            at = first
            while at < stop:
                mean += tl.load(samples + at * channels + c, inside, 0).to(tl.float64)
                at += 1
            offset = tl.where(fresh, (mean / (stop - first).to(tl.float64)).to(offset.dtype), offset)
            rise = tl.where(fresh, 0.0, rise)
            w01 = tl.where(fresh, 0.0, w01)
            w02 = tl.where(fresh, 0.0, w02)
            w11 = tl.where(fresh, 0.0, w11)
            w12 = tl.where(fresh, 0.0, w12)
            w21 = tl.where(fresh, 0.0, w21)
            w22 = tl.where(fresh, 0.0, w22)
            w31 = tl.where(fresh, 0.0, w31)
            w32 = tl.where(fresh, 0.0, w32)
        power = tl.zeros((BAND_TILE, TILE), tl.float32)
        swing = tl.zeros((1, TILE), tl.float32)
        before = tl.zeros((1, TILE), tl.float32)
        t = first
        while t + FACTOR <= stop:
            total = tl.zeros((1, TILE), tl.float32)
            falling = tl.zeros((1, TILE), tl.float32)
            for k in tl.static_range(FACTOR):
                raw = tl.load(samples + (t + k) * channels + c, inside, 0)
                total += ((raw.to(offset.dtype) - offset) * unit).to(tl.float32)
                falling += total
            slow = falling + rise
            rise = total * FACTOR - falling
            swing += tl.where(t >= first + 2 * FACTOR, tl.abs(slow - before), 0.0)
            before = slow
            y, w01, w02 = _section(slow, a01, a02, w01, w02)
            if SECTIONS > 1:
                y, w11, w12 = _section(y, a11, a12, w11, w12)
            if SECTIONS > 2:
                y, w21, w22 = _section(y, a21, a22, w21, w22)
            if SECTIONS > 3:
                y, w31, w32 = _section(y, a31, a32, w31, w32)
            power += y * y
            t += FACTOR
        count = (stop - first) // FACTOR
        power *= gain / count.to(tl.float32)
        constant = tl.where(count >= 3, swing, 1.0) == 0  # too short a row cannot show a constant
        faulty = tl.where(constant, 1, tl.where(tl.sum(power, 0, keep_dims=True) < float("inf"), 0, 1)) > 0
        tally = faults + tl.where(constant, CONSTANT, NOT_FINITE) * channels + c
        tl.store(tally, tl.load(tally, faulty & inside, 0) + 1, faulty & inside)
        tl.store(
            energy + (row * BANDS + band) * channels + c, tl.where(faulty | (settling > 0), float("nan"), power), mask
        )
        settling = tl.where(faulty, SETTLE_ROWS, tl.maximum(settling - 1, 0))
        row += 1
    tl.store(offsets + c, offset, inside)
    tl.store(rises + c, rise, inside)
    tl.store(settlings + c, settling, inside)
    _store_section(delays, w01, w02, band, c, mask, channels, 0, SECTIONS)
    _store_section(delays, w11, w12, band, c, mask, channels, 1, SECTIONS)
    _store_section(delays, w21, w22, band, c, mask, channels, 2, SECTIONS)
    _store_section(delays, w31, w32, band, c, mask, channels, 3, SECTIONS)


@triton.jit(do_not_specialize=["phase", "rows"])
def divide_by_background(
    energy: tl.tensor,
    backgrounds: tl.tensor,
    ticks: tl.tensor,
    quietests: tl.tensor,
    phase: tl.tensor,
    rows: tl.tensor,
    size: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """As `level_kernel.divide_by_background`, with bands and channels as one axis, `phase` rows into a tick."""
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = at < size
    floor = tl.load(backgrounds + at, inside, 1)
    total = tl.load(ticks + at, inside, 0)
    least = tl.load(quietests + at, inside, 0)
    row = 0
    while row < rows:
        value = tl.load(energy + row * size + at, inside, 0)
        tl.store(energy + row * size + at, value / floor, inside)
        total += value
        row += 1
        if (phase + row) % TICK_ROWS == 0:
            mean = total / TICK_ROWS
            moved = tl.where(floor > 0, floor + (tl.minimum(mean, floor * CAP) - floor) * PACE, mean)
            floor = tl.where(mean > 0, moved, floor)
            least = tl.where(mean < least, mean, least)
            total = tl.zeros((TILE,), tl.float32)
    tl.store(backgrounds + at, floor, inside)
    tl.store(ticks + at, total, inside)
    tl.store(quietests + at, least, inside)


@triton.jit
def pool(
    ratios: tl.tensor,
    members: tl.tensor,
    standings: tl.tensor,
    out: tl.tensor,
    channels: tl.tensor,
    cells: tl.tensor,
    FLOOR: tl.constexpr,
    BANDS: tl.constexpr,
    BAND_PLANES: tl.constexpr,
    WIDEST: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """As `level_kernel.pool`, in dB. A program has one row of a tile of cells."""
    cell = tl.program_id(0) * TILE + tl.arange(0, TILE)
    row = tl.program_id(1)
    inside = cell < cells
    first = tl.load(members + 2 * cell, inside, 0)
    stop = tl.load(members + 2 * cell + 1, inside, 0)
    planes = out + (row * cells + cell) * (BAND_PLANES + 1)
    highest = tl.zeros((TILE,), tl.float32)
    for band in tl.static_range(BANDS):
        total = tl.zeros((TILE,), tl.float32)
        count = tl.zeros((TILE,), tl.float32)
        for k in range(WIDEST):
            value = tl.load(ratios + (row * BANDS + band) * channels + first + k, first + k < stop, float("nan"))
            total += tl.where(value == value, value, 0.0)
            count += (value == value).to(tl.float32)
        mean = tl.minimum(tl.maximum(total / tl.maximum(count, 1.0), FLOOR), CEILING)
        mean = tl.where(count > 0, mean, 1.0)
        if band < BAND_PLANES - 1:
            tl.store(planes + band, tl.log(mean) * TO_DB, inside)
        else:
            highest = tl.maximum(highest, mean)
        if band == 0:
            tl.store(
                planes + BAND_PLANES,
                tl.log(tl.where(count > 0, tl.load(standings + cell, inside, 1), MISSING)) * TO_DB,
                inside,
            )
    tl.store(planes + BAND_PLANES - 1, tl.log(highest) * TO_DB, inside)
