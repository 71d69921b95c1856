"""Time zones, as people and instruments name them."""

from __future__ import annotations

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from daswatch.errors import UsageError

OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])(\d\d?)(?::?(\d\d))?", re.IGNORECASE)
IN_A_HEADING = re.compile(r"(?<![a-z])(?:(?:utc|gmt)\s*([+-][\d:]+)?(?![a-z])|z\W*$)", re.IGNORECASE)


def zone_in_heading(heading: str) -> str | None:
    """The name of the zone in a heading such as `Start (UTC+1)` or `time_utc`."""
    zone = IN_A_HEADING.search(heading)
    return zone and f"UTC{zone[1] or ''}"


def time_zone(name: str | None) -> tzinfo:
    """From a name such as `Europe/Warsaw`, or an offset such as `+02:00` or `UTC+2`. Without one it is UTC."""
    if name is None:
        return UTC
    try:
        if offset := OFFSET.fullmatch(name.strip()):
            sign = -1 if offset[1] == "-" else 1
            return timezone(sign * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
        return ZoneInfo(_zone_names().get(name.strip().casefold(), name))
    except ValueError, OSError, ZoneInfoNotFoundError:
        raise UsageError(f"--timezone {name!r} is unknown; give one like Europe/Warsaw or +02:00") from None


@cache
def _zone_names() -> dict[str, str]:
    """Each time zone's name, by its lower case."""
    return {name.casefold(): name for name in available_timezones()}
