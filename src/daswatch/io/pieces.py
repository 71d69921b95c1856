"""From whatever the user hands over to pieces: arrays whose place in time and along the fibre is known."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.errors import InputError, MissingOptionError, NotARecordingError, UsageError
from daswatch.io.channel_files import side_by_side
from daswatch.io.formats import decoding, is_zarr, read_headers
from daswatch.io.header import Header, Spans
from daswatch.io.quantities import Converter, Quantity
from daswatch.io.read_options import ReadOptions, roll_over_midnight
from daswatch.io.read_report import Gap, ReadReport
from daswatch.io.repeated_hour import RepeatedHour
from daswatch.types import EPOCH, UNDATED, Block, Layout, iso

# A path to a file or a folder, a Block, an array, a DASCore patch or spool, or a list of any of these.
Source = Any

NOTES = re.compile(
    r"(\..*|~\$.*|.*~|_dascore_index.*|thumbs\.db|__macosx|(readme|licen[sc]e|notes?|log|(md5|sha\d+)sums?)|"
    r".*\.(txt|md|rst|log|json|jsonl|geojson|toml|ya?ml|xml|ini|cfg|html?|pdf|docx?|odt|xlsx?|ods|png|jpe?g|svg|"
    r"py|m|ipynb|sh|md5|sha\d+|tdms_index|safetensors|db))",
    re.IGNORECASE,
)
LAYOUT_FACTS = {
    "rate_hz": ("sample rate", "Hz"),
    "spacing_m": ("channel spacing", "m"),
    "first_channel_m": ("first channel's position", "m"),
}


@dataclass(frozen=True, eq=False)
class Piece:
    """`path` is None for samples that are in memory. `skip` samples at its start belong to an earlier piece."""

    name: str
    path: Path | None
    header: Header
    layout: Layout
    start: datetime
    quantity: Quantity
    bad_channels: np.ndarray | None = None
    skip: int = 0
    follows: bool = False  # there is no gap before it
    second_pass: datetime | None = None  # its other possible start, while its name lies in the repeated autumn hour

    @property
    def samples(self) -> int:
        return self.header.samples - self.skip

    @property
    def folder(self) -> Path | None:
        return self.path and self.path.parent

    @property
    def end(self) -> datetime:
        return self.time_of(self.samples)

    @property
    def promised_end(self) -> datetime:
        """Where it would end, had its file not been cut short."""
        return self.time_of(self.samples + (self.header.lost_samples or 0))

    def time_of(self, sample: int) -> datetime:
        return self.start + timedelta(seconds=sample / self.layout.rate_hz)

    def between(self, start: datetime, end: datetime) -> Piece | None:
        first, stop = (
            min(max(round((time - self.start).total_seconds() * self.layout.rate_hz), 0), self.samples)
            for time in (start, end)
        )
        if first >= stop:
            return None
        header = replace(self.header, samples=self.skip + stop)
        return replace(self, header=header, skip=self.skip + first, start=self.time_of(first))

    def converter(self, last: Converter | None) -> Converter:
        """That of the piece before, if it can go on."""
        same = (
            last
            and last.quantity is self.quantity
            and (last.previous is None or len(last.previous) == self.layout.channels)
        )
        if last and same and self.follows:
            return last
        return Converter(self.quantity, self.layout.rate_hz, self.layout.spacing_m, self.header.unit)

    def slices(self, spans: Spans) -> Iterator[np.ndarray]:
        with decoding(self.name):
            yield from self.header.slices((first + self.skip, stop + self.skip) for first, stop in spans)


@dataclass(frozen=True)
class _Item:
    name: str
    headers: Callable[[], list[Header]]
    path: Path | None = None
    asked_for: bool = True  # by name, and not as part of a folder
    bad_channels: np.ndarray | None = None


def find_pieces(
    source: Source, read_options: ReadOptions, read_report: ReadReport, hour: RepeatedHour | None = None
) -> list[Piece]:
    """What cannot be used goes into the read report. `hour` knows the files that came before these."""
    pieces: list[Piece] = []
    items = list(_items(source, read_options))
    for item in items:
        try:
            with decoding(item.name):
                headers = item.headers()
                if not headers:
                    raise InputError("holds no samples")
                first_s = headers[0].elapsed_s or 0
                pieces += [_settle(item, header, first_s, read_options, read_report) for header in headers]
        except InputError as error:
            if item.asked_for or not isinstance(error, NotARecordingError):
                read_report.problems.append(error)
    if not pieces and not read_report.problems:
        raise InputError(
            f"{source}: holds no recordings" if isinstance(source, str | Path) else "no recordings were found"
        )
    pieces = _in_their_pass(side_by_side(pieces, read_report), hour or RepeatedHour(), read_report)
    pieces = _date(pieces, read_options, read_report)
    for piece in pieces:
        if piece.header.lost_samples is not None:
            read_report.add_gap(Gap(piece.end, piece.promised_end, piece.name, is_cut=True))
    return pieces


def _items(source: Source, read_options: ReadOptions) -> Iterator[_Item]:
    dascore = sys.modules.get("dascore")  # if it is not loaded, the source is none of its objects
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists():
            raise MissingOptionError(f"{path}: no such file or folder")
        for file in files_in(path):
            yield _Item(str(file), partial(_file_headers, file, read_options), file, asked_for=file is path)
    elif isinstance(source, Block):
        yield _Item("block", partial(_block_headers, source), bad_channels=source.bad_channels)
    elif isinstance(source, np.ndarray):
        from daswatch.io.formats.arrays import memory_headers

        yield _Item("array", partial(memory_headers, source, read_options))
    elif dascore and isinstance(source, dascore.Patch | dascore.BaseSpool):
        from daswatch.io.formats.dasdae import patch_headers

        patches = [source] if isinstance(source, dascore.Patch) else source
        for k in range(len(patches)):
            yield _Item(f"patch {k}", partial(patch_headers, partial(patches.__getitem__, k), read_options))
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        for part in source:
            yield from _items(part, read_options)
    else:
        raise UsageError(
            f"cannot read a {type(source).__name__}; give a path, a Block, a DASCore patch or a list of them"
        )


def natural(name: str) -> list[Any]:
    """A key that puts part2 before part10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def files_in(path: Path) -> Iterable[Path]:
    """The file itself, or those of a folder. A Zarr store counts as a file."""
    return walk(path) if path.is_dir() and not is_zarr(path) else [path]


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Files in natural order, and those of the folders within."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    with decoding(str(folder)):
        names = [path.name for path in folder.iterdir()]
    for name in sorted(names, key=natural):
        path = folder / name
        if path.is_dir() and not is_zarr(path):
            if not name.startswith((".", "__")) and path.resolve() not in seen:
                yield from walk(path, seen)
        elif not NOTES.fullmatch(name):
            yield path


