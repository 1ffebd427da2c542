"""Opens the database that a path or a URL names. This file imports little, so it is quick."""

import re
from contextlib import closing
from pathlib import Path

from ptrue.errors import InputError, needing
from ptrue.files import check_writable
from ptrue.server.ledger.sql import Database

_SCHEMES = ("postgresql", "postgres")
_REMEDY = "Give a file's path, or a URL of the form postgresql://USER@HOST/DATABASE."


def is_url(db: object) -> bool:
    """Whatever its scheme. A URL may hold a password, so it is never to be shown."""
    return isinstance(db, str) and "://" in db


def check_database(db: str | Path) -> None:
    """Refuse what could not serve as a ledger, and leave it as it is."""
    if not is_url(db):
        check_writable(path := _as_path(db))
        if not path.exists():
            return
    with closing(connect(db)) as database:
        database.rehearse()


def connect(db: str | Path) -> Database:
    """Its tables are left as they are. A file that is absent is created, empty."""
    if not is_url(db):
        from ptrue.server.ledger.file import LedgerFile

        return LedgerFile(_as_path(db))
    if (scheme := str(db).partition("://")[0]) not in _SCHEMES:
        raise InputError(f"The ledger's URL has the unknown scheme {scheme!r}. {_REMEDY}")
    with needing("postgres", "A ledger on PostgreSQL"):
        from ptrue.server.ledger.postgres import Postgres
    return Postgres(str(db))


def connect_existing(db: str | Path) -> Database:
    if not is_url(db) and not _as_path(db).exists():
        raise InputError(f"There is no ledger at {db}. Name the --db of `ptrue serve`.")
    database = connect(db)
    try:
        if not database.version():
            raise InputError(f"{database.name} holds no ledger. Name the --db of `ptrue serve`.")
    except BaseException:
        database.close()
        raise
    return database


def _as_path(db: str | Path) -> Path:
    """`Path` turns the // of a URL into one slash."""
    if re.match(r"postgres[\w+]*:|.*\bpassword\s*=", str(db), re.IGNORECASE):
        raise InputError(f"The ledger's name looks like a server's, but is not a URL. {_REMEDY}")
    return Path(db)
