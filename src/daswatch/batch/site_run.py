"""A site's rules applied to recordings: the alarms and faults that its monitor would have raised."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.echoes import Echoes
from daswatch.alarms.tracker import AlarmTracker
from daswatch.batch.detect import DetectionRun, Means
from daswatch.detection.detector import LevelWatcher
from daswatch.detection.results import Detections, Examined
from daswatch.engine.account import FibreAccount
from daswatch.engine.examiner import Examiner
from daswatch.engine.reports import Report
from daswatch.engine.watcher import FibreWatcher, Observer
from daswatch.errors import DaswatchError, NotExaminedError, UsageError
from daswatch.evaluation.acceptance import Alarming
from daswatch.features.filters import FilterBank
from daswatch.io.read_ahead import read_ahead
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording
from daswatch.io.segments import PieceReader, Plan, plan_runs
from daswatch.io.timeline import Placement
from daswatch.models.model import Model, load_model
from daswatch.site.added_works import with_works
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.rules import Rules
from daswatch.sources.listing import wanted_files
from daswatch.store import model_choice
from daswatch.store.store import Store
from daswatch.types import EPOCH, Block, Event, Layout, Progress, from_seconds


def model_in_use(site: Site) -> Model:
    """The one that the site's monitor runs. The store is only read."""
    configured = load_model(site.model)
    if not site.store.exists():
        return configured
    with Store(site.store) as store:
        folder = model_choice.chosen_folder(site, configured, store)
    return load_model(folder) if folder else configured


def with_stored_works(site: Site, model: Model, since: datetime = EPOCH) -> Site:
    """With the works that operators have added to it, and that end after `since`."""
    if not site.store.exists():
        return site
    with Store(site.store) as store:
        return with_works(site, [works for works in store.works() if works.end > since], model.names)


def examine_together(runs: Sequence[SiteRun], progress: Progress) -> list[Detections]:
    """One fibre after another. What a later one hears on shared ground joins the alarms of the earlier."""
    echoes = Echoes()
    outcomes = []
    for run in runs:
        tracker = run.account.tracker
        echoes.add(tracker)
        outcomes.append(run.examine(progress))
        tracker.adopt([alarm for alarm in run.found.values() if alarm.id not in tracker.alarms])
    return outcomes


def paths_by_fibre(site: Site, paths: Sequence[Path], name: str | None) -> list[tuple[Fibre, list[Path]]]:
    """Without a `name`, recordings belong to the fibre in whose source folder they lie."""
    if name is not None or len(site.fibres) == 1:
        return [(site.fibre(name), list(paths))]
    shares: list[tuple[Fibre, list[Path]]] = [(fibre, []) for fibre in site.fibres]
    for path in paths:
        is_placed = False
        for fibre, own in shares:
            if fibre.source is None or (home := fibre.source.path) is None:
                continue
            if path.resolve().is_relative_to(home.resolve()):
                own.append(path)
            elif home.resolve().is_relative_to(path.resolve()):
                own.append(home)
            else:
                continue
            is_placed = True
        if not is_placed:
            raise UsageError(f"{path}: lies in no fibre's source folder; say whose it is with --fibre")
    return [(fibre, own) for fibre, own in shares if own]


def plan_fibre(
    site: Site, fibre: Fibre, paths: Sequence[Path], read_options: dict[str, Any], read_report: ReadReport
) -> Plan:
    """The files are read as the fibre's source says, unless `read_options` say otherwise."""
    source = fibre.source
    paths = wanted_files(paths, source.files if source else "*")
    return plan_runs(paths, ReadOptions.of(site.read_options_of(source, **read_options)), read_report)


