"""A model's operations as requests to an OpenAI-compatible server.

- Answer (Chat): `temperature` 0, `max_tokens`, `logprobs`, `top_logprobs` 20.
- Sample (Chat): `temperature` 1, `max_tokens`, `seed`, `top_p` 1, `top_k` 0, `min_p` 0.
- Verdict on raw text (`/completions`): `temperature` 0, `max_tokens` 1, `logprobs` 20.
- Verdict on raw text, without that route (Chat): As an answer of 16 tokens, with "Reply with only A
  or B." added.
- Verdict as the next turn (Chat): As an answer of 16 tokens.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ptrue.data.records import Message
from ptrue.models.protocol import Choose, Failed, Generate, Missing, ModelOutput, Prompt, Reply
from ptrue.models.remote.completion import (
    TRUNCATED,
    Completion,
    as_output,
    read_completion,
    was_truncated,
)
from ptrue.models.remote.dialect import TOP, Dialect, adapt, lessons_from
from ptrue.models.remote.failures import NO_QUOTA
from ptrue.models.remote.tokens import answer_positions, read_positions, token_figures
from ptrue.models.remote.transport import Transport
from ptrue.models.remote.verdicts import find_verdict, spellings, verdict_logprobs

THINKING_ALLOWANCE = 8192
NO_LOGPROBS = Missing("the server gives no log-probabilities")
_VERDICT_TOKENS = 16  # Room for a preamble such as "The proposed answer is: (".
_CHAT, _COMPLETIONS = "/chat/completions", "/completions"
_ANSWER, _VERDICT = "answer", "verdict"
_THINKS = frozenset(["thinks"])
_WHOLE_DISTRIBUTION = {"top_p": 1, "top_k": 0, "min_p": 0}
_PROBE = Choose(
    "Question: What is the capital of France?\nProposed Answer: Paris\n"
    "Is the proposed answer:\n (A) True\n (B) False\nThe proposed answer is: (",
    ("A", "B"),
)


@dataclass(frozen=True)
class Abilities:
    verdicts: Literal["completions", "chat", "none"]
    served_as: str | None


class Endpoint:
    """`fields` are the user's that go with a verdict and the probe."""

    def __init__(self, name: str, transport: Transport, fields: Mapping[str, Any]) -> None:
        self._name = name
        self._transport = transport
        self._dialect = Dialect()
        self._fields = fields

    async def probe(self) -> Abilities | Failed:
        chat = await self._verdict_by_chat(_PROBE)
        if isinstance(chat, Failed):
            return chat
        # Some proxies answer 500 on a route that they lack, so this one is not pressed for long.
        raw = await self._verdict_by_continuing(_PROBE, retries=1)
        if isinstance(raw, Failed) and (raw.status == 429 or raw.code == NO_QUOTA):
            return raw
        if isinstance(raw, Completion) and _lists_alternatives(raw):
            return Abilities("completions", chat.served_as)
        return Abilities("chat" if _lists_alternatives(chat) else "none", chat.served_as)

    async def generate(self, request: Generate, fields: Mapping[str, Any]) -> Reply:
        wanted: dict[str, Any] = {"temperature": request.temperature}
        if request.temperature > 0 and fields.get("temperature") != 0:
            wanted |= {"seed": request.seed % 2**31, **_WHOLE_DISTRIBUTION}
        if request.states and fields.get("logprobs", True):
            wanted |= {"logprobs": True, "top_logprobs": TOP}
        limited = "max_tokens" in fields or "max_completion_tokens" in fields
        limit = None if limited else request.max_tokens
        # A judge that writes its verdict out does so greedily, and no signal reads its tokens.
        purpose = _ANSWER if request.states or request.temperature else _VERDICT
        turns = _turns(request.prompt, Message.as_sent)
        reply = await self._chat(purpose, turns, limit, wanted, fields)
        if isinstance(reply, Failed):
            return reply
        positions = reply.positions if request.states else []
        logprobs, entropies = token_figures(answer_positions(positions, reply.text, reply.thought))
        sent = adapt(wanted, self._dialect.recall(_CHAT, fields)) | dict(fields)
        own_limit = fields.get("max_completion_tokens") or fields.get("max_tokens")
        allowed = limit and limit + THINKING_ALLOWANCE * reply.thought
        return replace(
            as_output(reply, own_limit if isinstance(own_limit, int) else allowed),
            logprobs=logprobs,
            entropies=entropies,
            greedy=sent.get("temperature") == 0,
            completion=None if request.fields is None else _as_asked(reply.data, fields),
        )

    async def choose(self, request: Choose, continuing: bool) -> Reply:
        ask = self._verdict_by_continuing if continuing else self._verdict_by_chat
        reply = await ask(request)
        if isinstance(reply, Failed):
            return reply
        if cause := as_output(reply).cause:
            return Missing(cause)
        if not (positions := reply.positions):
            return NO_LOGPROBS
        words = spellings(request)
        if continuing or not (reply.text or reply.thought):
            position = positions[0]
        elif not (positions := answer_positions(positions, reply.text, reply.thought)):
            return Missing("the reply has no answer that its log-probabilities spell")
        elif isinstance(found := find_verdict(positions, words), Missing):
            return found
        else:
            position = found
        if isinstance(logprobs := verdict_logprobs(position, words), Missing):
            return logprobs
        return ModelOutput(
            logprobs=logprobs, thinking=reply.thinking, usage=reply.usage, served_as=reply.served_as
        )

    async def _verdict_by_continuing(
        self, request: Choose, retries: int | None = None
    ) -> Completion | Failed:
        assert isinstance(request.prompt, str)
        wanted = {"max_tokens": 1, "temperature": 0, "logprobs": TOP}
        prompt = {"prompt": request.prompt.rstrip(" ")}
        return await self._send(_COMPLETIONS, prompt, wanted, self._fields, retries)

    async def _verdict_by_chat(self, request: Choose) -> Completion | Failed:
        prompt = request.prompt
        if isinstance(prompt, str):
            prompt += f"\n\nReply with only {' or '.join(request.choices)}."
        wanted = {"temperature": 0, "logprobs": True, "top_logprobs": TOP}
        turns = _turns(prompt, Message.to_dict)
        return await self._chat(_VERDICT, turns, _VERDICT_TOKENS, wanted, self._fields)

    async def _chat(
        self,
        purpose: str,
        messages: list[dict[str, Any]],
        limit: int | None,
        wanted: dict[str, Any],
        fields: Mapping[str, Any],
    ) -> Completion | Failed:
        async def send(allowance: int) -> Completion | Failed:
            length = {} if limit is None else {"max_tokens": limit + allowance}
            return await self._send(_CHAT, {"messages": messages}, wanted | length, fields)

        # A model may think over a verdict and not over an answer, whose limit is the user's.
        allowed = any(self._dialect.recall(seen, fields) for seen in (purpose, _ANSWER))
        reply = await send(THINKING_ALLOWANCE if allowed else 0)
        if isinstance(reply, Completion) and reply.thought:
            self._dialect.remember(purpose, fields, _THINKS)
            if reply.finish == "length" and limit is not None and not allowed:
                spent, reply = reply.usage, await send(THINKING_ALLOWANCE)
                if spent and isinstance(reply, Completion) and (usage := reply.usage):
                    reply = replace(reply, usage=(spent[0] + usage[0], spent[1] + usage[1]))
        return reply

    async def _send(
        self,
        route: str,
        prompt: dict[str, Any],
        wanted: dict[str, Any],
        fields: Mapping[str, Any],
        retries: int | None = None,
    ) -> Completion | Failed:
        """`wanted` gives way to the server's refusals, and `fields` never does."""
        wanted = {name: value for name, value in wanted.items() if name not in fields}
        lessons = recalled = self._dialect.recall(route, fields)
        while True:
            ours = adapt(wanted, lessons)
            body = {"model": self._name, **prompt, **ours, **fields}
            data = await self._transport.post(route, body, retries)
            if not isinstance(data, Failed):
                break
            if (more := lessons_from(data, ours)) <= lessons:
                return data
            lessons |= more
        if lessons != recalled:
            self._dialect.remember(route, fields, lessons)
        reply = read_completion(data)
        if isinstance(reply, Completion) and was_truncated(reply, prompt.get("messages", [])):
            return TRUNCATED
        return reply


def _turns(prompt: Prompt, written: Callable[[Message], dict[str, Any]]) -> list[dict[str, Any]]:
    return list(map(written, (Message("user", prompt),) if isinstance(prompt, str) else prompt))


def _lists_alternatives(reply: Completion) -> bool:
    return any(position.top and position.listed > 1 for position in reply.positions)


def _as_asked(data: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The reply without the log-probabilities that only ptrue asked for."""
    choice, *others = data["choices"]
    logprobs = choice.get("logprobs")
    if not logprobs or fields.get("top_logprobs"):
        return data
    if fields.get("logprobs") and read_positions(logprobs) and "content" in logprobs:
        logprobs = logprobs | {"content": [e | {"top_logprobs": []} for e in logprobs["content"]]}
    else:
        logprobs = None
    return data | {"choices": [choice | {"logprobs": logprobs}, *others]}
