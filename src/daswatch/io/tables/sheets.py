"""From a file to lines of cells, whether it is text or a workbook."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import charset_normalizer

from daswatch.errors import InputError

MAX_BYTES = 256 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# What spreadsheets and editors save; the first that fits is taken. By its look, a short table could be in anything.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
DELIMITERS = "\t;|,"  # a comma comes last, since it may be a decimal mark
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014"}
INVISIBLE = re.compile("[\0\ufeff\u200b\x1a]|\x1b\\[[0-9;]*m")  # the last are a terminal's colours
LINES_JUDGED = 40


@dataclass(frozen=True)
class Sheet:
    """Cells as they were written. A sheet of a workbook has a `name`."""

    lines: list[list[str]]
    delimiter: str = ","
    name: str = ""


def decoded(data: bytes) -> str:
    """Bytes as text, without any byte-order mark."""
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return str(min(readings, key=lambda reading: ENCODINGS.index(reading.encoding)))


def read_text(path: Path) -> str:
    """With every kind of line end as a newline."""
    return io.StringIO(decoded(_bytes_of(path)), newline=None).read()


def _bytes_of(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_BYTES // 2**20} MiB for a table")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from error


def sheets_of(path: Path) -> Iterator[Sheet]:
    """Each sheet of a workbook, or a text split by each delimiter that it may have, the likeliest first."""
    if path.suffix.lower() in WORKBOOKS:
        yield from _workbook_sheets(path)
        return
    text = read_text(path)
    for delimiter in delimiters_of(text.split("\n", LINES_JUDGED)[:LINES_JUDGED]) or ",":
        try:
            yield Sheet(split(text, delimiter), delimiter)
        except csv.Error as error:
            raise InputError(f"{path}: is not a readable table: {error}") from error


def delimiters_of(lines: Sequence[str]) -> str:
    """Those that some of the lines have outside quotes, the commonest first."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {delimiter: sum(delimiter in line for line in bare) for delimiter in DELIMITERS}
    return "".join(sorted(filter(counts.get, DELIMITERS), key=lambda delimiter: -counts[delimiter]))


def split(text: str, delimiter: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))


def _workbook_sheets(path: Path) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_bytes_of(path)))
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield Sheet([[_as_written(value) for value in row] for row in rows], name=name)
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from error


def _as_written(value: object) -> str:
    """A workbook's cell, as text that can be read in only one way."""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return f"{text}0" if re.search(r"\.\d{3}$", text) else text  # three digits could follow a thousands mark
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(value)


def clean(cell: str) -> str:
    """Without invisible characters, the apostrophe that keeps a cell text, or a word for nothing."""
    cell = unicodedata.normalize("NFC", INVISIBLE.sub("", cell)).strip()
    if cell.startswith("'") and cell[1:].startswith((*FORMULA_STARTS, *"0123456789")):
        cell = cell[1:]
    return "" if cell.lower() in BLANKS else cell


def is_a_sum(first_cell: str, is_whole: bool) -> bool:
    """Whether a row is a total at the foot. A whole row may well be of a place called "Summit" or "Total station"."""
    return bool(re.match(r"(totals?|sum)\W*$" if is_whole else "total|sum", first_cell.lower()))
