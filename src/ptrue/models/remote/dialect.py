"""Which of the parameters that ptrue adds a server takes, as learned from its refusals."""

import re
import threading
from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

from ptrue.models.protocol import Failed

Lessons: TypeAlias = frozenset[str]
"""Parameters to leave out, and the changes named below. A lesson is never unlearned."""

TOP = 20
_FEWER, _FEW = "five alternatives", 5
_RENAMED = "max_completion_tokens for max_tokens"
_NEGATIVE_TOP_K = "top_k -1"
_UNLIMITED = "no limit"
_LIMITS = ("max_tokens", "max_completion_tokens")
_OF_SIZE = re.compile(r"too large|context|exceed|at most|maximum|less than|reached|budget")
_MOST_KINDS = 256


class Dialect:
    """Lessons are kept for each kind of request, since logprobs refused beside a caller's tools or
    reasoning may be given without them.
    """

    def __init__(self) -> None:
        self._lessons: dict[Hashable, Lessons] = {}
        self._lock = threading.Lock()

    def recall(self, route: str, fields: Mapping[str, Any]) -> Lessons:
        return self._lessons.get(_kind(route, fields), frozenset())

    def remember(self, route: str, fields: Mapping[str, Any], lessons: Lessons) -> None:
        """For lessons that led to a reply. A refusal alone may have had another cause."""
        with self._lock:
            kind = _kind(route, fields)
            self._lessons[kind] = (self._lessons.pop(kind, frozenset()) | lessons) - {_UNLIMITED}
            if len(self._lessons) > _MOST_KINDS:
                del self._lessons[next(iter(self._lessons))]


def adapt(wanted: Mapping[str, Any], lessons: Lessons) -> dict[str, Any]:
    sent = {name: value for name, value in wanted.items() if name not in lessons}
    for name in ("logprobs", "top_logprobs"):  # On /completions, `logprobs` is the number.
        if _FEWER in lessons and sent.get(name) == TOP:
            sent[name] = _FEW
    if _NEGATIVE_TOP_K in lessons and "top_k" in sent:
        sent["top_k"] = -1
    if _UNLIMITED in lessons:
        sent.pop("max_tokens", None)
    elif _RENAMED in lessons and "max_tokens" in sent:
        sent["max_completion_tokens"] = sent.pop("max_tokens")
    return sent


def lessons_from(failure: Failed, sent: Mapping[str, Any]) -> Lessons:
    """What to change in the parameters that were sent, given the server's refusal."""
    said = failure.reason.lower()
    words = set(re.findall(r"\w+", said))
    lessons = set()
    # OpenAI answers 403 to a request for a reasoning model's logprobs.
    if failure.status in (400, 403, 422) and words & {"logprobs", "top_logprobs"}:
        if TOP in (sent.get("logprobs"), sent.get("top_logprobs")):
            lessons.add(_FEWER)
        else:
            lessons |= sent.keys() & {"top_logprobs", *(words & {"logprobs"})}
    if failure.status not in (400, 422):
        return frozenset(lessons)
    named = words & sent.keys()
    lessons |= named & {"seed", "min_p", "top_p"}
    if "top_k" in named:
        lessons.add(_NEGATIVE_TOP_K if "-1" in said and sent["top_k"] == 0 else "top_k")
    if not words.isdisjoint(_LIMITS) and not sent.keys().isdisjoint(_LIMITS):
        if _OF_SIZE.search(said):
            lessons.add(_UNLIMITED)
        elif "max_tokens" in named:
            lessons.add(_RENAMED)
    # Last, since "temperature and top_p cannot both be set" is cured without it.
    if "temperature" in named and not lessons:
        lessons.add("temperature")
    return frozenset(lessons)


def _kind(route: str, fields: Mapping[str, Any]) -> Hashable:
    return route, frozenset(fields), str(fields.get("reasoning_effort"))
