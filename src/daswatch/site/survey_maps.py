"""A survey from a GIS, Google Earth or a GPS."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from daswatch.io.tables import numbers
from daswatch.io.tables.grid import Schema
from daswatch.io.tables.sheets import BLANKS
from daswatch.site import survey
from daswatch.site.survey import ALIASES, GEOD, WGS84, Point, Survey, are_degrees, in_degrees, kilometre_post

# Google Earth and a GPS give a point little but a name, such as "Gate, fibre 1310 m" or "KP 4+200".
NAMING_SUFFIXES = (".kml", ".kmz", ".gpx")
SUFFIXES = (".geojson", ".json", ".shp", ".zip", ".gpkg", *NAMING_SUFFIXES)
PIN_IN_NAME = re.compile(r"\bfib(?:re|er)[\s:=]+(\d[\d.,\s]*?)\s*(m|km|ft)\b", re.IGNORECASE)
POST_IN_NAME = re.compile(r"\bKP\s*(\d+(?:[.,]\d+|\s*\+\s*\d+)?)", re.IGNORECASE)
LENGTH_IN_NAME = re.compile(r"\d\s*(m|km|ft)\b", re.IGNORECASE)
JOIN_M = 100.0  # lines that end further apart than this are not one cable
FIELDS = Schema((), ALIASES)


@dataclass(frozen=True)
class Feature:
    """`shape` is in degrees, and has one part. `fields` are those that are filled in, by their standard names."""

    shape: shapely.Geometry
    fields: dict[str, str]
    headings: dict[str, str]  # what the file calls them


def read_map(path: Path, crs: str | None, spacing_m: float | None, fibre: str | None) -> Survey:
    """A polygon counts as the cable if there is no line, since a perimeter is often drawn so."""
    path.stat()  # for a plainer message than GDAL's
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # as of a GPX file with no version
            features = list(_features(path, crs))
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException) as error:
        raise ValueError(f"cannot be read as a map: {error}") from error
    features = survey.of_fibre(fibre, features, [one.fields.get("fibre") for one in features])
    lines = [one.shape for one in features if isinstance(one.shape, shapely.LineString)]
    lines = lines or [one.shape.exterior for one in features if isinstance(one.shape, shapely.Polygon)]
    marks = [one for one in features if isinstance(one.shape, shapely.Point)]
    names = [one.fields.get("name", "") if path.suffix.lower() in NAMING_SUFFIXES else "" for one in marks]
    points = [_point(one, name, spacing_m) for one, name in zip(marks, names, strict=True)]
    has_pins = any(point.distance_m is not None for point in points)
    if not has_pins and (name := next(filter(LENGTH_IN_NAME.search, names), None)):
        raise ValueError(f"has a point named {name!r}; name a pin like 'Gate, fibre 1310 m', and no other by a length")
    return Survey(points, _joined(lines, has_pins) if lines else None)


def _features(path: Path, given_crs: str | None) -> Iterator[Feature]:
    for layer, kind in pyogrio.list_layers(path):
        if kind is None or layer == "track_points":  # they only repeat a GPX track
            continue
        facts, _, packed, columns = pyogrio.raw.read(path, layer=layer, force_2d=True, datetime_as_string=True)
        shapes = shapely.from_wkb(packed)
        places = shapely.get_coordinates(shapes)
        if not len(places):
            continue
        crs = facts["crs"]
        if crs is None or (crs in (WGS84, "EPSG:4979") and not are_degrees(places)):  # GeoJSON is only assumed to be
            crs = given_crs
        shapely.set_coordinates(shapes, in_degrees(places, crs))
        for k, shape in enumerate(shapes):
            texts = {heading: str(column[k]).strip() for heading, column in zip(facts["fields"], columns, strict=True)}
            headings = {FIELDS.column(one): one for one, text in texts.items() if text.lower() not in BLANKS}
            fields = {name: texts[heading] for name, heading in headings.items()}
            # A collection's parts may have parts of their own.
            yield from (Feature(part, fields, headings) for part in shapely.get_parts(shapely.get_parts(shape)) if part)


def _point(feature: Feature, name: str, spacing_m: float | None) -> Point:
    fields = feature.fields
    distance_m = kp = None
    if column := next((one for one in ("distance_m", "channel") if one in fields), None):
        distance_m = numbers.number(fields[column], ".") * survey.unit_m(column, feature.headings[column], spacing_m)
    elif in_name := PIN_IN_NAME.search(name):
        distance_m = numbers.number(in_name[1], None) * survey.METRES_IN[in_name[2].lower()]
    if "kp" in fields:
        kp = kilometre_post(fields["kp"])
    elif in_name := POST_IN_NAME.search(name):
        kp = kilometre_post(in_name[1])
    return Point(feature.shape.x, feature.shape.y, distance_m, kp)


def _joined(lines: list[shapely.LineString], has_pins: bool) -> np.ndarray:
    """One line that runs as the first part does. Unless there are pins, it also starts there."""
    first, *rest = map(shapely.get_coordinates, lines)
    cable = _followed(first, rest)
    if has_pins:
        cable = _followed(cable[::-1], rest)[::-1]
    if rest:
        raise ValueError("has lines that do not join end to end from the first; keep only the cable, or add pins")
    return cable


def _followed(start: np.ndarray, rest: list[np.ndarray]) -> np.ndarray:
    """`start`, and then the nearest part for as long as one joins on. Those are taken out of `rest`."""
    parts = [start]
    while rest:
        ends = np.array([part[k] for k in (0, -1) for part in rest])
        gaps_m = np.array(GEOD.inv(*np.full_like(ends, parts[-1][-1]).T.tolist(), *ends.T.tolist())[2])
        if gaps_m.min() > JOIN_M:
            break
        is_reversed, nearest = divmod(int(gaps_m.argmin()), len(rest))
        part = rest.pop(nearest)
        parts.append(part[::-1] if is_reversed else part)
    return np.vstack(parts)