def _file_headers(path: Path, read_options: ReadOptions) -> list[Header]:
    if not path.is_file() and not is_zarr(path):
        raise InputError("is not a regular file")
    return read_headers(path, read_options)


def _block_headers(block: Block) -> list[Header]:
    from daswatch.io.formats.arrays import memory_headers

    (header,) = memory_headers(block.samples, ReadOptions(axes="time,channel"))
    facts: dict[str, Any] = asdict(block.layout) | {"start": None if block.start is UNDATED else block.start}
    return [replace(header, **facts, quantity=Quantity.RATE.value)]


def _settle(item: _Item, header: Header, first_s: float, read_options: ReadOptions, read_report: ReadReport) -> Piece:
    """Fill in what the header lacks. A piece with no time yet starts at `UNDATED`.

    `first_s` is where its file begins, on a time axis that has no date.
    """
    quantity = Quantity.of(header.quantity, header.unit)
    layout = _layout(header, quantity, read_options, read_report)
    start = UNDATED
    second_pass = None
    if header.start is not None:
        start = read_options.in_utc(header.start)
        if header.start.tzinfo is None and read_options.timezone is None:
            read_report.assume("times are in UTC (else pass --timezone)")
        if read_options.start or read_options.name_time:
            read_report.assume("files that state their own time keep it, whatever --start or --name-time says")
    elif read_options.name_time and item.path:
        named = read_options.time_in_name(item.name)
        start, second_pass = read_options.both_passes(named) or (read_options.in_utc(named), None)
        later = timedelta(seconds=(header.elapsed_s or 0) - first_s)
        start += later
        second_pass = second_pass and second_pass + later
        if not later:
            header = replace(header, clock_s=read_options.name_clock_s)
    for assumption in header.assumed:
        read_report.assume(assumption)
    if header.first_channel_m is None and read_options.first_channel_m is None:
        read_report.assume("the first channel is at 0 m (else pass --first-channel)")
    if quantity is not Quantity.RATE:
        read_report.assume(f"the samples are {quantity.value}, as the file says, and are converted to strain rate")
    return Piece(item.name, item.path, header, layout, start, quantity, item.bad_channels, second_pass=second_pass)


