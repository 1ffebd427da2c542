"""The ledger in a SQLite file."""

import logging
import os
import re
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path

from ptrue.errors import InputError, PtrueError
from ptrue.formats import require_version
from ptrue.server.ledger.schema import VERSION, upgrade_from
from ptrue.server.ledger.sql import PATIENCE, Cursor, Database, Full, Mode, Record, Transaction

MIN_FREE = 2**25
_APPLICATION = int.from_bytes(b"ptrG")
_INCREMENTAL = 2
_PAGES = 256  # Given back in each transaction, so that requests get their turn in between.
_TYPES = {
    "int": "INTEGER",
    "flag": "INTEGER",
    "real": "REAL",
    "bytes": "BLOB",
    "serial": "INTEGER PRIMARY KEY",
    "lasting": "INTEGER PRIMARY KEY AUTOINCREMENT",
}

_log = logging.getLogger("ptrue")


class LedgerFile(Database):
    remote = False

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path.absolute()
        self._in_log = True  # Whether the write-ahead log may hold erased text.
        self._tidied = False
        try:
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            self._db = sqlite3.connect(
                self._path, timeout=PATIENCE, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot open the ledger {path}: {getattr(error, 'strerror', error)}. "
                "Name a file in a folder that exists and can be written to."
            ) from None
        self._db.row_factory = sqlite3.Row

    def prepare(self) -> None:
        if self.version() < VERSION:
            super().prepare()
        self._run("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        self._run("PRAGMA secure_delete = ON")

    def check(self) -> None:
        with self._guarded():
            free = shutil.disk_usage(self._path).free
        if free < MIN_FREE:
            raise Full(
                f"The disk of the ledger {self.name} is full or nearly so, with "
                f"{free / 2**20:.1f} MiB free. Free some space, or shorten the retention."
            )
        super().check()

    def bytes_over(self, limit: int) -> int:
        pages = self._pragma("page_count") - self._pragma("freelist_count")
        return max(0, pages * self._pragma("page_size") - limit)

    def tidy(self, erased: bool, stopped: threading.Event) -> None:
        if not self._tidied:
            self._tidied = True
            self._allow_shrinking()
        spare = self._pragma("freelist_count")
        # New records will soon fill a little spare room.
        if spare > max(_PAGES, self._pragma("page_count") // 10):
            erased = True
            for _ in range(0, spare, _PAGES):
                self._run(f"PRAGMA incremental_vacuum({_PAGES})")
                if stopped.wait(0.001):
                    break
        if erased or self._in_log:
            with self.lock, self._guarded(), self._waiting(0):
                being_read = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            self._in_log = bool(being_read)

    def close(self) -> None:
        with self.lock:
            self._db.close()

    def _allow_shrinking(self) -> None:
        """This writes the whole file again, so it is done once, before any request."""
        if self._pragma("auto_vacuum") == _INCREMENTAL:
            return
        try:
            self._run(f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM")
        except PtrueError as error:
            _log.warning(f"The ledger cannot shrink until a later start rewrites it. {error}")

    @contextmanager
    def _begin(self, mode: Mode, patience: float | None) -> Iterator[Transaction]:
        synced, hurried = mode == "synced", patience not in (None, PATIENCE)
        with (
            self._guarded(),
            self._setting("synchronous", "FULL", "NORMAL") if synced else nullcontext(),
            self._waiting(patience or 0) if hurried else nullcontext(),
            self._db,
        ):
            self._db.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            yield _Transaction(self._db, self._path, self.name)
            if mode == "trial":
                self._db.rollback()

    def _waiting(self, seconds: float) -> AbstractContextManager[None]:
        return self._setting("busy_timeout", round(1000 * seconds), round(1000 * PATIENCE))

    @contextmanager
    def _setting(self, name: str, value: object, usual: object) -> Iterator[None]:
        self._db.execute(f"PRAGMA {name} = {value}")
        try:
            yield
        finally:
            self._db.execute(f"PRAGMA {name} = {usual}")

    def _run(self, script: str) -> None:
        with self.lock, self._guarded():
            self._db.executescript(script)

    def _pragma(self, name: str) -> int:
        with self.reading() as db:
            return int(db.value(f"SELECT * FROM pragma_{name}"))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            fault = f"Cannot use the ledger {self.name}: {getattr(error, 'strerror', error)}."
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_NOTADB:
                raise _foreign(self.name) from None
            if code == sqlite3.SQLITE_FULL:
                raise Full(f"{fault} Free some space, or shorten the retention.") from error
            if code == sqlite3.SQLITE_BUSY:
                raise PtrueError(f"{fault} Stop the program that is holding it.") from error
            raise PtrueError(
                f"{fault} Check the free disk space and the file's permissions, or move the file "
                "away if it is damaged."
            ) from error


class _Transaction(Transaction):
    def __init__(self, db: sqlite3.Connection, path: Path, name: str) -> None:
        super().__init__()
        self._db, self._path, self._name = db, path, name

    def execute(self, query: str, values: Sequence[object] = ()) -> Cursor:
        return self._db.execute(_translated(query), values)

    def insert(self, query: str, values: Sequence[object]) -> int | None:
        added = self._db.execute(query, values)  # RETURNING takes longer.
        return added.lastrowid if added.rowcount else None

    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self._db.executemany(_translated(query), rows)

    def version(self) -> int:
        application, version, tables = self.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        if (application, version, tables) == (0, 0, 0) and self._path.stat().st_size != 1:
            return 0
        if application != _APPLICATION:
            raise _foreign(self._name)
        require_version(version, VERSION, self._name, "name another file")
        return int(version)

    def upgrade(self) -> None:
        if (version := self.version()) == 0:
            self._path.chmod(0o600)
        for statement in upgrade_from(version, _TYPES):
            self.execute(statement)
        self.execute(f"PRAGMA application_id = {_APPLICATION}")
        self.execute(f"PRAGMA user_version = {VERSION}")

    def insert_all(self, table: str, rows: Sequence[Record]) -> None:
        columns = rows[0].keys()
        query = f"INSERT INTO {table} ({','.join(columns)}) VALUES ({','.join('?' * len(columns))})"
        self.execute_many(query, map(tuple, rows))

    def number_after(self, table: str, column: str, last: int) -> None:
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))


@lru_cache(256)
def _translated(query: str) -> str:
    return re.sub(r"\bbytes\((\w+)\)", r"length(CAST(\1 AS BLOB))", query)


def _foreign(name: str) -> InputError:
    return InputError(f"{name} is not a ledger of `ptrue serve`. Name another file.")
