"""What a surveyor hands over, whatever the format: a line for the cable, and points that are tied to it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyproj

from daswatch.io.tables import numbers

WGS84 = "EPSG:4326"
GEOD = pyproj.Geod(ellps="WGS84")
AREA_MARGIN = 4.0  # degrees; a country often keeps one UTM zone well past its edge
# The ground may seem this much longer than its fibre: two fixes of a phone's GPS, and a line that was drawn roughly.
ERROR_M = 30.0
ERROR_SHARE = 0.2
METRES_IN = {
    **dict.fromkeys(("m", "metres", "meters"), 1.0),
    **dict.fromkeys(("km", "kilometres", "kilometers"), 1000.0),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **dict.fromkeys(("mi", "miles"), 1609.344),
}
DISTANCES = ("distance", "position", "fibre_distance", "fiber_distance", "optical_distance")
# What else each column of a table, or field of a map, may be called. A shapefile cuts names to ten letters.
NAMES = {
    "distance_m": (
        *DISTANCES,
        *(f"{name}_{unit}" for name in (*DISTANCES, "fibre", "fiber") for unit in METRES_IN),
        *("fibre_dist", "fiber_dist", "optical_di"),
    ),
    "channel": ("channel_number", "channel_no", "ch"),
    "latitude": ("lat", "latitude_deg", "lat_deg"),
    "longitude": ("lon", "lng", "long", "longitude_deg", "lon_deg"),
    "y": ("y_m", "north", "northing", "northing_m", "utm_y", "point_y"),
    "x": ("x_m", "east", "easting", "easting_m", "utm_x", "point_x"),
    "kp": ("kp_km", "km_post", "kilometre_post", "kilometer_post"),
    "fibre": ("fiber",),
}
ALIASES = {alias: name for name, aliases in NAMES.items() for alias in aliases}


@dataclass(frozen=True)
class Point:
    """A *pin* has a `distance_m` along the fibre, and a *post* has a `kp`. One point may be both."""

    longitude: float
    latitude: float
    distance_m: float | None = None
    kp: float | None = None


@dataclass(frozen=True, eq=False)
class Survey:
    """`line[vertex]` holds a longitude and a latitude. Without it, the cable runs straight from pin to pin."""

    points: list[Point]
    line: np.ndarray | None = None


def of_fibre[T](name: str | None, things: Sequence[T], owners: Sequence[str | None]) -> list[T]:
    """Those of `things` whose owner is the fibre `name`, or that have none."""
    named = sorted({owner for owner in owners if owner})
    if name is None or not named:
        return list(things)
    if name.casefold() not in map(str.casefold, named):
        raise ValueError(f"is for the fibres {', '.join(named)}, and has nothing for {name}")
    return [one for one, owner in zip(things, owners, strict=True) if not owner or owner.casefold() == name.casefold()]


def unit_m(column: str, heading: str, spacing_m: float | None) -> float:
    """The metres of fibre in one unit of the column `distance_m` or `channel`."""
    if column == "distance_m":
        return next((METRES_IN[word] for word in re.findall("[a-z]+", heading.lower()) if word in METRES_IN), 1.0)
    if spacing_m is None:
        raise ValueError("is numbered by channel; give the metres of fibre between channels in route_spacing_m")
    return spacing_m


def in_degrees(places: np.ndarray, crs: str | None) -> np.ndarray:
    """Longitudes and latitudes in WGS 84, of `places[point]` that each hold an east and a north."""
    if crs is None or pyproj.CRS(crs).equals(WGS84, ignore_axis_order=True):
        if not are_degrees(places):
            raise ValueError(
                "has coordinates that are not degrees of latitude and longitude; "
                'name their system in route_crs, such as "EPSG:32632" for UTM zone 32 north'
            )
        return places
    system = pyproj.CRS(crs)
    if system.is_projected and are_degrees(places):
        raise ValueError(f"has coordinates that look like degrees, and not like those of {system.name}")
    degrees = np.column_stack(pyproj.Transformer.from_crs(system, WGS84, always_xy=True).transform(*places.T))
    if not are_degrees(degrees) or not _lie_within(degrees, system):
        raise ValueError(f"has coordinates outside the area of {system.name}; east and north may be swapped")
    return degrees


def are_degrees(places: np.ndarray) -> bool:
    return bool((np.abs(places) <= (180, 90)).all())


def _lie_within(degrees: np.ndarray, system: pyproj.CRS) -> bool:
    if (area := system.area_of_use) is None:
        return True
    width = (area.east - area.west) % 360 or 360
    along = (degrees[:, 0] - area.west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    across = (degrees[:, 1] >= area.south - AREA_MARGIN) & (degrees[:, 1] <= area.north + AREA_MARGIN)
    return bool((along & across).all())


def kilometre_post(text: str) -> float:
    """Written as `4.2`, `4,200`, `KP 4.2` or `4+200`."""
    text = re.sub(r"(?i)^kp\s*", "", text.strip())
    if chainage := re.fullmatch(r"(\d+)\s*\+\s*(\d{3}(?:\.\d+)?)", text):
        return int(chainage[1]) + float(chainage[2]) / 1000
    return numbers.number(text.replace(",", "."), ".")
