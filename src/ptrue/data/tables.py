"""Reading a table from a file or from Python objects."""

import gzip
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, TextIO

from ptrue.data import inspect_log, lm_eval_log
from ptrue.data.cells import is_nan, show
from ptrue.data.exports import converted
from ptrue.data.formats import delimited, json_rows
from ptrue.data.layout import Table, from_records
from ptrue.data.logs import opening
from ptrue.data.paths import with_paths
from ptrue.errors import InputError
from ptrue.files import expanded

__all__ = ["SUFFIXES", "Source", "Table", "as_table", "is_table", "read_table", "suffix_of"]

UNREADABLE = (OSError, EOFError, zlib.error)
SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
_ALIASES = {".ndjson": ".jsonl", ".tab": ".tsv", ".pq": ".parquet"}


class _PolarsFrame(Protocol):
    def to_dicts(self) -> Any: ...


class _PandasFrame(Protocol):
    def to_dict(self, orient: Any, /) -> Any: ...


Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | _PolarsFrame | _PandasFrame


def is_table(path: Path) -> bool:
    return _inner_suffix(path) in (*SUFFIXES, *_ALIASES)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_text(path: Path, encoding: str, newline: str) -> TextIO:
    if is_gzip(path):
        return gzip.open(path, "rt", encoding=encoding, newline=newline)
    return path.open(encoding=encoding, newline=newline)


def _inner_suffix(path: Path) -> str:
    return (Path(path.stem) if is_gzip(path) else path).suffix.lower()


def suffix_of(path: Path) -> str:
    """The one of SUFFIXES that says the file's format."""
    suffix = _ALIASES.get(_inner_suffix(path), _inner_suffix(path))
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path}: the name does not end in a known table format. "
            f"Use one of {', '.join(SUFFIXES)}."
        )
    return suffix


def read_table(path: str | os.PathLike[str], columns: Mapping[str, str] | None = None) -> Table:
    """Read a file in the format that its suffix names. It has at least one record.

    `columns` says which of an evaluation's scores is the label or the confidence.
    """
    path = expanded(path)
    return read_evaluation(path, columns) or converted(_read(path), path)


def read_evaluation(path: Path, columns: Mapping[str, str] | None) -> Table | None:
    """A log of Inspect or of lm-evaluation-harness, under any name. None for any other file."""
    chosen = {role.strip().lower(): name.strip() for role, name in (columns or {}).items()}
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
        return None
    return inspect_log.read(path, chosen) or lm_eval_log.read(path, chosen)


def _read(path: Path) -> Table:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file inside it.")
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the name and the folder.")
        bare = not path.suffix and opening(path)[:1] == b"{"  # as DeepEval has named its runs
        suffix, data = ".json" if bare else suffix_of(path), path.read_bytes()
        data = gzip.decompress(data) if is_gzip(path) else data
    except UNREADABLE as error:
        cause = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise InputError(f"Cannot read {path}: {cause}. Check the file.") from error
    if not data:
        raise InputError(f"{path} is empty. Add some rows, or check that it is the right file.")
    if suffix == ".parquet":
        from ptrue.data.formats import parquet

        return parquet.read(path.name, data)
    if suffix == ".xlsx":
        from ptrue.data.formats import xlsx

        return xlsx.read(path.name, data)
    text = _decode(path.name, data)
    if suffix in (".json", ".jsonl"):
        return json_rows.read(path.name, text, lines=suffix == ".jsonl")
    return delimited.read(path.name, text, "\t" if suffix == ".tsv" else ",")


def as_table(source: Source, columns: Mapping[str, str] | None = None) -> Table:
    """A table from a path, an iterable of mappings, or a Polars or pandas frame.

    Each dotted path among `columns` becomes a column.
    """
    if isinstance(source, str | os.PathLike):
        table = read_table(source, columns)
    else:
        table = converted(_from_python(source))
    return with_paths(table, (columns or {}).values())


def _from_python(source: Source) -> Table:
    items: Any = source
    if hasattr(items, "to_dicts"):
        items = items.to_dicts()
    elif hasattr(items, "to_dict") and not hasattr(items, "features"):  # a Dataset just iterates
        items = items.to_dict("records")
    if isinstance(items, Mapping | bytes) or not isinstance(items, Iterable):
        raise InputError(
            f"Cannot read rows from {show(source)}. "
            "Pass a file name, a data frame, or a list with one mapping for each row."
        )
    placed = ((f"data, row {i}", _nan_as_none(item)) for i, item in enumerate(items, 1))
    return from_records("data", placed)


def _nan_as_none(item: Any) -> Any:
    """NaN is how pandas marks an empty cell."""
    if not isinstance(item, Mapping):
        return item
    return {key: None if is_nan(value) else value for key, value in item.items()}


def _decode(name: str, data: bytes) -> str:
    remedy = 'Save it with the encoding UTF-8 (in Excel, as "CSV UTF-8" or .xlsx).'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: the file is not UTF-8 text. {remedy}") from None
    if "\0" in text[:2]:  # UTF-16 can be valid UTF-8
        raise InputError(f"{name}, line 1: the file is not UTF-8 text. {remedy}")
    return text
