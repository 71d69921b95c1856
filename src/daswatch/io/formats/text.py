"""CSV recordings: a row for each sample, as people and spreadsheets save it.

A recording may be larger than memory. So its first lines say how it is laid out, and the rest is read in slices.
"""

from __future__ import annotations

import codecs
import io
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

import numpy as np

from daswatch.errors import InputError, NotARecordingError
from daswatch.files import Stamp, stamp_of
from daswatch.io.formats.arrays import whole_slices
from daswatch.io.formats.stamped import CLOCK, stamps_in_text, with_stamps
from daswatch.io.formats.variables import time_axis_of
from daswatch.io.header import Header, Slices, Spans, check_whole
from daswatch.io.read_options import ReadOptions
from daswatch.io.tables import numbers, sheets
from daswatch.io.tables.writing import delimited
from daswatch.io.time_axis import Stamps
from daswatch.io.time_zones import time_zone, zone_in_heading
from daswatch.io.units import SECONDS

MAX_LINE_BYTES = 2**28
PART_BYTES = 2**24  # of text that one thread parses at a time
LEAST_PART_ROWS = 1000  # pandas spends as long on starting a column as on about this many of its cells
MOST_THREADS = 4  # finding the rows is a third of the work, and is not shared
FILLING = b' \t\r\n,;|"\x1a'  # a line of these alone holds nothing
REMARK = re.compile(rb"#(?![A-Z/0]+[!?]|N/A)")  # a spreadsheet's errors begin so too
MOST_SPACER_ROWS = 3  # more rows of empty cells than this, in a run, are samples that are missing
DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
NOT_FINITE = re.compile(r"[+-]?(nan|inf(inity)?)", re.IGNORECASE)
TIME_HEADING = re.compile(r"t|t[ _(\[].*|(elapsed|time|date).*|(sec(ond)?s?|utc)\b.*", re.IGNORECASE)
COUNTER_HEADING = re.compile(r"index|#|n|samples?", re.IGNORECASE)
TABLES = {"a table of labels or events": {"class", "label"}, "a cable route": {"lat", "latitude", "easting", "y"}}


@dataclass(frozen=True)
class Dialect:
    """How a file is laid out. Columns count from 0.

    Attributes:
        skip: How many lines that hold something come before the samples.
        columns: Those that hold samples.
        width: How many cells a row has, empty ones included.
        time_column: The one that times or counts the rows, if any does. Its dates may be in a `date_column`.
    """

    delimiter: str
    decimal: str | None
    skip: int
    columns: list[int]
    width: int
    time_column: int | None = None
    time_heading: str = ""
    date_column: int | None = None
    assumed: tuple[str, ...] = ()

    def cells(self, line: bytes) -> list[str]:
        return _cells(line.decode(errors="replace"), self.delimiter)

    def time_in(self, line: bytes) -> str:
        """Most often it is the first cell, which can be had without splitting the line."""
        if self.time_column == 0 and self.date_column is None and self.delimiter != " " and not line.startswith(b'"'):
            return line[: line.find(self.delimiter.encode())].decode(errors="replace").strip()
        cells = self.cells(line)
        return " ".join(cells[k] for k in (self.date_column, self.time_column) if k is not None and k < len(cells))

    def stamps(self, times: list[str]) -> Stamps | None:
        """The heading of the times may give their unit or their zone."""
        words = re.findall(r"[^\W_]+", self.time_heading.lower())
        unit = next((word for word in words if word in SECONDS or word.removesuffix("s") in SECONDS), "")
        stamps = stamps_in_text(times, unit)
        if stamps and stamps.start and not stamps.start.tzinfo and (zone := zone_in_heading(self.time_heading)):
            return replace(stamps, start=stamps.start.replace(tzinfo=time_zone(zone)))
        return stamps


def headers(path: Path, read_options: ReadOptions) -> list[Header]:
    offsets = array("q")  # of each row of samples, and then of their end
    times = []
    with _opened(path) as file:
        dialect = _dialect([line for _, line in islice(_lines(file), sheets.LINES_JUDGED)])
        file.seek(0)
        blanks: list[int] = []
        for offset, line in islice(_lines(file, blanks), dialect.skip, None):
            if offsets and len(blanks) > MOST_SPACER_ROWS and dialect.time_column is None:
                offsets.extend(blanks)
            blanks.clear()
            offsets.append(offset)
            if dialect.time_column is not None:
                times.append(dialect.time_in(line))
    last = dialect.cells(line)
    is_cut = not line.endswith(b"\n") and not "".join(last[dialect.columns[-1] :]).strip("+-") and len(offsets) > 1
    has_a_sum = sheets.is_a_sum(last[0], is_whole=False) and len(offsets) > 1
    if not (is_cut or has_a_sum):
        offsets.append(offset + len(line))
    shape = (len(offsets) - 1, len(dialect.columns))
    slices: Slices = partial(_slices, path, dialect, offsets)
    axis, orientation = time_axis_of(shape, read_options)
    if axis:
        if is_cut:
            raise InputError("is truncated: its last channel is not whole")
        check_whole(8 * shape[0] * shape[1])
        slices = partial(whole_slices, partial(_everything, slices, shape[0]), axis)
    header = Header("CSV", shape[axis], shape[1 - axis], np.dtype(float), slices, lost_samples=1 if is_cut else None)
    header = header.assuming(*dialect.assumed, *orientation)
    if has_a_sum:
        header = header.assuming("the last row is a sum, and not a sample")
    if axis or read_options.vectors or not times:
        return [header]
    return with_stamps(header, dialect.stamps(times[: header.samples]), read_options)


