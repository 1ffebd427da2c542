"""Every reply that a model has given, saved as it arrives.

The key is a digest of the model's fingerprint, its precision and the whole request, so a changed
prompt, setting or seed cannot meet a stale entry, and any later run that asks the same reuses it.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.numpy

from ptrue.data.keys import canonical, digest
from ptrue.data.records import Fields, Message, calls_in, calls_text
from ptrue.errors import PtrueError
from ptrue.files import cache_folder
from ptrue.models.protocol import Choose, Classify, Model, ModelOutput, Request, is_served

VERSION = 1
_STATES = ("prompt_states", "reply_states")


def key_of(model: Model, request: Request) -> bytes:
    kind, fields = request.kind, canonical(request)
    if isinstance(request, Classify) and not request.states:  # As the first stores spell it.
        pair = Message("premise", request.prompt), Message("hypothesis", request.text)
        kind, fields = Choose.kind, canonical(Choose(pair, request.labels))
    if not is_served(model):
        fields.pop("repeat", None)
        # The first stores gave every model its tools in Hermes' tags.
        if getattr(model, "own_tool_format", False) and _has_tools(request):
            fields["tool_format"] = "own"
    elif (sent := model.fields_for(request)) != dict(getattr(request, "fields", None) or {}):
        fields["fields"] = Fields(sent).text
    return digest([model.identity.fingerprint, model.precision, kind, fields])


def _has_tools(request: Request) -> bool:
    turns = () if isinstance(request.prompt, str) else request.prompt
    offered = (getattr(request, "fields", None) or {}).get("tools")
    return bool(offered) or any(turn.tool_calls or turn.role == "tool" for turn in turns)


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.path = (folder or cache_folder()) / "replies.sqlite"
        with self._guarded():
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._db = sqlite3.connect(self.path, timeout=60)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                self.close()
                raise PtrueError(
                    f"{self.path} was written by a newer ptrue. "
                    "Upgrade, or set PTRUE_CACHE_DIR to another folder."
                )
            self._db.executescript(
                f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, fields TEXT, states BLOB);
                PRAGMA user_version = {VERSION};
                """
            )

    def get(self, key: bytes) -> ModelOutput | None:
        with self._guarded():
            query = "SELECT fields, states FROM replies WHERE key = ?"
            row = self._db.execute(query, (key,)).fetchone()
        if row is None:
            return None
        fields = json.loads(row[0]) | safetensors.numpy.load(row[1])
        fields |= {name: tuple(v) for name, v in fields.items() if isinstance(v, list)}
        fields["offsets"] = tuple(map(tuple, fields.get("offsets", ())))
        return ModelOutput(**fields | {"tool_calls": calls_in(fields.get("tool_calls"))})

    def put(self, entries: Iterable[tuple[bytes, ModelOutput]]) -> None:
        rows = []
        for key, reading in entries:
            fields = {k: v for k, v in vars(reading).items() if v is not None}
            fields["tool_calls"] = calls_text(reading.tool_calls) or None
            if not reading.offsets:
                del fields["offsets"]
            states = {name: fields.pop(name) for name in _STATES if name in fields}
            rows.append((key, json.dumps(fields), safetensors.numpy.save(states)))
        with self._guarded(), self._db:
            self._db.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise PtrueError(
                f"Cannot use the store of replies at {self.path}: {error}. Free some disk space, "
                "delete the file if it is damaged, or set PTRUE_CACHE_DIR to another folder."
            ) from error
