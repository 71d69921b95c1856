"""Rows, numbers and times from a table as spreadsheets and field logs write them. What is ambiguous is refused."""

from __future__ import annotations

import csv
import io
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from dateutil import parser

from daswatch.datasets.tables import COLUMNS, FORMULA_STARTS
from daswatch.errors import InputError

MAX_BYTES = 256 * 2**20
TITLE_ROWS = 50
ALIASES = {
    "label": "class",
    "filename": "file",
    "file_name": "file",
    "position": "position_m",
    "start_position": "position_m",
    "start_position_m": "position_m",
    "end_position": "end_position_m",
    "width": "width_m",
    "start_s": "start",
    "end_s": "end",
    "start_time": "start",
    "end_time": "end",
}
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014"}
NUMBER = re.compile(r"([+-]?[\d.,]*\d[\d.,]*(?:e[+-]?\d+)?)(?:m|s)?", re.IGNORECASE)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = dict[str, str]


class NoHeaderError(InputError):
    """The table may have the columns of another schema."""


@dataclass(frozen=True)
class Schema:
    """A header has the first of `columns`, and `needed` of them in all.

    A `numeric` table of just so many columns may go without one. Its rows also hold the first column's heading.
    """

    columns: tuple[str, ...]
    aliases: Mapping[str, str]
    needed: int = 2
    numeric: bool = False

    def column(self, cell: str) -> str:
        name = re.sub(r"[\W_]+", "_", _clean(cell).lower()).strip("_").removesuffix("_utc")
        return self.aliases.get(name, name)


LABELS = Schema(("class", "file", *COLUMNS[2:7]), ALIASES)


@dataclass(frozen=True)
class Grid:
    """A CSV table's cells as they were written. `top` is the index of its header, or -1 if it has none."""

    path: Path
    schema: Schema
    lines: list[list[str]]
    top: int
    delimiter: str

    @classmethod
    def read(cls, path: Path, schema: Schema) -> Grid:
        text = _text_of(path)
        for delimiter in ",;\t|":
            try:
                lines = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"{path}: is not a readable table: {error}") from error
            if (top := _header_among(lines, schema)) is not None:
                grid = cls(path, schema, lines, top, delimiter)
                if twice := [name for name in schema.columns if grid.names.count(name) > 1]:
                    raise InputError(f"{path}: has two columns for {twice[0]}")
                return grid
        raise NoHeaderError(f"{path}: has no header row with the columns {', '.join(schema.columns[:5])}")

    @cached_property
    def names(self) -> list[str]:
        if self.top < 0:
            return list(self.schema.columns[: self.schema.needed])
        return [self.schema.column(cell) for cell in self.lines[self.top]]

    @property
    def numbers(self) -> range:
        """Of the rows under the header, as a spreadsheet shows them."""
        return range(self.top + 2, len(self.lines) + 1)

    def with_columns(self, names: Sequence[str]) -> Grid:
        """Those that it lacks are added at the end."""
        header = [*self.lines[self.top], *(name for name in names if name not in self.names)]
        return replace(self, lines=[*self.lines[: self.top], header, *self.lines[self.top + 1 :]])

    def decimal_mark(self, rows: Iterable[Row]) -> str | None:
        return _decimal_mark((cell for row in rows for cell in row.values()), self.delimiter)

    def row(self, number: int) -> Row | None:
        """None for an empty row, a remark, or the header again."""
        schema = self.schema
        line = self.lines[number - 1]
        cells = [_clean(cell) for cell in line]
        row = {name: cell for name, cell in zip(self.names, cells, strict=False) if name in schema.columns and cell}
        is_remark = len(row) == 1 and (schema.columns[0] not in row or len(line) == 1)
        is_whole = schema.numeric and len(row) >= schema.needed
        if row and (schema.columns[0] not in row or schema.numeric):  # units under the header, or sums at the foot
            is_remark |= not re.search(r"\d", "".join(row.values())) or _is_a_sum(cells[0], is_whole)
        if (
            not row
            or is_remark
            or (cells[0].startswith("#") and "start" not in row and not (schema.numeric and is_number(cells[-1])))
            or [schema.column(cell) for cell in line] == self.names
        ):
            return None
        if any(cells[len(self.names) :]) or any("\n" in cell for cell in row.values()):
            raise InputError(
                f"{self.path}: row {number} does not fit the header; look for a stray quote or a decimal comma"
            )
        return row


def table_rows(path: Path, schema: Schema = LABELS) -> tuple[list[tuple[int, Row]], str | None]:
    """Each row with its number as a spreadsheet shows it, and the decimal mark if the table makes it clear."""
    if path.suffix.lower() == ".jsonl":
        return list(_json_rows(path, _text_of(path), schema)), "."
    grid = Grid.read(path, schema)
    rows = [(number, row) for number in grid.numbers if (row := grid.row(number))]
    decimal = grid.decimal_mark(row for _, row in rows)
    if schema.numeric:
        heading = _heading(grid.lines[max(grid.top, 0) : grid.top + 2], grid.names.index(schema.columns[0]))
        rows = [(number, row | {heading_of(schema.columns[0]): heading}) for number, row in rows]
    return rows, decimal


