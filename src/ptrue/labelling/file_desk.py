"""A file's rows as a queue for the review page."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.labelling.journal import Journal
from ptrue.observer.tool_use import written
from ptrue.server.desk import EARLIER, LEASE_SECONDS, Item, Seen, Verdict, require_seen


@dataclass
class FileDesk:
    journal: Journal
    rows: Mapping[str, Row]
    wanted: Callable[[], tuple[Sequence[str], int]]
    """Gives the keys to label next, in order, and how many are done."""
    marks: Callable[[str], Sequence[Sequence[int]]]
    purpose: str
    about: Mapping[str, Any]
    """The `title`, `question` and `total` that the page shows."""
    finish: Callable[[], str]
    """Saves the result once nothing more is wanted, and says where it is."""
    on_done: Callable[[], None] = lambda: None
    _ending: dict[str, str] = field(default_factory=dict)
    _leases: dict[str, tuple[str, float]] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self) -> None:
        self._places = {key: place for place, key in enumerate(self.rows, 1)}
        self._wanted, self._done = self.wanted()

    def status(self) -> dict[str, Any]:
        fixed = {"mode": "label", "alarms": [], "skips_count": self.purpose != "label"}
        with self._lock:
            self._try_to_finish()
            return {**fixed, **self.about, "labelled": self._done, **self._ending}

    def waiting(self) -> int:
        return len(self._wanted)

    def next_item(
        self, after: int | None = None, audits_only: bool = False, reviewer: str | None = None
    ) -> Item | None:
        with self._lock:
            now = time.monotonic()
            self._leases = {k: x for k, x in self._leases.items() if k != reviewer and x[1] > now}
            taken = {key for key, _ in self._leases.values()}
            free = (k for k in self._wanted if k not in taken and self._places[k] > (after or 0))
            item = next(map(self._item, free), None)
            if item and reviewer:
                self._leases[reviewer] = item.id, now + LEASE_SECONDS
            return item

    def renew(self, reviewer: str) -> None:
        with self._lock:
            if reviewer in self._leases:
                self._leases[reviewer] = self._leases[reviewer][0], time.monotonic() + LEASE_SECONDS

    def earlier(self, start: int = 0) -> list[Item]:
        with self._lock:
            keys = [key for key in reversed(self.journal.entries) if key in self.rows]
            return list(map(self._item, keys[start : start + EARLIER]))

    def label(
        self, id: str, correct: Verdict, correction: str | None = None, seen: Seen | None = None
    ) -> bool:
        if id not in self.rows:
            return False
        with self._lock:
            require_seen(seen, (self.journal.verdict(id), None))
            self.journal.save(id, correct, self.purpose)
            (self._wanted, self._done), self._ending = self.wanted(), {}
            self._try_to_finish()
        return True

    def _try_to_finish(self) -> None:
        if self._wanted or "finished" in self._ending:
            return
        try:
            self._ending = {"finished": self.finish()}
        except PtrueError as error:
            self._ending = {"unfinished": str(error)}
        else:
            self.on_done()

    def _item(self, key: str) -> Item:
        row, verdict = self.rows[key], self.journal.verdict(key)
        return Item(
            id=key,
            place=self._places[key],
            messages=[turn.to_dict() for turn in row.messages],
            context=row.context,
            passages=row.passages,
            answer=written((row.answer or "").strip(), row.calls),
            references=list(row.references),
            audit=True,
            tool_call=bool(row.calls),
            where=row.where,
            verdict=verdict,
            unsupported=self.marks(key) if isinstance(verdict, bool) else (),
        )
