"""What each output has still to send."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from daswatch.alarms.alarm import Alarm, Change
from daswatch.store.batch import number_of
from daswatch.store.database import Database
from daswatch.types import Json


@dataclass(frozen=True)
class Queue:
    """`added_s` is when its output was first used, in POSIX time."""

    added_s: float
    messages: list[Json]


def register(database: Database, roles: Mapping[str, str]) -> dict[str, Queue]:
    """These are now the site's outputs, as a role for each key. Returns the queue of each.

    One that is new takes over from any that were removed and had its role, so that mending an address loses nothing.
    """
    with database.transaction() as db:
        before = dict(db.execute("SELECT key, role FROM outputs"))
        removed = [key for key in before if key not in roles]
        for key, role in roles.items():
            if key not in before:
                _add(db, key, role, [old for old in removed if before[old] == role])
        for key in removed:
            db.execute("DELETE FROM outputs WHERE key = ?", [key])
            db.execute("DELETE FROM queued WHERE output = ?", [key])
        return {key: _queue_of(db, key) for key in roles}


def _add(db: sqlite3.Connection, key: str, role: str, forerunners: list[str]) -> None:
    added_s = time.time()
    for old in forerunners:
        added_s = min(added_s, db.execute("SELECT added FROM outputs WHERE key = ?", [old]).fetchone()[0])
        db.execute("INSERT OR IGNORE INTO queued SELECT ?, number FROM queued WHERE output = ?", (key, old))
    db.execute("INSERT INTO outputs (key, role, added) VALUES (?, ?, ?)", (key, role, added_s))
    if role == "escalation" and not forerunners:
        _queue_what_waits(db, key)


def _queue_what_waits(db: sqlite3.Connection, key: str) -> None:
    """An alarm that is going on unanswered, such as a cut, may have no further revision to escalate."""
    for (body,) in db.execute("SELECT body FROM alarms WHERE ongoing AND json_valid(body)").fetchall():
        alarm = Alarm.from_json(json.loads(body))
        number = number_of(db, alarm.id, alarm.asked_revision)
        if alarm.waiting_since and number:
            asking = Change(replace(alarm, revision=alarm.asked_revision), "opened", alarm.waiting_since)
            db.execute("INSERT OR IGNORE INTO outbox VALUES (?, ?)", (number, json.dumps(asking.as_json())))
            db.execute("INSERT OR IGNORE INTO queued VALUES (?, ?)", (key, number))


def _queue_of(db: sqlite3.Connection, key: str) -> Queue:
    (added_s,) = db.execute("SELECT added FROM outputs WHERE key = ?", [key]).fetchone()
    query = "SELECT body FROM queued JOIN outbox USING (number) WHERE output = ? AND json_valid(body) ORDER BY number"
    return Queue(added_s, [json.loads(body) for (body,) in db.execute(query, [key])])
