"""What a file says about one evenly sampled array in it, and how to get at the samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np

from daswatch.errors import InputError
from daswatch.limits import MAX_CHANNELS

Spans = Iterable[tuple[int, int]]
Slices = Callable[[Spans], Iterator[np.ndarray]]  # [time, channel] for each (first, stop), taken in order

MAX_SAMPLES = 10**10
MAX_WHOLE_BYTES = 4 * 2**30
# A file that holds less of what its header promises was not cut short: its header is wrong. This is 60 ms of a minute.
LEAST_HELD_SHARE = 1e-3


@dataclass(frozen=True)
class Header:
    """None is what the file does not say.

    Attributes:
        start: The time of the first sample. It has no zone if the file gives a local time.
        elapsed_s: Where the first sample lies on a time axis that has no date.
        clock_s: How coarse `start` is.
        quantity: What the samples measure, in the file's own words. So is `unit`.
        grain: Slices are cheapest in multiples of this many samples.
        lost_samples: How many are missing at the end of a file that was cut short, or 0 if it does not say.
        assumed: What the reader had to assume, to be told to the user.
    """

    format: str
    samples: int
    channels: int
    dtype: np.dtype
    slices: Slices
    rate_hz: float | None = None
    spacing_m: float | None = None
    first_channel_m: float | None = None
    gauge_m: float | None = None
    start: datetime | None = None
    elapsed_s: float | None = None
    clock_s: float = 0.0
    quantity: str = ""
    unit: str = ""
    grain: int = 1
    lost_samples: int | None = None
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
        return replace(
            self,
            samples=stop - first,
            channels=len(range(self.channels)[channels]),
            slices=partial(_part, self.slices, first, channels),
            lost_samples=self.lost_samples if stop == self.samples else None,
        )

    def cut_short(self, whole_samples: int) -> Header:
        """Of a file that holds only so many of its samples, as after a power cut."""
        if whole_samples >= self.samples:
            return self
        if whole_samples < max(1, LEAST_HELD_SHARE * self.samples):
            row_bytes = self.channels * self.dtype.itemsize
            raise truncated(self.samples * row_bytes, whole_samples * row_bytes)
        lost_samples = self.samples - whole_samples + (self.lost_samples or 0)
        return replace(self, samples=whole_samples, lost_samples=lost_samples)

    @property
    def is_raw(self) -> bool:
        """Whether the samples are read as plain bytes, through no library that could have a lock."""
        slices = self.slices
        while isinstance(slices, partial) and slices.func is _part:
            slices = slices.args[0]
        return getattr(slices, "IS_RAW", False)

    def assuming(self, *assumptions: str) -> Header:
        return replace(self, assumed=self.assumed + assumptions)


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
