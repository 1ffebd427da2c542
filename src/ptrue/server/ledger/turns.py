"""Conversations that a client continues by naming the last reply, kept a reply at a time."""

import json
import time
from typing import Any

from ptrue.server.ledger.sql import Transaction, indexable, storable

MAX_BYTES = 2**24
MAX_LINKS = 10_000

# The limits also end a cycle. No text is read unless the chain reaches its start.
_CHAIN = """
WITH RECURSIVE chain (seq, previous, links, total) AS (
    SELECT seq, previous, 1, size FROM turns WHERE id = ? AND time > ?
    UNION ALL
    SELECT turns.seq, turns.previous, links + 1, total + size
    FROM chain JOIN turns ON turns.id = chain.previous WHERE time > ? AND links < ? AND total <= ?
)
SELECT body FROM chain JOIN turns USING (seq)
WHERE EXISTS (SELECT 1 FROM chain WHERE previous IS NULL AND total <= ?) ORDER BY links DESC
"""


def remember(db: Transaction, id: str, previous: str | None, turns: list[dict[str, Any]]) -> None:
    body = storable(json.dumps(turns, ensure_ascii=False))
    db.execute("DELETE FROM turns WHERE id = ?", (indexable(id),))
    if (size := len(body.encode())) <= MAX_BYTES:
        db.execute(
            "INSERT INTO turns (id, previous, time, size, body) VALUES (?, ?, ?, ?, ?)",
            (indexable(id), indexable(previous) if previous else None, time.time(), size, body),
        )


def recall(db: Transaction, id: str, cutoff: float) -> list[dict[str, Any]] | None:
    bounds = (cutoff, cutoff, MAX_LINKS, MAX_BYTES, MAX_BYTES)
    links = db.execute(_CHAIN, (indexable(id), *bounds)).fetchall()
    return [turn for (body,) in links for turn in json.loads(body)] if links else None
