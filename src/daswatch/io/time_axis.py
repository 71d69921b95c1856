"""A recording's rate, start and gaps, from a timestamp for each sample."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from daswatch.errors import InputError, UnevenAxisError
from daswatch.io.header import Header
from daswatch.io.tables.times import readings
from daswatch.io.units import seconds
from daswatch.types import EPOCH, as_utc

MAX_RUNS = 10_000
EARLIEST_DATE_S = 1e8  # 1973; a smaller number counts from the start of a recording
SAME_RATE = 1e-3  # a stated rate and that of the stamps agree if they are this near
STEADY = 0.15  # of a sample; stamps that jitter less can show that a single sample was dropped
MOST_DRIFT_S = 0.1  # of the stamps from an even rate, within one run
STEPS_JUDGED = 10_000  # are enough to tell the usual step and its jitter


@dataclass(frozen=True, eq=False)
class Stamps:
    """`offsets_s[sample]` count from the first sample, and are NaN where the file was never filled in.

    That sample is at `start`, or else at `elapsed_s` on an axis that has no date. If `is_guess`, the file gave no
    unit, and they are taken as seconds.
    """

    offsets_s: np.ndarray
    start: datetime | None = None
    elapsed_s: float | None = None
    is_guess: bool = False

    @classmethod
    def of(cls, values: np.ndarray, unit: str = "") -> Stamps:
        """From dates, durations or numbers. `unit` may have an origin, as in `ms since 2026-03-14 09:00:00`."""
        if not len(values):
            raise UnevenAxisError("has no timestamps")
        if values.dtype.kind in "mM":
            tick, _ = np.datetime_data(values.dtype)
            stamps = cls._counted(values.astype(np.int64), seconds(tick))
            return stamps.since(EPOCH) if values.dtype.kind == "M" else stamps
        tick, since, origin = unit.partition(" since ")
        if since:
            return cls._counted(values, seconds(tick)).since(_origin(origin))
        # A date since 1973 shows by its size whether it counts in s, ms, us or ns.
        thousands = sum(abs(float(values[0])) > size for size in (1e11, 1e14, 1e17))
        stamps = cls._counted(values, seconds(tick) if tick else 1000.0**-thousands)
        if (stamps.elapsed_s or 0) > EARLIEST_DATE_S:
            return stamps.since(EPOCH)
        return replace(stamps, is_guess=not tick)

    @classmethod
    def _counted(cls, values: np.ndarray, tick_s: float) -> Stamps:
        """The first is taken off while they are whole numbers, since a float cannot hold a date in nanoseconds."""
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
        offsets_s = (values - values[0]) * tick_s
        if values[-1] == 0 and values.max() > 0:
            offsets_s[np.flatnonzero(values)[-1] + 1 :] = np.nan
        return cls(offsets_s, elapsed_s=float(values[0]) * tick_s)

    def since(self, origin: datetime) -> Stamps:
        """The same axis, with its zero at a date."""
        return Stamps(self.offsets_s, time_at(self.elapsed_s or 0, origin))

    def scaled(self, factor: float) -> Stamps:
        return Stamps(self.offsets_s * factor, self.start, (self.elapsed_s or 0) * factor)

    @property
    def usual_step_s(self) -> float:
        """0 if they do not advance, and NaN if there is only one."""
        steps_s = np.diff(self.offsets_s[np.isfinite(self.offsets_s)][: STEPS_JUDGED + 1])
        return float(np.median(steps_s)) if len(steps_s) else math.nan


def _origin(text: str) -> datetime:
    """That of a unit such as `seconds since 2026-03-14 10:00:00 +01:00`. With no zone it is UTC, as in NetCDF."""
    if "epoch" in text.lower():
        return EPOCH
    try:
        return as_utc(readings(text)[0])
    except ValueError:
        raise InputError(f"counts its times from {text!r}, which is not a date") from None


def time_at(time_s: float, origin: datetime = EPOCH) -> datetime:
    try:
        return origin + timedelta(seconds=time_s)
    except OverflowError, ValueError:
        raise InputError(f"has a time of {time_s:g} s from {origin.year}, which is no date") from None


def tidy_rate(rate_hz: float, samples: int) -> float:
    """Undo the rounding of timestamps: 1049.99995 Hz is 1050, as long as no sample moves noticeably."""
    slack_hz = rate_hz * min(5e-5, max(1e-6, 0.05 / samples))
    rounded = (round(rate_hz, places) for places in range(4))
    return next((tidy_hz for tidy_hz in rounded if abs(tidy_hz - rate_hz) <= slack_hz), rate_hz)


def with_times(header: Header, stamps: Stamps) -> list[Header]:
    """A header for each unbroken run of samples. The header's own rate stands if the stamps bear it out."""
    offsets_s = stamps.offsets_s
    if len(offsets_s) != header.samples and (header.lost_samples is None or len(offsets_s) < header.samples):
        raise InputError(f"has {len(offsets_s):,} timestamps for {header.samples:,} samples")
    written = np.flatnonzero(np.isfinite(offsets_s[: header.samples]))
    if not len(written) or written[-1] != len(written) - 1:
        raise UnevenAxisError("has samples that have no timestamp")
    header = header.cut_short(len(written))
    if header.samples == 1:
        return [_placed(header, stamps, 0.0)]
    offsets_s = offsets_s[: header.samples]
    if stamps.usual_step_s == 0:
        offsets_s = _between_ticks(offsets_s)
    edges, step_s = _runs(offsets_s)
    for first, stop in pairwise(edges):
        if np.ptp(offsets_s[first:stop] - step_s * np.arange(stop - first)) > max(MOST_DRIFT_S, 4 * step_s):
            raise UnevenAxisError("has timestamps whose rate changes; split the file where it does")
    rate_hz = tidy_rate(1 / step_s, int(np.diff(edges).max()))
    if header.rate_hz and math.isclose(rate_hz, header.rate_hz, rel_tol=SAME_RATE):
        rate_hz = header.rate_hz
    elif header.rate_hz:
        header = header.assuming(f"the sample rate is that of the timestamps, not the stated {header.rate_hz:g} Hz")
    header = replace(header, rate_hz=rate_hz)
    runs = []
    due_s = 0.0
    for first, stop in pairwise(edges):
        late = (float(offsets_s[first]) - due_s) * rate_hz
        # A few dropped samples are made a whole number, or the stamps' jitter would hide them again.
        offset_s = due_s + (round(late) if abs(late) < 3 else late) / rate_hz
        runs.append(_placed(header.part(first, stop), stamps, offset_s))
        due_s = offset_s + (stop - first) / rate_hz
    return runs


