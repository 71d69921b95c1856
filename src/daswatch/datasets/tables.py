"""Writing the one table that holds both labels and events."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

from daswatch.errors import UsageError
from daswatch.files import PathLike, check_writable, replacing
from daswatch.types import Event, Label, iso

COLUMNS = ("file", "class", "start", "end", "position_m", "end_position_m", "width_m", "score", "id", "offset_m")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def as_row(label: Label) -> dict[str, Any]:
    found = (label.score, label.id, label.offset_m) if isinstance(label, Event) else (None, None, None)
    track = (label.position_m, label.end_position_m, label.width_m)
    return dict(zip(COLUMNS, (label.file, label.label, iso(label.start), iso(label.end), *track, *found), strict=True))


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise UsageError(
            f"{path}: a table's name must end in .csv or .jsonl"
            + "; GeoJSON needs --site with a route" * (path.suffix == ".geojson")
        )
    check_writable(path)


def write_table(path: PathLike, labels: Iterable[Label]) -> None:
    """Write labels or events as CSV or JSON Lines, by the suffix of `path`."""
    check_table_path(Path(path))
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if Path(path).suffix.lower() == ".jsonl":
            file.writelines(json.dumps(as_row(label)) + "\n" for label in labels)
            return
        file.writelines(csv_lines(COLUMNS, map(as_row, labels)))


def csv_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], batch: int = 100) -> Iterator[str]:
    """The text of a table, `batch` lines at a time."""
    lines = chain([columns], ([as_text(row.get(column)) for column in columns] for row in rows))
    while some := list(islice(lines, batch)):
        csv.writer(text := io.StringIO()).writerows(some)
        yield text.getvalue()


def as_text[Cell](cell: Cell) -> Cell | str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. Reading a table takes it off."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def read_own_table(path: Path) -> list[Label]:
    """JSON Lines exactly as `write_table` wrote them. Users' tables go through `read_labels`."""
    rows, time = map(json.loads, path.read_text(encoding="utf-8").splitlines()), datetime.fromisoformat
    return [
        Label(
            row["class"], time(row["start"]), time(row["end"]), row["position_m"], row["end_position_m"], row["width_m"]
        )
        for row in rows
    ]
