"""The task that a user's options describe."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ptrue.data.formats import json_rows
from ptrue.data.messages import to_turns
from ptrue.data.records import Fields, Message, Row
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.signals.signal import Setup
from ptrue.signals.task import AS_SENT, Task
from ptrue.stats.arrays import require_count

# Under a prompt of the user's own, answers may run to a paragraph.
_OWN_PROMPT_TOKENS = 256
_MESSAGES = re.compile(r'\s*\[?\s*\{\s*"(?:role"\s*:\s*"(?:system|developer|user)"|messages")')


@dataclass(frozen=True)
class PromptOptions:
    system: str | None = None
    prompt_file: str | os.PathLike[str] | None = None
    max_tokens: int | None = None
    extra_body: Mapping[str, Any] | None = None
    seed: int = 0

    def over(self, task: Task) -> Task:
        require_count(self.seed, "seed", least=0)
        if self.system is not None and self.prompt_file is not None:
            raise InputError("Both a system prompt and a prompt file are given. Keep one.")
        preamble = task.preamble
        if self.prompt_file is not None:
            preamble = _read_prompt(expanded(self.prompt_file))
        elif self.system is not None:
            preamble = _system_turn(self.system)
        if preamble != task.preamble:
            limit = task.max_tokens and max(task.max_tokens, _OWN_PROMPT_TOKENS)
            task = replace(task, preamble=preamble, max_tokens=limit)
        if self.max_tokens is not None:
            require_count(self.max_tokens, "max_tokens")
            task = replace(task, max_tokens=int(self.max_tokens))
        if self.extra_body is not None:
            task = replace(task, fields=_request_fields(self.extra_body))
        return replace(task, seed=int(self.seed))


def logged_task(rows: Sequence[Row]) -> Task:
    """For a model's logged answers: no prompt is added, and there is room for the longest."""
    longest = max(len((row.answer or "").encode()) for row in rows)
    return replace(AS_SENT, max_tokens=max(_OWN_PROMPT_TOKENS, 2 ** (longest // 2).bit_length()))


def check_fit(setup: Setup, rows: Sequence[Row]) -> None:
    """Refuse a row that the model cannot read whole, before any row is paid for."""
    for row in rows:
        if setup.observing and row.answer is not None:
            continue
        if row.calls:
            raise InputError(
                "The answer holds tool calls, and this guard scores only text. "
                'Use check_call, or the profile "tools".'
            )
        try:
            setup.model.check(setup.task.request(row))
        except InputError as error:
            raise InputError(f"{row.where}: {error}" if row.where else str(error)) from error


def _request_fields(fields: Mapping[str, Any]) -> Fields | None:
    try:
        text = json.dumps({**fields}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"extra_body is not a JSON object: {error}. Give a dictionary.") from error
    if ours := sorted(fields.keys() & {"model", "messages", "stream", "stream_options", "n"}):
        raise InputError(f"extra_body sets {ours[0]!r}, which ptrue sets itself. Leave it out.")
    return Fields(json.loads(text)) if fields else None


def _system_turn(text: str) -> tuple[Message, ...]:
    return to_turns([Message("system", text.strip())]) if text.strip() else ()


def _prompt_turns(text: str, suffix: str) -> tuple[Message, ...]:
    if suffix not in (".json", ".jsonl", ".ndjson") and not _MESSAGES.match(text):
        return _system_turn(text)
    values = [value for _, value in json_rows.values_in("it", text, lines=suffix != ".json")]
    whole = values[0] if len(values) == 1 else values
    if isinstance(whole, dict):
        whole = whole.get("messages", values)
    return to_turns(whole)


def _read_prompt(path: Path) -> tuple[Message, ...]:
    """A text file is a system prompt. A JSON file lists that and any example turns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise ValueError("it is empty")
        if text.startswith(("{\\rtf", "%PDF-")) or "\0" in text:
            raise ValueError("it is not plain text")
        turns = _prompt_turns(text, path.suffix.lower())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the prompt in {path}: {getattr(error, 'strerror', None) or error}. "
            "Give a UTF-8 text file, or a .json file with a list of messages."
        ) from error
    if turns and turns[-1].role == "user":
        raise InputError(f"The prompt in {path} ends with a question. Add its example answer.")
    return turns
