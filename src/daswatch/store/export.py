"""Alarms and stored events as CSV, JSON Lines or GeoJSON."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from daswatch.datasets.tables import COLUMNS, csv_lines
from daswatch.errors import UsageError
from daswatch.files import check_writable, replacing
from daswatch.io.hints import Hints
from daswatch.store.store import Filter, Store, Table
from daswatch.types import Json

TRACK = COLUMNS[1:9]  # new columns go at the end, for programs that count them
PLACE = ("zone", "latitude", "longitude")
LATER = ("model", "fibre", "offset_m", "kp", "end_kp", "end_latitude", "end_longitude", "local_start", "local_end")
TABLES = {
    "alarms": (*TRACK, "revision", "state", "severity", *PLACE, "verdict", "detail", *LATER, "answered_by", "notes"),
    "events": (*TRACK, *PLACE, "alarm", "reason", *LATER),
    "cover": ("fibre", "state", "from_m", "to_m", "since", "until", "detail", "watched_from"),
    "changes": ("time", "who", "subject", "what"),
}
SUFFIXES = (".csv", ".jsonl", ".geojson")


def with_local_times(rows: Iterable[Json], timezone: str | None) -> Iterator[Json]:
    """A spreadsheet takes times in this form as times."""
    zone = Hints(timezone=timezone).zone
    for row in rows:
        times = {name: datetime.fromisoformat(row[name]).astimezone(zone) for name in ("start", "end")}
        yield row | {f"local_{name}": f"{time:%Y-%m-%d %H:%M:%S}" for name, time in times.items()}


def exported(store: Store, table: Table, wanted: Filter, timezone: str | None) -> Iterator[Json]:
    """Oldest first, with every column of `TABLES`."""
    rows = store.every(table, wanted)
    return with_local_times(map(store.with_answers, rows) if table == "alarms" else rows, timezone)


def check_export_path(path: Path, has_route: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{path}: the name must end in {', '.join(SUFFIXES)}")
    if path.suffix.lower() == ".geojson" and not has_route:
        raise UsageError(f"{path}: GeoJSON needs a cable route; give the site file a route")
    check_writable(path)


def export(path: Path, rows: Iterable[Json], columns: Iterable[str]) -> None:
    """`columns` are for CSV; the others have every key."""
    formats = {
        ".csv": lambda: csv_lines(tuple(columns), rows),
        ".jsonl": lambda: (json.dumps(row) + "\n" for row in rows),
        ".geojson": lambda: _geojson(rows),
    }
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(formats[path.suffix.lower()]())


def _geojson(rows: Iterable[Json]) -> Iterator[str]:
    """A point where each began. One that has no place on the route has no geometry."""
    yield '{"type": "FeatureCollection", "features": ['
    for k, row in enumerate(rows):
        point = (
            None if row["latitude"] is None else {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        )
        yield (
            "," * bool(k)
            + "\n"
            + json.dumps({"type": "Feature", "id": row["id"], "geometry": point, "properties": row})
        )
    yield "\n]}\n"
