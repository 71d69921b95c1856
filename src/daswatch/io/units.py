"""Units of length and of time, as files spell them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from daswatch.errors import InputError

METRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1.0),
    **dict.fromkeys(("km", "kilometer", "kilometre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e-2),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e-3),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    "ftus": 1200 / 3937,
    **dict.fromkeys(("mi", "mile"), 1609.344),
    "yd": 0.9144,
    "in": 0.0254,
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86_400.0),
}
HERTZ = {"hz": 1.0, "khz": 1e3}


def metres(unit: object) -> float:
    """The length of a unit such as `ft` or `1.0 km`. No unit means metres."""
    return size_of(str(unit or "m"), METRES, "distances")


def seconds(unit: str) -> float:
    """The duration of a unit such as `ms` or `microseconds`."""
    return size_of(unit, SECONDS, "times")


def size_of(unit: str, sizes: Mapping[str, float], measured: str) -> float:
    factor, name = re.findall(r"([\d.]*)\s*(.*)", unit.strip().lower())[0]
    size = sizes.get(name) or sizes.get(name.removesuffix("s"))
    if size is None:
        raise InputError(f"gives {measured} in {unit!r}, which is not a unit that daswatch knows")
    return float(factor or 1) * size
