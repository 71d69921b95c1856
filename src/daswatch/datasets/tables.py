"""Writing the one table that holds both labels and events."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from daswatch.files import PathLike
from daswatch.io.tables.writing import check_table_path, write_rows
from daswatch.types import Event, Label, iso

COLUMNS = ("file", "class", "start", "end", "position_m", "end_position_m", "width_m", "score", "id", "offset_m")


def as_row(label: Label) -> dict[str, Any]:
    found = (label.score, label.id, label.offset_m) if isinstance(label, Event) else (None, None, None)
    track = (label.position_m, label.end_position_m, label.width_m)
    return dict(zip(COLUMNS, (label.file, label.label, iso(label.start), iso(label.end), *track, *found), strict=True))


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
