"""The prompt under which a model answers. A profile holds for one task only."""

from dataclasses import dataclass, replace
from typing import Any

from ptrue.data.records import Fields, Message, Row
from ptrue.models.protocol import Generate, Likelihood

_SAMPLING = ("temperature", "seed", "top_p", "top_k", "min_p")
# Request fields that have no bearing on the answer, and the values that others have if unset.
_INERT = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "seed"),
    *("prompt_cache_key", "prompt_cache_retention", "logprobs", "top_logprobs"),
    *("model", "messages"),
}
_USUAL = {"temperature": 0, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}


@dataclass(frozen=True)
class Task:
    preamble: tuple[Message, ...]
    """The system prompt and any example turns."""
    max_tokens: int | None
    samples: int = 5
    """How many more answers are drawn, at temperature 1, for the signals that compare them."""
    seed: int = 0
    fields: Fields | None = None
    """Further fields of the request for an answer, as in `Generate`."""

    def prompt(self, row: Row) -> tuple[Message, ...]:
        """A conversation that brings its own system prompt replaces the preamble."""
        turns = list(row.messages)
        if row.context:
            asked = row.asked_at
            turns[asked] = turns[asked].after(row.context)
        preamble = () if row.messages[0].role == "system" else self.preamble
        return (*preamble, *turns)

    def request(self, row: Row) -> Generate | Likelihood:
        """Ask for the greedy answer, unless the row comes with one."""
        if row.answer is None:
            return self._generate(row, 0.0, 0, states=True)
        return Likelihood(self.prompt(row), row.answer.strip(), states=True)

    def sample(self, row: Row, seed: int, states: bool = False) -> Generate:
        """Ask for an answer at temperature 1, whatever sampling the fields set."""
        return self._generate(row, 1.0, seed, states, without=_SAMPLING)

    def fields_for(self, row: Row) -> dict[str, Any]:
        return {**(self.fields or {}), **(row.fields or {})}

    def settings(self, row: Row | None = None) -> dict[str, Any]:
        """The request fields that make an answer differ from the usual one."""
        usual = _USUAL | dict.fromkeys(("max_tokens", "max_completion_tokens"), self.max_tokens)
        sent = self.fields_for(row) if row else self.fields or {}
        return {
            k: v
            for k, v in sent.items()
            if k not in _INERT and v not in (None, [], {}, usual.get(k))
        }

    def _generate(
        self, row: Row, temperature: float, seed: int, states: bool, without: tuple[str, ...] = ()
    ) -> Generate:
        fields = None
        if self.fields is not None or row.fields is not None:
            fields = Fields({k: v for k, v in self.fields_for(row).items() if k not in without})
        prompt, repeat = self.prompt(row), row.repeat or None
        return Generate(prompt, self.max_tokens, temperature, seed, states, fields, repeat)


AS_SENT = Task(preamble=(), max_tokens=None)
"""For other programs' conversations, which bring their own prompt and limits."""

SHORT_ANSWERS = Task(
    preamble=(
        Message("system", "Answer each question with only the short answer, in a few words."),
        Message("user", "What is the capital of Canada?"),
        Message("assistant", "Ottawa"),
        Message("user", "Who wrote the novel Frankenstein?"),
        Message("assistant", "Mary Shelley"),
        Message("user", "In which year did the Berlin Wall fall?"),
        Message("assistant", "1989"),
    ),
    max_tokens=32,
)

SELF_SCORING = replace(SHORT_ANSWERS, preamble=())
"""A model from `ptrue train sft` or `rl` has learned to answer briefly with no prompt."""
