"""Where detection and operators both change alarms, and from where the changes reach the store."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from daswatch.alarms.alarm import FALSE_ALARM, REAL, Alarm, Change, headline
from daswatch.alarms.book import Book
from daswatch.alarms.rules import Rules
from daswatch.alarms.store import Json, Store
from daswatch.datasets.tables import as_row
from daswatch.errors import StoreError, UsageError
from daswatch.types import Event

MOST_UNSAVED_EVENTS = 100_000

log = logging.getLogger(__name__)


class Desk:
    """Hold `lock` to use `book`. While the store cannot be written, changes wait in `unsaved`, and are still sent."""

    def __init__(self, store: Store, rules: Rules, model: str) -> None:
        self.store, self.lock = store, threading.RLock()
        self.book = Book(rules, model, self._changed, store.recent(), lambda id: store.alarm(id) is not None)
        self.number = store.last_number()
        self.unsaved: list[Change] = []
        self.events: deque[Json] = deque(maxlen=MOST_UNSAVED_EVENTS)
        self.facts: dict[str, Any] = {}
        self.sendable = self.number  # the last change that has been offered to the store
        self.news = threading.Condition()
        self.trouble: StoreError | None = None

    def _changed(self, alarm: Alarm, what: str) -> None:
        self.number += 1
        self.unsaved.append(Change(self.number, alarm, what, datetime.now(UTC)))
        level = (
            logging.DEBUG if what in ("moved", "continued") else logging.WARNING if what == "opened" else logging.INFO
        )
        detail = f": {alarm.detail}" * bool(alarm.detail and alarm.ongoing)
        log.log(level, "Alarm %s %s: %s%s", alarm.id, what, headline(alarm.as_json()), detail)

    def add_events(self, events: Sequence[Event]) -> None:
        """Every event is recorded, with why it raised no alarm if it did not."""
        book = self.book
        for event in events:
            ruling, alarm = book.rules.judge(event), book.owners.get(event.id)
            about = {
                "zone": ruling.zone,
                "alarm": alarm,
                "reason": None if alarm else ruling.reason,
                "model": book.model,
            }
            row = as_row(event) | book.rules.placed(event.position_m, event.end_position_m) | about
            self.events.append({name: value for name, value in row.items() if name != "file"})

    def save(self) -> bool:
        """Store first, send second."""
        with self.lock:
            try:
                going_on = [
                    one for one in self.book.alarms.values() if one.ongoing and one is not self.book.told[one.id]
                ]
                self.store.record(self.unsaved, self.events, self.facts, going_on)
                self.unsaved, self.facts, self.trouble = [], {}, None
                self.events.clear()
            except StoreError as error:
                self.trouble = error
            with self.news:
                if self.sendable < self.number:
                    self.sendable = self.number
                    self.news.notify_all()
            return self.trouble is None

    def alarm(self, id: str) -> Alarm | None:
        return self.book.alarms.get(id) or self.store.alarm(id)

    def act(self, alarm: Alarm, action: str, who: str, note: str = "", label: str = "") -> Alarm:
        """In an operator's name: acknowledge, correct, note, or dismiss with a verdict."""
        with self.lock:
            alarm = self.alarm(alarm.id) or alarm
            if action == "correct":
                if alarm.is_fault or label not in self.book.rules.classes:
                    raise UsageError(
                        f"only an event's class can be corrected, to one of {', '.join(self.book.rules.classes)}"
                    )
                verdict = None if alarm.verdict == FALSE_ALARM else alarm.verdict
                alarm, what = (
                    replace(alarm, label=label, corrected=True, verdict=verdict, acknowledged=True),
                    "corrected",
                )
            elif action in (FALSE_ALARM, REAL):
                alarm, what = replace(alarm, verdict=action, acknowledged=True), "dismissed"
            elif action == "acknowledge":
                alarm, what = replace(alarm, acknowledged=True), "acknowledged"
            else:
                what = "noted"
            alarm = self.book.tell(alarm, what)
            self.unsaved[-1] = replace(self.unsaved[-1], who=who, note=note)
            self.save()
            return alarm
