"""Finding the header and the rows of a table, among its titles, remarks and sums."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from daswatch import wording
from daswatch.errors import InputError
from daswatch.io.tables import numbers
from daswatch.io.tables.sheets import Sheet, clean, is_a_sum, read_text, sheets_of

TITLE_ROWS = 50
MOST_NAMED = 40  # runs of rows in one note
# The end of a heading such as `Start (UTC+1)` or `end_local`, once its marks are underscores.
ZONE_ENDING = re.compile(r"_((utc|gmt)(_\d+){0,2}|z|local(_time)?)$")

Row = dict[str, str]  # the cells that hold something, by their column


class NoHeaderError(InputError):
    """The table may have the columns of another schema."""


@dataclass(frozen=True)
class Schema:
    """A header has the first of `columns`, and `needed` of them in all.

    A `numeric` table of just so many columns may go without one. `stand_ins` are aliases that may mean something else,
    so they count only where no other heading means that column.
    """

    columns: tuple[str, ...]
    aliases: Mapping[str, str]
    needed: int = 2
    numeric: bool = False
    stand_ins: Mapping[str, str] = field(default_factory=dict)

    def column(self, heading: str) -> str:
        name = _plain(heading)
        return self.aliases.get(name, name)

    def names(self, headings: Sequence[str]) -> list[str]:
        """The column that each heading means."""
        names = [self.column(heading) for heading in headings]
        return [name if self.stand_ins.get(name) in names else self.stand_ins.get(name, name) for name in names]


def _plain(heading: str) -> str:
    return ZONE_ENDING.sub("", re.sub(r"[\W_]+", "_", clean(heading).lower()).strip("_"))


@dataclass(frozen=True)
class Table:
    """What a table says.

    Attributes:
        rows: By their numbers, as a spreadsheet shows them.
        decimal: The decimal mark, if that is clear.
        is_decimal_shown: Whether some cell shows it. Otherwise it is only taken from the delimiter.
        headings: Each column's heading as it was written.
        units: The cells of a row of units under the header, by their column.
        other_columns: The cells of the columns that are not read, by their heading and their row's number.
        other_rows: The numbers of the rows that hold something and are not read, such as remarks and sums.
    """

    path: Path
    rows: dict[int, Row]
    decimal: str | None = "."
    is_decimal_shown: bool = True
    headings: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    other_columns: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    other_rows: Sequence[int] = ()

    def passed_over(self) -> list[str]:
        """What a user must be told was not read."""
        notes = []
        if self.other_columns:
            columns = "the column" if len(self.other_columns) == 1 else "the columns"
            notes.append(f"{self.path}: passed over {columns} {', '.join(map(repr, self.other_columns))}")
        if self.other_rows:
            notes.append(f"{self.path}: passed over {numbered_rows(self.other_rows)}, for a remark, a heading or a sum")
        return notes


def numbered_rows(numbers: Sequence[int]) -> str:
    return f"{'row' if len(numbers) == 1 else 'rows'} {wording.ranges(numbers, most=MOST_NAMED)}"


@dataclass(frozen=True)
class Grid:
    """A sheet with its header found. `top` is the index of that line, or -1 if it has none."""

    path: Path
    schema: Schema
    sheet: Sheet
    top: int

    @classmethod
    def read(cls, path: Path, schema: Schema) -> Grid:
        grids = []
        for sheet in sheets_of(path):
            if (top := _header_among(sheet.lines, schema)) is not None:
                grids.append(cls(path, schema, sheet, top))
                if not sheet.name:
                    break
        if not grids:
            raise NoHeaderError(f"{path}: has no header row with the columns {', '.join(schema.columns[:5])}")
        if len(grids) > 1:
            names = " and ".join(repr(grid.sheet.name) for grid in grids)
            raise InputError(f"{path}: has such a table on the sheets {names}; put it all on one")
        if twice := [name for name in schema.columns if grids[0].names.count(name) > 1]:
            raise InputError(f"{path}: has two columns for {twice[0]}")
        return grids[0]

    @property
    def lines(self) -> list[list[str]]:
        return self.sheet.lines

    @cached_property
    def names(self) -> list[str]:
        if self.top < 0:
            return list(self.schema.columns[: self.schema.needed])
        return self.schema.names(self.lines[self.top])

    @property
    def numbers(self) -> range:
        """Of the rows under the header, as a spreadsheet shows them."""
        return range(self.top + 2, len(self.lines) + 1)

    def with_columns(self, names: Sequence[str]) -> Grid:
        """Those that it lacks are added at the end."""
        lines = list(self.lines)
        lines[self.top] = [*lines[self.top], *(name for name in names if name not in self.names)]
        return replace(self, sheet=replace(self.sheet, lines=lines))

    def row(self, number: int) -> Row | None:
        """None for an empty row, a remark, or the header again."""
        schema = self.schema
        line = self.lines[number - 1]
        cells = [clean(cell) for cell in line]
        row = {name: cell for name, cell in zip(self.names, cells, strict=False) if name in schema.columns and cell}
        if not row or self._is_a_remark(row, cells) or schema.names(line) == self.names:
            return None
        if any(cells[len(self.names) :]) or any("\n" in cell for cell in row.values()):
            raise InputError(
                f"{self.path}: row {number} does not fit the header; look for a stray quote or a decimal comma"
            )
        return row

    def _is_a_remark(self, row: Row, cells: list[str]) -> bool:
        """Such as a note, the units under the header, or sums at the foot."""
        schema = self.schema
        has_first = schema.columns[0] in row
        if len(row) == 1 and (not has_first or len(cells) == 1):
            return True
        if cells[0].startswith("#") and "start" not in row and not (schema.numeric and numbers.is_number(cells[-1])):
            return True
        if has_first and not schema.numeric:
            return "start" not in row and is_a_sum(cells[0], is_whole=True)
        is_whole = schema.numeric and len(row) >= schema.needed
        return not re.search(r"\d", "".join(row.values())) or is_a_sum(cells[0], is_whole)

    def table(self, rows: dict[int, Row]) -> Table:
        """With those of its rows that could be read."""
        shown = numbers.shown_decimal_mark(cell for row in rows.values() for cell in row.values())
        headings = dict(zip(self.names, self.lines[self.top] if self.top >= 0 else self.names, strict=False))
        units = {}
        if self.numbers and self.numbers[0] not in rows:
            cells = (clean(cell).strip("[]()") for cell in self.lines[self.top + 1])
            units = {name: cell for name, cell in zip(self.names, cells, strict=False) if cell}
        others = {}
        for k, name in enumerate(self.names):
            if name not in self.schema.columns:
                lines = ((number, self.lines[number - 1]) for number in rows)
                if held := {number: cell for number, line in lines if k < len(line) and (cell := clean(line[k]))}:
                    others[clean(self.lines[self.top][k]) or f"number {k + 1}"] = held
        left_out = [number for number in self.numbers if number not in rows and any(map(clean, self.lines[number - 1]))]
        decimal = shown or ("." if self.sheet.delimiter == "," else None)
        return Table(self.path, rows, decimal, shown is not None, headings, units, others, left_out)


def read_table(path: Path, schema: Schema) -> Table:
    """From CSV or other delimited text, a workbook, or JSON Lines."""
    if path.suffix.lower() == ".jsonl":
        return _json_table(path, schema)
    grid = Grid.read(path, schema)
    return grid.table({number: row for number in grid.numbers if (row := grid.row(number))})


def _header_among(lines: list[list[str]], schema: Schema) -> int | None:
    """Its index, or -1 for a numeric table that goes without one."""
    first = lines[0] if lines else []
    if schema.numeric and len(first) == schema.needed and all(numbers.is_number(clean(cell)) for cell in first):
        return -1
    for top, line in enumerate(lines[:TITLE_ROWS]):
        names = set(schema.names(line))
        if schema.columns[0] in names and len(names.intersection(schema.columns)) >= schema.needed:
            return top
    return None


def _json_table(path: Path, schema: Schema) -> Table:
    rows: dict[int, Row] = {}
    headings: dict[str, str] = {}
    others: dict[str, dict[int, str]] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            cells = {key: str(value).strip() for key, value in json.loads(line).items() if value not in (None, "")}
        except ValueError, AttributeError:
            raise InputError(f"{path}: row {number} is not a JSON object") from None
        rows[number] = {}
        for (heading, cell), name in zip(cells.items(), schema.names(list(cells)), strict=True):
            if name in schema.columns:
                rows[number][name] = cell
                headings[name] = heading
            else:
                others.setdefault(heading, {})[number] = cell
    return Table(path, rows, headings=headings, other_columns=others)
