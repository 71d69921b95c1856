"""What a file says about one evenly sampled array in it, and how to get at the samples."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

import numpy as np

from daswatch.errors import InputError
from daswatch.types import EPOCH, MAX_CHANNELS

Spans = Iterable[tuple[int, int]]
Slices = Callable[[Spans], Iterator[np.ndarray]]  # [time, channel] for each (first, stop), taken in order

MAX_SAMPLES = 10**10
MAX_WHOLE_BYTES = 4 * 2**30
MAX_RUNS = 1000
METRES = {
    "m": 1,
    "meter": 1,
    "metre": 1,
    "km": 1e3,
    "kilometer": 1e3,
    "kilometre": 1e3,
    "cm": 0.01,
    "mm": 1e-3,
    "ft": 0.3048,
    "foot": 0.3048,
    "feet": 0.3048,
    "ftus": 1200 / 3937,
    "yd": 0.9144,
    "in": 0.0254,
}


@dataclass(frozen=True)
class Header:
    """None is what the file does not say. `quantity` and `unit` are in the file's own words."""

    format: str
    samples: int
    channels: int
    dtype: np.dtype
    slices: Slices
    rate_hz: float | None = None
    spacing_m: float | None = None
    first_channel_m: float | None = None
    start: datetime | None = None
    clock_s: float = 0.0  # how coarse `start` is
    quantity: str = ""
    unit: str = ""
    grain: int = 1  # slices are cheapest in multiples of this many samples
    assumed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_array((self.samples, self.channels), self.dtype)
        if self.channels > MAX_CHANNELS:
            hint = "; if they are samples, pass --axes channel,time" if self.start is None else ""
            raise InputError(f"has {self.channels:,} channels, past the limit of {MAX_CHANNELS:,}{hint}")
        if self.samples > MAX_SAMPLES:
            raise InputError(f"has {self.samples:,} samples a channel, past the limit of {MAX_SAMPLES:,}")

    def part(self, first: int, stop: int, channels: slice = slice(None)) -> Header:
        """Some of the samples and channels. The caller says where and when they are."""
        count = len(range(self.channels)[channels])
        return replace(self, samples=stop - first, channels=count, slices=partial(_part, self.slices, first, channels))


def _part(slices: Slices, offset: int, channels: slice, spans: Spans) -> Iterator[np.ndarray]:
    for samples in slices((first + offset, stop + offset) for first, stop in spans):
        yield samples[:, channels]


def check_array(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.kind not in "iuf":
        what = {"O": "Python objects, which are never loaded", "c": "complex numbers"}.get(
            dtype.kind, f"{dtype} values"
        )
        raise InputError(f"holds {what}, not waveforms of real numbers")
    if len(shape) != 2:
        raise InputError(f"holds an array of shape {shape}; a recording has two axes, time and channel")
    if not all(shape):
        raise InputError("holds no samples")


def check_whole(size: int) -> None:
    if size > MAX_WHOLE_BYTES:
        raise InputError(
            f"can only be read whole, and its {size / 2**30:,.1f} GiB is past the limit of "
            f"{MAX_WHOLE_BYTES // 2**30} GiB for that; save it as .npy or HDF5"
        )


def truncated(promised: float, held: float) -> InputError:
    return InputError(f"is truncated: its header promises {promised:,.0f} bytes, and it holds {max(held, 0):,.0f}")


def metres(unit: object) -> float:
    """The length of a unit such as `ft` or `1.0 km`. No unit means metres."""
    match = re.fullmatch(r"([\d.]*)\s*(.*)", str(unit or "m").strip().lower())
    factor, name = match.groups() if match else ("", "")
    length = METRES.get(name) or METRES.get(name.removesuffix("s"))
    if length is None:
        raise InputError(f"gives distances in {str(unit)!r}, which is not a known unit of length")
    return float(factor or 1) * length


def from_nanoseconds(time_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=(int(time_ns) + 500) // 1000)


def tidy_rate(rate_hz: float, samples: int) -> float:
    """Undo the rounding of timestamps: 1049.99995 Hz is 1050, as long as no sample moves noticeably."""
    slack = rate_hz * min(5e-5, max(1e-6, 0.05 / samples))
    return next(
        (round(rate_hz, places) for places in range(4) if abs(round(rate_hz, places) - rate_hz) <= slack), rate_hz
    )


def with_times(header: Header, times_ns: np.ndarray) -> list[Header]:
    """Take rate and start from a timestamp for each sample. A jump among them starts a new header."""
    if len(times_ns) != header.samples:
        raise InputError(f"has {len(times_ns):,} timestamps for {header.samples:,} samples")
    if header.samples == 1:
        return [replace(header, start=from_nanoseconds(times_ns[0]))]
    steps = np.diff(times_ns)
    usual = np.median(steps[:: len(steps) // 10_000 + 1])
    # Two stamps that are each off by under a sample are under two samples off each other.
    edges = [0, *(np.flatnonzero(np.abs(steps - usual) > 1.999 * usual) + 1 if usual > 0 else ()), header.samples]
    first, stop = max(pairwise(edges), key=lambda run: run[1] - run[0])
    # The two ends give the rate that makes files meet, but stamps that jitter need a line through many.
    jitters = np.median(np.abs(steps[:10_000] - usual)) > 0.02 * usual
    picked = np.linspace(first, stop - 1, min(stop - first, 1000 if jitters else 2)).astype(np.int64)
    step_ns = np.polyfit(picked - first, times_ns[picked] - times_ns[first], 1)[0] if stop - first > 1 else 0
    if len(edges) > min(MAX_RUNS, 2 + header.samples // 10) or not step_ns > 1e-3:
        raise InputError("has timestamps that do not advance evenly; it may be unfinished")
    rate_hz = tidy_rate(float(1e9 / step_ns), stop - first)
    return [
        replace(header.part(int(a), int(b)), rate_hz=rate_hz, start=from_nanoseconds(times_ns[a]))
        for a, b in pairwise(edges)
    ]


def with_distances(header: Header, distances_m: np.ndarray) -> list[Header]:
    """Take positions from a distance for each channel. Each evenly spaced stretch gets its own header."""
    if len(distances_m) != header.channels or not np.isfinite(distances_m).all():
        raise InputError(f"does not give a distance for each of its {header.channels:,} channels")
    if distances_m[-1] < distances_m[0]:
        return with_distances(header.part(0, header.samples, slice(None, None, -1)), distances_m[::-1])
    if header.channels == 1:
        return [replace(header, first_channel_m=float(distances_m[0]))]
    headers: list[Header] = []
    first = 0
    while first < header.channels:
        steps = np.diff(distances_m[first:])
        if not len(steps) or steps[0] <= 0 or len(headers) > MAX_RUNS // 10:
            raise InputError("has channels that are not evenly spaced along the fibre")
        count = 1 + int(np.argmax(np.append(np.abs(steps - steps[0]) > 0.25 * steps[0], True)))
        run = header.part(0, header.samples, slice(first, first + count))
        headers.append(
            replace(run, first_channel_m=float(distances_m[first]), spacing_m=float(steps[: count - 1].mean()))
        )
        first += count
    return headers


def with_axes(header: Header, times_ns: np.ndarray, distances_m: np.ndarray | None) -> list[Header]:
    parts = with_times(header, times_ns)
    return parts if distances_m is None else [run for part in parts for run in with_distances(part, distances_m)]
