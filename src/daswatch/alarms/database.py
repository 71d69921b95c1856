"""SQLite, with a connection for each thread and numbered migrations."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from daswatch.errors import StoreError

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
APPLICATION_ID = 0x44415357  # "DASW"


class Database:
    """Only the monitor opens it to `write`, and only then is it made or migrated."""

    def __init__(self, path: Path, write: bool) -> None:
        self.path, self.write, self.local = path, write, threading.local()
        if not write and not path.exists():
            raise StoreError(f"{path}: there is no store yet; daswatch monitor makes it")
        (version,), (owner,) = self.one("PRAGMA user_version"), self.one("PRAGMA application_id")
        if owner != APPLICATION_ID and self.one("SELECT count(*) FROM sqlite_master")[0]:
            raise StoreError(f"{path}: is some other program's database, not an alarm store")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{path}: has store version {version}, and this daswatch reads up to {len(MIGRATIONS)}; "
                "upgrade daswatch"
            )
        if version < len(MIGRATIONS) and not write:
            raise StoreError(f"{path}: is not ready for this daswatch; start daswatch monitor once")
        with self._named_errors():
            for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
                self._connection.executescript(
                    f"PRAGMA journal_mode = WAL; BEGIN; {migration.read_text()}; "
                    f"PRAGMA user_version = {number}; PRAGMA application_id = {APPLICATION_ID}; COMMIT"
                )

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self.local, "connection"):
            address = f"{self.path.absolute().as_uri()}?mode={'rwc' if self.write else 'ro'}"
            connection = sqlite3.connect(address, timeout=5, isolation_level=None, uri=True)
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8000000")
            self.local.connection = connection
        return self.local.connection

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    def rows(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._named_errors():
            return self._connection.execute(query, values).fetchall()

    def one(self, query: str, values: Sequence[Any] = ()) -> Any:
        return next(iter(self.rows(query, values)), None)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._named_errors(), self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        """This thread's connection."""
        if connection := vars(self.local).pop("connection", None):
            connection.close()