def _layout(header: Header, quantity: Quantity, read_options: ReadOptions, read_report: ReadReport) -> Layout:
    """What the file states goes before an option, and an option that is overruled is reported."""
    values = {}
    for name, (what, unit) in LAYOUT_FACTS.items():
        own = getattr(header, name)
        given = getattr(read_options, name)
        if own is not None and given is not None and not math.isclose(own, given, rel_tol=1e-3, abs_tol=1e-3):
            flag = read_options.flags()[name].name
            read_report.assume(f"the {what} is {own:g} {unit}, as the file says, and not the {given:g} of {flag}")
        values[name] = given if own is None else own
    if missing := [name for name in ("rate_hz", "spacing_m") if values[name] is None]:
        whats = " and ".join(LAYOUT_FACTS[name][0] for name in missing)
        raise MissingOptionError(
            f"{whats} unknown; pass {' and '.join(read_options.flags()[name].name for name in missing)}"
        )
    unit = quantity.unit_as_a_rate(header.unit)
    first_m = values["first_channel_m"] or 0.0
    return Layout(values["rate_hz"], values["spacing_m"], header.channels, first_m, header.gauge_m, unit)


def _in_their_pass(pieces: list[Piece], hour: RepeatedHour, read_report: ReadReport) -> list[Piece]:
    """Settle the names that lie in the repeated hour, in the order in which their files were written."""
    for piece in pieces:
        if piece.second_pass is None:
            hour.note(piece.start, piece.end)
    doubtful = [piece for piece in pieces if piece.second_pass]
    written_s = {piece: piece.path.stat().st_mtime if piece.path else 0 for piece in doubtful}
    doubtful.sort(key=lambda piece: (written_s[piece], natural(piece.name)))
    hour.expect([(piece.start, piece.end) for piece in doubtful])
    settled = [piece for piece in pieces if piece.second_pass is None]
    for piece in doubtful:
        if start := hour.choose(
            piece.start, piece.second_pass or piece.start, piece.end - piece.start, written_s[piece]
        ):
            settled.append(replace(piece, start=start, second_pass=None))
        else:
            cause = "its time is ambiguous, since the clocks go back then and no other file says which hour it is in"
            read_report.problems.append(InputError(f"{piece.name}: {cause}; give the offset instead, such as +01:00"))
    return settled


def _date(pieces: list[Piece], read_options: ReadOptions, read_report: ReadReport) -> list[Piece]:
    """Finish the times that came from names, and put pieces that have none end to end."""
    named = [k for k, piece in enumerate(pieces) if piece.header.start is None and piece.start is not UNDATED]
    undated = [k for k, piece in enumerate(pieces) if piece.start is UNDATED]
    given = read_options.local_start
    if read_options.timezone is None and (
        (named and "%z" not in (read_options.name_time or "")) or (undated and given and not given.tzinfo)
    ):
        read_report.assume("times are in UTC (else pass --timezone)")
    if named and not read_options.names_have_dates:
        if given is None:
            read_report.assume("the date is 1970-01-01 (else pass --start)")
        for k, start in zip(named, roll_over_midnight([pieces[k].start for k in named]), strict=True):
            pieces[k] = replace(pieces[k], start=start)
    start = read_options.in_utc(given) if given else EPOCH
    previous = None
    if undated and given is None:
        read_report.assume(f"the first sample is at {iso(start)} (else pass --start or --name-time)")
    for k in undated:
        if previous:
            start = start_after(previous, pieces[k], read_report)
        previous = pieces[k] = replace(pieces[k], start=start)
    return pieces


def start_after(previous: Piece, piece: Piece, read_report: ReadReport) -> datetime:
    """Of a piece that has no date. Its time axis may go on from that of the one before, and so show a gap."""
    is_same_file = previous.path is not None and previous.path == piece.path
    before_s = previous.header.elapsed_s
    if before_s is not None and piece.header.elapsed_s is not None:
        later_s = piece.header.elapsed_s - before_s
        if is_same_file or (later_s > 0 and previous.folder == piece.folder):
            return previous.start + timedelta(seconds=later_s)
    if is_same_file:  # another stretch of the fibre
        return previous.start
    read_report.assume("files without times follow one another, in the order of their names, with no gaps")
    return previous.promised_end
