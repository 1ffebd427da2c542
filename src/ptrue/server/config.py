"""Several routes from a TOML file, which is read again when it or a file that it names changes."""

import asyncio
import os
import tomllib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ptrue.data.cells import at
from ptrue.errors import InputError, PtrueError
from ptrue.files import expanded
from ptrue.guard.guard import engine_of
from ptrue.guard.load import load
from ptrue.profiles.profile import SHIPPED, find_profile
from ptrue.server.errors import log
from ptrue.server.routing import Plan
from ptrue.server.settings import Gating, Mode, OnFail

SECONDS_BETWEEN_LOOKS = 1.0
_GATING = [one.name for one in fields(Gating)]
_FILES = ("profile", "policy", "prompt_file")


class _Route(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    models: Annotated[
        list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x), Field(min_length=1)
    ]
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")] | None = None
    profile: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    model: str | None = None
    mode: Mode | None = None
    on_fail: OnFail | None = None
    score_share: float | None = None
    threshold: float | None = None
    tool_threshold: float | None = None
    abstain_message: str | None = None
    policy: str | None = None
    observer: str | None = None
    judge: str | None = None
    judge_base_url: str | None = None
    system: str | None = None
    prompt_file: str | None = None
    max_tokens: int | None = None
    extra_body: dict[str, Any] | None = None
    timeout: float | None = None
    concurrency: int | None = None


class _File(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    version: Literal[1] = 1
    route: list[_Route] = Field(min_length=1)


@dataclass(frozen=True)
class _Entry:
    name: str
    models: Sequence[str]
    gating: Gating
    options: Mapping[str, Any]
    stamps: Sequence[object]
    """Of its files, so that a new profile under the old name counts as a change."""


class Config:
    """`usual` holds the command line's options, which a route's own replace."""

    def __init__(self, path: Path, usual: Mapping[str, Any]) -> None:
        self._path, self._usual = expanded(path), usual
        self._entries = self._read()
        self._loaded: list[tuple[_Entry, Plan]] = []

    def plans(self) -> list[Plan]:
        """A route that has not changed keeps its plan, and so its models and connections."""
        loaded = []
        for entry in self._entries:
            plan = next((plan for known, plan in self._loaded if known == entry), None)
            if plan is None:
                with at(f"{self._path}, route {entry.name!r}"):
                    guard = load(**entry.options)
                    engine_of(guard).start()
                plan = Plan(guard, entry.gating, entry.name, entry.models)
            loaded.append((entry, plan))
        self._loaded = loaded
        return [plan for _, plan in loaded]

    async def watch(self, apply: Callable[[list[Plan]], Awaitable[None]]) -> None:
        """A change counts once it is seen twice, since a file may be caught half written."""
        tried: object = self._entries
        last = tried
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            before, last = last, await asyncio.to_thread(self._look)
            if last != before or last == tried:
                continue
            tried = last
            try:
                if not isinstance(last, list):
                    raise InputError(last)
                self._entries = last
                await apply(await asyncio.to_thread(self.plans))
            except Exception as error:
                trace = None if isinstance(error, PtrueError) else error
                log.error("The routes stay as they were. %s", error, exc_info=trace)
            else:
                log.warning("The routes were reloaded from %s.", self._path)

    def _look(self) -> list[_Entry] | str:
        try:
            return self._read()
        except InputError as error:
            return str(error)

    def _read(self) -> list[_Entry]:
        path = self._path
        try:
            file = _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise InputError(f"{path}: {_explained(error)}") from None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(
                f"Cannot read the routes in {path}: {getattr(error, 'strerror', None) or error}. "
                "Give a TOML file in UTF-8, with a [[route]] table for each route."
            ) from None
        entries: list[_Entry] = []
        for number, route in enumerate(file.route, 1):
            with at(f"{path}, route {number}"):
                entries.append(entry := self._entry(route))
                if any(other.name == entry.name for other in entries[:-1]):
                    raise InputError(f"another route is named {entry.name!r}. Give it a `name`.")
        return entries

    def _entry(self, route: _Route) -> _Entry:
        own = route.model_dump(exclude_none=True, exclude={"models", "name", "api_key_env"})
        for name in (*_FILES, "observer"):
            if name in own:
                beside = self._path.parent / expanded(own[name])
                named = own[name] in SHIPPED or name == "observer"
                own[name] = own[name] if named and not beside.exists() else str(beside)
        options = {**self._usual, **own}
        for name, mode in ("on_fail", "checked"), ("score_share", "flag"):
            if name not in own and options.get("mode") != mode:
                options.pop(name, None)
        gating = Gating(**{name: options.pop(name) for name in _GATING if name in options})
        if route.api_key_env:
            if not (key := os.environ.get(route.api_key_env)):
                raise InputError(
                    "api_key_env names a variable that is not set. Give the variable's name, "
                    "and set it before the gateway starts."
                )
            options["api_key"] = key
        elif route.base_url and _host(route.base_url) != "api.openai.com":
            options["api_key"] = ""  # One provider's key is not for another to see.
        files = [find_profile(Path(options[name])) for name in _FILES if options.get(name)]
        stamps = [(stat.st_mtime_ns, stat.st_size) for stat in map(_stat, files) if stat]
        return _Entry(route.name or route.models[0], route.models, gating, options, stamps)


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:  # The back end says what is wrong with it.
        return None


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:  # Loading it says why.
        return None


def _explained(error: ValidationError) -> str:
    """It never repeats a value, which may be a key that was pasted in."""
    problems = error.errors(include_input=False)
    first = next((one for one in problems if one["type"] == "extra_forbidden"), problems[0])
    place = first["loc"]
    if len(place) < 3:
        return "it holds only routes, and `version = 1`. Begin each route with the line [[route]]."
    where = f"route {int(place[1]) + 1}"
    if first["type"] == "extra_forbidden":
        return f"{where} has the unknown key {place[2]!r}. Use: {', '.join(_Route.model_fields)}."
    return f"{where}, {place[2]}: {first['msg']}."
