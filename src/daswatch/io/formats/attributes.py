"""A recording's rate, spacing and start, from attributes that someone named as they saw fit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from daswatch.io.formats.hdf5 import optional_number, text
from daswatch.io.header import Header
from daswatch.io.read_options import ReadOptions
from daswatch.io.tables.times import instants
from daswatch.io.time_axis import EARLIEST_DATE_S, Stamps, tidy_rate
from daswatch.io.time_zones import time_zone, zone_in_heading
from daswatch.io.units import HERTZ, METRES, SECONDS, size_of

# Names are compared in lower case and without marks. Each may end in its unit, as `dx_m` and `Sample rate [Hz]` do.
RATES = ("fs", "rate", "samplerate", "samplingrate", "samplingfrequency", "outputdatarate", "repetitionfrequency")
INTERVALS = ("dt", "timestep", "sampleinterval", "samplingintervalintime", "timesamplinginterval")
SPACINGS = ("dx", "spacing", "channelspacing", "spatialsampling", "spatialsamplinginterval", "samplingintervalinspace")
FIRST_CHANNELS = ("x0", "startdistance", "firstdistance", "distancestart")
GAUGES = ("gl", "gaugelength")
STARTS = ("begintime", "starttime", "start", "t0", "timestart", "starttimeutc")
QUANTITIES = ("datatype", "quantity", "domain", "longname", "standardname")
UNITS = ("units", "unit", "dataunits", "dataunit", "rawdataunit")
DIMENSIONS = ("dims", "dimensions", "axes", "rowmajororder", "arraydimensions")
CHANNEL_COUNTS = ("nx", "nch", "nchannels", "numberofloci", "numberofchannels")


@dataclass(frozen=True)
class Measure:
    """A value in metres, seconds or hertz, from the attribute `name`. Without a unit, it is a guess."""

    name: str
    value: float
    has_unit: bool


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


class Attributes:
    """Those of an array and of the groups around it, the nearest first. A value is read only when it is wanted."""

    def __init__(self, *holders: Mapping[str, Any]) -> None:
        self.places = {plain_name(name): (holder, name) for holder in reversed(holders) for name in holder}

    def get(self, *names: str) -> Any:
        """The value of the first of these that is there, or None."""
        for holder, name in (self.places[name] for name in names if name in self.places):
            return holder[name]
        return None

    def text(self, *names: str) -> str:
        return text(self.get(*names))

    def measure(self, names: Sequence[str], sizes: Mapping[str, float]) -> Measure | None:
        """One that has a unit goes before one that has none."""
        found = []
        for name, suffix in ((name, suffix) for name in names for suffix in (*sizes, "")):
            if name + suffix in self.places and (value := optional_number(self.get(name + suffix))) is not None:
                spelt = self.places[name + suffix][1]
                unit = suffix or self.text(f"{name}unit", f"{name}units", f"{name}uom")
                found.append(Measure(spelt, value * (size_of(unit, sizes, spelt) if unit else 1), bool(unit)))
        return max(found, key=lambda measure: measure.has_unit, default=None)


def with_attributes(header: Header, attributes: Attributes, read_options: ReadOptions) -> Header:
    """Fill in what the attributes say. One that has no unit gives way to an option."""
    rate = attributes.measure(RATES, HERTZ)
    interval = attributes.measure(INTERVALS, SECONDS)
    if interval and interval.value > 0 and (rate is None or interval.has_unit > rate.has_unit):
        rate = replace(interval, value=tidy_rate(1 / interval.value, header.samples))
    facts: dict[str, Any] = {}
    for field, measure, unit in (
        ("rate_hz", rate, "Hz"),
        ("spacing_m", attributes.measure(SPACINGS, METRES), "m"),
        ("first_channel_m", attributes.measure(FIRST_CHANNELS, METRES), "m"),
    ):
        if measure is None or (measure.value <= 0 and field != "first_channel_m"):
            continue
        if measure.has_unit or getattr(read_options, field) is None:
            facts[field] = measure.value
        if not measure.has_unit and field in facts:
            flag = ReadOptions.flags()[field].name
            header = header.assuming(f"{measure.name!r} means {measure.value:g} {unit} (else pass {flag})")
    gauge = attributes.measure(GAUGES, METRES)
    return replace(
        _with_start(header, attributes, read_options),
        **facts,
        gauge_m=gauge.value if gauge and gauge.value > 0 else None,
        quantity=" ".join(filter(None, map(attributes.text, QUANTITIES))),
        unit=attributes.text(*UNITS),
    )


def _with_start(header: Header, attributes: Attributes, read_options: ReadOptions) -> Header:
    """Text that is one clear time is believed. A number is a guess, so an option goes before it."""
    for name in STARTS:
        if not (value := attributes.text(name)):
            continue
        spelt = attributes.places[name][1]
        if start := _time_in(value):
            zone = None if start.tzinfo else zone_in_heading(spelt)
            return replace(header, start=start.replace(tzinfo=time_zone(zone)) if zone else start)
        number = optional_number(attributes.get(name))
        if number is None or number < EARLIEST_DATE_S:
            header = header.assuming(f"{spelt!r} is no date that can be read in one way, so it is passed over")
        elif not (read_options.start or read_options.name_time):
            start = Stamps.of(np.array([number])).start
            return replace(header, start=start).assuming(f"{spelt!r} counts from 1970 (else pass --start)")
    return header


def _time_in(text: str) -> datetime | None:
    """In any common form, such as 2026/03/14 09:00:00 or 20260314_090000."""
    with suppress(ValueError):
        (time,) = instants(re.sub(r"^((?:19|20)\d{6})[_ -]?(\d{6})(\.0)?$", r"\1T\2", text.strip()))
        return time
    return None
