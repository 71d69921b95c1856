"""SQLite, with a pool of connections and numbered migrations."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from daswatch.errors import StoreDamagedError, StoreError, StoreFullError, StoreRefusedError

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
APPLICATION_ID = 0x44415357  # "DASW"
WRITER_WAIT_S = 1.0  # for another program's lock; an alarm is held up by this once, and is then sent unstored
READER_WAIT_S = 5.0
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, None)  # None: text that is no UTF-8
WAL_FORMAT = (18, b"\x02")  # the byte of the header that says so


class Database:
    """Only the monitor opens it to `write`, and only then is it made or migrated.

    Attributes:
        damage: The first sign that the file is damaged, from whichever thread met it.
    """

    def __init__(self, path: Path, write: bool) -> None:
        self.path = path
        self.write = write
        self.idle: list[sqlite3.Connection] = []
        self.lent = 0
        self.pool = threading.Condition()
        self.inode: int | None = None  # once it is open
        self.damage: StoreDamagedError | None = None

    def open(self) -> None:
        if not self.write and not self.path.exists():
            raise StoreError(f"{self.path}: there is no store yet; daswatch monitor makes it")
        with self.connection() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            (owner,) = connection.execute("PRAGMA application_id").fetchone()
            if owner != APPLICATION_ID and connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise StoreRefusedError(f"{self.path}: is some other program's database, not an alarm store")
            if version > len(MIGRATIONS):
                raise StoreRefusedError(
                    f"{self.path}: has store version {version}, and this daswatch reads up to {len(MIGRATIONS)}; "
                    "upgrade daswatch"
                )
            if self.write:
                connection.execute("PRAGMA journal_mode = WAL")
                migrate(connection, version)
            elif not version:
                raise StoreError(f"{self.path}: is not ready yet; start daswatch monitor once")
        self.inode = self.path.stat().st_ino

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._named_errors():
            with self.pool:
                connection = self.idle.pop() if self.idle else self._connect()
                self.lent += 1
            try:
                yield connection
            finally:
                with self.pool:
                    with suppress(sqlite3.Error):
                        connection.rollback()
                    self.idle.append(connection)
                    self.lent -= 1
                    self.pool.notify_all()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as connection:
            self._check_in_place()
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def rows(self, query: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(query, values).fetchall()

    def one(self, query: str, values: Sequence[Any] = ()) -> Any:
        return next(iter(self.rows(query, values)), None)

    @contextmanager
    def drained(self) -> Iterator[None]:
        """Close every connection, and let no other thread open one meanwhile."""
        with self.pool:
            self.pool.wait_for(lambda: not self.lent, READER_WAIT_S)
            while self.idle:
                self.idle.pop().close()
            yield

    def close(self) -> None:
        """A writer leaves one whole file, which can be copied, and read without making files beside it."""
        with self.drained(), suppress(sqlite3.Error):
            if self.write and self.inode is not None:
                with closing(self._connect()) as connection:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    connection.execute("PRAGMA journal_mode = DELETE")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?{self._mode()}",
            timeout=WRITER_WAIT_S if self.write else READER_WAIT_S,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8000000")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _mode(self) -> str:
        if self.write:
            return "mode=rwc" if self.inode is None else "mode=rw"
        # A reader of a WAL store at rest would make a log and its index, and as another user lock the monitor out.
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(WAL_FORMAT[0])
            if file.read(1) == WAL_FORMAT[1] and not Path(f"{self.path.resolve()}-wal").exists():
                return "immutable=1"
        return "mode=ro"

    def _check_in_place(self) -> None:
        """SQLite goes on writing to a file that has been deleted, and all of that would be lost."""
        if self.inode is not None and not (self.path.exists() and self.path.stat().st_ino == self.inode):
            self.damage = StoreDamagedError(f"{self.path}: has been deleted or replaced")
            raise self.damage

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", None)
            code = code and code & 0xFF
            if code in DAMAGED and isinstance(error, sqlite3.DatabaseError):
                self.damage = StoreDamagedError(f"{self.path}: {error}")
                raise self.damage from error
            raise (StoreFullError if code == sqlite3.SQLITE_FULL else StoreError)(f"{self.path}: {error}") from error
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from error


def migrate(connection: sqlite3.Connection, version: int) -> None:
    for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
        connection.executescript(
            f"BEGIN; {migration.read_text()}; "
            f"PRAGMA user_version = {number}; PRAGMA application_id = {APPLICATION_ID}; COMMIT"
        )
