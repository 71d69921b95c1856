"""The values that pass between layers: samples in, labels and events out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

import numpy as np

from daswatch.errors import InputError
from daswatch.limits import MAX_CHANNELS, MAX_LENGTH_M, MAX_RATE_HZ, MAX_SPACING_M, MIN_SPACING_M

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNDATED = datetime(1970, 1, 1, tzinfo=UTC)  # told from the epoch by identity

NAMED_THREATS = ("footsteps", "digging", "hammering", "machinery")
UNKNOWN = "unknown"  # lasting activity in one place that no other class explains
THREATS = (*NAMED_THREATS, UNKNOWN)
VEHICLE = "vehicle"
BACKGROUND = "background"
STRIKE = "Strike"  # one stroke of a dig, in targets alone; no class of a label table has a capital

FIBRE_CUT = "fibre_cut"
DEAD_STRETCH = "dead_stretch"
DATA_LOSS = "data_loss"
UNWATCHED = "unwatched"
DEAF_STRETCH = "deaf_stretch"
FIBRE_CHANGED = "fibre_changed"
CLOCK = "clock"
FALLING_BEHIND = "falling_behind"
DISK_FULL = "disk_full"
OUTPUT_DOWN = "output_down"
SYSTEM = "system"
COVER_FAULTS = (
    FIBRE_CUT,
    DEAD_STRETCH,
    DATA_LOSS,
    UNWATCHED,
    FIBRE_CHANGED,
    DEAF_STRETCH,
)  # those that follow from the ledger
OWN_FAULTS = (DISK_FULL, OUTPUT_DOWN, SYSTEM)  # those of the monitor itself
FAULT_CLASSES = (*COVER_FAULTS, CLOCK, FALLING_BEHIND, *OWN_FAULTS)

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
Json = dict[str, Any]

SATURATED_SHARE = 0.5  # a loud blow may clip a few samples; that must not blind the channels beside it

Progress = Callable[[str, float], None]  # is told a stage of the work, and the share of it that is done


def no_progress(stage: str, share: float) -> None:
    """For a caller who does not watch."""


def as_utc(time: datetime) -> datetime:
    """The same instant in UTC. A time without a zone is taken as UTC."""
    return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)


def from_seconds(time_s: float) -> datetime:
    """POSIX time, to the millisecond."""
    return EPOCH + timedelta(milliseconds=round(time_s * 1000))


def iso(time: datetime, precision: str = "milliseconds") -> str:
    """ISO 8601 in UTC."""
    return as_utc(time).isoformat(timespec=precision).replace("+00:00", "Z")


def slip_samples(late_s: float, rate_hz: float) -> int:
    """Samples lost (above 0) or repeated (below 0) when data starts `late_s` after it was due.

    Two timestamps that each jitter by under a sample are under two samples off each other. Within that,
    only exactly one sample, to the microsecond, is a slip.
    """
    slip = round(late_s * rate_hz)
    exact = abs(late_s - slip / rate_hz) < 1.5e-6
    return slip if exact or abs(late_s * rate_hz) > 2 else 0


@dataclass(frozen=True)
class Layout:
    """How a recording samples time and fibre. The gauge length and the samples' unit are only passed on."""

    rate_hz: float
    spacing_m: float
    channels: int
    first_channel_m: float = 0.0
    gauge_m: float | None = field(default=None, compare=False, repr=False)
    unit: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise InputError(f"a sample rate of {self.rate_hz:g} Hz is not between 0 and {MAX_RATE_HZ:,.0f} Hz")
        if not 0 < self.channels <= MAX_CHANNELS:
            raise InputError(f"{self.channels:,} channels is not between 1 and {MAX_CHANNELS:,}")
        if not MIN_SPACING_M <= self.spacing_m <= MAX_SPACING_M:
            raise InputError(
                f"the channel spacing must be between {MIN_SPACING_M:g} and {MAX_SPACING_M:g} m, not {self.spacing_m:g}"
            )
        if not abs(self.first_channel_m) + self.length_m <= MAX_LENGTH_M:
            raise InputError(
                f"{self.channels:,} channels {self.spacing_m:g} m apart, from {self.first_channel_m:g} m, "
                f"reach past the limit of {MAX_LENGTH_M / 1000:,.0f} km"
            )

    @property
    def length_m(self) -> float:
        return self.channels * self.spacing_m

    @property
    def last_channel_m(self) -> float:
        return self.first_channel_m + (self.channels - 1) * self.spacing_m

    @property
    def positions_m(self) -> np.ndarray:
        """Distance along the fibre, [channel]."""
        return self.first_channel_m + self.spacing_m * np.arange(self.channels)

    def matches(self, other: Layout) -> bool:
        """Equal but for rounding. Rates that are worked out from timestamps differ a little between files."""
        return (
            self.channels == other.channels
            and math.isclose(self.rate_hz, other.rate_hz, rel_tol=1e-3)
            and abs(self.first_channel_m - other.first_channel_m) < self.spacing_m / 4
            and abs(self.length_m - other.length_m) < self.spacing_m / 4
        )

    def __str__(self) -> str:
        return (
            f"{self.rate_hz:g} Hz, {self.channels:,} channels {self.spacing_m:g} m apart "
            f"from {self.first_channel_m:g} m"
        )