def _placed(header: Header, stamps: Stamps, offset_s: float) -> Header:
    """On an axis that has no date, a start that the header has is that of the first stamp."""
    if start := stamps.start or header.start:
        return replace(header, start=time_at(offset_s, start))
    return replace(header, elapsed_s=(stamps.elapsed_s or 0) + offset_s)


def _runs(offsets_s: np.ndarray) -> tuple[list[int], float]:
    """The samples at which runs begin, with the end of the last, and the time from one sample to the next."""
    steps_s = np.diff(offsets_s)
    judged_s = steps_s[:: len(steps_s) // STEPS_JUDGED + 1]
    usual_s = np.median(judged_s)
    if not usual_s > 0:
        raise UnevenAxisError("has timestamps that do not advance")
    late = steps_s / usual_s - 1  # in samples
    jitter = np.quantile(np.abs(judged_s / usual_s - 1), [0.5, 0.8])
    # Two stamps that are each off by under a sample are under two samples off each other.
    jumps = np.abs(late) > 1.999
    if jitter[1] < STEADY:
        # Samples were dropped if the next step does not make up for it, as it does after one late stamp.
        is_whole = (late > 0.5) & (np.abs(late - np.rint(late)) < max(0.1, 2.5 * jitter[1]))
        is_undone = late < -0.5
        jumps |= is_whole & ~np.roll(is_undone, -1) & ~np.roll(is_undone, 1)
    edges = [0, *(np.flatnonzero(jumps) + 1).tolist(), len(offsets_s)]
    if len(edges) > min(MAX_RUNS, 2 + len(offsets_s) // 10):
        raise UnevenAxisError("has timestamps that do not advance evenly")
    if jitter[0] <= 0.02:  # the ends of the runs give the rate that makes files meet
        return edges, float(steps_s[~jumps].mean())
    first, stop = max(pairwise(edges), key=lambda run: run[1] - run[0])
    picked = np.linspace(first, stop - 1, min(stop - first, 1000)).astype(np.int64)
    return edges, float(np.polyfit(picked, offsets_s[picked], 1)[0])


def _between_ticks(offsets_s: np.ndarray) -> np.ndarray:
    """Even stamps for those of a clock that ticks more slowly than the samples come, as a spreadsheet leaves them."""
    ticks = np.flatnonzero(np.diff(offsets_s)) + 1
    if len(ticks) < 3:
        raise UnevenAxisError("has timestamps that do not advance")
    ticks_s = np.diff(offsets_s[ticks])
    counts = np.diff(ticks)
    is_usual = (ticks_s < 1.5 * np.median(ticks_s)) & (np.abs(counts - np.median(counts)) <= 1)
    step_s = ticks_s[is_usual].sum() / counts[is_usual].sum()
    lost_s = np.zeros(len(offsets_s))
    lost_s[ticks[1:]] = np.where(is_usual, 0, ticks_s - counts * step_s)
    return np.arange(len(offsets_s)) * step_s + np.cumsum(lost_s)
