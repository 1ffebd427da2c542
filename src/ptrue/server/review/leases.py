"""Who is looking at which item, so that each reviewer gets a different one."""

import threading
import time
from collections.abc import Callable

from ptrue.server.desk import Item

_SECONDS = 90  # An open page renews its lease, and a browser slows a hidden one to once a minute.


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, tuple[str, float]] = {}
        self._lock = threading.Lock()

    def take(self, reviewer: str | None, find: Callable[[set[str]], Item | None]) -> Item | None:
        """`find` is given the ids that others hold. A reviewer with no name holds nothing."""
        with self._lock:
            now = time.monotonic()
            self._held = {k: x for k, x in self._held.items() if k != reviewer and x[1] > now}
            item = find({id for id, _ in self._held.values()})
            if item and reviewer:
                self._held[reviewer] = item.id, now + _SECONDS
            return item

    def renew(self, reviewer: str | None) -> None:
        with self._lock:
            if reviewer in self._held:
                self._held[reviewer] = self._held[reviewer][0], time.monotonic() + _SECONDS
