"""When a row of a label table happened. Each way to read its times is given, and the recordings settle which."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from daswatch.errors import UsageError
from daswatch.io.read_options import ReadOptions
from daswatch.io.tables import numbers, times
from daswatch.io.tables.grid import Row, Table
from daswatch.io.time_zones import zone_in_heading
from daswatch.io.units import SECONDS

DAY = timedelta(days=1)
LONGEST_OVER_MIDNIGHT = timedelta(hours=12)  # past this, an end before its start is a slip
SHORTEST_COUNTED = timedelta(seconds=0.04)  # an hour is this much in a spreadsheet's count of days
TIME_COLUMNS = ("start", "end", "date")
IN_UTC = "label times without a zone are in UTC (else pass --timezone)"
STOPWATCH = "label times such as 0:01:10 or 1:10 are a stopwatch's, from the start of the file"


@dataclass(frozen=True)
class Span:
    """One reading of a row's times. If `is_counted`, its end counts from the start of a file."""

    start: datetime
    end: datetime
    is_counted: bool = field(default=False, compare=False)
    assumed: tuple[str, ...] = field(default=(), compare=False)

    def overlaps(self, other: Span) -> bool:
        return self.start < other.end and self.end > other.start


class RowTimes:
    """Reads the times of one table's rows."""

    def __init__(self, table: Table, read_options: ReadOptions) -> None:
        self.decimal = table.decimal
        self.units = table.units
        self.read_options = read_options
        self.headings = {name: f"{table.units.get(name, '')} {table.headings.get(name, '')}" for name in TIME_COLUMNS}
        # A log that was kept by stopwatch has some row in its first hour.
        shown_s = (times.stopwatch_s(row.get("start", "")) for row in table.rows.values() if "date" not in row)
        self.may_be_stopwatch = any(time_s is not None and time_s < 3600 for time_s in shown_s)
        self.shows_minutes = any(
            re.match(r"0+:|(2[4-9]|[3-9]\d):|.*[.,]", row.get("start", "")) for row in table.rows.values()
        )

    @staticmethod
    def counts_seconds(row: Row) -> bool:
        return any(numbers.is_number(row.get(column, "")) for column in ("start", "end"))

    def readings(self, row: Row, file: Span, has_one_origin: bool) -> list[Span]:
        """For a row that lies in `file`, which may be a whole recording. Raises ValueError if there are none."""
        read_options = self._read_options_of(row, "start")
        if "start" not in row:
            days = times.dates(row["date"]) if "date" in row else []
            midnights = [datetime.combine(day, time()) for day in days]
            return [Span(read_options.in_utc(one), read_options.in_utc(one + DAY)) for one in midnights] or [file]
        spans = list(self._by_stopwatch(row, file, read_options)) if has_one_origin else []
        try:
            spans += [self._span(row, start, file, read_options) for start in self._starts(row, file, read_options)]
        except ValueError:
            if not spans:
                raise
        if not (forwards := [span for span in spans if span.end > span.start]):
            raise ValueError(f"it ends at {row.get('end', row['start'])}, which is not after its start, {row['start']}")
        if any(span.is_counted and span.end - span.start < SHORTEST_COUNTED for span in forwards):
            raise ValueError(f"{row['start']} is a spreadsheet's number for a date; give the column a date's format")
        return forwards

    def _read_options_of(self, row: Row, column: str) -> ReadOptions:
        """With the zone of a column's heading or, unless that says local, of another's; or else that of the row."""
        own = self.headings[column]
        headings = [own] if "local" in own.lower() else [own, *self.headings.values()]
        zone = next(filter(None, map(zone_in_heading, headings)), row.get("timezone"))
        try:
            return replace(self.read_options, timezone=zone) if zone else self.read_options
        except UsageError:
            raise ValueError(f"the time zone {zone!r} is unknown; give one like Europe/Warsaw") from None

    def _seconds(self, row: Row, column: str) -> timedelta:
        """A cell that is a number, in the unit that stands under its heading."""
        if row[column].lower().endswith("m"):
            raise ValueError(f"{row[column]!r} is not a number of seconds")
        unit = self.units.get(column, "").lower()
        unit_s = SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"), 1)
        return timedelta(seconds=numbers.number(row[column], self.decimal) * unit_s)

    def _by_stopwatch(self, row: Row, file: Span, read_options: ReadOptions) -> Iterator[Span]:
        """`9:01` may be a time of day that lacks its seconds, so it is taken as minutes only where it cannot be."""
        start_s = times.stopwatch_s(row["start"])
        if start_s is None or "date" in row or not self.may_be_stopwatch:
            return
        end_s = times.stopwatch_s(row["end"]) if "end" in row else start_s + self._duration_s(row)
        if end_s is None:
            return
        is_too_long_for_hours = 60 * (end_s - start_s) > (file.end - file.start).total_seconds()
        local = file.start.astimezone(read_options.zone)
        after_s = (60 * end_s - 3600 * local.hour - 60 * local.minute) % DAY.total_seconds()
        could_be_hours = after_s < (file.end - file.start).total_seconds() + 60 * (end_s - start_s)
        if row["start"].count(":") == 2 or self.shows_minutes or (is_too_long_for_hours and not could_be_hours):
            start, end = (file.start + timedelta(seconds=time_s) for time_s in (start_s, end_s))
            yield Span(start, end, is_counted=True, assumed=(STOPWATCH,))

    def _starts(self, row: Row, file: Span, read_options: ReadOptions) -> list[datetime]:
        """They have no zone if the cell has none."""
        cell = row["start"]
        if numbers.is_number(cell):
            start = file.start + self._seconds(row, "start")
            counted = {moment.astimezone(read_options.zone).date() for moment in (file.start, start)}
            if "date" in row and not counted.intersection(times.dates(row["date"])):
                raise ValueError(f"its seconds count from {file.start:%Y-%m-%d}, which is not its date, {row['date']}")
            return [start]
        if (clock := times.time_of_day(cell)) is None:
            return times.instants(cell)
        days = times.dates(row["date"]) if "date" in row else _days_around(file, clock, read_options)
        return [datetime.combine(day, clock) for day in days]

    def _span(self, row: Row, start: datetime, file: Span, read_options: ReadOptions) -> Span:
        assumed = (IN_UTC,) if start.tzinfo is None and read_options.timezone is None else ()
        begins = read_options.in_utc(start)
        if "end" not in row:
            return Span(begins, begins + timedelta(seconds=self._duration_s(row)), assumed=assumed)
        cell = row["end"]
        if numbers.is_number(cell):
            return Span(begins, file.start + self._seconds(row, "end"), True, assumed)
        read_options = self._read_options_of(row, "end")
        if (clock := times.time_of_day(cell)) is None:
            ends = [read_options.in_utc(end) for end in times.instants(cell)]
        elif "end_date" in row:
            ends = [read_options.in_utc(datetime.combine(day, clock)) for day in times.dates(row["end_date"])]
        else:
            same_day = datetime.combine(begins.astimezone(clock.tzinfo or read_options.zone).date(), clock)
            ends = [read_options.in_utc(same_day)]
            if ends[0] < begins and ends[0] + DAY - begins <= LONGEST_OVER_MIDNIGHT:
                ends = [read_options.in_utc(same_day + DAY)]
        return Span(begins, min((end for end in ends if end > begins), default=ends[0]), assumed=assumed)

    def _duration_s(self, row: Row) -> float:
        return times.stopwatch_s(row["duration"]) or self._seconds(row, "duration").total_seconds()


def _days_around(file: Span, clock: time, read_options: ReadOptions) -> list[date]:
    """Those on which a row that has only a time of day could begin, and still reach into `file`."""
    first, last = (end.astimezone(clock.tzinfo or read_options.zone).date() for end in (file.start, file.end))
    return [first + days * DAY for days in range(-1, (last - first).days + 1)]
