"""Detection on recordings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daswatch.detection.detector import Detector
from daswatch.detection.results import Coverage, Detections, Examined
from daswatch.errors import NotExaminedError
from daswatch.files import PathLike, check_writable
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.io.pieces import Source
from daswatch.io.recordings import Recording, open_recordings
from daswatch.models.model import Model, load_model
from daswatch.types import Label, Progress, no_progress

if TYPE_CHECKING:
    from daswatch.batch.alarms import Auditor
    from daswatch.reports.events import EventReport


def detect(
    source: Source,
    model: Model | PathLike | None = None,
    *,
    report: PathLike | None = None,
    progress: Progress = no_progress,
    **hints: Any,
) -> Detections:
    """The events in `source`: a path, a `Block`, a DASCore patch or spool, or a list of them.

    `hints` are the fields of `Hints`. `report` names an HTML page to write. A file that cannot be used gives
    a `DaswatchWarning`; if nothing can be examined, its error is raised instead.
    """
    journal = Journal()
    if report:
        check_writable(Path(report))
    run = DetectionRun(open_recordings(source, Hints(**hints), journal), journal, load_model(model), draw=bool(report))
    found = run.examine(progress)
    if report:
        run.write_report(report, found)
    journal.warn()
    return found


class DetectionRun:
    """The steps of `detect`, apart, for a caller that has something to say between them."""

    def __init__(
        self,
        recordings: list[Recording],
        journal: Journal,
        model: Model,
        draw: bool,
        auditor: Auditor | None = None,
        device: str = "auto",
    ) -> None:
        self.auditor, self.device = auditor, device
        self.recordings, self.journal, self.model = recordings, journal, model
        self.report: EventReport | None = None
        if draw:
            from daswatch.reports import events

            self.report = events.EventReport(model, recordings)

    def examine(self, progress: Progress = no_progress) -> Detections:
        total = sum(recording.samples * recording.layout.channels for recording in self.recordings)
        coverage, done = Coverage(journal=self.journal), 0

        def advance(values: int) -> None:
            nonlocal done
            done += values
            progress("Detecting", done / total)

        for recording in self.recordings:
            try:
                if part := self._examine(recording, advance):
                    coverage.parts.append(part)
            except NotExaminedError as error:
                wide = recording.layout.channels > recording.samples and recording.pieces[0].header.start is None
                advice = "; if rows are channels, pass --axes channel,time" if wide else ""
                self.journal.problems.append(NotExaminedError(f"{recording.name}: {error}{advice}"))
        if not coverage.parts:
            self.journal.raise_problems()
        return Detections(coverage)

    def _examine(self, recording: Recording, advance: Callable[[int], None]) -> Examined | None:
        on_levels = partial(self.report.add, recording) if self.report else None
        detector = Detector(self.model, on_levels, device=self.device)
        push, flush = detector.push, detector.flush
        if self.auditor:
            lane = self.auditor.lane(recording, self.device, on_levels)
            detector, push, flush = lane.detector, partial(self.auditor.push, lane), partial(self.auditor.flush, lane)
        detector.check(recording.layout, recording.duration_s)
        events = []
        for block in recording.blocks():
            events += push(block)
            advance(block.samples.size)
        events += flush()
        if detector.health is None:
            return None
        events = [replace(event, file=str(recording.piece_at(event.start).path or "")) for event in events]
        return Examined(recording, events, detector.examined_s, detector.health)

    def write_report(self, path: PathLike, found: Detections, title: str = "", staged: Sequence[Label] = ()) -> None:
        first = self.recordings[0].pieces[0]
        name = first.name if len(self.recordings[0].pieces) == len(self.recordings) == 1 else first.folder
        if self.report:
            self.report.write(path, title or f"Events in {Path(name or first.name).resolve().name}", found, staged)
