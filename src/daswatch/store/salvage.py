"""Making a sound store from what can still be read of a damaged one, which is kept."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from daswatch.errors import OutputError, StoreError
from daswatch.files import replacing
from daswatch.store.database import Database, migrate

MOST_SKIPS = 40  # each longer than the last, which gets past any run of bad pages
JSON_COLUMNS = dict.fromkeys(("alarms", "events", "evidence", "outbox", "works"), "body") | {"facts": "value"}


def damaged_copies(store: Path) -> list[Path]:
    return sorted(
        path
        for path in store.parent.iterdir()
        if path.name.startswith(f"{store.name}.damaged-") and path.name.endswith("Z")
    )


def salvage(database: Database) -> None:
    """Put a new store in the place of the old, and open it. If that fails, the old one is left as it was."""
    path = database.path.resolve()
    aside = path.with_name(f"{path.name}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
    fresh = path.with_name(f".{path.name}.salvaged")
    try:
        with replacing(fresh) as draft, closing(sqlite3.connect(draft)) as new:
            migrate(new, 0)
            with suppress(StoreError), database.connection() as old:
                for (table,) in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                    _copy(table, old, new)
            new.commit()
        with database.drained():
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
            fresh.rename(path)
            database.inode = database.damage = None
    except (sqlite3.Error, OSError, OutputError) as error:
        raise StoreError(f"{path}: is damaged, and no new store can be made beside it: {error}") from error
    database.open()


def _copy(table: str, old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    sound = f"json_valid({JSON_COLUMNS[table]})" if table in JSON_COLUMNS else "1"
    last = 0
    skips = 0
    while skips < MOST_SKIPS:
        try:
            for rowid, *row in old.execute(
                f"SELECT rowid, * FROM {table} WHERE rowid > ? AND {sound} ORDER BY 1", [last]
            ):
                if rowid > last:
                    new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                    last = rowid
                    skips = 0
            return
        except sqlite3.Error, OverflowError:
            last += int(1.6**skips)
            skips += 1
