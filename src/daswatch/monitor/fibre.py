"""One fibre of a monitor, on a thread of its own, so that whatever happens to it stops no other."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from daswatch.cover.freshness import Freshness
from daswatch.detection.detector import LevelWatcher
from daswatch.engine.account import FibreAccount
from daswatch.engine.examiner import Examiner
from daswatch.engine.reports import Report
from daswatch.engine.stand_ins import StandIns
from daswatch.engine.watcher import FibreWatcher, Observer
from daswatch.errors import NotExaminedError, OutputError
from daswatch.evaluation.overlay import Listener
from daswatch.io.timeline import Run, Timeline
from daswatch.models.model import Model
from daswatch.monitor import acceptance, checkpoint
from daswatch.monitor.alarm_service import AlarmService
from daswatch.monitor.change_log import ChangeLog
from daswatch.monitor.clock import ClockCheck
from daswatch.monitor.evidence import Evidence
from daswatch.monitor.recent import Recent
from daswatch.monitor.spot_tests import SpotTests
from daswatch.monitor.upkeep import CheckpointPace, FingerprintPace
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.rules import NO_DOUBT, Rules
from daswatch.sources.source import Delivery, LiveSource
from daswatch.store.batch import Batch
from daswatch.types import FIBRE_CUT, Block, Event, Layout, from_seconds, iso

WAIT_S = 0.2
COMPLAIN_S = 10.0  # a wild clock may end a run with every packet
SHOWN_EVENTS = 400

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shared:
    """What all the fibres of a monitor use. `turn` is held around every use of a detector."""

    service: AlarmService
    evidence: Evidence
    changes: ChangeLog
    stand_ins: StandIns
    turn: AbstractContextManager[object]
    tester: Executor
    device: str


class MonitoredFibre(Observer):
    """`run` reads the source and examines it. Other threads read the attributes, as `supervision` does.

    Attributes:
        recents: The last minutes of each run, by its number.
        heard: When usable samples last came, on the monotonic clock.
        refusal: Why the samples that come cannot be used.
        failures: What is broken, by its cause.
    """

    def __init__(self, rules: Rules, model: Model, source: LiveSource | None, shared: Shared) -> None:
        self.name = rules.fibre.name
        self.key = self.name or ""  # in the store
        self.source = source
        self.service = service = shared.service
        self.evidence = shared.evidence
        self.changes = shared.changes
        self.lock = service.lock
        self.turn = shared.turn
        self.account = FibreAccount(service.add_tracker(rules, model.hash), shared.stand_ins)
        self.watcher = FibreWatcher(self.account, model, shared.device, self)
        self.timeline = Timeline()
        self.clock = ClockCheck()
        self.spot_tests = SpotTests(shared.tester)
        self.recents: dict[int, Recent] = {}
        self.last_recents: list[Recent] = []
        self.finished: deque[Event] = deque(maxlen=SHOWN_EVENTS)
        self.next_model: Model | None = None  # it is set whenever the model or the rules have changed
        self.next_sources: deque[LiveSource | None] = deque()
        self.is_retired = False
        self.heard = self.looped = self.kept_up = time.monotonic()
        self.heard_at_s = time.time()  # the same, on the machine's clock and across restarts
        self.deliveries = 0
        self.is_examining = False  # the first samples of a kind may wait many seconds for their kernels
        self.refusal = ""
        self.failures: dict[str, str] = {}
        self.failed = self.complained = -math.inf
        self.examined_s = 0.0
        self.busy_s = 0.0
        self.checkpoints = CheckpointPace()
        self.fingerprints = FingerprintPace()
        self.file = ""  # that is being examined
        self.heard_until_s = -math.inf  # of that file, before the start
        self.is_done = source is None
        service.gatherers.append(self._gather)
        service.readers.append(self._read_the_store)
        self._read_the_store()

    @property
    def site(self) -> Site:
        return self.account.tracker.rules.site

    @property
    def settings(self) -> Fibre:
        return self.account.tracker.rules.fibre

    @property
    def is_live(self) -> bool:
        """Whether its data is meant to have the machine's time."""
        return self.checks_clock and not (self.settings.source and self.settings.source.replay)

    @property
    def data_time(self) -> datetime | None:
        """How far the alarms have got, even if that was before a restart."""
        return None if self.account.until_s is None else from_seconds(self.account.until_s)

    @property
    def now(self) -> datetime | None:
        """How far the data has got."""
        return next((run.due for run in reversed(self.timeline.runs) if not run.late), None)

    @property
    def shown(self) -> list[Recent]:
        """The runs to draw. After a replay has ended, its last picture stays."""
        with self.lock:
            present = self.account.present_runs or list(self.recents)
            return [self.recents[run] for run in present if run in self.recents] or self.last_recents

    def use(self, model: Model, rules: Rules) -> None:
        """Hold `lock`. The rules judge events at once, and the fibre's own thread takes up the rest."""
        self.account.tracker.rules = rules
        self.next_model = model

    def run(self, stop: threading.Event) -> None:
        try:
            self._resume()
            while not stop.is_set() and not self.is_retired:
                self.looped = time.monotonic()
                try:
                    self._step(stop)
                except Exception as error:  # whatever it is, the fibre must go on being watched
                    self._fail(error)
                    stop.wait(1)
            if self.is_retired:
                self.watcher.finish()
            self._checkpoint()
        finally:
            if self.source:
                self.source.close()

    def leave(self) -> None:
        """After its thread has ended, for a fibre that is no longer in the site file. Hold `lock`."""
        self._gather(self.service.pending)
        self.service.echoes.remove(self.account.tracker)
        self.service.gatherers.remove(self._gather)
        self.service.readers.remove(self._read_the_store)
        if self.account.stand_ins:
            self.account.stand_ins.heard.pop(self.name, None)

    def opened(self, run: int, layout: Layout) -> LevelWatcher:
        log.info("%sWatching %s, to %g m", self._prefix, layout, layout.last_channel_m)
        self.recents[run] = Recent(self.watcher.model.features, layout, len(self.site.fibres))
        self._share_memory()
        return self.recents[run].add_levels

    def ticked(self, examiner: Examiner, tick: Block, report: Report, is_new: bool) -> None:
        self.examined_s += tick.duration_s
        self.heard = self.looped = time.monotonic()
        self.heard_at_s = time.time()
        recent = self.recents[examiner.run]
        recent.add_samples(tick)
        recent.features = examiner.detector.features
        if is_new and self.file:
            self.service.pending.heard[self.key, self.file] = report.end_s
        self._record_events()
        self.evidence.follow(self.account.tracker.alarms.values(), recent, report.end_s, examiner.first_signs_m)
        if self.fingerprints.is_due(examiner, report, self.examined_s, len(self.recents)):
            self.service.pending.fingerprints[self.key] = self.watcher.memory.pack()
        listener = Listener(self.watcher.model, turn=self.turn)
        self.spot_tests.follow(examiner, tick, listener, self.examined_s, self.busy_s)

    def closed(self, examiner: Examiner, finished: list[Event], error: NotExaminedError | None) -> None:
        if error and time.monotonic() - self.complained > COMPLAIN_S:
            self.complained = time.monotonic()
            log.error("%sNot examined, before %s: %s", self._prefix, iso(from_seconds(examiner.check.now_s)), error)
        recent = self.recents.pop(examiner.run)
        self._share_memory()
        self.fingerprints.forget(examiner.run)
        self._record_events()
        self.evidence.follow(self.account.tracker.alarms.values(), recent, examiner.check.now_s)
        self.evidence.finish(recent)

    def rested(self) -> None:
        self.service.flush()

    @property
    def _prefix(self) -> str:
        return f"{self.name}: " if self.name else ""

    @property
    def checks_clock(self) -> bool:
        return self.settings.source is None or self.settings.source.check_clock

    def _read_the_store(self) -> None:
        if saved := self.service.read(lambda: self.service.store.fact(f"fibre {self.key}"), None):
            self.account.resume(saved)
            self.spot_tests.resume(saved.get("spot_tests", {}))
            if not self.examined_s:
                self.heard_at_s = saved["heard_at_s"]

    def _resume(self) -> None:
        timeline = self.source and checkpoint.restore(
            self.site.file_of(self.settings, "state"), self.source, self.watcher
        )
        if timeline:
            self.timeline = timeline
        else:
            self._start_afresh()
        self.heard = self.kept_up = time.monotonic()

    def _start_afresh(self) -> None:
        """With no runs, and only what the store knows of the fibre."""
        with self.lock:
            for recent in self.recents.values():
                self.evidence.finish(recent)
            self.recents.clear()
            self.watcher.examiners.clear()
            self.account.stretches.clear()
            cuts = self.account.tracker.faults([FIBRE_CUT])
        until_s = self.account.until_s
        self.timeline = Timeline(examined_until=None if until_s is None else from_seconds(until_s))
        self.watcher.memory.checks = []
        self.watcher.memory.known_cut_m = min((one.position_m or 0 for one in cuts), default=None)
        try:
            if packed := self.service.read(lambda: self.service.store.fingerprint(self.key), None):
                self.watcher.memory.unpack(packed)
        except Exception as error:  # as for a checkpoint
            log.warning("%sThe stored fingerprint cannot be used (%r); it will be learnt afresh", self._prefix, error)
        for check in self.watcher.memory.checks:
            check.freshness = Freshness(check.layout.channels)  # a folder is about to be read again

    def _step(self, stop: threading.Event) -> None:
        self._take_up_changes()
        while self.next_sources:
            self._change_source(self.next_sources.popleft())
        if who := acceptance.requested_by(self.site, self.settings):
            self._accept(who)
        if self.source is None or self.is_done:
            stop.wait(WAIT_S)
            return
        if delivery := self.source.read(WAIT_S):
            started = time.monotonic()
            self.is_examining = True
            try:
                self._take_up_changes()
                self._examine(delivery)
            finally:
                self.is_examining = False
            self.deliveries += 1
            self.busy_s += time.monotonic() - started
        else:
            for run in self.timeline.close_late(time.monotonic() - self.heard):
                self.watcher.close(run)
        if self.source.ended:
            self.last_recents = self.shown
            self.watcher.finish()
            self.timeline.runs = []
            self.is_done = True
            log.info("%sThe replay has ended", self._prefix)
        if self.checkpoints.is_due(self.examined_s):
            self._checkpoint()

    def _take_up_changes(self) -> None:
        with self.lock:
            model = self.next_model
            self.next_model = None
        if model is None:
            return
        if model.hash != self.watcher.model.hash:
            log.info("%sSwitched to model %s", self._prefix, model.hash)
        self.watcher.switch(model)

    def _change_source(self, source: LiveSource | None) -> None:
        """The timeline goes on, so it finds any gap or overlap between the two."""
        old = self.source
        if old and source and type(old) is type(source):
            source.resume(old.bookmark())
        if old:
            old.close()
        self.source = source
        self.is_done = source is None
        self.heard = self.kept_up = time.monotonic()
        log.info("%sNow reading %s", self._prefix, source.name if source else "nothing")

    def _examine(self, delivery: Delivery) -> None:
        block = delivery.block
        try:
            self.watcher.check(block.layout)
        except NotExaminedError as error:
            if self.refusal != str(error):
                log.error("%sNot examined: %s", self._prefix, error)
            self.refusal = str(error)
            return
        self.refusal = ""

        def repeats(run: Run) -> int:
            examiner = self.watcher.examiners.get(run.number)
            expected = round(-run.jump_s(delivery.segment) * block.rate_hz)
            return examiner.memory.repeated(block, expected) if examiner else 0

        placement = self.timeline.place(delivery.segment, repeats, datetime.now(UTC))
        if placement.skip >= len(block.samples):
            return
        if not placement.late:
            self.account.tracker.doubt = self.clock.note(delivery) if self.checks_clock else NO_DOUBT
        self._turn_to(delivery.file)
        new = replace(block.cut(placement.skip), start=placement.start)
        self.watcher.push(placement, new, self.heard_until_s)
        self.watcher.examiners[placement.run].memory.add(new)

    def _turn_to(self, file: str) -> None:
        """After a crash the files since the last checkpoint come again, and the store says which it has had."""
        if file != self.file:
            if self.file:  # it is whole, whatever times it is given when it comes again
                with self.lock:
                    self.service.pending.heard[self.key, self.file] = math.inf
            self.file = file
            self.heard_until_s = self.service.read(lambda: self.service.store.heard_until_s(self.key, file), -math.inf)

    def _accept(self, who: str) -> None:
        acceptance.withdraw(self.site, self.settings)
        self.watcher.accept(who)
        self.changes.add(who, "settings", f"accepted {f'fibre {self.name}' if self.name else 'the fibre'} as it now is")
        with self.lock:
            self.service.pending.fingerprints[self.key] = self.watcher.memory.pack()
        self._checkpoint()

    def _fail(self, error: Exception) -> None:
        if "thread" not in self.failures:
            log.error("%sWatching failed, and starts again", self._prefix, exc_info=error)
        self.failures["thread"] = f"watching the fibre failed, and has been started again: {error!r}"
        self.failed = time.monotonic()
        self._start_afresh()

    def _share_memory(self) -> None:
        channels = sum(recent.layout.channels for recent in self.recents.values())
        for recent in self.recents.values():
            recent.take_share(recent.layout.channels / channels / len(self.site.fibres))

    def _record_events(self) -> None:
        self.service.add_events(self.account.tracker, self.account.finished)
        self.finished += self.account.finished
        self.account.finished = []

    def _gather(self, batch: Batch) -> None:
        self._record_events()
        batch.facts[f"fibre {self.key}"] = self.account.as_json() | {
            "heard_at_s": self.heard_at_s,
            "spot_tests": self.spot_tests.as_json(),
        }
        for entry in self.account.take_entries():
            batch.add_cover(self.key, entry)

    def _checkpoint(self) -> None:
        """The store must have heard all that the checkpoint has, or a crash would lose it."""
        with self.checkpoints.saving(self.examined_s):
            if self.source is None or self.service.trouble or not self.service.save(may_salvage=False):
                return
            try:
                checkpoint.save(self.site.file_of(self.settings, "state"), self.source, self.timeline, self.watcher)
                self.failures.pop("checkpoint", None)
            except OutputError as error:
                if "checkpoint" not in self.failures:
                    log.error("%sThe checkpoint failed: %s", self._prefix, error)
                self.failures["checkpoint"] = f"the checkpoint failed, so a restart would read old data again: {error}"
