"""The gateway's SQLite file: its format, and transactions on it.

Nothing is kept in memory between transactions, so several processes may share one file.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ptrue.errors import InputError, PtrueError
from ptrue.formats import require_version

VERSION = 3
_APPLICATION = int.from_bytes(b"ptrG")

# Only `items` and `feedback.comment` hold the text of users and models.
_SCHEMA = """
CREATE TABLE exchanges (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time REAL NOT NULL, promise TEXT NOT NULL,
    decision TEXT NOT NULL, confidence REAL, certified INTEGER NOT NULL,
    queued INTEGER NOT NULL, correct INTEGER
);
CREATE TABLE items (
    seq INTEGER PRIMARY KEY, time REAL NOT NULL, audit INTEGER NOT NULL, waiting INTEGER NOT NULL,
    exportable INTEGER NOT NULL, correction TEXT, body TEXT NOT NULL
);
CREATE INDEX items_by_time ON items (time);
CREATE INDEX items_waiting ON items (seq, time, audit) WHERE waiting;
CREATE TABLE feedback (
    seq INTEGER PRIMARY KEY, time REAL NOT NULL, correct INTEGER NOT NULL, comment TEXT
);
CREATE INDEX comments_by_time ON feedback (time) WHERE comment IS NOT NULL;
CREATE TABLE audits (
    position INTEGER PRIMARY KEY AUTOINCREMENT, seq INTEGER NOT NULL UNIQUE, promise TEXT NOT NULL,
    confidence REAL, promised INTEGER NOT NULL, correct INTEGER NOT NULL, statistic REAL
);
CREATE TABLE promises (
    key TEXT PRIMARY KEY, model TEXT NOT NULL, last_seq INTEGER NOT NULL DEFAULT 0,
    accept INTEGER NOT NULL DEFAULT 0, abstain INTEGER NOT NULL DEFAULT 0,
    review INTEGER NOT NULL DEFAULT 0, risk_after INTEGER NOT NULL DEFAULT 0,
    unscored REAL NOT NULL DEFAULT 0, bets BLOB NOT NULL, seen BLOB NOT NULL, served TEXT NOT NULL
);
CREATE TABLE alarms (
    promise TEXT NOT NULL, test TEXT NOT NULL, time REAL NOT NULL, message TEXT NOT NULL,
    cause TEXT, PRIMARY KEY (promise, test)
)
"""
# From each version to the next. `seen` is 1 once an item has been shown, and 2 once it has been
# skipped. In `uncertified`, the code "" counts the answers, and the others count their caveats.
_UPGRADES = (
    "ALTER TABLE items ADD COLUMN seen INTEGER NOT NULL DEFAULT 0",
    """
    ALTER TABLE items ADD COLUMN labelled REAL NOT NULL DEFAULT 0;
    CREATE INDEX items_labelled ON items (labelled, seq) WHERE NOT waiting;
    ALTER TABLE promises ADD COLUMN risk_from INTEGER NOT NULL DEFAULT 0;
    UPDATE promises SET risk_from = (SELECT coalesce(max(position), 0) FROM audits
        WHERE promise = key AND seq <= risk_after);
    CREATE TABLE uncertified (
        promise TEXT NOT NULL, code TEXT NOT NULL, count INTEGER NOT NULL,
        PRIMARY KEY (promise, code)
    );
    INSERT INTO uncertified SELECT promise, '', count(*) FROM exchanges
        WHERE decision = 'accept' AND NOT certified GROUP BY promise
    """,
)


class LedgerFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            self._db = sqlite3.connect(
                path.absolute(), timeout=10, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot open the ledger {path}: {getattr(error, 'strerror', error)}. "
                "Name a file in a folder that exists and can be written to."
            ) from None
        self._db.row_factory = sqlite3.Row
        try:
            with self._guarded():
                self._prepare()
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._guarded(), self._db:
            self._db.execute("BEGIN")
            yield self._db

    @contextmanager
    def writing(self, *, synced: bool = False) -> Iterator[sqlite3.Connection]:
        """A commit outlives the process. A synced one also outlives a power cut."""
        with self._lock, self._guarded():
            if synced:
                self._db.execute("PRAGMA synchronous = FULL")
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    yield self._db
            finally:
                if synced:
                    self._db.execute("PRAGMA synchronous = NORMAL")

    def empty_log(self) -> bool:
        """Clear the write-ahead log, which holds old copies of pages. False if it is being read."""
        with self._lock, self._guarded():
            self._db.execute("PRAGMA busy_timeout = 0")
            try:
                return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._db.execute("PRAGMA busy_timeout = 10000")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _prepare(self) -> None:
        if self._version() < VERSION:
            with self.writing():
                if (version := self._version()) == 0:  # Another process may have come first.
                    self.path.chmod(0o600)
                    for statement in _SCHEMA.split(";"):
                        self._db.execute(statement)
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION}")
                for upgrade in _UPGRADES[max(0, version - 1) :]:
                    for statement in upgrade.split(";"):
                        self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {VERSION}")
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
        )

    def _version(self) -> int:
        """0 if the file is empty. One that is neither empty nor ours is refused."""
        try:
            application, version, tables = self._db.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
            application, version, tables = None, 0, 0
        # SQLite takes a file of one byte for an empty one.
        if (application, version, tables) == (0, 0, 0) and self.path.stat().st_size != 1:
            return 0
        if application != _APPLICATION:
            raise InputError(f"{self.path} is not a ledger of `ptrue serve`. Name another file.")
        require_version(version, VERSION, self.path, "name another file")
        return int(version)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise PtrueError(
                f"Cannot use the ledger {self.path}: {error}. Check the free disk space and the "
                "file's permissions, or move the file away if it is damaged."
            ) from error


def storable(text: str) -> str:
    """Text without lone surrogates, which JSON can carry and SQLite cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
