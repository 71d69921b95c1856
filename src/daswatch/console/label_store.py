"""The table of labels that are drawn in the console."""

from __future__ import annotations

import hashlib
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from daswatch.console.kept_samples import KeptSamples
from daswatch.datasets.labels import LABELS, class_name
from daswatch.datasets.tables import COLUMNS, as_row
from daswatch.errors import InputError
from daswatch.io.tables import numbers, times
from daswatch.io.tables.grid import Grid, Row, Table
from daswatch.io.tables.sheets import Sheet
from daswatch.io.tables.writing import as_text, delimited, write_text
from daswatch.types import Label, iso

OWN_COLUMNS = (*COLUMNS[:7], "fibre")
SCHEMA = replace(LABELS, columns=(*LABELS.columns, "fibre"))
PLACES = COLUMNS[4:7]


@dataclass(frozen=True)
class StoredLabel:
    """A row and its `number` in the table. It has a `label` if it gives dates and a place, as all that are drawn do."""

    number: int
    row: Row
    label: Label | None

    @property
    def fibre(self) -> str | None:
        return self.row.get("fibre")


@dataclass(frozen=True)
class Contents:
    entries: list[StoredLabel]
    problems: list[str]
    table: Table


class LabelStore:
    """The table on disk is the only record, so it can be edited there. A change leaves every other cell as it was."""

    def __init__(self, path: Path, samples: Path) -> None:
        self.path = path
        self.samples = samples
        self.lock = threading.Lock()

    def read(self) -> Contents:
        try:
            grid = self._grid()
        except InputError as error:
            return Contents([], [str(error)], Table(self.path, {}))
        rows = {}
        problems = []
        for number in grid.numbers:
            try:
                if row := grid.row(number):
                    rows[number] = row
            except InputError as error:
                problems.append(str(error))
        table = grid.table(rows)
        entries = []
        for number, row in rows.items():
            try:
                row["class"] = class_name(row.get("class", ""))
            except ValueError as error:
                problems.append(f"{self.path}: row {number}: {error}")
            else:
                entries.append(StoredLabel(number, row, _label_of(row, table.decimal)))
        return Contents(entries, problems, table)

    def add(self, label: Label, fibre: str | None) -> None:
        with self.lock:
            contents = self.read()
            if self._find(contents, id_of(label, fibre)):
                return
            values = {name: value for name, value in (as_row(label) | {"fibre": fibre}).items() if name in OWN_COLUMNS}
            grid = self._grid().with_columns([name for name, value in values.items() if value is not None])
            line = [_as_cell(values.get(name), contents.table.decimal) for name in grid.names]
            self._write(grid, [*grid.lines, line])

    def remove(self, id: str) -> bool:
        """Of rows that say the same, only one goes."""
        with self.lock:
            entry = self._find(self.read(), id)
            if entry is None or entry.label is None:
                return False
            grid = self._grid()
            self._write(grid, grid.lines[: entry.number - 1] + grid.lines[entry.number :])
            others = [(one.label, one.fibre) for one in self.read().entries if one.label]
            KeptSamples(self.samples).drop(entry.label, entry.fibre, others)
            return True

    @staticmethod
    def _find(contents: Contents, id: str) -> StoredLabel | None:
        return next((one for one in contents.entries if one.label and id_of(one.label, one.fibre) == id), None)

    def _grid(self) -> Grid:
        if self.path.exists():
            return Grid.read(self.path, SCHEMA)
        return Grid(self.path, SCHEMA, Sheet([list(COLUMNS[:7])]), top=0)

    def _write(self, grid: Grid, lines: list[list[str]]) -> None:
        """Excel takes a table for UTF-8 only if it has a byte-order mark, which plain ASCII can do without."""
        text = "".join(delimited(lines, grid.sheet.delimiter))
        write_text(self.path, [text if text.isascii() else f"\ufeff{text}"])


def id_of(label: Label, fibre: str | None) -> str:
    track = (iso(label.start), iso(label.end), label.position_m, label.end_position_m, label.width_m)
    return hashlib.blake2s(repr((label.file, fibre, label.label, *track)).encode(), digest_size=6).hexdigest()


def _as_cell(value: str | float | None, decimal: str | None) -> str:
    if value is None or isinstance(value, str):
        return as_text(value or "")
    return str(value).replace(".", decimal or ".")


def _label_of(row: Row, decimal: str | None) -> Label | None:
    with suppress(KeyError, ValueError):
        (start,) = times.instants(row["start"])
        (end,) = times.instants(row["end"])
        places_m = {name: numbers.number(row[name], decimal) for name in PLACES if name in row}
        if start.tzinfo and end.tzinfo and start < end:
            ends_m = (places_m["position_m"], places_m.get("end_position_m", places_m["position_m"]))
            return Label(row["class"], start, end, *ends_m, places_m.get("width_m"), row.get("file", ""))
    return None
