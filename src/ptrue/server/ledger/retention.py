"""Erases text when it is due, and keeps the ledger's size bounded.

Overdue text is never served, and is erased at start-up and within a minute. Past 2 GiB, the turns
of conversations go first, then comments, then the oldest items, and audits last. In SQLite, erased
text is overwritten in the file and its write-ahead log.
"""

import logging
import threading
import time

from ptrue.errors import PtrueError
from ptrue.server.ledger.sql import Database

MAX_EXCHANGES = 1_000_000
MAX_AUDITS = 100_000
MAX_BYTES = 2**31
_BATCH = 200  # Rows for each transaction, so that requests get their turn in between.
_NO_COMMENT = "UPDATE feedback SET comment = NULL"

_log = logging.getLogger("ptrue")


class Retention:
    """Sweeps once at the start, and then on a thread of its own."""

    def __init__(self, database: Database, days: float) -> None:
        self._database = database
        self._seconds = days * 86_400
        self._stopped = threading.Event()
        self.sweep()
        self._thread = threading.Thread(target=self._watch, name="ptrue retention", daemon=True)
        self._thread.start()

    def cutoff(self) -> float:
        """Text from this time or before is overdue, whether or not a sweep has reached it."""
        return time.time() - self._seconds

    def sweep(self) -> None:
        cutoff = self.cutoff()
        erased = self._drain("DELETE FROM items", "items WHERE time <= ?", cutoff)
        erased += self._drain("DELETE FROM turns", "turns WHERE time <= ?", cutoff)
        comments = "feedback WHERE comment IS NOT NULL AND time <= ?"
        erased += self._drain(_NO_COMMENT, comments, cutoff)
        erased += self._trim_rows()
        erased += self._trim_text()
        self._database.tidy(erased > 0, self._stopped)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stopped.wait(min(60, max(0.05, self._seconds / 10))):
            try:
                self.sweep()
            except PtrueError as error:
                _log.error(f"Overdue text was not erased, and will be tried again. {error}")

    def _trim_rows(self) -> int:
        """Forget the oldest exchanges, except those whose text is still kept."""
        with self._database.writing() as db:
            last = db.value("SELECT coalesce(max(seq), 0) FROM exchanges")
            db.execute(
                "DELETE FROM audits WHERE position <= (SELECT max(position) FROM audits) - ?",
                (MAX_AUDITS,),
            )
        old = "AS one WHERE seq <= ? AND NOT EXISTS (SELECT 1 FROM items WHERE seq = one.seq)"
        self._drain("DELETE FROM exchanges", f"exchanges {old}", last - MAX_EXCHANGES)
        return self._drain("DELETE FROM feedback", f"feedback {old}", last - MAX_EXCHANGES)

    def _trim_text(self) -> int:
        """Past the size limit, conversations go first, then comments and items, and audits last."""
        excess, erased = self._database.bytes_over(MAX_BYTES), 0
        for action, text, table, which in (
            ("DELETE FROM turns", "body", "turns", "TRUE"),
            (_NO_COMMENT, "comment", "feedback", "comment IS NOT NULL"),
            ("DELETE FROM items", "body", "items", "NOT audit"),
            ("DELETE FROM items", "body", "items", "TRUE"),
        ):
            last = 0
            while excess > 0 and not self._stopped.is_set():
                with self._database.writing() as db:
                    query = f"SELECT seq, bytes({text}) FROM {table} WHERE {which} AND seq > ?"
                    oldest = db.execute(f"{query} ORDER BY seq LIMIT 10", (last,)).fetchall()
                    if not oldest:
                        break
                    span = oldest[0][0], (last := oldest[-1][0])
                    db.execute(f"{action} WHERE {which} AND seq BETWEEN ? AND ?", span)
                excess -= sum(size for _, size in oldest)
                erased += len(oldest)
                time.sleep(0.001)
        if erased:
            _log.warning(
                f"{self._database.name} passed {MAX_BYTES / 2**20:,.0f} MiB, so {erased:,} texts "
                "were erased early. Shorten the retention, or send fewer answers to review."
            )
        return erased

    def _drain(self, action: str, rows: str, bound: float) -> int:
        query = f"{action} WHERE seq IN (SELECT seq FROM {rows} LIMIT {_BATCH})"
        total = 0
        while not self._stopped.is_set():
            with self._database.writing() as db:
                count = db.execute(query, (bound,)).rowcount
            total += count
            if count < _BATCH:
                break
            time.sleep(0.001)
        return total
