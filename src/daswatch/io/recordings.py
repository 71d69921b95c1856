"""Putting pieces in order and joining them into recordings, so that each sample is used once."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from daswatch.errors import InputError, UsageError
from daswatch.io.pieces import Piece, Source, find_pieces
from daswatch.io.quantities import Converter
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import Gap, ReadReport
from daswatch.types import Block, Layout, slip_samples

BLOCK_BYTES = 24 * 2**20
MAX_GRAIN_BYTES = 2**30
MAX_BLOCK_S = 60.0
MAX_CLOCK_STEP_S = 2.0  # a longer overlap of unlike samples is no fault of the clock, but another recording
UNRELATED_S = 86_400.0  # another layout so much later is another survey, and no gap in this one
MAX_GAP_S = 300.0  # after a longer gap, the background is learnt afresh


@dataclass(frozen=True, eq=False)
class Recording:
    """Pieces of one layout, in time order and without overlap."""

    pieces: list[Piece]
    read_report: ReadReport
    duplicates: list[Piece] = field(default_factory=list)

    @property
    def layout(self) -> Layout:
        return self.pieces[0].layout

    @property
    def start(self) -> datetime:
        return self.pieces[0].start

    @property
    def end(self) -> datetime:
        return self.pieces[-1].end

    @property
    def samples(self) -> int:
        return sum(piece.samples for piece in self.pieces)

    @property
    def duration_s(self) -> float:
        """Without the gaps."""
        return self.samples / self.layout.rate_hz

    @property
    def gaps(self) -> list[Gap]:
        return [Gap(one.end, two.start, one.name) for one, two in pairwise(self.pieces) if not two.follows]

    @property
    def name(self) -> str:
        first = self.pieces[0].name
        last = self.pieces[-1].name
        if first != last and self.pieces[0].folder == self.pieces[-1].folder:
            return f"{first} to {Path(last).name}"
        return first if first == last else f"{first} to {last}"

    def piece_at(self, time: datetime) -> Piece:
        return self.pieces[max(0, bisect_right(self.pieces, time, key=lambda piece: piece.start) - 1)]

    def between(self, start: datetime, end: datetime) -> Recording:
        """The samples from one time to another, which may be none."""
        first, stop = (bisect_right(self.pieces, time, key=lambda piece: piece.start) for time in (start, end))
        parts = (piece.between(start, end) for piece in self.pieces[max(0, first - 1) : stop])
        return Recording([part for part in parts if part], self.read_report)

    def blocks(self, whole_pieces: bool = False, converter: Converter | None = None) -> Generator[Block]:
        """Strain rate, a slice at a time. A piece that turns out to be damaged goes into the read report."""
        for piece in self.pieces:
            converter = piece.converter(converter)
            edges = [*range(0, piece.samples, piece.samples if whole_pieces else _slice_length(piece)), piece.samples]
            used = 0
            try:
                for samples in piece.slices(pairwise(edges)):
                    yield Block.of(converter(samples), piece.layout, piece.time_of(used), piece.bad_channels)
                    used += len(samples)
            except InputError as error:
                if used:
                    used_s = used / piece.layout.rate_hz
                    whole_s = piece.samples / piece.layout.rate_hz
                    error = type(error)(f"{error}; only {used_s:g} s of {whole_s:g} s were used")
                self.read_report.problems.append(error)
                converter = None


def _slice_length(piece: Piece) -> int:
    header = piece.header
    row_bytes = header.channels * header.dtype.itemsize
    length = max(1, int(min(BLOCK_BYTES // row_bytes, MAX_BLOCK_S * piece.layout.rate_hz)))
    if header.grain * row_bytes > MAX_GRAIN_BYTES:
        return MAX_GRAIN_BYTES // row_bytes
    return max(1, length // header.grain) * header.grain


class Joiner:
    """Takes pieces in the order of their starts, and says how each goes on from those before."""

    def __init__(self, read_report: ReadReport) -> None:
        self.read_report = read_report
        self.recordings: list[Recording] = []
        self.open: list[Recording] = []  # a file may hold several stretches of fibre, so several run at once

    def add(self, piece: Piece) -> None:
        alike = [recording for recording in self.open if recording.layout.matches(piece.layout)]
        alike.sort(
            key=lambda recording: (recording.pieces[-1].folder != piece.folder, abs(recording.end - piece.start))
        )
        for recording in alike:
            if self._join(recording, piece):
                return
        ended = [recording for recording in self.open if _late_s(recording, piece) > -_slack_s(piece)]
        if ended and _slack_s(piece) < _late_s(ended[-1], piece) < (math.inf if alike else UNRELATED_S):
            self.read_report.add_gap(Gap(ended[-1].end, piece.start, ended[-1].pieces[-1].name))
        if self.open and not alike:
            self.read_report.notes.append(
                f"{piece.name}: starts a new recording: {piece.layout}, not {self.open[-1].layout}"
            )
        elif alike and alike[0] not in ended:
            self.read_report.notes.append(
                f"{piece.name}: has other samples for the same time as {alike[0].piece_at(piece.start).name}, "
                "so it is a recording of its own"
            )
        self.recordings.append(Recording([piece], self.read_report))
        self.open = [recording for recording in self.open if recording not in ended] + self.recordings[-1:]

    def _join(self, recording: Recording, piece: Piece) -> bool:
        last = recording.pieces[-1]
        late_s = _late_s(recording, piece)
        if late_s > MAX_GAP_S:
            return False
        slip = slip_samples(late_s, piece.layout.rate_hz)
        repeated = repeated_samples(recording, piece) if late_s * piece.layout.rate_hz < -0.5 else 0
        if not repeated and -slip > min(piece.samples / 2, MAX_CLOCK_STEP_S * piece.layout.rate_hz):
            return False
        if not repeated and (slip == -1 or (slip and abs(late_s) < piece.header.clock_s - 1e-6)):
            recording.pieces.append(replace(piece, start=last.end, follows=True))  # only its clock is off
            return True
        if slip > 0:
            self.read_report.add_gap(Gap(last.end, piece.start, last.name))
        skip = repeated or max(0, -slip)
        if skip >= piece.samples:
            recording.duplicates.append(piece)
            self.read_report.notes.append(
                f"{piece.name}: is a duplicate of {recording.piece_at(piece.start).name}, and is used once"
            )
        elif skip:
            how = (
                "the overlap is used once"
                if repeated
                else "its samples there differ and are left out; check the rate and the clock"
            )
            self.read_report.notes.append(
                f"{piece.name}: overlaps {last.name} by {skip / piece.layout.rate_hz:g} s; {how}"
            )
            recording.pieces.append(replace(piece, skip=skip, start=last.end, follows=True))
        else:
            recording.pieces.append(replace(piece, follows=slip == 0))
        return True


def _late_s(recording: Recording, piece: Piece) -> float:
    return (piece.start - recording.end).total_seconds()


def _slack_s(piece: Piece) -> float:
    return max(2 / piece.layout.rate_hz, piece.header.clock_s)


def repeated_samples(recording: Recording, piece: Piece) -> int:
    """How many samples ago the recording had the piece's first sample; 0 if it is not where the clocks say."""
    rate_hz = piece.layout.rate_hz
    reach = min(round(_slack_s(piece) * rate_hz) + 1, 2000)
    first_row = next(piece.slices([(0, 1)]))[0, :64]
    for older in (recording.piece_at(piece.start), recording.piece_at(piece.time_of(reach))):
        expected = round((piece.start - older.start).total_seconds() * rate_hz)
        first = max(-older.skip, expected - reach)
        stop = min(older.samples, expected + reach + 1)
        if first >= stop:
            continue
        try:
            rows = next(older.slices([(first, stop)]))[:, :64]
        except InputError:  # it is reported when its turn comes
            continue
        same = first + np.flatnonzero(np.isclose(rows, first_row, rtol=1e-6, atol=0, equal_nan=True).all(axis=1))
        if len(same):
            nearest = int(same[np.abs(same - expected).argmin()])
            return round((recording.end - older.end).total_seconds() * rate_hz) + older.samples - nearest
    return 0


def open_recordings(source: Source, read_options: ReadOptions, read_report: ReadReport) -> list[Recording]:
    """The recordings in `source`, in time order. Raises if none of it can be used."""
    joiner = Joiner(read_report)
    for piece in sorted(
        find_pieces(source, read_options, read_report), key=lambda piece: (piece.start, -piece.samples)
    ):
        try:
            joiner.add(piece)
        except InputError as error:
            read_report.problems.append(error)
    if not joiner.recordings:
        read_report.raise_problems()
    return joiner.recordings


def check_not_input(outputs: Iterable[Path | None], recordings: list[Recording]) -> None:
    """A slip of the hand must not write results over a recording."""
    for output in outputs:
        if output and output.exists():
            pieces = (piece for recording in recordings for piece in recording.pieces + recording.duplicates)
            if any(piece.path and output.samefile(piece.path) for piece in pieces):
                raise UsageError(f"{output}: is one of the recordings; choose another name for the results")
