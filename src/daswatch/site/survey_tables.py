"""A survey from a table of points."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyproj

from daswatch.io.tables import numbers
from daswatch.io.tables.grid import NoHeaderError, Schema, Table, read_table
from daswatch.site.survey import ALIASES, Point, Survey, in_degrees, kilometre_post, of_fibre, unit_m

# A table that has columns for several of these is read by the first.
SCHEMAS = [
    Schema((along, *place, "kp", "fibre"), ALIASES, needed=3, numeric=True)
    for along in ("distance_m", "channel")
    for place in (("latitude", "longitude"), ("y", "x"))
]
SEXAGESIMAL = re.compile(r"([NSEW+-]?)\s*(\d+(?:\.\d+)?)[^\dA-Z.]*(?:(\d+(?:\.\d+)?)[^\dA-Z.]*)?([\d.]*)\W*([NSEW]?)")


def read_points(path: Path, crs: str | None, spacing_m: float | None, fibre: str | None) -> Survey:
    """Rows with no place, or at 0, 0, were not surveyed, and are left out."""
    schema, table = _table(path)
    decimal = table.decimal
    along, north, east = schema.columns[:3]
    if north == "latitude" and crs and pyproj.CRS(crs).is_projected:
        crs = None  # it is for other columns
    rows = [(number, row) for number, row in table.rows.items() if north in row or east in row]
    owners = [row.get("fibre") for _, row in rows]
    if any(owners) and None in owners:  # as from merged cells
        raise ValueError(f"row {rows[owners.index(None)][0]} has no fibre")
    places = []
    ties = []
    for number, row in of_fibre(fibre, rows, owners):
        try:
            place = (coordinate(row[east], "EW", crs, decimal), coordinate(row[north], "NS", crs, decimal))
            kp = kilometre_post(row["kp"]) if "kp" in row else None
            distance_m = numbers.number(row[along], decimal) * unit_m(
                along, f"{table.units.get(along, '')} {table.headings[along]}", spacing_m
            )
        except KeyError as error:
            raise ValueError(f"row {number} has no {error.args[0]}") from error
        except ValueError as error:
            raise ValueError(f"row {number}: {error}") from error
        if any(place):
            places.append(place)
            ties.append((distance_m, kp))
    degrees = in_degrees(np.array(places).reshape(-1, 2), crs).tolist() if places else []
    return Survey([Point(longitude, latitude, *tie) for (longitude, latitude), tie in zip(degrees, ties, strict=True)])


def _table(path: Path) -> tuple[Schema, Table]:
    for schema in SCHEMAS:
        with suppress(NoHeaderError):
            return schema, read_table(path, schema)
    raise ValueError("has no header row with distance_m or channel, and with latitude and longitude or x and y")


def coordinate(cell: str, hemispheres: str, crs: str | None, decimal: str | None) -> float:
    """A number, or degrees and minutes as a GPS shows them. Degrees never have a thousands mark."""
    if cell[-1].isdigit() and numbers.is_number(cell):
        return (
            numbers.number(cell, decimal) if crs or cell.count(",") > 1 else numbers.number(cell.replace(",", "."), ".")
        )
    parts = SEXAGESIMAL.fullmatch(cell.replace(",", ".").upper())
    if not parts or (parts[1] and parts[5]) or (parts[1] or parts[5]) not in ("", "+", "-", *hemispheres):
        raise ValueError(f"{cell!r} is not a {'latitude' if hemispheres == 'NS' else 'longitude'}")
    degrees, minutes, seconds = (float(parts[k] or 0) for k in (2, 3, 4))
    if max(minutes, seconds) >= 60:
        raise ValueError(f"{cell!r} has minutes or seconds of 60 or more")
    sign = -1 if (parts[1] or parts[5]) in ("-", "S", "W") else 1
    return sign * (degrees + minutes / 60 + seconds / 3600)
