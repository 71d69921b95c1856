"""Time axes that someone made by hand, which may lack a unit, be text, or be no axis at all."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC

import numpy as np

from daswatch.errors import UnevenAxisError
from daswatch.io.header import Header
from daswatch.io.read_options import ReadOptions
from daswatch.io.tables import numbers
from daswatch.io.tables import times as table_times
from daswatch.io.time_axis import Stamps, with_times

CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


def with_stamps(header: Header, stamps: Stamps | None, read_options: ReadOptions) -> list[Header]:
    """Stamps that have no unit are a guess, so a known rate goes before them. They still show where the gaps are."""
    if stamps is None or not np.nan_to_num(stamps.offsets_s).any():
        return [header.assuming("the times do not advance or cannot be read, so they are passed over")]
    if not stamps.is_guess:
        return with_times(header, stamps)
    try:
        own_hz = with_times(replace(header, rate_hz=None), stamps)[0].rate_hz or 1
    except UnevenAxisError:
        return [header.assuming("the times are uneven and have no unit, so they are passed over")]
    # An attribute says how far apart sample numbers are, but may be left over from before the samples were thinned.
    rate_hz = (header.rate_hz if own_hz <= 1 else None) if header.rate_hz else read_options.rate_hz
    if rate_hz:
        if not math.isclose(own_hz, rate_hz, rel_tol=1e-3):
            header = header.assuming(f"the file's times have no unit, and {1 / own_hz:g} is a sample at {rate_hz:g} Hz")
            stamps = stamps.scaled(own_hz / rate_hz)
        return with_times(replace(header, rate_hz=rate_hz), stamps)
    if own_hz <= 1:  # they are sample numbers or milliseconds, so the rate must be asked for
        return [header]
    return with_times(header.assuming("the time axis is in seconds (else pass --rate)"), stamps)


def stamps_in_text(cells: Sequence[str], unit: str = "") -> Stamps | None:
    """From numbers, dates or times of day. None if they are none of these."""
    import pandas

    if numbers.is_number(cells[0]):
        thousands = "." if numbers.decimal_mark_of_samples(cells) == "," else ","
        plain = [cell.replace(thousands, "").replace(",", ".") for cell in cells]
        try:
            values = np.array(plain, np.int64 if "".join(plain).isdigit() else np.float64)
        except ValueError, OverflowError:
            return None
        return Stamps.of(values, unit)
    with suppress(ValueError):
        has_zone = pandas.Timestamp(cells[0]).tzinfo is not None
        times = pandas.to_datetime(list(cells), format="ISO8601", utc=True).tz_localize(None)
        stamps = Stamps.of(times.to_numpy())
        return replace(stamps, start=stamps.start and stamps.start.replace(tzinfo=UTC if has_zone else None))
    return _times_of_day(cells)


def _times_of_day(cells: Sequence[str]) -> Stamps | None:
    """They start again at midnight or, as a spreadsheet shows them with no hours, on the hour."""
    clocks = [clock for cell in cells if (clock := CLOCK.search(cell))]
    if len(clocks) < len(cells):
        return None
    times_s = np.array([3600 * int(one[1] or 0) + 60 * int(one[2]) + float(one[3].replace(",", ".")) for one in clocks])
    times_s = np.unwrap(times_s, period=12 * 3600 if clocks[0][1] else 3600)
    with suppress(ValueError):
        (start,) = table_times.instants(cells[0])
        return Stamps(times_s - times_s[0], start)
    return Stamps(times_s - times_s[0], elapsed_s=float(times_s[0]))
