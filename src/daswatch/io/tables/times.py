"""Dates and times as field logs have them. A cell that can be read in several ways gives them all."""

from __future__ import annotations

import re
import warnings
from datetime import date, datetime, time

from dateutil import parser

WITH_SECONDS = re.compile(r"\d:\d\d:\d\d|\d{8}T\d{6}", re.IGNORECASE)
TIME_ALONE = re.compile(r"\d\d?:\d\d:\d\d([.,]\d+)?\s*([AP]\.?M\.?)?\s*([A-Z]*([+-][\d:]+)?)", re.IGNORECASE)
STOPWATCH = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
# What a cell leaves out is taken from these, so a cell that gives the same with both leaves nothing out.
FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


def instants(cell: str) -> list[datetime]:
    """A date and a time, with or without a zone. There are two if the day and the month could be swapped."""
    _check_seconds(cell)
    return readings(cell)


def dates(cell: str) -> list[date]:
    """There are two if the day and the month could be swapped."""
    return [reading.date() for reading in readings(cell)]


def time_of_day(cell: str) -> time | None:
    """None for a cell that is not a time alone."""
    return readings(f"2000-01-01 {cell}", cell)[0].timetz() if TIME_ALONE.fullmatch(cell) else None


def stopwatch_s(cell: str) -> float | None:
    """From `1:10` or `0:01:10`. None for a cell of any other shape."""
    if not (parts := STOPWATCH.fullmatch(cell)):
        return None
    return 3600 * int(parts[1] or 0) + 60 * int(parts[2]) + float(parts[3].replace(",", "."))


def _check_seconds(cell: str) -> None:
    if not WITH_SECONDS.search(cell):
        raise ValueError(f"{cell!r} is neither seconds nor a time with seconds, such as 2026-03-14T09:01:10Z")


def readings(text: str, cell: str | None = None) -> list[datetime]:
    """A date, with or without a time, in each order of day and month. `cell` is the part that the user wrote."""
    cell = cell or text
    text = re.sub(r"(?:UTC|GMT)\s*(?=[+-])", "", text.upper())  # dateutil would turn the sign of UTC+1 round
    orders = (False,) if re.match(r"\d{4}", text) else (False, True)
    try:
        with warnings.catch_warnings(action="error"):  # of a zone that it does not know, dateutil only warns
            one, other = ({parser.parse(text, default=day, dayfirst=first) for first in orders} for day in FILLERS)
    except ValueError, OverflowError, Warning:
        raise ValueError(f"{cell!r} is not a time such as 2026-03-14T09:01:10Z or 2026-03-14 10:01:10+01:00") from None
    if one != other:
        raise ValueError(f"{cell!r} lacks its day, its month or its year")
    return sorted(one)
