"""The store: alarms with their history, events, the ledger of cover, and what evidence there is."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from daswatch.alarms.alarm import STATES, Alarm
from daswatch.alarms.life_cycle import Happening
from daswatch.cover.findings import Reason
from daswatch.cover.ledger import Entry
from daswatch.errors import UsageError
from daswatch.io.read_options import ReadOptions
from daswatch.site.added_works import AddedWorks
from daswatch.store.batch import Batch, seconds
from daswatch.store.database import Database
from daswatch.types import SEVERITIES, Json, from_seconds, iso

PAGE = 2000
RECENT = 200

Table = Literal["alarms", "events"]
# What a row of store version 1 lacks.
ADDED: dict[Table, Json] = {
    "alarms": {
        **dict.fromkeys(("fibre", "offset_m", "furthest_m", "earlier_offset_m")),
        **{"cause": "", "asked_revision": 0, "judged_revision": 0},
    },
    "events": {"fibre": None, "offset_m": None},
}
# An alarm is found under every zone in which it has alarmed. The index of those in several has the same condition.
IN_A_ZONE = """(zone = :zone OR id IN (
    SELECT alarms.id FROM alarms, json_each(body, '$.zones')
    WHERE json_valid(body) AND json_array_length(body, '$.zones') > 1 AND value = :zone))"""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Filter:
    """`since` and `until` bound the start. Only alarms have a state."""

    since: datetime | None = None
    until: datetime | None = None
    zone: str | None = None
    label: str | None = None
    state: str | None = None
    fibre: str | None = None

    @classmethod
    def parse(
        cls,
        timezone: str | None,
        since: str | None,
        until: str | None,
        zone: str | None = None,
        label: str | None = None,
        state: str | None = None,
        fibre: str | None = None,
    ) -> Filter:
        """Times without a zone are in `timezone`."""
        if state and state not in STATES:
            raise UsageError(f"the state must be one of {', '.join(STATES)}, not {state!r}")
        try:
            first, last = (
                ReadOptions(timezone=timezone).in_utc(datetime.fromisoformat(text)) if text else None
                for text in (since, until)
            )
        except (ValueError, OverflowError) as error:
            raise UsageError(f"since and until must be like 2026-03-14 or 2026-03-14T09:00:00Z: {error}") from error
        return cls(first, last, zone or None, label.lower() if label else None, state or None, fibre or None)

    @property
    def span_s(self) -> tuple[float, float]:
        """In POSIX time."""
        since_s = self.since.timestamp() if self.since else -math.inf
        until_s = self.until.timestamp() if self.until else math.inf
        return since_s, until_s

    def clauses(self, table: Table) -> tuple[list[str], Json]:
        """The conditions in SQL, and the values that they name."""
        tests = {
            "since": "start >= :since",
            "until": "start < :until",
            "zone": IN_A_ZONE if table == "alarms" else "zone = :zone",
            "label": "class = :label",
            "state": "state = :state",
            "fibre": "json_extract(body, '$.fibre') = :fibre",
        }
        values = vars(self) | dict(zip(("since", "until"), self.span_s, strict=True))
        return [test for name, test in tests.items() if getattr(self, name) is not None], values


class Store:
    """A writer opens its `database` itself, since it goes on when that fails."""

    def __init__(self, path: Path, write: bool = False) -> None:
        self.database = Database(path, write)
        if not write:
            self.database.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.database.close()

    def record(self, batch: Batch) -> None:
        """All or nothing."""
        with self.database.transaction() as db:
            batch.write(db)

    def fact(self, name: str, default: Any = None) -> Any:
        row = self.database.one("SELECT value FROM facts WHERE name = ? AND json_valid(value)", [name])
        return json.loads(row[0]) if row else default

    def fingerprint(self, fibre: str) -> bytes | None:
        row = self.database.one("SELECT body FROM fingerprints WHERE fibre = ?", [fibre])
        return row and row[0]

    def heard_until_s(self, fibre: str, file: str) -> float:
        row = self.database.one("SELECT until FROM heard WHERE fibre = ? AND file = ?", [fibre, file])
        return row[0] if row else -math.inf

    def cover(self, wanted: Filter) -> Iterator[Json]:
        """The ledger's entries that reach into the filter's time, in the order in which they were written."""
        if not self.has("cover"):
            return
        since_s, until_s = wanted.span_s
        query = "SELECT rowid, * FROM cover WHERE rowid > ? AND end > ? AND start < ? AND fibre = coalesce(?, fibre)"
        last = 0
        while rows := self.database.rows(f"{query} ORDER BY 1 LIMIT {PAGE}", (last, since_s, until_s, wanted.fibre)):
            for _, fibre, state, from_m, to_m, *others in rows:
                yield {"fibre": fibre or None} | Entry(Reason(state), (from_m, to_m), *others).as_json()
            last = rows[-1][0]

    def works(self) -> list[AddedWorks]:
        """All that operators have ever added."""
        rows = self.database.rows("SELECT body FROM works WHERE json_valid(body)") if self.has("works") else []
        return [AddedWorks.model_validate_json(body) for (body,) in rows]

    def changes(self, wanted: Filter) -> list[Json]:
        """The log of changes within the filter's time, oldest first."""
        query = "SELECT time, who, subject, what FROM changes WHERE time >= ? AND time < ? ORDER BY number"
        rows = self.database.rows(query, wanted.span_s) if self.has("changes") else []
        return [
            {"time": iso(from_seconds(time_s)), "who": who, "subject": subject, "what": what}
            for time_s, who, subject, what in rows
        ]

    def has(self, table: str) -> bool:
        """A reader may meet a store that no monitor has migrated yet."""
        return bool(self.database.one("SELECT 1 FROM sqlite_master WHERE name = ?", [table]))

    def alarm(self, id: str) -> Alarm | None:
        return next(iter(self._alarms("WHERE id = ?", [id])), None)

    def recent(self) -> list[Alarm]:
        """Those that are still going on, and those that changed last."""
        latest = f"WHERE id IN (SELECT alarm FROM history ORDER BY number DESC LIMIT {RECENT})"
        return sorted(self._alarms("WHERE ongoing") + self._alarms(latest), key=lambda alarm: alarm.start)

    def waiting(self, most: int, only_unanswered: bool = False) -> list[Alarm]:
        """Those that need an operator, worst first."""
        wanted = "attention > 0 AND state != 'acknowledged'" if only_unanswered else "attention > 0"
        return self._alarms(f"WHERE {wanted} ORDER BY attention DESC, ongoing DESC, start DESC LIMIT ?", [most])

    def standing(self, since_s: float) -> list[tuple[Alarm, float | None]]:
        """Those that are going on, and those that ended unanswered after a POSIX time, each with when it ended."""
        ended = "(SELECT max(time) FROM history WHERE alarm = id AND change = 'ended')"
        times_s = dict(self.database.rows(f"SELECT id, {ended} FROM alarms WHERE attention > 0 AND NOT ongoing"))
        unanswered = self._alarms(f"WHERE attention > 0 AND NOT ongoing AND {ended} >= ?", [since_s])
        going_on = self._alarms("WHERE ongoing")
        return [(alarm, None if alarm.ongoing else times_s.get(alarm.id, 0)) for alarm in (*unanswered, *going_on)]

    def count_waiting(self) -> Counter[str]:
        rows = self.database.rows("SELECT attention, count(*) FROM alarms WHERE attention > 0 GROUP BY attention")
        return Counter({SEVERITIES[rank - 1]: count for rank, count in rows})

    def row(self, table: Table, id: str) -> Json:
        if (row := self.database.one(f"SELECT body FROM {table} WHERE id = ?", [id])) is None:
            raise UsageError(f"none of the {table} has that id")
        return ADDED[table] | json.loads(row[0])

    def labelled(self) -> list[Alarm]:
        return self._alarms("WHERE labelled ORDER BY start")

    def _alarms(self, clause: str, values: Sequence[Any] = ()) -> list[Alarm]:
        alarms = []
        for id, body in self.database.rows(f"SELECT id, body FROM alarms {clause}", values):
            try:
                alarms.append(Alarm.from_json(json.loads(body)))
            except ValueError, KeyError, TypeError:
                log.error("Alarm %s is damaged in the store, and is left out", id)
        return alarms

    def history(self, id: str) -> list[Json]:
        names = ("revision", "time", "change", "state", "class", "who", "note", "verdict", "offset_m")
        rows = self.database.rows(f"SELECT {', '.join(names)} FROM history WHERE alarm = ? ORDER BY number", [id])
        return [dict(zip(names, row, strict=True)) | {"time": iso(from_seconds(row[1]))} for row in rows]

    def evidence(self, id: str) -> Json | None:
        row = self.database.one("SELECT body FROM evidence WHERE alarm = ?", [id])
        return row and json.loads(row[0])

    def add_evidence(self, id: str, size: int, about: Json) -> None:
        with self.database.transaction() as db:
            db.execute("REPLACE INTO evidence VALUES (?, ?, ?)", (id, size, json.dumps(about)))

    def count_rejected(self) -> dict[str, int]:
        return dict(self.database.rows("SELECT output, count(*) FROM rejected GROUP BY output"))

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
        tests, values = wanted.clauses(table)
        if after:
            tests.append(f"(start, id) {'<' if newest else '>'} (:start, :id)")
            values |= {"start": seconds(after["start"]), "id": after["id"]}
        order = "DESC" if newest else "ASC"
        query = (
            f"SELECT body FROM {table} WHERE {' AND '.join(tests) or 1} ORDER BY start {order}, id {order} LIMIT :most"
        )
        return [ADDED[table] | json.loads(body) for (body,) in self.database.rows(query, values | {"most": most})]

    def with_answers(self, alarm: Json) -> Json:
        """With who last answered it, and all that people have noted of it."""
        query = "SELECT change, who, note FROM history WHERE alarm = ? AND who != '' ORDER BY number"
        rows = self.database.rows(query, [alarm["id"]])
        names = [who for change, who, _ in rows if change != Happening.NOTED and alarm["acknowledged"]]
        notes = "; ".join(f"{who}: {note}" for _, who, note in rows if note)
        return alarm | {"answered_by": names[-1] if names else None, "notes": notes}

    def every(self, table: Table, wanted: Filter) -> Iterator[Json]:
        """Oldest first, without holding the store."""
        rows: list[Json] = []
        while rows := self.page(table, wanted, PAGE, rows[-1] if rows else None, newest=False):
            yield from rows