def _opened(path: Path) -> IO[bytes]:
    """The file itself if its digits and line ends are those of ASCII, and otherwise such a copy in memory."""
    with path.open("rb") as file:
        start = file.readline(2**20)
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide or b"\r" in start.strip() or path.suffix.lower() in sheets.WORKBOOKS:
        return io.BytesIO(_as_ascii(path, stamp_of(path)))
    return path.open("rb")


@lru_cache(maxsize=1)
def _as_ascii(path: Path, stamp: Stamp) -> bytes:
    """`stamp` keeps a file that has changed from being taken from the cache."""
    if path.suffix.lower() not in sheets.WORKBOOKS:
        return sheets.read_text(path).encode()
    filled = [sheet for sheet in sheets.sheets_of(path) if sheet.lines]
    if len(filled) > 1:
        raise InputError("has several sheets; save the one with the samples as CSV")
    return "".join(delimited(filled[0].lines if filled else [])).encode()


def _lines(file: IO[bytes], blanks: list[int] | None = None) -> Iterator[tuple[int, bytes]]:
    """The lines that hold something, each with its offset. Those of rows of empty cells are added to `blanks`."""
    offset = file.tell()
    while line := file.readline(MAX_LINE_BYTES):
        text = line.removeprefix(codecs.BOM_UTF8)
        if not text.lstrip(FILLING):
            if blanks is not None and text.strip(b" \r\n\x1a"):
                blanks.append(offset)
        elif not REMARK.match(text):
            yield offset + len(line) - len(text), text
        offset += len(line)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for row in sheets.split(line.strip(" \r\n\x1a"), delimiter) for cell in row]


def _is_number(cell: str) -> bool:
    return numbers.is_number(cell) or bool(NOT_FINITE.fullmatch(cell))


def _dialect(head: list[bytes]) -> Dialect:
    lines = sheets.decoded(b"".join(head)).removesuffix("\n").split("\n")
    if not head or "\0" in lines[0]:
        raise InputError("is not text" if head else "holds no samples")
    delimiter = sheets.delimiters_of(lines[-2:])[:1] or " "
    rows = [_cells(line, delimiter) for line in lines]
    for what, headings in TABLES.items():
        if any(headings & {cell.lower() for cell in row} for row in rows):
            raise NotARecordingError(f"is {what}, not a recording")
    filled = [max((k + 1 for k, cell in enumerate(row) if cell), default=0) for row in rows]
    usual_cells = len(rows[-2:][0])
    width = max(own for own, row in zip(filled, rows, strict=True) if len(row) == usual_cells)
    rows = [(row + [""] * width)[:width] for row in rows]
    skip = next((k for k, row in enumerate(rows) if sum(map(_is_number, row)) >= max(width, 1) / 2), None)
    if skip is None:
        raise NotARecordingError("holds no rows of numbers")
    if len(rows) > skip + 1:  # the headings may be channel numbers or distances, after one for the time
        is_named = TIME_HEADING.fullmatch(rows[skip][0]) and not TIME_HEADING.fullmatch(rows[skip + 1][0])
        skip += bool(is_named or _counts(rows[skip][width > 3 :]))
    titles = [row for row in rows[max(0, skip - 2) : skip] if sum(map(bool, row)) > width / 2]
    body = [row for row in rows[skip:] if not sheets.is_a_sum(row[0], is_whole=False)]
    return _with_columns(Dialect(delimiter, None, skip, [], usual_cells), titles, list(zip(*body, strict=True)))


