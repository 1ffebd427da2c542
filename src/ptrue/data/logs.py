"""What the importers of evaluation logs share."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ptrue.data.streaming import Stream
from ptrue.errors import InputError

SCORE_INSTEAD = "put the questions, answers and labels in a table, and run `ptrue score` on it"


def opening(path: Path, size: int = 2**16) -> bytes:
    """The first bytes that are not space. An unreadable file has none."""
    try:
        with path.open("rb") as file:
            return file.read(size).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError:
        return b""


@contextmanager
def understanding(place: str, program: str, *more: type[Exception]) -> Iterator[None]:
    """Turn the faults that a malformed log causes into one message."""
    faults = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
    try:
        yield
    except InputError:
        raise
    except (*faults, ArithmeticError, *more) as error:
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


def as_stream(
    name: str, placed: Sequence[tuple[str, Mapping[str, Any]]], notes: Iterable[str]
) -> Stream:
    def records(_: Sequence[str]) -> Generator[tuple[int, Mapping[str, Any]], None, None]:
        yield from enumerate(record for _, record in placed)

    columns = list(dict.fromkeys(key for _, record in placed for key in record))
    return Stream(name, columns, records, lambda index: placed[index][0], tuple(notes))
