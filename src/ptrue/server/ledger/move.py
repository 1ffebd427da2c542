"""Copies a whole ledger into another database."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ptrue.errors import InputError
from ptrue.server.ledger.database import check_database, connect, connect_existing, is_url
from ptrue.server.ledger.schema import TABLES, VERSION
from ptrue.server.ledger.sql import Database, Record, Transaction

_BATCH = 500
_LONG = dict.fromkeys(("exchanges", "items", "feedback", "turns"), "seq") | {"audits": "position"}
_LAST_NUMBERS = {
    "exchanges": "SELECT max(seq) FROM exchanges",
    "turns": "SELECT max(seq) FROM turns",
    # The risk test may start from a label that has since been taken back.
    "audits": "SELECT max(last) FROM (SELECT max(position) AS last FROM audits "
    "UNION SELECT max(risk_from) FROM promises) AS used",
}


def move_ledger(source: str | Path, target: str | Path) -> tuple[str, dict[str, int]]:
    """Copy all of it or nothing, and leave the source as it is.

    Gives the target's name, without its password, and the rows copied into each table.
    """
    with closing(connect_existing(source)) as old:
        check_database(target)
        created = not is_url(target) and not Path(target).exists()
        try:
            with closing(connect(target)) as new:
                return new.name, _move(old, new)
        except BaseException:
            if created:
                Path(target).unlink(missing_ok=True)
            raise


def _move(old: Database, new: Database) -> dict[str, int]:
    if new.version():
        with new.reading() as db:
            _require_empty(db, new.name)
    outdated = old.version() < VERSION
    with (
        old.transaction("trial" if outdated else "read", patience=None) as source,
        new.transaction("synced", patience=None) as target,
    ):
        if outdated:
            source.upgrade()
        target.upgrade()
        _require_empty(target, new.name)
        # A gateway that has started on the target has left its promise there.
        for (key,) in source.execute("SELECT key FROM promises").fetchall():
            target.execute("DELETE FROM promises WHERE key = ?", (key,))
        target.execute("DELETE FROM checks")
        counts = dict.fromkeys(TABLES, 0)
        for table in TABLES:
            for rows in _batches(source, table):
                target.insert_all(table, rows)
                counts[table] += len(rows)
        for table, query in _LAST_NUMBERS.items():
            target.number_after(table, _LONG[table], source.value(query) or 0)
    return counts


def _require_empty(db: Transaction, name: str) -> None:
    if db.value("SELECT 1 FROM exchanges LIMIT 1"):
        raise InputError(
            f"{name} already holds records, and two ledgers cannot be merged. "
            "Name an empty database, or a new file."
        )


def _batches(db: Transaction, table: str) -> Iterator[list[Record]]:
    if (key := _LONG.get(table)) is None:
        yield from filter(None, [db.execute(f"SELECT * FROM {table}").fetchall()])
        return
    query, last = f"SELECT * FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_BATCH}", 0
    while rows := db.execute(query, (last,)).fetchall():
        yield rows
        last = rows[-1][key]
