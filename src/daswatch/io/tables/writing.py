"""The one writer of tables: CSV, JSON Lines or GeoJSON, by the name of the file."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from daswatch.errors import UsageError
from daswatch.files import check_writable, replacing
from daswatch.io.tables.numbers import GROUPED
from daswatch.io.tables.sheets import FORMULA_STARTS

Rows = Iterable[Mapping[str, Any]]

LINES_AT_ONCE = 1000


def check_table_path(path: Path, has_route: bool = False) -> None:
    """Fail before the work is done. Only rows that have a place on a route can be GeoJSON."""
    suffix = path.suffix.lower()
    if suffix == ".geojson" and not has_route:
        raise UsageError(f"{path}: GeoJSON needs a site file with a route; or end the name in .csv or .jsonl")
    if suffix not in (".csv", ".jsonl", ".geojson"):
        raise UsageError(f"{path}: a table's name must end in .csv, .jsonl or .geojson")
    check_writable(path)


def write_rows(path: Path, rows: Rows, columns: Iterable[str]) -> None:
    """`columns` are for CSV; the other formats have every key."""
    match path.suffix.lower():
        case ".jsonl":
            write_text(path, (json.dumps(row) + "\n" for row in rows))
        case ".geojson":
            write_text(path, _geojson(rows))
        case _:
            write_text(path, csv_text(tuple(columns), rows))


def write_text(path: Path, parts: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(parts)


def csv_text(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    """A header and the rows, in parts, with users' text kept from being run as a formula."""
    return delimited(chain([columns], ([_plain(row.get(column)) for column in columns] for row in rows)))


def _plain(cell: object) -> object:
    """1.125 is written as 1.1250, so that no reader can take its point for a thousands mark."""
    if isinstance(cell, float) and GROUPED.fullmatch(str(cell)):
        return f"{cell:.4f}"
    return as_text(cell)


def delimited(lines: Iterable[Sequence[Any]], delimiter: str = ",") -> Iterator[str]:
    """Cells just as they are, in parts."""
    lines = iter(lines)
    while some := list(islice(lines, LINES_AT_ONCE)):
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(some)
        yield text.getvalue()


def as_text[Cell](cell: Cell) -> Cell | str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. Reading a table takes it off."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _geojson(rows: Rows) -> Iterator[str]:
    """A point where each began. One that has no place on the route has no geometry."""
    yield '{"type": "FeatureCollection", "features": ['
    separator = "\n"
    for row in rows:
        point = None
        if row["latitude"] is not None:
            point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        yield separator + json.dumps({"type": "Feature", "id": row["id"], "geometry": point, "properties": row})
        separator = ",\n"
    yield "\n]}\n"
