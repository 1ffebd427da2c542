"""What the importers of evaluation logs share."""

import gzip
import shlex
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ptrue.errors import InputError

_FAULTS: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    zlib.error,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
)


def score_instead(name: str) -> str:
    return f"add one with: ptrue score {shlex.quote(name)} -o scored.jsonl"


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def opening(path: Path, size: int = 2**16) -> bytes:
    """The first bytes that are not space. An unreadable file has none."""
    try:
        with open_bytes(path) as file:
            return file.read(size).removeprefix(b"\xef\xbb\xbf").lstrip()
    except (OSError, EOFError, zlib.error):
        return b""


@contextmanager
def understanding(place: str, program: str, *more: type[Exception]) -> Iterator[None]:
    """Turn the faults that a malformed log causes into one message."""
    faults = _FAULTS + more
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(
            f"{place}: this {program} log is damaged, or has an unknown layout "
            f"({type(error).__name__}: {str(error)[:100]}). Check that the file is complete."
        ) from error


def scalars(prefix: str, fields: Mapping[str, Any] | None) -> dict[str, Any]:
    """The fields that could name a group, as columns."""
    return {
        f"{prefix}{key}": value
        for key, value in (fields or {}).items()
        if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= 200)
    }
