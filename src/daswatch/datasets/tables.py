"""Writing the one table that holds both labels and events."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.errors import UsageError
from daswatch.files import PathLike
from daswatch.io.tables.writing import check_table_path, write_rows
from daswatch.types import Event, Label, iso

COLUMNS = ("file", "class", "start", "end", "position_m", "end_position_m", "width_m", "score", "id", "offset_m")

Cell = str | float | None


def as_row(label: Label) -> dict[str, Any]:
    """Give a label's cells. A label that a user made may hold, in any field, whatever a table's cell may say."""
    if not isinstance(label, Label):
        raise UsageError(f"a table's rows must be daswatch.Label, not {type(label).__name__}")
    row = dict.fromkeys(COLUMNS)
    row["file"] = _file_cell(label.file)
    row["class"] = _cell(label.label, "class", "text")
    row["start"] = _time_cell(label.start, "start")
    row["end"] = _time_cell(label.end, "end")
    for name in ("position_m", "end_position_m", "width_m"):
        row[name] = _cell(getattr(label, name), name, "a number of metres")
    if isinstance(label, Event):
        row["score"] = label.score
        row["id"] = label.id
        row["offset_m"] = label.offset_m
    return row


def _file_cell(file: object) -> Cell:
    if isinstance(file, os.PathLike):
        return os.fsdecode(file)
    return _cell(file, "file", "a path")


def _time_cell(time: object, name: str) -> Cell:
    """A datetime that has no zone is written with none, so that it is read in the reader's `timezone`."""
    if isinstance(time, np.datetime64):  # it cannot have a zone, and is in UTC wherever daswatch gives one
        return None if np.isnat(time) else np.datetime_as_string(time, "ms", "UTC").item()
    if isinstance(time, timedelta | np.timedelta64):
        time = np.timedelta64(time) / np.timedelta64(1, "s")
    if not isinstance(time, datetime):
        return _cell(time, name, "a datetime, a time in ISO 8601, or seconds from the start of its file")
    if time.tzinfo is None:
        return time.isoformat(timespec="milliseconds")
    return iso(time)


def _cell(value: object, name: str, wanted: str) -> Cell:
    """Give text as it is, and any number as Python's own. None and NaN make an empty cell."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise UsageError(f"a label's {name} must be {wanted}, not {value!r}")
    return None if math.isnan(value) else value


def write_table(path: PathLike, labels: Iterable[Label]) -> None:
    """Write labels or events as CSV or JSON Lines, by the suffix of `path`."""
    check_table_path(Path(path))
    write_rows(Path(path), map(as_row, labels), COLUMNS)


def read_own_table(path: Path) -> list[Label]:
    """JSON Lines exactly as `write_table` wrote them. Users' tables go through `read_labels`."""
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    time = datetime.fromisoformat
    return [
        Label(
            row["class"], time(row["start"]), time(row["end"]), row["position_m"], row["end_position_m"], row["width_m"]
        )
        for row in rows
    ]
