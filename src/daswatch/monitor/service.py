"""The monitor: a thread for each fibre, and one loop that keeps an eye on them and on itself."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from daswatch import wording
from daswatch.alarms.faults import Fault
from daswatch.cover.check import FibreCheck
from daswatch.detection.second_stage.analyst import Analyst
from daswatch.detection.second_stage.snippets import Request, Snippet
from daswatch.engine.examiner import Examiner
from daswatch.engine.stand_ins import StandIns
from daswatch.errors import DaswatchError, StoreError
from daswatch.models.model import Model, load_model
from daswatch.monitor import watchdog
from daswatch.monitor.alarm_service import AlarmService
from daswatch.monitor.board import Board
from daswatch.monitor.change_log import ChangeLog
from daswatch.monitor.compiling import COMPILE_CLOCK
from daswatch.monitor.evidence import Evidence
from daswatch.monitor.fibre import MonitoredFibre, Shared
from daswatch.monitor.reloading import Follower, Reloader
from daswatch.monitor.settings import Settings, check_device, editor_of, rules_for
from daswatch.monitor.store_keeper import StoreKeeper
from daswatch.monitor.supervision import supervise
from daswatch.monitor.works import WorksRegister
from daswatch.site.added_works import with_works
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.rules import Rules
from daswatch.site.summary import summary_of
from daswatch.sources.kinds import missing_folders, source_of
from daswatch.sources.source import LiveSource
from daswatch.sources.stream import StreamSource
from daswatch.store import model_choice
from daswatch.types import DISK_FULL, OUTPUT_DOWN, OWN_FAULTS, SYSTEM, Block, Json, iso

LOOP_S = 0.1
LOG_S = 600.0
STUCK_S = 30.0
WARM_UP_CHANNELS = 64  # enough that the network is shared among threads, as on a real fibre
COMPILING_STUCK_S = 300.0  # the kernels take over a minute to compile on a busy machine
LAST_MESSAGES_S = 2.0
OUTPUT_DOWN_AFTER = timedelta(minutes=3)  # longer than a receiver takes to restart

Sources = Mapping[str | None, LiveSource | None]  # by the fibre's name

log = logging.getLogger(__name__)


class Turns:
    """A lock that is handed on in turn, so that a fibre with a backlog cannot starve the others.

    One fibre's kernels use every core, so two at once would only be slower.
    """

    def __init__(self) -> None:
        self.next_in_line = threading.Lock()
        self.held = threading.Lock()

    def __enter__(self) -> None:
        with self.next_in_line:
            self.held.acquire()

    def __exit__(self, *error: object) -> None:
        self.held.release()


class Monitor:
    """Making one checks the whole site file. Entering it takes the store, and `run` goes on until `stop` is set.

    Attributes:
        model: The one in use.
        rules: Those of each fibre, with the works that operators have added.
        troubles: What is wrong with the site as a whole, by its cause. Each is a `system` fault.
        edition: It counts the changes of rules, so that a page knows when to ask for them again.
    """

    def __init__(self, site: Site, sources: Sources | None = None, device: str | None = None) -> None:
        """`sources` and `device` stand in for the site file's. The sources must share one `stop`."""
        self.stop = next((one.stop for one in (sources or {}).values() if one), threading.Event())
        self.closing = ExitStack()
        self.device = device or site.device
        check_device(site, self.device)
        self.settings = Settings.of(site)
        self.model = self.settings.model
        self.rules = rules_for(site, self.model)
        # While any fibre can be watched, a share that is not mounted yet is only that fibre's fault.
        if not sources and len(missing := missing_folders(site)) == len(site.fibres):
            raise missing[0]
        self.first_sources = sources or {fibre.name: source_of(site, fibre, self.stop) for fibre in site.fibres}
        self.troubles: dict[str, str] = {}
        self.edition = 0
        self.followers: list[Follower] = []
        self.fibres: list[MonitoredFibre] = []
        self.threads: dict[object, threading.Thread] = {}  # by what each one runs
        self.looped = time.monotonic()

    @property
    def site(self) -> Site:
        return self.settings.site

    def __enter__(self) -> Self:
        site = self.site
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(site.lock_path, timeout=0, thread_local=False))
            except Timeout:
                raise StoreError(f"{site.store}: another monitor is already using this store") from None
            except OSError as error:
                raise StoreError(f"{site.store}: cannot be locked: {error.strerror}") from error
            self.service = AlarmService(site, self._pulse)
            self.store = self.service.store
            self.service.open()
            stack.callback(self.service.close)
            self.evidence = Evidence(self.store, site.beside_store("evidence"), site.disk_budget_gb * 1e9)
            stack.callback(self.evidence.close)
            self.keeper = StoreKeeper(self.service, self.evidence, site.beside_store("reserve"))
            self.changes = ChangeLog(self.service)
            self.works = WorksRegister(self)
            self.board = Board(self)
            self.service.listeners.append(self.board.note)
            stand_ins = StandIns(self.settings.ground)
            tester = stack.enter_context(ThreadPoolExecutor(1, "spot test"))
            self.shared = Shared(self.service, self.evidence, self.changes, stand_ins, Turns(), tester, self.device)
            with self.service.lock:
                self._read_the_store()
                self._add_fibres(self.first_sources)
            self.service.readers.append(self._read_the_store)
            self.closing = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self.closing.close()

    def fibre(self, name: str | None) -> MonitoredFibre:
        """The only fibre needs no name."""
        with self.service.lock:
            wanted = self.site.fibre(name).name
            return next(fibre for fibre in self.fibres if fibre.name == wanted)

    def model_folder(self, hash: str) -> Path | None:
        """None for the bundled model."""
        return self.site.model if hash == self.settings.model.hash else self.site.beside_store("models") / hash

    @property
    def stuck(self) -> bool:
        """Whether nothing at all is being watched, so that a restart can only help."""
        return time.monotonic() - self.looped > STUCK_S or all(map(self.is_stuck, self.fibres))

    def is_stuck(self, fibre: MonitoredFibre) -> bool:
        """A GPU's kernels are compiled for the first samples, and the CPU's whenever each is first needed."""
        clock = time.monotonic()
        may_be_compiling = not fibre.examined_s or clock - COMPILE_CLOCK.last < STUCK_S
        return clock - fibre.looped > (COMPILING_STUCK_S if may_be_compiling else STUCK_S)

    @property
    def is_broken(self) -> bool:
        """Whether some thread has stopped, or has just failed."""
        has_failed = any(self.is_stuck(fibre) or "thread" in fibre.failures for fibre in self.fibres)
        return self.stuck or has_failed or bool(self._dead_threads())

    def _dead_threads(self) -> list[str]:
        with self.service.lock:
            started = [thread for thread in (*self.threads.values(), *self.service.workers) if thread.ident]
            return [] if self.stop.is_set() else [thread.name for thread in started if not thread.is_alive()]

    def set_trouble(self, cause: str, detail: str) -> None:
        """With no `detail`, that trouble is over."""
        with self.service.lock:
            if detail:
                self.troubles[cause] = detail
            else:
                self.troubles.pop(cause, None)

    def use_model(self, model: Model, who: str) -> None:
        """From any thread. It must be in its `model_folder`, to be found again after a restart."""
        with self.service.lock:
            rules_for(self.site, model)
            self._set_model(model, who)
            self.set_trouble("model", "")
            self.service.pending.facts[model_choice.FACT] = model_choice.as_fact(self.site, self.settings.model, model)
            self.apply_rules()
        self.service.save(may_salvage=False)

    def apply_rules(self) -> None:
        """Give each fibre the model and the rules as they now are. Hold the service's lock."""
        site = with_works(self.site, self.works.added.values(), self.model.names)
        self.rules = rules_for(site, self.model)
        self.edition += 1
        by_name = {rules.fibre.name: rules for rules in self.rules}
        for fibre in self.fibres:
            fibre.use(self.model, by_name[fibre.name])
        if None not in by_name:  # the tracker of the faults of no one fibre
            whole_site = Rules(site, Fibre.model_construct(name=None), self.model.names, self.model.threats)
            self.service.add_tracker(whole_site, self.model.hash)

    def apply(self, settings: Settings, new_sources: Sources) -> None:
        """Go on with other settings, which have been checked. A fibre that is not in `new_sources` keeps its own."""
        self.service.set_outputs(settings.site)  # first, since it alone can fail
        names = [fibre.name for fibre in settings.site.fibres]
        leaving = [fibre for fibre in self.fibres if fibre.name not in names]
        self._retire(leaving)
        self.service.save(may_salvage=False)
        with self.service.lock:
            self.settings = settings
            self.fibres = [fibre for fibre in self.fibres if fibre not in leaving]
            for fibre in leaving:
                fibre.leave()
            self.shared.stand_ins.ground = settings.ground
            self.evidence.budget_bytes = settings.site.disk_budget_gb * 1e9
            self._read_the_store()
            for fibre in self.fibres:
                if fibre.name in new_sources:
                    fibre.next_sources.append(new_sources[fibre.name])
            self._add_fibres(new_sources)
            self._start_fibres()
        self.service.save(may_salvage=False)

    def run(self) -> None:
        self._warm_up()
        self._start_fibres()
        self._start(self.keeper, "store", lambda: self.keeper.run(self.stop))
        self._start(reloader := Reloader(self), "settings", reloader.run)
        watchdog.notify("READY=1")
        try:
            self._supervise()
        finally:
            watchdog.notify("STOPPING=1")
            self.stop.set()
            self.threads[reloader].join(STUCK_S)  # first, since it may start others
            for thread in list(self.threads.values()):
                thread.join(STUCK_S)
        self.service.flush()
        deadline = time.monotonic() + LAST_MESSAGES_S
        while any(one.is_busy for one in self.service.workers) and time.monotonic() < deadline:
            time.sleep(0.02)
        log.info("Stopped, after %s of data", self._examined())

    def _read_the_store(self) -> None:
        """Bring together the site file and what operators have chosen and added."""
        self.changes.note(editor_of(self.site.path), "settings", summary_of(self.site))
        self._set_model(self._chosen_model(), editor_of(self.site.path))
        self.works.read_the_store()
        self.board.read_the_store()
        self.apply_rules()

    def _chosen_model(self) -> Model:
        configured = self.settings.model
        in_use = None if self.model.hash == configured.hash else self.site.beside_store("models") / self.model.hash
        folder = self.service.read(lambda: model_choice.chosen_folder(self.site, configured, self.store), in_use)
        self.set_trouble("model", "")
        if folder is None:
            return configured
        try:
            model = self.model if folder == in_use else load_model(folder)
            rules_for(self.site, model)
        except DaswatchError as error:
            self.set_trouble("model", f"the model chosen in the console cannot be used, so the site file's is: {error}")
            return configured
        if model is not self.model:
            log.info("Using model %s, which was chosen in the console", model.hash)
        return model

    def _set_model(self, model: Model, who: str) -> None:
        self.model = model
        self.changes.note(who, "model", {"the model in use": {"hash": model.hash}})

    def _add_fibres(self, sources: Sources) -> None:
        """Make those that the site has and the monitor lacks, and end the alarms of those that it no longer has."""
        running = {fibre.name: fibre for fibre in self.fibres}
        self.fibres = [
            running.get(rules.fibre.name) or MonitoredFibre(rules, self.model, sources[rules.fibre.name], self.shared)
            for rules in self.rules
        ]
        self.service.end_all_but_of([fibre.name for fibre in self.fibres])

    def _start_fibres(self) -> None:
        for fibre in self.fibres:
            if fibre in self.threads:
                continue
            fibre.heard = fibre.looped = time.monotonic()
            if fibre.source:
                name = fibre.name or self.site.name
                log.info("Monitoring %s from %s, with model %s", name, fibre.source.name, self.model.hash)
            self._start(fibre, "fibre", partial(fibre.run, self.stop))

    def _start(self, runner: object, name: str, job: Callable[[], None]) -> None:
        with self.service.lock:
            self.threads[runner] = threading.Thread(target=job, name=name, daemon=True)
            self.threads[runner].start()

    def _retire(self, fibres: list[MonitoredFibre]) -> None:
        with self.service.lock:
            threads = [self.threads.pop(fibre) for fibre in fibres]
        for fibre in fibres:
            fibre.is_retired = True
        for thread in threads:
            thread.join(STUCK_S)

    def _warm_up(self) -> None:
        """Compile the kernels before a stream starts to wait for them."""
        if not any(isinstance(fibre.source, StreamSource) for fibre in self.fibres):
            return
        for dtype in (np.int16, np.float32):
            samples = np.random.default_rng(0).normal(0, 99, (3000, WARM_UP_CHANNELS)).astype(dtype)
            block = Block(samples, 200, 6)
            examiner = Examiner(0, FibreCheck(block.layout), self.model, self.rules[0], self.device)
            for tick in examiner.ticker.push(block):
                examiner.examine(tick)
        # The second stage's kernel would otherwise be compiled in the middle of the first alarm.
        request = Request(0, block.layout.length_m / 2, named=False)
        Analyst().opinions([Snippet(request, samples, block.layout.positions_m, block.rate_hz)])

    def _supervise(self) -> None:
        logged = fed = self.looped = time.monotonic()
        while not self.stop.wait(LOOP_S) and not self._is_done():
            self.looped = time.monotonic()
            with self.service.lock:
                for fibre in self.fibres:
                    supervise(fibre)
                self._set_own_faults()
                self.board.refresh()
            self.service.flush()
            if self.looped - fed > 1 and not self.stuck and not self._dead_threads():
                fed = self.looped
                watchdog.notify("WATCHDOG=1")
            if self.looped - logged > LOG_S:
                logged = self.looped
                log.info("Examined %s of data since the start", self._examined())

    def _examined(self) -> str:
        return wording.duration(sum(fibre.examined_s for fibre in self.fibres))

    def _is_done(self) -> bool:
        """A replay ends once its messages are delivered, unless there is a console or a control room to serve."""
        if self.site.console or self.settings.has_servers or not all(fibre.is_done for fibre in self.fibres):
            return False
        return not self.service.unsent and not any(worker.waiting for worker in self.service.workers)

    def _set_own_faults(self) -> None:
        now = datetime.now(UTC)
        faults: dict[str | None, list[Fault]] = {name: [] for name in self.service.trackers}
        faults[None] += [*self._site_faults(now)]
        is_full = any(fault.label == DISK_FULL for fault in faults[None])
        for fibre in self.fibres:
            failures = dict(fibre.failures)
            if self.is_stuck(fibre):
                failures["thread"] = "the thread that watches the fibre has stopped"
                self.shared.stand_ins.heard.pop(fibre.name, None)
            if is_full:
                failures.pop("checkpoint", None)
            faults[fibre.name] += [Fault(SYSTEM, now, now, detail, cause=cause) for cause, detail in failures.items()]
        for name, tracker in self.service.trackers.items():
            tracker.set_faults(OWN_FAULTS, faults[name])

    def _site_faults(self, now: datetime) -> Iterator[Fault]:
        yield from self.keeper.faults(now)
        if dead := self._dead_threads():
            yield Fault(SYSTEM, now, now, f"these threads have died: {', '.join(dead)}", cause="dead thread")
        for cause, detail in self.troubles.items():
            yield Fault(SYSTEM, now, now, detail, cause=cause)
        for worker in self.service.workers:
            since = worker.down_since
            raised = next(
                (one for one in self.service.trackers[None].faults([OUTPUT_DOWN]) if one.cause == worker.key), None
            )
            if since and now - since > OUTPUT_DOWN_AFTER:
                yield Fault(OUTPUT_DOWN, since, now, f"{worker.name} is down: {worker.error}", cause=worker.key)
            elif raised and not worker.has_succeeded and (worker.error or worker.waiting):  # as after a restart
                yield Fault(OUTPUT_DOWN, raised.start, now, raised.detail, cause=worker.key)

    def _pulse(self) -> Json | None:
        """The data has got only as far as its slowest fibre."""
        if self.stuck:
            return None
        times = [fibre.now for fibre in self.fibres]
        until = min(filter(None, times)) if times and all(times) else None
        return {"site": self.site.name, "data_until": until and iso(until)}
