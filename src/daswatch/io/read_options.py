"""What the user says about files that do not say it themselves."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime, timedelta, tzinfo
from difflib import get_close_matches
from numbers import Real
from pathlib import PurePath
from typing import Any

from daswatch.errors import InputError, UsageError
from daswatch.io.time_zones import time_zone
from daswatch.limits import MAX_LENGTH_M, MAX_RATE_HZ, MAX_SPACING_M, MIN_SPACING_M

AXES = ("time,channel", "channel,time")
DIRECTIVES = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "z": r"(?:Z|[+-]\d\d:?\d\d)", "%": "%"}
# How like an option a keyword must be to count as a slip. "rate" is 0.73 like rate_hz, and "stage" 0.6 like start.
SLIP_LIKENESS = 0.7


def unknown_option(name: str, known: Collection[str], purpose: str) -> UsageError:
    """Make the error for a wrong keyword. It names the one of `known` that is near, or else all of them."""
    near = get_close_matches(name, known, 1, SLIP_LIKENESS)
    way_out = f"did you mean {near[0]}?" if near else f"those for {purpose} are {', '.join(known)}"
    return UsageError(f"there is no option {name!r}; {way_out}")


@dataclass(frozen=True)
class Flag:
    """An option as the command line has it."""

    kind: type
    name: str
    metavar: str
    help: str


def _option(kind: type, name: str, metavar: str, help: str) -> Any:
    return field(default=None, metadata={"flag": Flag(kind, name, metavar, help)})


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of every command, of every Python function, and of a site's source.

    What a file states with its unit goes before them, and they go before any guess.
    """

    rate_hz: float | None = _option(float, "--rate", "HZ", "Sample rate, for files that do not state it.")
    spacing_m: float | None = _option(float, "--spacing", "M", "Channel spacing, for files that do not state it.")
    first_channel_m: float | None = _option(float, "--first-channel", "M", "Position of the first channel, if not 0.")
    key: str | None = _option(str, "--key", "NAME", "The array to read, in a file that holds several.")
    axes: str | None = _option(str, "--axes", "AXES", "time,channel (the default) or channel,time.")
    start: datetime | str | None = _option(  # noqa: RUF009
        str, "--start", "TIME", "Time of the first sample, such as 2026-03-14T09:00:00Z."
    )
    name_time: str | None = _option(
        str, "--name-time", "PATTERN", "How a file's name gives its start, such as %Y%m%d_%H%M%S."
    )
    timezone: str | None = _option(str, "--timezone", "ZONE", "The zone of times that have none, if not UTC.")
    vectors: bool = False  # whether a lone row or column of numbers is a trace, and not some axis or table

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """The options that a user may give, by their names in Python."""
        return {one.name: one.metadata["flag"] for one in fields(cls) if one.metadata}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> ReadOptions:
        """From a caller's keywords, which may have a slip in them."""
        flags = cls.flags()
        for name in keywords.keys() - flags.keys():
            raise unknown_option(name, flags, "reading")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name, flag in self.flags().items():
            value = getattr(self, name)
            kinds = Real if flag.kind is float else (str, datetime) if name == "start" else str
            if value is not None and not isinstance(value, kinds):
                raise UsageError(f"{name} must be {'a number' if flag.kind is float else 'text'}, not {value!r}")
        if self.rate_hz is not None and not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise UsageError(f"--rate must be above 0 and at most {MAX_RATE_HZ:,.0f} Hz, not {self.rate_hz:g}")
        if self.spacing_m is not None and not MIN_SPACING_M <= self.spacing_m <= MAX_SPACING_M:
            raise UsageError(
                f"--spacing must be between {MIN_SPACING_M:g} and {MAX_SPACING_M:g} m, not {self.spacing_m:g}"
            )
        if self.first_channel_m is not None and not abs(self.first_channel_m) <= MAX_LENGTH_M:
            raise UsageError(f"--first-channel must be within {MAX_LENGTH_M:,.0f} m, not {self.first_channel_m:g}")
        if self.axes is not None:
            axes = re.sub(r"\s|s\b", "", self.axes.lower()).replace("distance", "channel")
            if axes not in AXES:
                raise UsageError(f"--axes must be {' or '.join(AXES)}, not {self.axes!r}")
            object.__setattr__(self, "axes", axes)
        if self.name_time is not None and "%" not in self.name_time:
            raise UsageError(f"--name-time must be a strptime pattern such as %Y%m%d_%H%M%S, not {self.name_time!r}")
        # A bad zone or time should fail before any file is read.
        time_zone(self.timezone)
        if start := self.local_start:
            self.in_utc(start)

    @property
    def zone(self) -> tzinfo:
        return time_zone(self.timezone)

    @property
    def local_start(self) -> datetime | None:
        """`start` as it was given, with or without a zone."""
        if not isinstance(self.start, str):
            return self.start
        try:
            return datetime.fromisoformat(self.start.strip())
        except ValueError:
            raise UsageError(f"--start {self.start!r} is not a time like 2026-03-14T09:00:00Z") from None

    def in_utc(self, time: datetime) -> datetime:
        """A time without a zone is in `timezone`, and must name one instant there."""
        if time.tzinfo is None:
            time = time.replace(tzinfo=self.zone)
            if time.utcoffset() != time.replace(fold=1).utcoffset():
                raise InputError(
                    f"{time:%Y-%m-%d %H:%M:%S} is ambiguous in {self.timezone}, where the clocks change then; "
                    "give the offset instead, such as +01:00"
                )
        return time.astimezone(UTC)

    def both_passes(self, time: datetime) -> tuple[datetime, datetime] | None:
        """The two instants of a local time in the hour that is repeated when the clocks go back."""
        first, second = (time.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        return (first, second) if time.tzinfo is None and first < second else None

    @property
    def names_have_dates(self) -> bool:
        return bool(re.search("%[djc]", self.name_time or ""))

    @property
    def name_clock_s(self) -> float:
        """How coarse the times in names are."""
        pattern = self.name_time or ""
        return 1e-3 if "%f" in pattern else 1.0 if "%S" in pattern else 60.0

    def time_in_name(self, name: str) -> datetime:
        """The time as the name gives it. The pattern may match the whole name or any part of it."""
        pattern = self.name_time or ""
        parts = re.findall("%.|[^%]", pattern)
        shape = "".join(
            DIRECTIVES.get(part[1], "[A-Za-z]+" if part[1] in "aAbBp" else r"\d\d")
            if len(part) == 2
            else re.escape(part)
            for part in parts
        )
        path = PurePath(name)
        times = []
        for text in [path.stem, *re.findall(rf"(?<!\d){shape}(?!\d)", path.name)]:
            try:
                times.append(datetime.strptime(text, pattern))  # noqa: DTZ007
            except ValueError, re.error:
                continue
            if text == path.stem:
                break
        if len(set(times)) != 1:
            how = "matches more than one part of" if times else "does not match"
            raise InputError(f"--name-time {pattern} {how} the name")
        time = times[0]
        if self.names_have_dates:
            return time if re.search("%[Yyc]", pattern) else time.replace(year=self._date.year)
        return datetime.combine(self._date, time.timetz())

    @property
    def _date(self) -> date:
        return self.local_start.date() if self.local_start else date(1970, 1, 1)


def roll_over_midnight(times: list[datetime]) -> list[datetime]:
    """Put times of day in the one run that has the longest break outside it."""
    ordered = sorted(times)
    breaks = [
        (later - earlier, later)
        for earlier, later in zip(ordered, [*ordered[1:], ordered[0] + timedelta(1)], strict=True)
    ]
    longest, first = max(breaks)
    if longest <= 2 * breaks[-1][0]:  # the run may as well start after midnight
        return times
    return [time + timedelta(1) if time < first else time for time in times]
