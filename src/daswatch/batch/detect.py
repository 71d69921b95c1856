"""Detection on recordings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daswatch.detection.detector import Detector
from daswatch.detection.results import Coverage, Detections, Examined
from daswatch.errors import DaswatchError, NotExaminedError, UsageError
from daswatch.extras import require
from daswatch.files import PathLike, check_writable
from daswatch.io.pieces import Source
from daswatch.io.read_ahead import read_ahead
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, open_recordings
from daswatch.models.devices import detection_gpu
from daswatch.models.model import Model, load_model
from daswatch.types import Label, Progress, no_progress

if TYPE_CHECKING:
    from daswatch.reports.events import EventReport


def detect(
    source: Source,
    model: Model | PathLike | None = None,
    *,
    report: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **read_options: Any,
) -> Detections:
    """Find the events in some recordings.

    A file that cannot be used gives a `DaswatchWarning`. If nothing can be examined, its error is raised instead.

    Args:
        source: A path, a `Block`, an array, a DASCore patch or spool, or a list of them.
        model: A model or its folder; by default the bundled one.
        report: An HTML page to write.
        device: `auto`, `cpu` or `cuda`.
        workers: The size of a local Dask cluster to start.
        scheduler: The address of a Dask cluster that is running.
        progress: Is told each stage of the work, and the share of it that is done.
        read_options: The fields of `ReadOptions`.
    """
    read_report = ReadReport()
    means = Means(device, workers, scheduler)
    if report:
        check_writable(Path(report))
    run = DetectionRun(
        open_recordings(source, ReadOptions.of(read_options), read_report),
        read_report,
        load_model(model),
        bool(report),
        means,
    )
    found = run.examine(progress)
    if report:
        run.write_report(report, found)
    read_report.warn()
    return found


@dataclass(frozen=True)
class Means:
    """What does the work. A cluster keeps its progress beside `home`."""

    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    home: Path = Path("daswatch-events")

    def __post_init__(self) -> None:
        if self.on_cluster:
            require("dask", "--workers or --scheduler")
            if (self.workers is not None) + (self.scheduler is not None) + (self.device == "cuda") > 1:
                raise UsageError("give only one of --workers, --scheduler and --device cuda")
            if self.workers is not None and self.workers < 1:
                raise UsageError("--workers must be at least 1")
        detection_gpu(self.device)

    @property
    def on_cluster(self) -> bool:
        return self.workers is not None or self.scheduler is not None


class DetectionRun:
    """The steps of `detect`, apart, for a caller that has something to say between them."""

    def __init__(
        self, recordings: list[Recording], read_report: ReadReport, model: Model, draw: bool, means: Means | None = None
    ) -> None:
        self.recordings = recordings
        self.read_report = read_report
        self.model = model
        self.means = means or Means()
        self.report: EventReport | None = None
        if draw:
            if self.means.on_cluster:
                raise UsageError("workers send back no waterfall, so there can be no --report")
            from daswatch.reports import events

            self.report = events.EventReport(model, recordings)

    def examine(self, progress: Progress = no_progress) -> Detections:
        coverage = Coverage(read_report=self.read_report)
        usable = []
        for recording in self.recordings:
            try:
                Detector(self.model).check(recording.layout, recording.duration_s)
                usable.append(recording)
            except NotExaminedError as error:
                wide = recording.layout.channels > recording.samples and recording.pieces[0].header.start is None
                advice = "; if rows are channels, pass --axes channel,time" if wide else ""
                self.read_report.problems.append(NotExaminedError(f"{recording.name}: {error}{advice}"))
        for part in (self._on_cluster if self.means.on_cluster and usable else self._here)(usable, progress):
            if isinstance(part, DaswatchError):
                self.read_report.problems.append(part)
            else:
                events = [replace(one, file=str(part.recording.piece_at(one.start).path or "")) for one in part.events]
                coverage.parts.append(replace(part, events=events))
        if not coverage.parts:
            self.read_report.raise_problems()
        return Detections(coverage)

    def _on_cluster(self, recordings: list[Recording], progress: Progress) -> Iterator[Examined | DaswatchError]:
        from daswatch.batch.cluster import ClusterRun, connected

        run = ClusterRun(recordings, self.model, self.means.home)
        with connected(self.means.workers, self.means.scheduler) as client:
            yield from run.run(client, progress)

    def _here(self, recordings: list[Recording], progress: Progress) -> Iterator[Examined | DaswatchError]:
        done = 0
        total = sum(recording.samples * recording.layout.channels for recording in recordings)
        for recording in recordings:
            on_levels = partial(self.report.add, recording) if self.report else None
            detector = Detector(self.model, on_levels, device=self.means.device)
            events = []
            try:
                for block in read_ahead(recording.blocks(), recording.pieces):
                    events += detector.push(block)
                    progress("Detecting", (done := done + block.samples.size) / total)
                events += detector.flush()
            except NotExaminedError as error:
                yield NotExaminedError(f"{recording.name}: {error}")
            else:
                if health := detector.health:
                    yield Examined(recording, events, detector.examined_s, health)

    def write_report(self, path: PathLike, found: Detections, title: str = "", staged: Sequence[Label] = ()) -> None:
        first = self.recordings[0].pieces[0]
        name = first.name if len(self.recordings[0].pieces) == len(self.recordings) == 1 else first.folder
        if self.report:
            self.report.write(path, title or f"Events in {Path(name or first.name).resolve().name}", found, staged)
