"""What each output has still to send."""

from __future__ import annotations

import json
import logging
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass

from daswatch import wording
from daswatch.alarms.alarm import Alarm, Change
from daswatch.store.batch import number_of
from daswatch.store.database import Database
from daswatch.types import Json

# The roles from which each takes over, if not only its own. What waits to escalate is due if the delay has gone.
FORERUNNERS = {"message": ["message", "escalation"], "command": ["command", "escalation"]}

log = logging.getLogger(__name__)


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
                _add(db, key, role, [old for old in removed if before[old] in FORERUNNERS.get(role, [role])])
        for key in removed:
            db.execute("DELETE FROM outputs WHERE key = ?", [key])
            dropped = db.execute("DELETE FROM queued WHERE output = ?", [key]).rowcount
            if dropped and not any(
                before[key] in FORERUNNERS.get(roles[new], [roles[new]]) for new in roles.keys() - before
            ):
                log.warning("An output was removed with %s that it had not sent", wording.counted(dropped, "message"))
        return {key: _queue_of(db, key) for key in roles}


def _add(db: sqlite3.Connection, key: str, role: str, forerunners: list[str]) -> None:
    added_s = time.time()
    for old in forerunners:
        added_s = min(added_s, db.execute("SELECT added FROM outputs WHERE key = ?", [old]).fetchone()[0])
        db.execute("INSERT OR IGNORE INTO queued SELECT ?, number, body FROM queued WHERE output = ?", (key, old))
    db.execute("INSERT INTO outputs (key, role, added) VALUES (?, ?, ?)", (key, role, added_s))
    if role == "escalation":
        _queue_what_waits(db, key)


def _queue_what_waits(db: sqlite3.Connection, key: str) -> None:
    """An alarm that is going on unanswered, such as a cut, may have no further revision to escalate."""
    for (body,) in db.execute("SELECT body FROM alarms WHERE ongoing AND json_valid(body)").fetchall():
        alarm = Alarm.from_json(json.loads(body))
        number = number_of(db, alarm.id, alarm.revision)
        if alarm.waiting_since and number:
            asking = Change(alarm, "opened", alarm.waiting_since)
            own = "SELECT number FROM history WHERE alarm = ?"
            db.execute(f"DELETE FROM queued WHERE output = ? AND number IN ({own})", (key, alarm.id))
            db.execute("INSERT INTO queued VALUES (?, ?, ?)", (key, number, json.dumps(asking.as_json())))


def _queue_of(db: sqlite3.Connection, key: str) -> Queue:
    (added_s,) = db.execute("SELECT added FROM outputs WHERE key = ?", [key]).fetchone()
    query = (
        "SELECT coalesce(queued.body, outbox.body) AS message FROM queued LEFT JOIN outbox USING (number) "
        "WHERE output = ? AND json_valid(message) ORDER BY number"
    )
    return Queue(added_s, [json.loads(body) for (body,) in db.execute(query, [key])])