def _with_columns(dialect: Dialect, titles: list[list[str]], columns: list[tuple[str, ...]]) -> Dialect:
    """Tell the channels from the times, row numbers and notes. `titles` are the headings, and perhaps their units."""
    channels: list[int] = []
    others: list[int] = []
    clocks = []  # how surely each column that may time the rows does so, and its index
    date_column = None
    for k, cells in enumerate(columns):
        headings = [row[k] for row in titles]
        is_numeric = any(map(_is_number, cells))
        is_text = not is_numeric and any(sheets.clean(cell) and not cell.startswith("#") for cell in cells)
        is_named_time = any(map(TIME_HEADING.fullmatch, headings))
        counts = any(map(COUNTER_HEADING.fullmatch, headings)) or (
            k in (0, len(others), len(columns) - 1) and _counts(cells)
        )
        if len(columns) > 1 and (is_named_time or counts or is_text):
            others.append(k)
            if all(map(DATE.fullmatch, cells)):
                date_column = k
            elif is_numeric or all(map(CLOCK.search, cells)):
                clocks.append((2 if is_named_time or not is_numeric else int(not "".join(cells).isdigit()), k))
        elif any(cells) or any(headings) or not titles:  # a dead channel may be empty, but a margin has no heading
            channels.append(k)
    if not any(_is_number(cell) for k in channels for cell in columns[k]):
        raise NotARecordingError("holds no column of samples")
    time_column = max(clocks, key=lambda clock: clock[0])[1] if clocks else None
    return replace(
        dialect,
        decimal=numbers.decimal_mark_of_samples([cell for k in channels for cell in columns[k]], dialect.delimiter),
        columns=channels,
        time_column=time_column,
        time_heading="" if time_column is None else " ".join(row[time_column] for row in titles),
        date_column=date_column if time_column is not None and CLOCK.match(columns[time_column][0]) else None,
        assumed=tuple(f"column {k + 1} is time, a row number or text, and not a channel" for k in others[:3]),
    )


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells rise in even steps, as no measurement does."""
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return False
    return bool(len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def _slices(path: Path, dialect: Dialect, offsets: Sequence[int], spans: Spans) -> Iterator[np.ndarray]:
    """pandas parses without the interpreter's lock, so a long span is shared among threads."""
    part_rows = max(LEAST_PART_ROWS, PART_BYTES * len(offsets) // (offsets[-1] - offsets[0]))
    threads = min(os.process_cpu_count() or 1, MOST_THREADS)

    def parts(file: IO[bytes], first: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
        for start, end in pairwise([*range(first, stop, part_rows), stop]):
            file.seek(offsets[start])
            yield file.read(offsets[end] - offsets[start]), start, end

    with _opened(path) as file, ThreadPoolExecutor(threads) as pool:
        for span in spans:
            parsed = pool.map(lambda part: _parsed(dialect, offsets, *part), parts(file, *span), buffersize=threads)
            yield np.concatenate(list(parsed))


def _parsed(dialect: Dialect, offsets: Sequence[int], text: bytes, first: int, stop: int) -> np.ndarray:
    """The samples from `first` to `stop`, whose rows are `text`."""
    if dialect.decimal is None:  # the first rows held only whole numbers
        last_row = dialect.cells(text[offsets[stop - 1] - offsets[first] :].partition(b"\n")[0])
        cells = [cell for k, cell in enumerate(last_row) if k != dialect.time_column]
        dialect = replace(dialect, decimal=numbers.shown_decimal_mark(cells))
    samples = None if _may_have_a_long_row(text, stop - first, dialect) else _quickly(text, dialect)
    # A row that is too short shows as NaN in the last channel.
    if samples is None or len(samples) != stop - first or np.isnan(samples[:, -1]).any():
        ends = pairwise(offset - offsets[first] for offset in offsets[first : stop + 1])
        return _cell_by_cell([text[a:b].partition(b"\n")[0] for a, b in ends], dialect, first)
    return samples


def _may_have_a_long_row(text: bytes, rows: int, dialect: Dialect) -> bool:
    """pandas would drop the extra cell. Runs of spaces, and delimiters within quotes, cannot be counted so."""
    if dialect.delimiter == " " or b'"' in text:
        return False
    delimiters = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(dialect.delimiter))
    return bool(delimiters > rows * (dialect.width - 1))


def _quickly(text: bytes, dialect: Dialect) -> np.ndarray | None:
    """None unless every cell is a plain number."""
    import pandas

    try:
        return pandas.read_csv(
            io.BytesIO(text),
            sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
            header=None,
            usecols=dialect.columns,
            dtype=float,
            decimal=dialect.decimal or "_",
            skipinitialspace=True,
            encoding_errors="replace",
        ).to_numpy()
    except ValueError:
        return None


def _cell_by_cell(lines: list[bytes], dialect: Dialect, first: int) -> np.ndarray:
    """For rows that begin with sample `first`."""
    rows = [dialect.cells(line) for line in lines]
    decimal = dialect.decimal or numbers.decimal_mark_of_samples(
        [cell for row in rows for cell in row], dialect.delimiter
    )
    samples = np.empty((len(rows), len(dialect.columns)))
    for k, row in enumerate(rows):
        if len(row) <= dialect.columns[-1]:
            raise InputError(f"row {first + k + 1} of the samples has {len(row)} values, not {dialect.columns[-1] + 1}")
        if len(row) > dialect.width and _is_number(row[dialect.width]):
            raise InputError(f"row {first + k + 1} of the samples has {len(row)} values, not {dialect.width}")
        try:
            samples[k] = [_value(row[column], decimal) for column in dialect.columns]
        except ValueError as error:
            raise InputError(f"row {first + k + 1} of the samples: {error}") from None
    return samples


def _value(cell: str, decimal: str | None) -> float:
    if NOT_FINITE.fullmatch(cell):
        return float(cell)
    return numbers.number(cell, decimal) if (cell := sheets.clean(cell)) else np.nan


def _everything(slices: Slices, count: int) -> np.ndarray:
    return next(slices([(0, count)]))
