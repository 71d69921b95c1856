"""CSV: a row for each sample, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from daswatch.errors import InputError, NotARecordingError
from daswatch.io.formats.arrays import time_axis_of, whole_slices
from daswatch.io.header import Header, Slices, Spans, check_whole
from daswatch.io.hints import Hints

HEAD_LINES = 40
MARK_ROWS = 64  # the byte offset of every so many rows is kept
MAX_LINE_BYTES = 2**28
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
COUNTER = re.compile(r"(index|#|n|samples?|t|time.*|date.*|sec.*|t[ _(\[].*)", re.IGNORECASE)
TABLES = {"a table of labels or events": {"class", "label"}, "a cable route": {"lat", "latitude", "easting", "y"}}


@dataclass(frozen=True)
class Dialect:
    """`columns` are those that hold samples."""

    delimiter: str
    decimal: str
    columns: list[int]


def headers(path: Path, hints: Hints) -> list[Header]:
    with path.open("rb") as file:
        head = [line.decode("utf-8-sig", errors="replace") for line in islice(_lines(file), HEAD_LINES)]
        if not head:
            raise InputError("holds no samples")
        if any("\0" in line for line in head):
            raise InputError("is not UTF-8 text; save it as CSV UTF-8")
        if "\r" in head[0].strip():
            raise InputError("has old Macintosh line ends; save it as CSV UTF-8")
        delimiter = next((mark for mark in "\t;|," if mark in head[-1]), " ")
        rows = [
            [
                cell.strip()
                for cell in next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True))
            ]
            for line in head
        ]
        skip, columns, assumed = _find_samples(rows)
        decimal = "," if any("," in cell for row in rows[skip:] for cell in row) else "."
        file.seek(0)
        marks, count = [], 0
        for count, line in enumerate(islice(_lines(file), skip, None), start=1):
            if count % MARK_ROWS == 1:
                marks.append(file.tell() - len(line))
    shape = (count, len(columns))
    slices: Slices = partial(_slices, path, Dialect(delimiter, decimal, columns), marks)
    axis, orientation = time_axis_of(shape, hints)
    if axis:
        check_whole(8 * count * len(columns))
        slices = partial(whole_slices, partial(_everything, slices, count), axis)
    return [Header("CSV", shape[axis], shape[1 - axis], np.dtype(float), slices, assumed=assumed + orientation)]


def _lines(file: io.BufferedReader) -> Iterator[bytes]:
    """Lines that hold something."""
    while line := file.readline(MAX_LINE_BYTES):
        if line.strip(b' \t\r\n,;|"\x1a') and not line.startswith(b"#"):
            yield line


def _find_samples(rows: list[list[str]]) -> tuple[int, list[int], tuple[str, ...]]:
    """How many rows come before the samples, which columns hold them, and what that assumes."""
    for what, marks in TABLES.items():
        if any(marks & {cell.lower() for cell in row} for row in rows):
            raise NotARecordingError(f"is {what}, not a recording")
    width = max(max((k + 1 for k, cell in enumerate(row) if cell), default=0) for row in rows[-5:])
    rows = [(row + [""] * width)[:width] for row in rows]
    skip = next((k for k, row in enumerate(rows) if sum(map(bool, map(NUMBER.fullmatch, row))) >= width / 2), None)
    if skip is None:
        raise NotARecordingError("holds no rows of numbers")
    skip += len(rows) > skip + 1 and _counts(rows[skip][width > 3 :])  # channel numbers or distances
    names = rows[skip - 1] if skip and sum(map(bool, rows[skip - 1])) > width / 2 else ["?"] * width
    columns: list[int] = []
    left_out = []
    for k, cells in enumerate(zip(*rows[skip:], strict=True)):
        numbers, texts = sum(bool(NUMBER.fullmatch(cell)) for cell in cells), sum(map(bool, cells))
        if (texts and not numbers) or (
            width > 1 and (COUNTER.fullmatch(names[k]) or (k in (0, width - 1) and _counts(cells)))
        ):
            left_out.append(k + 1)
        elif columns or numbers:
            columns.append(k)
    if not columns:
        raise NotARecordingError("holds no column of samples")
    return skip, columns, tuple(f"column {k} is time, a row number or text, and not a channel" for k in left_out[:3])


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells rise in even steps, as no measurement does."""
    if len(cells) < 3 or not all(map(NUMBER.fullmatch, cells)):
        return False
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def _slices(path: Path, dialect: Dialect, marks: list[int], spans: Spans) -> Iterator[np.ndarray]:
    import pandas

    with path.open("rb") as file:
        for first, stop in spans:
            file.seek(marks[first // MARK_ROWS])
            lines = list(islice(_lines(file), first % MARK_ROWS, first % MARK_ROWS + stop - first))
            if dialect.delimiter != " ":
                widths, needed = [line.count(dialect.delimiter.encode()) + 1 for line in lines], dialect.columns[-1] + 1
                if widths[short := int(np.argmin(widths))] < needed:
                    raise InputError(f"row {first + short + 1} of the samples has {widths[short]} values, not {needed}")
            options: dict[str, object] = {
                "sep": r"\s+" if dialect.delimiter == " " else dialect.delimiter,
                "usecols": dialect.columns,
            }
            options |= {"header": None, "decimal": dialect.decimal, "skipinitialspace": True}
            try:
                yield pandas.read_csv(io.BytesIO(b"".join(lines)), dtype=float, **options).to_numpy()
            except ValueError as error:
                cells = pandas.read_csv(io.BytesIO(b"".join(lines)), dtype=str, **options).stack().dropna()
                (row, _), cell = next(
                    (one for one in cells.items() if not NUMBER.fullmatch(one[1].strip())), ((0, 0), "?")
                )
                raise InputError(
                    f"row {first + row + 1} of the samples has {cell!r}, which is not a plain number"
                ) from error


def _everything(slices: Slices, count: int) -> np.ndarray:
    return next(slices([(0, count)]))
