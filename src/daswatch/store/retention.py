"""Keeping the store and its evidence within the disk budget."""

from __future__ import annotations

from collections.abc import Callable

from daswatch.store.database import Database

EVENTS_AT_A_TIME = 20_000
HEARD_FILES = 1_000_000  # remembered, which is three weeks of the shortest files


def tidy(database: Database, budget_bytes: float, delete_evidence: Callable[[str], None]) -> bool:
    """The oldest evidence goes first, and then the oldest events; alarms never go. False if that is not enough."""
    with database.transaction() as db:
        db.execute("DELETE FROM outbox WHERE number NOT IN (SELECT number FROM queued)")
        db.execute("DELETE FROM heard WHERE rowid < (SELECT max(rowid) FROM heard) - ?", [HEARD_FILES])
    database.rows("PRAGMA wal_checkpoint(PASSIVE)")  # so that a copy of the main file alone is never far behind
    pages, free_pages, page_bytes = (
        database.one(f"PRAGMA {name}")[0] for name in ("page_count", "freelist_count", "page_size")
    )
    stored = (pages - free_pages) * page_bytes
    excess = stored + database.one("SELECT total(bytes) FROM evidence")[0] - budget_bytes
    if excess <= 0:
        return True
    if stored > budget_bytes / 2:
        with database.transaction() as db:
            db.execute(
                "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events "
                "WHERE json_extract(body, '$.alarm') IS NULL ORDER BY start LIMIT ?)",
                [EVENTS_AT_A_TIME],
            )
    spare = database.rows(
        "SELECT id, bytes FROM evidence JOIN alarms ON id = alarm WHERE NOT ongoing AND NOT labelled "
        "ORDER BY attention > 0, start"
    )
    for id, size in spare:
        if excess <= 0:
            break
        delete_evidence(id)
        with database.transaction() as db:
            db.execute("DELETE FROM evidence WHERE alarm = ?", [id])
        excess -= size
    return excess <= 0
