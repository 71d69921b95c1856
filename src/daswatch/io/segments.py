"""Files as a fibre's timeline takes them: each with its own timestamp, neither joined nor trimmed beforehand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from daswatch.errors import InputError
from daswatch.io.clock_steps import ClockSteps, Written
from daswatch.io.pieces import Piece, Source, find_pieces, natural
from daswatch.io.quantities import Converter
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import Gap, ReadReport
from daswatch.io.recordings import Recording, repeated_samples
from daswatch.io.timeline import JITTER_S, MOST_RUNS, Placement, Run, Segment, Timeline
from daswatch.types import Block, Layout


def pieces_in_order(source: Source, read_options: ReadOptions, read_report: ReadReport) -> list[Piece]:
    """Raises if there are none. They are in time order, but for steps of the clock, and then by their names."""
    pieces = find_pieces(source, read_options, read_report)
    if not pieces:
        read_report.raise_problems()
    files = [Written(piece, piece.path.stat().st_mtime if piece.path else 0) for piece in pieces]
    steps = dict(zip(pieces, ClockSteps().count(files), strict=True))
    pieces.sort(
        key=lambda piece: (steps[piece], piece.start, -round(piece.samples / piece.layout.rate_hz), natural(piece.name))
    )
    ends: dict[Layout, datetime] = {}
    for k, piece in enumerate(pieces):
        pieces[k] = piece = replace(piece, start=snapped(piece, ends.get(piece.layout)))
        ends[piece.layout] = piece.end
    return pieces


def snapped(piece: Piece, due: datetime | None) -> datetime:
    """A time that is too coarse to tell otherwise, as in a name, is taken to follow on."""
    follows = due is not None and abs((piece.start - due).total_seconds()) < piece.header.clock_s - 1e-6
    return due if due and follows else piece.start


def with_their_neighbours(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, tuple[Layout, ...]]]:
    """Each piece, with the layouts of all the stretches in its file."""
    layouts: dict[str, dict[Layout, None]] = defaultdict(dict)
    for piece in pieces:
        layouts[piece.name][piece.layout] = None
    for piece in pieces:
        yield piece, tuple(layouts[piece.name])


def segment_of(piece: Piece, beside: tuple[Layout, ...], block: Block | None = None) -> Segment:
    """For a whole piece, or for one block of it."""
    stamp = block.start if block else piece.start
    samples = len(block.samples) if block else piece.samples
    file_s = piece.samples / piece.layout.rate_hz
    return Segment(piece.layout, stamp, samples, "file", piece.name, file_s, beside, is_first=stamp == piece.start)


class PieceReader:
    """Reads pieces one by one. A converter goes on from the piece that ended where the next starts."""

    def __init__(self, read_report: ReadReport) -> None:
        self.read_report = read_report
        self.ends: list[tuple[Layout, datetime, Converter]] = []

    def blocks(self, piece: Piece) -> Iterator[Block]:
        converter = piece.converter(None)
        for k, (layout, end, last) in enumerate(self.ends):
            if layout.matches(piece.layout) and abs((piece.start - end).total_seconds()) <= JITTER_S:
                piece = replace(piece, follows=True)
                converter = piece.converter(last)
                del self.ends[k]
                break
        self.ends = [*self.ends[-MOST_RUNS:], (piece.layout, piece.end, converter)]
        yield from Recording([replace(piece, follows=True)], self.read_report).blocks(converter=converter)


@dataclass(frozen=True)
class Plan:
    """Where a fibre's timeline puts some files.

    Attributes:
        steps: Each piece, trimmed and timed as it was placed, in the order in which a monitor would read them.
        recordings: The same pieces, by their run.
    """

    steps: list[tuple[Placement, Piece]]
    recordings: dict[int, Recording]


def plan_runs(source: Source, read_options: ReadOptions, read_report: ReadReport) -> Plan:
    timeline = Timeline()
    plan = Plan([], {})
    for piece, beside in with_their_neighbours(pieces_in_order(source, read_options, read_report)):

        def repeats(run: Run, piece: Piece = piece) -> int:
            try:
                return repeated_samples(
                    plan.recordings[run.number], replace(piece, start=piece.start + (run.due - run.stamp_due))
                )
            except InputError:  # it is reported when it is read
                return 0

        placement = timeline.place(segment_of(piece, beside), repeats)
        recording = plan.recordings.setdefault(placement.run, Recording([], read_report))
        if placement.skip >= piece.samples:
            recording.duplicates.append(piece)
            read_report.notes.append(f"{piece.name}: is a duplicate, and is used once")
            continue
        if placement.gap:
            read_report.add_gap(Gap(*placement.gap, plan.steps[-1][1].name))
        follows = bool(recording.pieces) and (placement.start - recording.end).total_seconds() <= JITTER_S
        recording.pieces.append(replace(piece, skip=placement.skip, start=placement.start, follows=follows))
        plan.steps.append((placement, recording.pieces[-1]))
    return plan