@dataclass(frozen=True, eq=False)
class Block:
    """An unbroken run of strain-rate samples, in any unit.

    `samples` is [time, channel]. `bad_channels` is a mask, [channel], true where a channel must be ignored.
    A block with no `start` follows the one before it. The gauge length and the unit are there if the source gave them.
    """

    samples: np.ndarray = field(repr=False)
    rate_hz: float
    spacing_m: float
    start: datetime = UNDATED
    first_channel_m: float = 0.0
    bad_channels: np.ndarray | None = field(default=None, repr=False)
    gauge_m: float | None = field(default=None, repr=False)
    unit: str = field(default="", repr=False)
    layout: Layout = field(init=False, repr=False)

    def __post_init__(self) -> None:
        samples = np.asarray(self.samples)
        if samples.ndim != 2 or samples.dtype.kind not in "iuf":
            raise InputError(
                f"samples must be real numbers shaped [time, channel], not {samples.dtype} {samples.shape}"
            )
        if np.ma.is_masked(self.samples):
            samples = np.where(np.ma.getmaskarray(self.samples), np.nan, samples)
        if not isinstance(self.start, datetime):
            raise InputError(f"start must be a datetime, not {type(self.start).__name__}")
        layout = Layout(
            float(self.rate_hz),
            float(self.spacing_m),
            samples.shape[1],
            float(self.first_channel_m),
            self.gauge_m,
            self.unit,
        )
        object.__setattr__(self, "samples", samples)
        object.__setattr__(self, "start", as_utc(self.start))
        object.__setattr__(self, "layout", layout)
        if self.bad_channels is not None:
            mask = np.asarray(self.bad_channels)
            if mask.dtype != bool or mask.shape != (layout.channels,):
                raise InputError(f"bad_channels must be {layout.channels} booleans, one for each channel")
            object.__setattr__(self, "bad_channels", mask)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of `UNDATED` is only the epoch, so it is left out, and the class's default stands in for it."""
        return {name: value for name, value in vars(self).items() if value is not UNDATED}

    @classmethod
    def of(cls, samples: np.ndarray, layout: Layout, start: datetime, bad_channels: np.ndarray | None = None) -> Block:
        return cls(
            samples,
            layout.rate_hz,
            layout.spacing_m,
            start,
            layout.first_channel_m,
            bad_channels,
            layout.gauge_m,
            layout.unit,
        )

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz

    @property
    def end(self) -> datetime:
        """When the sample after the last is due."""
        return self.start + timedelta(seconds=self.duration_s)

    def cut(self, first: int, stop: int | None = None) -> Block:
        """Samples `first` up to `stop`, without copying them."""
        start = self.start + timedelta(seconds=first / self.rate_hz)
        return replace(self, samples=self.samples[first:stop], start=start)


@dataclass(frozen=True)
class Label:
    """Something that happened: a straight track from `position_m` at `start` to `end_position_m` at `end`."""

    label: str
    start: datetime
    end: datetime
    position_m: float
    end_position_m: float
    width_m: float | None = None
    file: str = ""

    @property
    def duration_s(self) -> float:
        return (self.end - self.start).total_seconds()

    def position_at(self, time_s: np.ndarray | float) -> np.ndarray:
        """Where the track is at POSIX times; it waits at its ends."""
        ends_s = [self.start.timestamp(), self.end.timestamp()]
        return np.asarray(np.interp(time_s, ends_s, [self.position_m, self.end_position_m]))

    def during(self, start: datetime, end: datetime) -> Label:
        """The part of the track between two times, which must overlap it."""
        start = max(start, self.start)
        end = min(end, self.end)
        first_m, last_m = self.position_at(np.array([start.timestamp(), end.timestamp()])).tolist()
        return replace(self, start=start, end=end, position_m=first_m, end_position_m=last_m)


@dataclass(frozen=True, kw_only=True)
class Event(Label):
    """A label that the detector made. Its `id` stays the same from when it opens until it ends.

    `opened` is how far the data had got when the detector became sure of it. `first_stage` and `second_stage`
    are each stage's scores by class; the second is empty unless it was asked. `offset_m` is its latest distance from
    the cable, or None where the data cannot tell. An event that has one is placed at its source, and `loudest_m` is
    where the fibre heard it best. `model` is empty, unless a monitor's last model found it after a switch.
    """

    id: str
    score: float
    opened: datetime
    offset_m: float | None = None
    loudest_m: float | None = field(default=None, repr=False)
    first_stage: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    second_stage: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    model: str = field(default="", compare=False, repr=False)
