"""Alarms and stored events as the rows of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime

from daswatch.datasets.tables import COLUMNS
from daswatch.io.time_zones import time_zone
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


def with_local_times(rows: Iterable[Json], timezone: str | None) -> Iterator[Json]:
    """A spreadsheet takes times in this form as times."""
    zone = time_zone(timezone)
    for row in rows:
        times = {name: datetime.fromisoformat(row[name]).astimezone(zone) for name in ("start", "end")}
        yield row | {f"local_{name}": f"{time:%Y-%m-%d %H:%M:%S}" for name, time in times.items()}


def exported(store: Store, table: Table, wanted: Filter, timezone: str | None) -> Iterator[Json]:
    """Oldest first, with every column of `TABLES`."""
    rows = store.every(table, wanted)
    return with_local_times(map(store.with_answers, rows) if table == "alarms" else rows, timezone)
