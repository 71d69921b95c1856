"""What is waiting to be stored, and the one transaction that stores it."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from daswatch.alarms.alarm import Alarm, Change
from daswatch.cover.ledger import Entry
from daswatch.site.added_works import AddedWorks
from daswatch.types import SEVERITIES, Json, iso

MOST_UNSAVED_EVENTS = 100_000


@dataclass(frozen=True)
class Rejection:
    """An output will never take a message."""

    output: str
    time_s: float
    reason: str
    message: Json


@dataclass(frozen=True)
class LoggedChange:
    """`subject` is one of settings, works, users and model."""

    time_s: float
    who: str
    subject: str
    what: str


@dataclass
class Batch:
    """Fibres are named as in the store.

    Attributes:
        alarms: Those that have only lasted longer, by id.
        heard: How far the alarms have got, in POSIX time, by fibre and file.
        delivered: The messages that outputs are done with, each beside its output's key.
    """

    changes: list[Change] = field(default_factory=list)
    alarms: dict[str, Alarm] = field(default_factory=dict)
    events: list[Json] = field(default_factory=list)
    cover: dict[tuple[Any, ...], tuple[str, Entry]] = field(default_factory=dict)
    fingerprints: dict[str, bytes] = field(default_factory=dict)
    heard: dict[tuple[str, str], float] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    works: dict[str, AddedWorks] = field(default_factory=dict)
    logged: list[LoggedChange] = field(default_factory=list)
    delivered: list[tuple[str, Json]] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)

    def add_change(self, change: Change) -> None:
        self.changes.append(change)
        self.alarms.pop(change.alarm.id, None)

    def add_cover(self, fibre: str, entry: Entry) -> None:
        self.cover[fibre, entry.reason, entry.span, entry.start_s] = (fibre, entry)

    def add(self, later: Batch) -> None:
        for change in later.changes:
            self.add_change(change)
        self.events = (self.events + later.events)[-MOST_UNSAVED_EVENTS:]
        self.rejections += later.rejections
        self.delivered += later.delivered
        self.logged += later.logged
        for name in ("alarms", "cover", "fingerprints", "heard", "facts", "works"):
            getattr(self, name).update(getattr(later, name))

    def write(self, db: sqlite3.Connection) -> None:
        """Each change's message goes into the outbox."""
        (number,) = db.execute(
            "SELECT max(coalesce((SELECT max(number) FROM history), 0), coalesce((SELECT max(number) FROM outbox), 0))"
        ).fetchone()
        for change in self.changes:
            if number_of(db, change.alarm.id, change.alarm.revision) is None:
                number += 1
                _write_change(db, number, change)
        for alarm in self.alarms.values():
            _write_alarm(db, alarm)
        for event in self.events:
            keys = (event["id"], seconds(event["start"]), event["class"], event["zone"])
            db.execute("REPLACE INTO events VALUES (?, ?, ?, ?, ?)", (*keys, json.dumps(event)))
        for fibre, entry in self.cover.values():
            _write_entry(db, fibre, entry)
        for works in self.works.values():
            db.execute("REPLACE INTO works VALUES (?, ?)", (works.id, works.model_dump_json()))
        for one in self.logged:
            row = (one.time_s, _storable(one.who), one.subject, _storable(one.what))
            db.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?)", row)
        db.executemany("REPLACE INTO fingerprints VALUES (?, ?)", self.fingerprints.items())
        db.executemany("REPLACE INTO heard VALUES (?, ?, ?)", ((*key, until_s) for key, until_s in self.heard.items()))
        db.executemany(
            "REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(one)) for name, one in self.facts.items())
        )
        self._write_deliveries(db)

    def _write_deliveries(self, db: sqlite3.Connection) -> None:
        for key, message in self.delivered:
            number = number_of(db, message["id"], message["revision"])
            db.execute("DELETE FROM queued WHERE output = ? AND number = ?", (key, number))
        for one in self.rejections:
            number = number_of(db, one.message["id"], one.message["revision"]) or 0
            row = (one.output, number, one.time_s, one.reason, json.dumps(one.message))
            db.execute("REPLACE INTO rejected VALUES (?, ?, ?, ?, ?)", row)


def seconds(start: str) -> float:
    """Columns take their times from the bodies, so that a page can go on from the row that ended the last."""
    return datetime.fromisoformat(start).timestamp()


def _storable(text: str) -> str:
    """A file's name may hold bytes that are no text."""
    return text.encode(errors="backslashreplace").decode()


def number_of(db: sqlite3.Connection, id: str, revision: int) -> int | None:
    return db.execute("SELECT max(number) FROM history WHERE alarm = ? AND revision = ?", (id, revision)).fetchone()[0]


def _write_change(db: sqlite3.Connection, number: int, change: Change) -> None:
    alarm = change.alarm
    _write_alarm(db, alarm)
    what = (change.time.timestamp(), change.what, alarm.life.state, alarm.label)
    row = (number, alarm.id, alarm.revision, *what, _storable(change.who), _storable(change.note))
    db.execute(
        "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, alarm.life.verdict, alarm.offset_m)
    )
    db.execute("REPLACE INTO outbox VALUES (?, ?)", (number, json.dumps(change.as_json())))
    db.execute(
        "INSERT OR IGNORE INTO queued SELECT key, ?, NULL FROM outputs WHERE role NOT IN ('modbus', 'opcua')", [number]
    )


def _write_entry(db: sqlite3.Connection, fibre: str, entry: Entry) -> None:
    db.execute(
        "INSERT INTO cover VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET end = excluded.end, detail = excluded.detail, watched_from = excluded.watched_from",
        (
            fibre,
            entry.reason.value,
            *entry.span,
            entry.start_s,
            entry.end_s,
            _storable(entry.detail),
            entry.watched_from,
        ),
    )


def _write_alarm(db: sqlite3.Connection, alarm: Alarm) -> None:
    attention = SEVERITIES.index(alarm.severity) + 1 if alarm.life.needs_attention else 0
    labelled = not alarm.is_fault and (alarm.corrected or alarm.life.is_closed)
    keys = (alarm.id, seconds(iso(alarm.start)), alarm.label, alarm.zone, alarm.life.state, alarm.ongoing)
    row = (*keys, attention, labelled, json.dumps(alarm.as_json()))
    db.execute("REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
