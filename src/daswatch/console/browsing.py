"""Looking through recordings for the label view. These functions run in a process of their own."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from daswatch.console.kept_samples import SLACK_M, KeptSamples
from daswatch.console.pixels import CLOSE_CHANNELS, paint
from daswatch.console.shelf import Catalogue, Shelf, Shelved
from daswatch.datasets.labels import LABELS, RowReader
from daswatch.datasets.tables import as_row
from daswatch.detection.detector import Detector
from daswatch.errors import NotExaminedError, UsageError
from daswatch.features.grid import ROW_S
from daswatch.features.stream import FeatureStream
from daswatch.io.pieces import Piece
from daswatch.io.read_report import ReadReport, shortened
from daswatch.io.reading import read_spans
from daswatch.io.recordings import Recording
from daswatch.io.tables.grid import Row, Table, read_table
from daswatch.models.model import Thresholds, load_model
from daswatch.monitor.clips import BEFORE_S, REACH_M, channels_between, narrowed
from daswatch.reports.waterfall import colours
from daswatch.types import FAULT_CLASSES, Event, Json, Label, from_seconds, iso

LEAD_S = 15.0  # the background is learnt from this much before a view
QUEUE_SAMPLES = 3e9
MOST_DOUBTS = 5000
DOUBTFUL = Thresholds(score=0.3, evidence=1.0)
MOST_KEPT_BYTES = 128 * 2**20  # for one label
KEPT_AFTER_S = 5.0

catalogue = Catalogue()  # this process's own


@dataclass(frozen=True)
class Placed:
    """A label that names its file, with the id of its recording."""

    label: Label
    fibre: str | None
    recording: str


def listing(shelf: Shelf) -> Json:
    rows = [_described(one) for one in catalogue.refresh(shelf).shelved.values()]
    return {"recordings": rows, "problems": shortened(catalogue.problems)}


def _described(shelved: Shelved) -> Json:
    recording = shelved.recording
    return {
        "id": shelved.id,
        "name": Path(recording.pieces[0].name).name,
        "fibre": shelved.place.fibre,
        "files": len(recording.pieces),
        "start": iso(recording.start),
        "end": iso(recording.end),
        "from_m": recording.layout.first_channel_m,
        "to_m": recording.layout.last_channel_m,
        "spacing_m": recording.layout.spacing_m,
    }


def place(shelf: Shelf, id: str, label: Label) -> Placed:
    """A new label, cut to its recording."""
    shelved = catalogue.refresh(shelf).find(id)
    recording = shelved.recording
    layout = recording.layout
    if not (label.start < label.end and label.start < recording.end and label.end > recording.start):
        raise UsageError("a label must end after it starts, and lie within what is left of its recording")
    ends_m = (label.position_m, label.end_position_m)
    if min(ends_m) < layout.first_channel_m - SLACK_M or max(ends_m) > layout.last_channel_m + SLACK_M:
        raise UsageError("a label must lie on the recording's fibre")
    label = label.during(recording.start, recording.end)
    return Placed(replace(label, file=_file_of(recording.piece_at(label.start))), shelved.place.fibre, id)


def keep_samples(shelf: Shelf, id: str, label: Label, folder: Path) -> None:
    """Nothing is kept of a label that is too large, such as one over minutes of a whole fibre."""
    shelved = catalogue.refresh(shelf).find(id)
    recording = shelved.recording
    layout = recording.layout
    reach_m = REACH_M + (label.width_m or 0) / 2
    from_m = min(label.position_m, label.end_position_m) - reach_m
    to_m = max(label.position_m, label.end_position_m) + reach_m
    duration_s = BEFORE_S + label.duration_s + KEPT_AFTER_S
    channels = min((to_m - from_m) / layout.spacing_m, layout.channels)
    if 4 * channels * duration_s * layout.rate_hz > MOST_KEPT_BYTES:
        return
    (block,) = read_spans(recording, label.start - timedelta(seconds=BEFORE_S), duration_s, [(from_m, to_m)])
    if block is None or block.end <= label.start or block.start >= label.end:
        raise UsageError("the samples under this label have been deleted")
    KeptSamples(folder).keep(block, label, shelved.place.fibre)


def homes_of(shelf: Shelf, table: Table) -> tuple[dict[int, str], list[str]]:
    """The recording of each numbered row, and what is wrong with those whose file is still there."""
    readers = _readers(shelf, table)
    homes: dict[int, str] = {}
    problems = []
    for number, row in table.rows.items():
        try:
            if placed := _placed(readers, row):
                homes[number] = placed[0].recording
        except ValueError as error:
            if Path(row.get("file", "")).is_file():
                problems.append(f"{table.path}: row {number}: {error}")
    return homes, problems


def place_rows(shelf: Shelf, table: Table) -> tuple[list[Placed], list[str]]:
    """The labels of the rows of a table, and what is wrong with the others."""
    readers = _readers(shelf, table) if table.rows else []
    placed = []
    problems = []
    for number, row in table.rows.items():
        try:
            placed += _placed(readers, row)
        except (ValueError, OverflowError) as error:
            problems.append(f"{table.path}: row {number}: {error}")
    return placed, problems


def place_table(shelf: Shelf, table: Path) -> tuple[list[Placed], list[str]]:
    return place_rows(shelf, read_table(table, LABELS))


def _readers(shelf: Shelf, table: Table) -> list[tuple[RowReader, dict[Recording, Shelved]]]:
    """One for each place, since two fibres may have their samples in the same files."""
    readers = []
    for place in shelf.places:
        own = {one.recording: one for one in catalogue.refresh(shelf).shelved.values() if one.place == place}
        readers.append((RowReader(table, list(own), place.read_options, ReadReport()), own))
    return readers


def _placed(readers: list[tuple[RowReader, dict[Recording, Shelved]]], row: Row) -> list[Placed]:
    """A row that names a file goes to the place that has that very file, if any has."""
    own = [(reader, shelved) for reader, shelved in readers if reader.has_file(row.get("file", ""))]
    file = Path(row.get("file", ""))
    is_gone = file.is_absolute() and file.parent.is_dir() and not file.exists()  # so a namesake is another fibre's
    placed = []
    refusal = ValueError("it lies in none of the recordings")
    for reader, shelved in [] if is_gone else own or readers:
        try:
            found = [(shelved[recording], label) for recording, label in reader.read(row)] if shelved else []
        except ValueError as error:
            refusal = error
            continue
        for one, label in found:
            if row.get("fibre") in (None, one.place.fibre) or one.place.fibre is None:
                placed.append(Placed(replace(label, file=str(Path(label.file).absolute())), one.place.fibre, one.id))
    if not placed and row.get("class") not in FAULT_CLASSES:
        raise refusal
    return placed


def _file_of(piece: Piece) -> str:
    return str(piece.path.absolute()) if piece.path else ""


def files_near(shelf: Shelf, labels: list[Label]) -> list[str]:
    """The files that labels need, with enough before them to learn the background."""
    lead = timedelta(seconds=LEAD_S)
    files = []
    for shelved in catalogue.refresh(shelf).shelved.values():
        pieces = shelved.recording.pieces
        names = {_file_of(piece) for piece in pieces}
        for label in (label for label in labels if label.file in names):
            files += [
                _file_of(one) for one in pieces if one.start < label.end + lead and label.start - 2 * lead < one.end
            ]
    return list(dict.fromkeys(files))


def view(shelf: Shelf, id: str, rows: np.ndarray, span_m: tuple[float, float], pixels: int) -> np.ndarray:
    """[line, pixel, colour], for the numbers of the rows in each line, `rows[line, k]`."""
    recording = catalogue.refresh(shelf).find(id).recording
    layout = recording.layout
    spec = load_model(shelf.model).features
    out = np.zeros((len(rows), pixels, 3), np.uint8)
    start = from_seconds(rows.min() * ROW_S - LEAD_S)
    end = from_seconds((rows.max() + 1) * ROW_S)
    channels = channels_between(layout, span_m[0] - spec.cell_m, span_m[1] + spec.cell_m, layout.channels)
    if channels.stop - channels.start <= CLOSE_CHANNELS:
        spec = replace(spec, cell_m=max(0.1, min(spec.cell_m, layout.spacing_m)))
    first_m = layout.first_channel_m + channels.start * layout.spacing_m
    stream = FeatureStream(spec, replace(layout, channels=channels.stop - channels.start, first_channel_m=first_m))
    for levels in stream.run(narrowed(block, channels) for block in recording.between(start, end).blocks()):
        lines = slice(*np.searchsorted(rows[:, 0], [levels.first - rows.shape[1] + 1, levels.stop]))
        places = np.where((rows[lines] >= levels.first) & (rows[lines] < levels.stop), rows[lines] - levels.first, -1)
        paint(out[lines], span_m, colours(levels.values), places, stream.first_cell * spec.cell_m, spec.cell_m)
    return out


def doubts(shelf: Shelf) -> list[Json]:
    """What the model is least sure of in the latest recordings, the most doubtful first."""
    found: list[Json] = []
    budget = QUEUE_SAMPLES
    for shelved in reversed(catalogue.refresh(shelf).shelved.values()):
        recording = shelved.recording
        about = {"recording": shelved.id, "fibre": shelved.place.fibre}
        seconds = min(budget / (recording.layout.rate_hz * recording.layout.channels), 86400)
        if budget > 0:
            first = recording.end - timedelta(seconds=math.ceil(seconds))
            events = _candidates(shelf.model, recording.between(first, recording.end))
            found += [as_row(event) | about | {"doubt": round(_doubt(event), 3)} for event in events]
        budget -= recording.samples * recording.layout.channels
    return sorted(found, key=lambda row: -row["doubt"])[:MOST_DOUBTS]


def _candidates(folder: Path | None, recording: Recording) -> list[Event]:
    model = load_model(folder)
    events = []
    detector = Detector(replace(model, threat_thresholds=DOUBTFUL).with_second_opinion(False))
    with suppress(NotExaminedError):
        for block in recording.blocks():
            events += detector.push(block)
        events += detector.flush()
    return [event for event in events if event.label in model.threats]


def _doubt(event: Event) -> float:
    """From 0 to 1: of whether it is a threat at all, or of which."""
    return max(1 - abs(2 * event.score - 1), 2 * (1 - max(event.first_stage.values())))
