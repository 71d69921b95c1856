"""Reading a label table, and placing each row in the recording that it speaks of."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from daswatch.datasets.label_times import RowTimes, Span
from daswatch.errors import InputError
from daswatch.io.pieces import Piece
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport, shortened
from daswatch.io.recordings import Recording
from daswatch.io.tables import numbers
from daswatch.io.tables.grid import Row, Schema, Table, numbered_rows, read_table
from daswatch.io.units import METRES
from daswatch.types import BACKGROUND, FAULT_CLASSES, THREATS, VEHICLE, Label, iso

# How far a row may reach past the ends of its recording.
SLACK_S = 5.0
SLACK_M = 30.0
# What else each column may be called.
NAMES = {
    "class": ("label",),
    "file": ("filename", "file_name"),
    "start": ("start_s", "start_time"),
    "end": ("end_s", "end_time"),
    "position_m": ("position", "start_position", "start_position_m"),
    "end_position_m": ("end_position",),
    "width_m": ("width",),
    "date": (),
    "end_date": (),
    "duration": (),
    "timezone": (),
}
STAND_INS = {
    "start": ("begin", "begin_time", "time", "from_time"),
    "end": ("stop", "stop_time", "finish", "to_time"),
    "position_m": ("from_m", "start_m"),
    "end_position_m": ("to_m", "end_m"),
    "date": ("start_date",),
    "duration": ("duration_s",),
    "timezone": ("time_zone", "tz"),
}
LABELS = Schema(
    tuple(NAMES),
    aliases={alias: name for name, aliases in NAMES.items() for alias in aliases},
    stand_ins={alias: name for name, aliases in STAND_INS.items() for alias in aliases},
)
# How like a known class a name must be to count as a slip of the pen. "no digging" is a name of its own.
SLIP_IN_A_WORD = 0.86
SLIP_IN_WORDS = 0.94

Labels = dict[Recording, list[Label]]


@dataclass(frozen=True)
class Place:
    """Where a row may lie: a recording, or the `span` of it that one file holds."""

    recording: Recording
    span: Span


def read_labels(
    path: Path, recordings: Sequence[Recording], read_options: ReadOptions, read_report: ReadReport
) -> Labels:
    """The labels of each recording. Every row that cannot be placed is named in one error."""
    table = read_table(path, LABELS)
    reader = RowReader(table, recordings, read_options, read_report)
    labels: dict[Recording, dict[Label, None]] = {recording: {} for recording in recordings}
    faults = []
    of_the_fibre = []
    for number, row in table.rows.items():
        try:
            placed = reader.read(row)
        except (ValueError, OverflowError) as error:
            faults.append(f"{path}: row {number}: {error}")
            continue
        if not placed:
            of_the_fibre.append(number)
        for recording, label in placed:
            labels[recording][label] = None
    if faults:
        raise faults_in(table, faults)
    if not table.rows:
        raise InputError(f"{path}: has no labels under its header")
    read_report.notes += table.passed_over()
    if of_the_fibre:
        read_report.notes.append(f"{path}: passed over {numbered_rows(of_the_fibre)}, for a fault and not an event")
    return {
        recording: sorted(found, key=lambda label: (label.start, label.position_m, label.label))
        for recording, found in labels.items()
    }


def faults_in(table: Table, faults: list[str]) -> InputError:
    """What was passed over is named too, since a column that is not understood is often the cause."""
    return InputError("\n".join([*shortened(faults), *table.passed_over()]))


def _is_a_figure(cell: str) -> bool:
    return numbers.is_number(cell) or bool(re.search(r"\d:\d\d", cell) and not re.search(r"[^\W\d]{4}", cell))


def _key(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold()).parts


class RowReader:
    """Places the rows of one table among some recordings."""

    def __init__(
        self, table: Table, recordings: Sequence[Recording], read_options: ReadOptions, read_report: ReadReport
    ) -> None:
        self.table = table
        self.read_report = read_report
        self.times = RowTimes(table, read_options)
        self.folder = table.path.resolve().parent
        self.everywhere = [Place(recording, Span(recording.start, recording.end)) for recording in recordings]
        self.files: dict[str, dict[tuple[str, ...], list[tuple[Recording, Piece]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for recording in recordings:
            for piece in recording.pieces + recording.duplicates:
                if piece.path:
                    whole = piece.path.absolute()
                    for name in (whole, whole.with_suffix(""), whole.parent):
                        self.files[_key(name.name or "/")[0]][_key(str(name))].append((recording, piece))

    def read(self, row: Row) -> list[tuple[Recording, Label]]:
        """Nothing for a row of a fault, so that a table of alarms trains as it is."""
        name = class_name(row.get("class", ""))
        if name in FAULT_CLASSES:
            return []
        self._check_columns(name, row)
        places = self._find(row["file"]) if "file" in row else self.everywhere
        has_one_origin = len({place.span.start for place in places}) == 1
        if not has_one_origin and self.times.counts_seconds(row):
            raise ValueError("seconds count from the start of a file, so name the file")
        placed: list[tuple[Recording, Label]] = []
        spans: set[Span] = set()
        refusal = None
        for place in places:
            try:
                for span in self._spans(row, place, has_one_origin):
                    placed.append((place.recording, self._label(name, row, place.recording, span)))
                    spans.add(span)
            except LookupError as outside:
                refusal = refusal or outside
        if not placed:
            raise ValueError(str(refusal) if len(places) == 1 else f"lies outside every recording; {refusal}")
        if len(spans) > 1 and row.keys() & {"start", "date"}:
            one, other, *_ = sorted(iso(span.start, "seconds") for span in spans)
            raise ValueError(f"could begin at {one} or at {other}; write its date in full, as in 2026-03-14 09:01:10")
        are_at_once = max(label.start for _, label in placed) < min(label.end for _, label in placed)
        if name != BACKGROUND and len(placed) > 1 and are_at_once:
            raise ValueError("fits more than one recording; name its file")
        for assumption in (assumption for span in spans for assumption in span.assumed):
            self.read_report.assume(assumption)
        return placed

    def metres(self, cell: str, column: str = "position_m") -> float:
        """A position. Where no cell shows what a full stop means, 1.500 is refused if the fibre reaches 1500 m."""
        position_m = numbers.number(cell, self.table.decimal)
        is_doubtful = not self.table.is_decimal_shown and "." in cell and numbers.could_be_thousands(cell)
        ends_m = (place.recording.layout.last_channel_m + SLACK_M for place in self.everywhere)
        if is_doubtful and any(1000 * position_m <= end_m for end_m in ends_m):
            return numbers.number(cell, None)
        units = {} if cell.endswith("m") else self.table.units
        return position_m * METRES.get(units.get(column, units.get("position_m", "")).lower().removesuffix("s"), 1)

    def _check_columns(self, name: str, row: Row) -> None:
        has_end = bool(row.keys() & {"end", "duration"})
        lacks = {"start": "start" not in row, "end": not has_end, "position_m": "position_m" not in row}
        missing = [column for column, is_absent in lacks.items() if is_absent]
        if name != BACKGROUND and missing:
            raise ValueError(f"{name} needs {' and '.join(missing)}; only background may leave time and position empty")
        if ("start" in row) != has_end:
            raise ValueError("give both start and end, or neither")
        if "end_position_m" in row and "position_m" not in row:
            raise ValueError("has end_position_m, but no position_m")
        # Background with no extent covers everything, so its extent must not lie in a column that is passed over.
        absent = [column for column in missing if column not in self.table.headings]
        if absent and self._unread_figures:
            raise ValueError(f"has no {absent[0]}; if the column {self._unread_figures[0]!r} holds that, rename it")

    @cached_property
    def _unread_figures(self) -> list[str]:
        """The headings of the columns that are passed over, and hold numbers or times."""
        columns = self.table.other_columns.items()
        return [heading for heading, cells in columns if any(map(_is_a_figure, cells.values()))]

    def has_file(self, name: str) -> bool:
        """Whether the path of one of the recordings' files ends in `name`."""
        key = _key(name)
        return bool(key) and any(path[-len(key) :] == key for path in self.files.get(key[-1], ()))

    def _find(self, name: str) -> list[Place]:
        """The file whose path ends most like `name`, so that a table survives its folder being moved."""
        key = _key(name)
        beside = _key(str(self.folder / name))
        candidates = self.files.get(key[-1] if key else "", {})
        if not candidates:
            raise ValueError(f"the file {name!r} is not among the recordings")

        def likeness(path: tuple[str, ...]) -> tuple[int, bool]:
            return max(count for count in range(1, len(key) + 1) if path[-count:] == key[-count:]), path == beside

        best = max(map(likeness, candidates))
        matches = [pieces for path, pieces in candidates.items() if likeness(path) == best]
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} files are named {name!r}; give more of the path")
        start = min(piece.time_of(-piece.skip) for _, piece in matches[0])
        span = Span(start, max(piece.end for _, piece in matches[0]))
        return [Place(recording, span) for recording in dict(matches[0])]

    def _spans(self, row: Row, place: Place, has_one_origin: bool) -> list[Span]:
        """Each reading of a row's times that fits. Raises LookupError if none does."""
        recording = place.recording
        readings = self.times.readings(row, place.span, has_one_origin)
        fitting = [span for span in readings if span.overlaps(Span(recording.start, recording.end))]
        fitting = [one for one in fitting if not one.is_counted or (one.end - recording.end).total_seconds() <= SLACK_S]
        if not fitting:
            nearest = min(readings, key=lambda span: abs(span.start - place.span.start))
            raise LookupError(
                f"{iso(nearest.start)} to {iso(nearest.end)} is outside the recording, "
                f"which runs from {iso(recording.start)} to {iso(recording.end)}"
            )
        return [span for span in fitting if span.overlaps(place.span)] or fitting

    def _label(self, name: str, row: Row, recording: Recording, span: Span) -> Label:
        """Raises LookupError if the row lies outside this recording's fibre, and ValueError if it makes no sense."""
        layout = recording.layout
        if "position_m" in row:
            first_m = self.metres(row["position_m"])
            last_m = self.metres(row["end_position_m"], "end_position_m") if "end_position_m" in row else first_m
            width_m = self.metres(row.get("width_m", "0"), "width_m")
        else:
            first_m = last_m = (layout.first_channel_m + layout.last_channel_m) / 2
            width_m = layout.length_m + 2 * SLACK_M
        if width_m < 0:
            raise ValueError("width_m cannot be negative")
        label = Label(name, span.start, span.end, first_m, last_m, width_m or None)
        label = label.during(recording.start, recording.end)
        for position_m in (label.position_m, label.end_position_m):
            if not layout.first_channel_m - SLACK_M <= position_m <= layout.last_channel_m + SLACK_M:
                raise LookupError(
                    f"{position_m:g} m is outside the fibre, "
                    f"which runs from {layout.first_channel_m:.0f} to {layout.last_channel_m:.0f} m"
                )
        return replace(label, file=str(recording.piece_at(label.start).path or ""))


def class_name(cell: str) -> str:
    """A slip of the pen must not become a class of its own."""
    name = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).rstrip(".,;!?")
    if not name:
        raise ValueError("it has no class")
    known = (*THREATS, VEHICLE, BACKGROUND)
    letters = re.sub(r"[ _-]", "", name)
    if letters in known:
        return letters
    near = difflib.get_close_matches(letters, known, 1, SLIP_IN_A_WORD if letters == name else SLIP_IN_WORDS)
    if near and letters.isalpha():
        raise ValueError(f"{cell!r} is almost {near[0]!r}; correct it, or give the new class a name of its own")
    return name