class SiteRun(DetectionRun, Observer):
    """One fibre's recordings, through the monitor's own engine. It learns its own fingerprint, and stores nothing."""

    def __init__(
        self, plan: Plan, read_report: ReadReport, model: Model, rules: Rules, draw: bool, means: Means
    ) -> None:
        super().__init__(list(plan.recordings.values()), read_report, model, draw, means)
        self.plan = plan
        self.rules = rules
        self.found: dict[str, Alarm] = {}
        self.account = FibreAccount(AlarmTracker(rules, model.hash, self._changed, is_stored=self.found.__contains__))
        self.events: dict[int, list[Event]] = {run: [] for run in plan.recordings}
        self.alarming: dict[str, Alarming] = {}  # by the event's id
        self.heard: list[Event] = []  # those that could have alarmed, with the ids that alarms know them by
        self.outcomes: dict[Recording, Examined | NotExaminedError] = {}

    @property
    def alarms(self) -> list[Alarm]:
        """The last revision of each. A fault that lasts to the end is still open."""
        return list((self.found | self.account.tracker.alarms).values())

    def opened(self, run: int, layout: Layout) -> LevelWatcher | None:
        return partial(self.report.add, self.plan.recordings[run]) if self.report else None

    def ticked(self, examiner: Examiner, tick: Block, report: Report, is_new: bool) -> None:
        self.events[examiner.run] += report.finished
        self._note_alarming([*self.account.active, *self.account.finished], report.end_s)
        self._tidy()

    def closed(self, examiner: Examiner, finished: list[Event], error: NotExaminedError | None) -> None:
        recording = self.plan.recordings[examiner.run]
        detector = examiner.detector
        self._note_alarming(self.account.finished, examiner.check.now_s)
        self._tidy()
        if error:
            self.outcomes[recording] = NotExaminedError(f"{recording.name}: {error}")
        elif health := detector.health:
            events = self.events[examiner.run] + finished
            self.outcomes[recording] = Examined(recording, events, detector.examined_s, health)

    def _changed(self, change: Change) -> None:
        self.found[change.alarm.id] = change.alarm

    def _note_alarming(self, events: Sequence[Event], now_s: float) -> None:
        for event in events:
            if event.id not in self.alarming and (alarm_id := self.account.tracker.alarm_of(event.id)):
                self.alarming[event.id] = Alarming(alarm_id, from_seconds(now_s))

    def _tidy(self) -> None:
        """What a monitor would now store is not kept."""
        self.heard += [event for event in self.account.finished if event.label in self.rules.watched]
        self.account.finished.clear()
        self.account.take_entries()

    def _here(self, recordings: list[Recording], progress: Progress) -> Iterator[Examined | DaswatchError]:
        watcher = FibreWatcher(self.account, self.model, self.means.device, self)
        total = sum(piece.samples * piece.layout.channels for _, piece in self.plan.steps)
        done = 0
        for placement, block in read_ahead(self._placed_blocks(), [piece for _, piece in self.plan.steps]):
            watcher.push(placement, block)
            done += block.samples.size
            progress("Detecting", done / total)
        watcher.finish()
        yield from (self.outcomes[recording] for recording in recordings if recording in self.outcomes)

    def _placed_blocks(self) -> Generator[tuple[Placement, Block]]:
        reader = PieceReader(self.read_report)
        for placement, piece in self.plan.steps:
            try:
                FilterBank.design(self.model.features, piece.layout.rate_hz)
            except NotExaminedError:  # it is among the read report's problems
                continue
            for block in reader.blocks(piece):
                yield placement, block
                placement = replace(placement, closes=(), gap=None)

    def _on_cluster(self, recordings: list[Recording], progress: Progress) -> Iterator[Examined | DaswatchError]:
        from daswatch.batch.cluster import ClusterRun, connected

        openings = {self.plan.recordings[placement.run]: placement for placement, _ in reversed(self.plan.steps)}
        run = ClusterRun(recordings, self.model, self.means.home, self.rules, openings)
        with connected(self.means.workers, self.means.scheduler) as client:
            outcomes = list(run.run(client, progress))
        examined = {one.recording: one.events for one in outcomes if isinstance(one, Examined)}
        reports = {openings[recording].run: deque(told) for recording, told in run.reports.items()}
        last_events = {
            openings[recording].run: events[sum(len(report.finished) for report in run.reports[recording]) :]
            for recording, events in examined.items()
        }
        self._account_for(reports, last_events)
        yield from outcomes

    def _account_for(self, reports: dict[int, deque[Report]], last_events: dict[int, list[Event]]) -> None:
        """Give the account the workers' reports in the order in which a single run would have."""
        for placement, piece in self.plan.steps:
            for run in placement.closes:
                self.account.close(run, last_events.pop(run, []))
            self.account.place(placement)
            own = reports.get(placement.run, deque())
            end_s = piece.end.timestamp()
            is_last = piece is self.plan.recordings[placement.run].pieces[-1]
            while own and (is_last or own[0].end_s <= end_s + 1e-3):
                self.account.report(own.popleft())
            if own and own[0].is_quiet and own[0].start_s < end_s:  # it runs on into the next file
                self.account.report(replace(own[0], end_s=end_s))
                own[0] = replace(own[0], start_s=end_s)
            self._tidy()
        self.account.conclude()
        for run in list(self.account.stretches):
            self.account.close(run, last_events.pop(run, []))
