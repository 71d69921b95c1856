"""The store: alarms with their history, events, and what evidence there is."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from daswatch.alarms.alarm import FALSE_ALARM, REAL, SEVERITIES, STATES, Alarm, Change
from daswatch.alarms.database import Database
from daswatch.errors import UsageError
from daswatch.io.hints import Hints
from daswatch.types import from_seconds, iso

PAGE = 2000
RECENT = 200

Json = dict[str, Any]
Table = Literal["alarms", "events"]


@dataclass(frozen=True)
class Filter:
    """`since` and `until` bound the start. Only alarms have a state."""

    since: datetime | None = None
    until: datetime | None = None
    zone: str | None = None
    label: str | None = None
    state: str | None = None

    @classmethod
    def parse(
        cls,
        timezone: str | None,
        since: str | None,
        until: str | None,
        zone: str | None,
        label: str | None,
        state: str | None,
    ) -> Filter:
        """Times without a zone are in `timezone`."""
        if state and state not in STATES:
            raise UsageError(f"the state must be one of {', '.join(STATES)}, not {state!r}")
        try:
            first, last = (
                Hints(timezone=timezone).in_utc(datetime.fromisoformat(text)) if text else None
                for text in (since, until)
            )
        except (ValueError, OverflowError) as error:
            raise UsageError(f"since and until must be like 2026-03-14 or 2026-03-14T09:00:00Z: {error}") from error
        return cls(first, last, zone or None, label.lower() if label else None, state or None)

    def clauses(self) -> dict[str, Any]:
        times = (time and time.timestamp() for time in (self.since, self.until))
        tests = ("start >= ?", "start < ?", "zone = ?", "class = ?", "state = ?")
        values = (*times, self.zone, self.label, self.state)
        return {test: value for test, value in zip(tests, values, strict=True) if value is not None}


def _seconds(start: str) -> float:
    """Columns take their times from the bodies, so that a page can go on from the row that ended the last."""
    return datetime.fromisoformat(start).timestamp()


class Store:
    def __init__(self, path: Path, write: bool = False) -> None:
        self.database = Database(path, write)

    def record(
        self,
        changes: Sequence[Change],
        events: Sequence[Json],
        facts: Mapping[str, Any],
        going_on: Sequence[Alarm] = (),
    ) -> None:
        """All or nothing, with each change's message in the outbox. `going_on` have only lasted longer."""
        with self.database.transaction() as db:
            for change in changes:
                alarm = change.alarm
                attention = (SEVERITIES.index(alarm.severity) + 1) * alarm.needs_attention
                labelled = not alarm.is_fault and (alarm.corrected or alarm.verdict in (FALSE_ALARM, REAL))
                keys = (alarm.id, _seconds(iso(alarm.start)), alarm.label, alarm.zone, alarm.state, alarm.ongoing)
                db.execute(
                    "REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (*keys, attention, labelled, json.dumps(alarm.as_json())),
                )
                what = (change.time.timestamp(), change.what, alarm.state, alarm.label, change.who, change.note)
                db.execute(
                    "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (change.number, alarm.id, alarm.revision, *what),
                )
                db.execute("INSERT INTO outbox VALUES (?, ?)", (change.number, json.dumps(change.as_json())))
            db.executemany(
                "REPLACE INTO events VALUES (?, ?, ?, ?, ?)",
                ((one["id"], _seconds(one["start"]), one["class"], one["zone"], json.dumps(one)) for one in events),
            )
            db.executemany(
                "UPDATE alarms SET body = ? WHERE id = ?", ((json.dumps(one.as_json()), one.id) for one in going_on)
            )
            db.executemany("REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(one)) for name, one in facts.items()))

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.database.one("SELECT value FROM facts WHERE name = ?", [name])
        return json.loads(row[0]) if row else default

    def last_number(self) -> int:
        return self.database.one("SELECT coalesce(max(number), 0) FROM history")[0]

    def alarm(self, id: str) -> Alarm | None:
        return next(iter(self._alarms("WHERE id = ?", [id])), None)

    def recent(self) -> list[Alarm]:
        """Those that are still going on, and those that changed last."""
        latest = f"WHERE id IN (SELECT alarm FROM history ORDER BY number DESC LIMIT {RECENT})"
        return sorted(self._alarms("WHERE ongoing") + self._alarms(latest), key=lambda alarm: alarm.start)

    def waiting(self, most: int) -> list[Alarm]:
        """Those that need an operator, worst first."""
        return self._alarms("WHERE attention > 0 ORDER BY attention DESC, ongoing DESC, start DESC LIMIT ?", [most])

    def count_waiting(self) -> Counter[str]:
        rows = self.database.rows("SELECT attention, count(*) FROM alarms WHERE attention > 0 GROUP BY attention")
        return Counter({SEVERITIES[rank - 1]: count for rank, count in rows})

    def row(self, table: Table, id: str) -> Json:
        if (row := self.database.one(f"SELECT body FROM {table} WHERE id = ?", [id])) is None:
            raise UsageError(f"none of the {table} has that id")
        return json.loads(row[0])

    def labelled(self) -> list[Alarm]:
        return self._alarms("WHERE labelled ORDER BY start")

    def _alarms(self, clause: str, values: Sequence[Any] = ()) -> list[Alarm]:
        rows = self.database.rows(f"SELECT body FROM alarms {clause}", values)
        return [Alarm.from_json(json.loads(body)) for (body,) in rows]

    def history(self, id: str) -> list[Json]:
        names = ("revision", "time", "change", "state", "class", "who", "note")
        rows = self.database.rows(f"SELECT {', '.join(names)} FROM history WHERE alarm = ? ORDER BY number", [id])
        return [dict(zip(names, row, strict=True)) | {"time": iso(from_seconds(row[1]))} for row in rows]

    def evidence(self, id: str) -> Json | None:
        row = self.database.one("SELECT body FROM evidence WHERE alarm = ?", [id])
        return row and json.loads(row[0])

    def drop_delivered(self) -> None:
        with self.database.transaction() as db:
            db.execute("DELETE FROM outbox WHERE number <= coalesce((SELECT min(done) FROM outputs), number)")

    def rejected(self) -> list[Json]:
        """The messages that were set aside, each with the output that refused it and why."""
        rows = self.database.rows("SELECT output, time, reason, body FROM rejected ORDER BY number")
        return [
            json.loads(body) | {"output": output, "rejected": iso(from_seconds(time_s)), "reason": reason}
            for output, time_s, reason, body in rows
        ]

    def page(
        self, table: Table, wanted: Filter, most: int, after: Json | None = None, newest: bool = True
    ) -> list[Json]:
        """Up to `most` rows that come after the one with this `start` and `id`."""
        if wanted.state and table == "events":
            raise UsageError("only alarms have a state")
        clauses = wanted.clauses()
        tests, values = list(clauses), list(clauses.values())
        if after:
            tests.append(f"(start, id) {'<' if newest else '>'} (?, ?)")
            values += [_seconds(after["start"]), after["id"]]
        order = "DESC" if newest else "ASC"
        query = f"SELECT body FROM {table} WHERE {' AND '.join(tests) or 1} ORDER BY start {order}, id {order} LIMIT ?"
        return [json.loads(body) for (body,) in self.database.rows(query, [*values, most])]

    def every(self, table: Table, wanted: Filter) -> Iterator[Json]:
        """Oldest first, without holding the store."""
        rows: list[Json] = []
        while rows := self.page(table, wanted, PAGE, rows[-1] if rows else None, newest=False):
            yield from rows
