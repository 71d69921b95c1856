"""Reading a label table, and placing each row in the recording that it speaks of."""

from __future__ import annotations

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath

from daswatch.datasets import cells
from daswatch.errors import InputError
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal, shortened
from daswatch.io.pieces import Piece
from daswatch.io.recordings import Recording
from daswatch.types import BACKGROUND, FAULT_CLASSES, THREATS, VEHICLE, Label, iso

SLACK_S, SLACK_M = 5.0, 30.0  # how far a row may reach past the ends of its recording

Labels = dict[Recording, list[Label]]
Place = tuple[Recording, datetime, datetime]  # a file's recording, start and end


def read_labels(path: Path, recordings: Sequence[Recording], hints: Hints, journal: Journal) -> Labels:
    """The labels of each recording. Every row that cannot be placed is named in one error."""
    rows, decimal = cells.table_rows(path)
    reader = RowReader(path, recordings, hints, journal, decimal)
    labels: dict[Recording, dict[Label, None]] = {recording: {} for recording in recordings}
    faults = []
    for number, row in rows:
        try:
            for recording, label in reader.read(row):
                labels[recording][label] = None
        except (ValueError, OverflowError) as error:
            faults.append(f"{path}: row {number}: {error}")
    if faults:
        raise InputError("\n".join(shortened(faults)))
    if not rows:
        raise InputError(f"{path}: has no labels under its header")
    return {
        recording: sorted(found, key=lambda label: (label.start, label.position_m, label.label))
        for recording, found in labels.items()
    }


def _key(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold()).parts


class RowReader:
    def __init__(
        self, path: Path, recordings: Sequence[Recording], hints: Hints, journal: Journal, decimal: str | None
    ) -> None:
        self.folder, self.hints, self.journal, self.decimal = path.resolve().parent, hints, journal, decimal
        self.everywhere = [(recording, recording.start, recording.end) for recording in recordings]
        self.files: dict[str, dict[tuple[str, ...], list[tuple[Recording, Piece]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for recording in recordings:
            for piece in recording.pieces + recording.duplicates:
                if piece.path:
                    whole = piece.path.absolute()
                    for name in (whole, whole.with_suffix(""), whole.parent):
                        self.files[_key(name.name or "/")[0]][_key(str(name))].append((recording, piece))

    def read(self, row: cells.Row) -> list[tuple[Recording, Label]]:
        name = class_name(row.get("class", ""))
        if name in FAULT_CLASSES:  # a table of alarms trains as it is
            return []
        places = self._find(row["file"]) if "file" in row else self.everywhere
        given = [column for column in ("start", "end", "position_m") if column in row]
        if name != BACKGROUND and len(given) < 3:
            missing = " and ".join(column for column in ("start", "end", "position_m") if column not in given)
            raise ValueError(f"{name} needs {missing}; only background may leave time and position empty")
        if ("start" in row) != ("end" in row):
            raise ValueError("give both start and end, or neither")
        placed, first_fault = [], None
        for place in places:
            try:
                placed.append((place[0], self._label(name, row, place, len({one[1] for one in places}) == 1)))
            except LookupError as outside:
                first_fault = first_fault or outside
        if not placed:
            raise ValueError(str(first_fault) if len(places) == 1 else f"lies outside every recording; {first_fault}")
        if (
            name != BACKGROUND
            and len(placed) > 1
            and max(label.start for _, label in placed) < min(label.end for _, label in placed)
        ):
            raise ValueError("fits more than one recording; name its file")
        return placed

    def has_file(self, name: str) -> bool:
        """Whether the path of one of the recordings' files ends in `name`."""
        key = _key(name)
        return bool(key) and any(path[-len(key) :] == key for path in self.files.get(key[-1], ()))

    def _find(self, name: str) -> list[Place]:
        """The file whose path ends most like `name`, so that a table survives its folder being moved."""
        key, beside = _key(name), _key(str(self.folder / name))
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
        return [(recording, start, max(piece.end for _, piece in matches[0])) for recording in dict(matches[0])]

    def _label(self, name: str, row: cells.Row, place: Place, one_origin: bool) -> Label:
        """Raises LookupError if the row lies outside this recording, and ValueError if it makes no sense."""
        recording, start, end = place
        layout = recording.layout
        if "start" in row:
            start, end = (self._time(row[column], place, one_origin) for column in ("start", "end"))
            if end <= start:
                raise ValueError(f"it ends at {row['end']}, which is not after its start, {row['start']}")
            overrun = cells.is_number(row["end"]) and end > recording.end + timedelta(seconds=SLACK_S)
            if end <= recording.start or start >= recording.end or overrun:
                raise LookupError(
                    f"{iso(start)} to {iso(end)} is outside the recording, "
                    f"which runs from {iso(recording.start)} to {iso(recording.end)}"
                )
        first_m, last_m, width_m = (
            cells.number(row[column], self.decimal) if column in row else None
            for column in ("position_m", "end_position_m", "width_m")
        )
        if first_m is None:
            first_m = last_m = (layout.first_channel_m + layout.last_channel_m) / 2
            width_m = layout.length_m + 2 * SLACK_M
        if width_m is not None and width_m < 0:
            raise ValueError("width_m cannot be negative")
        label = Label(
            name, start, end, first_m, first_m if last_m is None else last_m, width_m or None, row.get("file", "")
        )
        label = label.during(recording.start, recording.end)
        for position_m in (label.position_m, label.end_position_m):
            if not layout.first_channel_m - SLACK_M <= position_m <= layout.last_channel_m + SLACK_M:
                raise LookupError(
                    f"{position_m:g} m is outside the fibre, "
                    f"which runs from {layout.first_channel_m:.0f} to {layout.last_channel_m:.0f} m"
                )
        return replace(label, file=str(recording.piece_at(label.start).path or ""))

    def _time(self, cell: str, place: Place, one_origin: bool) -> datetime:
        if cells.is_number(cell):
            if not one_origin:
                raise ValueError("seconds count from the start of a file, so name the file")
            return place[1] + timedelta(seconds=cells.number(cell, self.decimal))
        time = cells.instant(cell, place[1].astimezone(self.hints.zone))
        if time.tzinfo is None and self.hints.timezone is None:
            self.journal.assume("label times without a zone are in UTC (else pass --timezone)")
        return self.hints.in_utc(time)


def class_name(cell: str) -> str:
    """A slip of the pen must not become a class of its own."""
    name = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).rstrip(".,;!?")
    if not name:
        raise ValueError("it has no class")
    known = (*THREATS, VEHICLE, BACKGROUND)
    near = difflib.get_close_matches(name, known, 1, 0.86)
    if near and name not in known and name.isalpha():
        raise ValueError(f"{cell!r} is almost {near[0]!r}; correct it, or give the new class a name of its own")
    return name
