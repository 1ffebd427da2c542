"""What the ledger needs from a database.

Queries are written once, with ? for each value, in the SQL that SQLite and PostgreSQL share.
They may also use INDEXED BY, and `bytes(column)` for the room that a text takes.

Nothing is kept in memory between transactions, and only one writes at a time, so several
gateways may share a database.
"""

import hashlib
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, Protocol

from ptrue.errors import PtrueError

Mode = Literal["read", "write", "synced", "trial"]
"""A write outlives the process, a synced one also a power cut, and a trial is rolled back."""

PATIENCE = 10.0
_CHECK_PATIENCE = 2.0
_FULL_SECONDS = 10

_log = logging.getLogger("ptrue")


class Disconnected(PtrueError):
    """The connection broke during a transaction, which may or may not have been committed."""


class Full(PtrueError):
    """The database ran out of space."""


class Record(Protocol):
    def __getitem__(self, column: int | str, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...
    def keys(self) -> list[str]: ...


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction(ABC):
    def __init__(self) -> None:
        self.warnings: list[str] = []
        """Logged once the transaction is committed."""

    @abstractmethod
    def execute(self, query: str, values: Sequence[object] = ()) -> Cursor:
        """Its rows are Records."""

    @abstractmethod
    def execute_many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def insert(self, query: str, values: Sequence[object]) -> int | None:
        """The new row's `seq`, or None if no row was added."""

    def value(self, query: str, values: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, values).fetchone()
        return None if row is None else row[0]

    @abstractmethod
    def version(self) -> int:
        """0 if the database is empty. One that is newer, or is not ours, is refused."""

    @abstractmethod
    def upgrade(self) -> None:
        """Create the tables, or bring them up to date."""

    @abstractmethod
    def insert_all(self, table: str, rows: Sequence[Record]) -> None:
        """The rows may come from another kind of database."""

    @abstractmethod
    def number_after(self, table: str, column: str, last: int) -> None:
        """Have the numbers of new rows go on from `last`."""


class Database(ABC):
    """One connection, which threads take in turn."""

    remote: bool

    def __init__(self, name: str) -> None:
        self.name = name
        """Holds no password."""
        self.lock = threading.Lock()
        self._full = "", 0.0

    @contextmanager
    def transaction(self, mode: Mode, patience: float | None = PATIENCE) -> Iterator[Transaction]:
        """`patience` is the seconds that any one wait may take."""
        if not self.lock.acquire(timeout=patience or -1):
            raise PtrueError(
                f"The ledger {self.name} has been busy for {patience:g} s. Check that its disk or "
                "its server responds."
            )
        try:
            with self._begin(mode, patience) as db:
                yield db
        except Full as error:
            self._full = str(error), time.monotonic() + _FULL_SECONDS
            raise
        finally:
            self.lock.release()
        for warning in db.warnings:
            _log.warning(warning)

    def reading(self) -> AbstractContextManager[Transaction]:
        return self.transaction("read")

    def writing(self, *, synced: bool = False) -> AbstractContextManager[Transaction]:
        return self.transaction("synced" if synced else "write")

    def version(self) -> int:
        with self.reading() as db:
            return db.version()

    def prepare(self) -> None:
        self.version()  # What is not ours is refused before it is locked.
        with self.writing() as db:
            db.upgrade()

    def rehearse(self) -> None:
        """Raise unless `prepare` and a write would work. Nothing is changed."""
        self.version()
        with self.transaction("trial") as db:
            db.upgrade()
            db.execute("UPDATE checks SET time = ?", (time.time(),))

    def check(self) -> None:
        """Raise unless a record could be written now."""
        # This small write may fit where a record did not.
        message, until = self._full
        if time.monotonic() < until:
            raise Full(message)
        with self.transaction("write", _CHECK_PATIENCE) as db:
            db.execute("UPDATE checks SET time = ?", (time.time(),))

    @abstractmethod
    def bytes_over(self, limit: int) -> int:
        """How far what is stored exceeds `limit`, if it does."""

    @abstractmethod
    def tidy(self, erased: bool, stopped: threading.Event) -> None:
        """After a sweep, clear what is left of erased text and give its space back."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _begin(self, mode: Mode, patience: float | None) -> AbstractContextManager[Transaction]:
        """Raises the database's errors as PtrueError."""


def storable(text: str) -> str:
    """Text without lone surrogates, which JSON can carry and a database cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def indexable(id: str) -> str:
    """An upstream's id, or its digest if it is too long for an index."""
    id = storable(id)
    return id if len(id) <= 256 else hashlib.sha256(id.encode()).hexdigest()
