"""Verdicts, each on disk before it is acknowledged. The file holds no row's text."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from ptrue.errors import InputError, PtrueError
from ptrue.formats import require_version
from ptrue.server.desk import Verdict

VERSION = 2


class Entry(NamedTuple):
    verdict: Verdict
    purpose: str
    """The command whose budget it came from."""


class Journal:
    """JSON lines: the version, then [key, verdict, purpose]. A key's last line stands.

    A line {"written": ...} has the labels that `ptrue label` last put in its output.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, Entry] = {}
        """The latest last."""
        self.written: dict[str, bool | None] | None = None
        try:
            lines = path.read_bytes().splitlines()
        except FileNotFoundError:
            lines = []
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check it.") from None
        if lines:
            self._check_version(_parsed(lines[0]))
        for line in lines[1:]:
            match _parsed(line):  # A line that a crash cut short was never acknowledged.
                case [str(key), bool() | None | "skip" as verdict, *rest]:
                    self._enter(key, verdict, str(rest[0]) if rest else "label")
                case {"written": dict(labels)}:
                    self.written = labels

    def verdict(self, key: str) -> Verdict:
        return self.entries[key].verdict if key in self.entries else None

    def save(self, key: str, verdict: Verdict, purpose: str = "label") -> None:
        purpose = self.entries[key].purpose if key in self.entries else purpose
        self._append([key, verdict, purpose])
        self._enter(key, verdict, purpose)

    def note_written(self, labels: dict[str, bool | None]) -> None:
        if list(labels.items()) != list((self.written or {}).items()):
            self._append({"written": labels})
            self.written = labels

    def _enter(self, key: str, verdict: Verdict, purpose: str) -> None:
        self.entries.pop(key, None)
        if verdict is not None:
            self.entries[key] = Entry(verdict, purpose)

    def _append(self, line: object) -> None:
        try:
            with self.path.open("a", encoding="ascii") as file:
                head = "" if file.tell() else json.dumps({"ptrue_verdicts": VERSION})
                file.write(f"{head}\n{json.dumps(line)}")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise PtrueError(
                f"Cannot save the verdict in {self.path}: {error.strerror}."
            ) from error

    def _check_version(self, head: object) -> None:
        version = head.get("ptrue_verdicts") if isinstance(head, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{self.path} is not a file of verdicts. Move it away.")
        require_version(version, VERSION, self.path, "move it away")


def beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.verdicts")


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