def _text_of(path: Path) -> str:
    try:
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path}: is a workbook; save the sheet as CSV UTF-8")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_BYTES // 2**20} MiB for a table")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from error
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: row {row} is not UTF-8 text; save the table as CSV UTF-8") from error


def _header_among(lines: list[list[str]], schema: Schema) -> int | None:
    """Its index, or -1 for a numeric table that goes without one."""
    first = lines[0] if lines else []
    if schema.numeric and len(first) == schema.needed and all(is_number(_clean(cell)) for cell in first):
        return -1
    for top, line in enumerate(lines[:TITLE_ROWS]):
        names = {schema.column(cell) for cell in line}
        if schema.columns[0] in names and len(names.intersection(schema.columns)) >= schema.needed:
            return top
    return None


def heading_of(column: str) -> str:
    """The key under which a row has a column's heading."""
    return f"{column} heading"


def _heading(lines: list[list[str]], column: int) -> str:
    """With the cell under it first, which may be its unit."""
    return " ".join(line[column] for line in reversed(lines) if column < len(line))


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFC", re.sub("[\ufeff\u200b\x1a]", "", cell)).strip()
    if cell.startswith("'") and cell[1:].startswith((*FORMULA_STARTS, *"0123456789")):
        cell = cell[1:]
    return "" if cell.lower() in BLANKS else cell


def _is_a_sum(first_cell: str, is_whole: bool) -> bool:
    """A whole row may well be of a place called "Summit" or "Total station"."""
    return bool(re.match(r"(totals?|sum)\W*$" if is_whole else "total|sum", first_cell.lower()))


def _json_rows(path: Path, text: str, schema: Schema) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                yield (
                    number,
                    {
                        schema.column(name): str(value).strip()
                        for name, value in json.loads(line).items()
                        if value not in (None, "")
                    },
                )
            except ValueError, AttributeError:
                raise InputError(f"{path}: row {number} is not a JSON object") from None


def _digits(cell: str) -> str | None:
    cell = unicodedata.normalize("NFKC", cell)
    match = NUMBER.fullmatch(re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|\s(?=[ms]$)", "", cell).replace("\u2212", "-"))
    return match[1] if match else None


def _decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """1,200 or 1.200 could be either; a cell like 12,5 or 1,200.5 settles it."""
    marks = set()
    for digits in filter(None, map(_digits, cells)):
        found = re.findall("[.,]", digits)
        if found and found.count(found[-1]) == 1 and not GROUPED.fullmatch(digits):
            marks.add(found[-1])
    return marks.pop() if len(marks) == 1 else "." if delimiter == "," and not marks else None


def is_number(cell: str) -> bool:
    return _digits(cell) is not None


def number(cell: str, decimal: str | None) -> float:
    digits = _digits(cell)
    if digits is None:
        raise ValueError(f"{cell!r} is not a number")
    if GROUPED.fullmatch(digits) and decimal is None:
        raise ValueError(
            f"{cell!r} could be a decimal or have a thousands mark; write it without the mark or with fewer decimals"
        )
    marks = re.findall("[.,]", digits)
    mark = decimal if GROUPED.fullmatch(digits) else marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    whole, _, fraction = digits.rpartition(mark) if mark and mark in digits else (digits, "", "")
    if not re.fullmatch(r"[+-]?(\d*|\d{1,3}([.,]\d{3})+)(e[+-]?\d+)?", whole, re.IGNORECASE):
        raise ValueError(f"{cell!r} is not a number")
    return float(re.sub("[.,]", "", whole) + (f".{fraction}" if fraction else ""))


def instant(cell: str, day: datetime) -> datetime:
    """A date and time, with or without a zone. A time alone is on the date of `day`."""
    if not re.search(r"\d:\d\d:\d\d|\d{8}T\d{6}", cell, re.IGNORECASE):
        raise ValueError(f"{cell!r} is neither seconds nor a time with seconds, such as 2026-03-14T09:01:10Z")
    text = re.sub(r"(?:UTC|GMT)\s*(?=[+-])", "", cell.upper())  # dateutil would turn the sign of UTC+1 round
    year_first = bool(re.match(r"\d{4}", text))
    try:
        with warnings.catch_warnings(action="error"):  # of a zone that it does not know, dateutil only warns
            midnight = datetime.combine(day.date(), datetime.min.time())
            readings = {
                parser.parse(text, default=midnight, dayfirst=first and not year_first) for first in (False, True)
            }
    except ValueError, OverflowError, Warning:
        raise ValueError(f"{cell!r} is not a time such as 2026-03-14T09:01:10Z or 2026-03-14 10:01:10+01:00") from None
    if len(readings) > 1:
        raise ValueError(f"in {cell!r} the day and the month could be swapped; write it as 2026-03-14 09:01:10")
    return readings.pop()
