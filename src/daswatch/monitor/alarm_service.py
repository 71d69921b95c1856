"""Where detection and operators both change alarms, and from where the changes reach the store and the outputs."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from daswatch.alarms.alarm import Alarm, Change, headline
from daswatch.alarms.answers import Answer, give
from daswatch.alarms.echoes import Echoes
from daswatch.alarms.life_cycle import Happening
from daswatch.alarms.tracker import AlarmTracker
from daswatch.datasets.tables import as_row
from daswatch.errors import StoreDamagedError, StoreError, StoreRefusedError, UsageError
from daswatch.outputs.kinds import workers_of
from daswatch.outputs.sender import Surroundings
from daswatch.outputs.worker import OutputWorker
from daswatch.site.file import Site
from daswatch.site.rules import Rules
from daswatch.store import queues
from daswatch.store.batch import Batch, Rejection
from daswatch.store.salvage import salvage
from daswatch.store.store import Store
from daswatch.types import OWN_FAULTS, Event, Json

START_WAIT_S = 5.0  # for a backup to let go of the store; after that, watching matters more
CLOSING_S = 2.0  # for the outputs to say goodbye and let go of their ports
LOG_LEVELS = {"moved": logging.DEBUG, "continued": logging.DEBUG, "opened": logging.WARNING}

log = logging.getLogger(__name__)

Value = TypeVar("Value")


class AlarmService:
    """Store first, send second; but while the store cannot be written, changes are sent all the same.

    They then wait in memory, and in a file beside the store in case the monitor is stopped.

    Attributes:
        lock: Hold it to use a tracker or `pending`, and let go of it before `flush` or `save`.
        trackers: One for each fibre by its name, and under None the one for the site as a whole.
        gatherers: Each adds to `pending` what it has, just before a save.
        readers: Each takes what it needs from a store that could not be opened at the start, once it can.
        listeners: Each is told of every change as it is made.
        trouble: Why the last save failed.
        recent: The alarms from before the start that no tracker has taken yet.
        count: How many changes there have been since the start.
    """

    def __init__(self, site: Site, pulse: Callable[[], Json | None]) -> None:
        self.store = Store(site.store, write=True)
        self.spool = site.beside_store("unsaved.jsonl")
        self.is_known = site.beside_store("reserve").exists() or site.beside_store("state").exists()
        self.lock = threading.RLock()
        self.saving = threading.Lock()
        self.trackers: dict[str | None, AlarmTracker] = {}
        self.echoes = Echoes()
        self.gatherers: list[Callable[[Batch], None]] = []
        self.readers: list[Callable[[], None]] = []
        self.pending = Batch()
        self.unsent: deque[Change] = deque()
        self.count = 0
        self.trouble: StoreError | None = None
        self.was_salvaged = False
        self.is_open = False
        self.listeners: list[Callable[[Change], None]] = []
        self.surroundings = Surroundings(
            site, self.alarm, pulse, lambda: [alarm for alarm in self.alarms if alarm.ongoing]
        )
        self.workers = workers_of(self.surroundings, site, self._delivered)
        self.recent: list[Alarm] = []

    def open(self) -> None:
        """Raises only for a file that is not this site's store."""
        deadline = time.monotonic() + START_WAIT_S
        while not self.is_open and time.monotonic() < deadline:
            try:
                self._attempt(self._open)
                self.trouble = None
            except StoreRefusedError:
                raise
            except StoreError as error:
                self._note_trouble(error)
                time.sleep(0.2)
        stored: list[Alarm] = self.read(self.store.recent, [])
        latest = {alarm.id: alarm for alarm in stored}
        for change in self._spooled():
            known = latest.get(change.alarm.id) or self.alarm(change.alarm.id)
            if known is None or known.revision < change.alarm.revision:
                latest[change.alarm.id] = change.alarm
                self._queue(change)
        self.recent = list(latest.values())
        for worker in self.workers:
            worker.start()

    def close(self) -> None:
        for worker in self.workers:
            worker.stop.set()
        deadline = time.monotonic() + CLOSING_S
        for worker in self.workers:
            worker.join(max(0, deadline - time.monotonic()))
        self.save()
        self.store.database.close()

    def set_outputs(self, site: Site) -> None:
        """Go on with the outputs of other settings. If that cannot be stored, it raises and changes nothing."""
        if site.outputs != self.surroundings.site.outputs:
            kept = {worker.key: worker for worker in self.workers}
            workers = workers_of(self.surroundings, site, self._delivered)
            workers = [
                kept[one.key] if one.key in kept and kept[one.key].output == one.output else one for one in workers
            ]
            if not self.save():
                raise StoreError(f"outputs can change only while the store can be written: {self.trouble}")
            with self.saving:  # so that no message falls between the queues that are read and those that are handed on
                self._replace_workers(workers)
        self.surroundings.site = site

    def _replace_workers(self, workers: list[OutputWorker]) -> None:
        new = [worker for worker in workers if worker not in self.workers]
        leaving = [worker for worker in self.workers if worker not in workers]
        self._load_queues(workers, new)
        with self.lock:
            self.workers = workers
            for worker in leaving:
                worker.stop.set()
            for worker in new:
                worker.forerunners = leaving
                worker.start()

    def _load_queues(self, workers: Sequence[OutputWorker], new: Sequence[OutputWorker]) -> None:
        stored = queues.register(self.store.database, {worker.key: worker.role for worker in workers})
        for worker in new:
            worker.added_s = stored[worker.key].added_s
            worker.add(stored[worker.key].messages)

    def add_tracker(self, rules: Rules, model: str) -> AlarmTracker:
        """A fibre that has left the site file and come back has its old one."""
        name = rules.fibre.name
        if name not in self.trackers:
            alarms = [alarm for alarm in self.recent if alarm.fibre == name]
            self.recent = [alarm for alarm in self.recent if alarm.fibre != name]
            self.trackers[name] = AlarmTracker(rules, model, self._changed, alarms, lambda id: bool(self.alarm(id)))
        self.echoes.add(self.trackers[name])
        self.trackers[name].rules = rules
        return self.trackers[name]

    def end_all_but_of(self, fibres: Collection[str | None]) -> None:
        """End the alarms of fibres that have left the site file. Hold `lock`."""
        for alarm in (*self.recent, *self.alarms):
            is_the_sites = alarm.fibre is None and alarm.label in OWN_FAULTS
            if alarm.ongoing and alarm.fibre not in fibres and not is_the_sites:
                tracker = self.trackers.get(alarm.fibre) or self.trackers[None]
                tracker.tell(alarm, Happening.ENDED, note="its fibre is no longer in the site file")
        self.recent = []

    def read(self, query: Callable[[], Value], default: Value) -> Value:
        """A store that is in trouble is not asked, since it may keep detection waiting."""
        with suppress(StoreError):
            return default if self.trouble else query()
        return default

    def alarm(self, id: str) -> Alarm | None:
        held = next((tracker.alarms[id] for tracker in list(self.trackers.values()) if id in tracker.alarms), None)
        return held or self.read(lambda: self.store.alarm(id), None)

    @property
    def alarms(self) -> list[Alarm]:
        """Those that are going on, or ended lately."""
        with self.lock:
            return [alarm for tracker in self.trackers.values() for alarm in tracker.alarms.values()]

    def act(self, id: str, action: str, who: str, note: str = "", label: str = "", seen: int | None = None) -> Alarm:
        """In an operator's name. `seen` is the revision that they were looking at."""
        try:
            with self.lock:
                if (alarm := self.alarm(id)) is None:
                    raise UsageError("there is no such alarm")
                tracker = self.trackers.get(alarm.fibre) or self.trackers[None]
                history: list[Json] = self.read(lambda: self.store.history(id), []) if action == "undo" else []
                return give(Answer(action, who, note, label, seen), alarm, tracker, history)
        finally:
            self.flush()  # an answer that is refused may still leave a note

    def add_events(self, tracker: AlarmTracker, events: Sequence[Event]) -> None:
        """Every event is recorded, with why it raised no alarm if it did not."""
        for event in events:
            ruling = tracker.rules.judge(event, tracker.doubt)
            alarm = tracker.alarm_of(event.id)
            about = {"zone": ruling.zone, "alarm": alarm, "reason": None if alarm else ruling.reason}
            row = as_row(event) | tracker.rules.placed(event.position_m, event.end_position_m) | about
            row.pop("file", None)
            self.pending.events.append(row | {"model": event.model or tracker.model})

    def flush(self) -> None:
        """Get any new changes on their way."""
        if self.unsent and self.trouble:
            self._send(self.count)
        elif self.unsent:
            self.save(may_salvage=False)

    def save(self, may_salvage: bool = True) -> bool:
        """Whether the store now has all that had happened. A salvage may take minutes, so detection never does it."""
        if not self.saving.acquire(timeout=-1 if may_salvage else 2):
            self._note_trouble(StoreError(f"{self.store.database.path}: does not answer"))
            self._send(self.count)
            return False
        try:
            batch, count = self._gather()
            try:
                self._attempt(lambda: self._record(batch), may_salvage)
            except Exception as error:  # whatever it is, the changes must be kept, and sent
                self._note_trouble(error if isinstance(error, StoreError) else StoreError(repr(error)))
                with self.lock:
                    batch.add(self.pending)
                    self.pending = batch
            else:
                self._recover(count)
            self._send(count)
            return self.trouble is None
        finally:
            self.saving.release()

    def _gather(self) -> tuple[Batch, int]:
        with self.lock:
            for gather in self.gatherers:
                gather(self.pending)
            for tracker in self.trackers.values():
                self.pending.alarms |= {alarm.id: alarm for alarm in tracker.untold()}
            batch = self.pending
            self.pending = Batch()
            return batch, self.count

    def _open(self) -> None:
        if not self.is_open:
            self.store.database.open()
            self._load_queues(self.workers, self.workers)
            self.is_open = True

    def _record(self, batch: Batch) -> None:
        if not self.is_open:
            self._open()
            self._catch_up(batch)
        self.store.record(batch)

    def _catch_up(self, batch: Batch) -> None:
        """What was gathered without knowing the store must not take the place of what it has."""
        batch.fingerprints.clear()
        self.trouble = None
        stored = self.store.recent()
        with self.lock:
            for name, tracker in self.trackers.items():
                tracker.adopt(alarm for alarm in stored if alarm.fibre == name)
            for read in self.readers:
                read()
            for gather in self.gatherers:
                gather(batch)

    def _attempt(self, job: Callable[[], None], may_salvage: bool = True) -> None:
        database = self.store.database
        with suppress(StoreDamagedError):
            if not database.damage:
                job()
                return
        damage = database.damage or StoreDamagedError(f"{database.path}: is damaged")
        if not may_salvage:
            raise damage
        if not (self.is_open or self.is_known or _is_sqlite(self.store)):
            raise StoreRefusedError(str(damage))
        self._note_trouble(damage)
        salvage(database)
        self.was_salvaged = True
        with self.lock:
            self.pending.alarms |= {alarm.id: alarm for alarm in self.alarms}
        job()

    def _recover(self, count: int) -> None:
        if self.trouble:
            log.info("The store can be written again")
        with self.lock, suppress(OSError):
            self.trouble = None
            if count == self.count:
                self.spool.unlink(missing_ok=True)

    def _note_trouble(self, error: StoreError) -> None:
        if not self.trouble:
            log.error("The store cannot be written, so alarms are held in memory and still sent: %s", error)
        self.trouble = error

    def _changed(self, change: Change) -> None:
        self._queue(change)
        alarm = change.alarm
        detail = f": {alarm.detail}" if alarm.detail and alarm.ongoing else ""
        level = LOG_LEVELS.get(change.what, logging.INFO)
        log.log(level, "Alarm %s %s: %s%s", alarm.id, change.what, headline(alarm.as_json()), detail)

    def _queue(self, change: Change) -> None:
        self.count += 1
        self.pending.add_change(change)
        self.unsent.append(change)
        for listener in self.listeners:
            listener(change)

    def _send(self, count: int) -> None:
        """Hand the outputs the first `count` changes, if they have not had them."""
        with self.lock:
            messages = [self.unsent.popleft().as_json() for _ in range(count - self.count + len(self.unsent))]
            if messages and self.trouble:
                with suppress(OSError), self.spool.open("a", encoding="utf-8") as file:
                    file.writelines(f"\n{json.dumps(message)}" for message in messages)
            for worker in self.workers:
                worker.add(messages)

    def _spooled(self) -> list[Change]:
        changes = []
        with suppress(OSError):
            for line in self.spool.read_bytes().splitlines():
                with suppress(ValueError, KeyError):  # a full disk cuts a line short
                    changes.append(Change.from_json(json.loads(line)))
        return changes

    def _delivered(self, worker: OutputWorker, message: Json, rejection: str | None) -> None:
        with self.lock:
            self.pending.delivered.append((worker.key, message))
            if rejection:
                self.pending.rejections.append(Rejection(worker.name, time.time(), rejection, message))


def _is_sqlite(store: Store) -> bool:
    with store.database.path.open("rb") as file:
        return file.read(6) == b"SQLite"
