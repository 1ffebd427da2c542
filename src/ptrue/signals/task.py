"""The prompt under which a model answers. A profile holds for one task only."""

import json
from dataclasses import dataclass, replace

from ptrue.data.records import Message, Row
from ptrue.models.protocol import Generate, Likelihood

_SAMPLING = ("temperature", "seed", "top_p", "top_k", "min_p")


@dataclass(frozen=True)
class Task:
    preamble: tuple[Message, ...]
    """The system prompt and any example turns."""
    max_tokens: int | None
    samples: int = 5
    """How many more answers are drawn, at temperature 1, for the signals that compare them."""
    seed: int = 0
    fields: str | None = None
    """Further fields of the request for an answer, as in `Generate`."""

    def prompt(self, row: Row) -> tuple[Message, ...]:
        """A conversation that brings its own system prompt replaces the preamble."""
        turns = list(row.messages)
        if row.context:
            asked = row.asked_at
            turns[asked] = replace(turns[asked], content=f"{row.context}\n\n{row.question}")
        preamble = () if row.messages[0].role == "system" else self.preamble
        return (*preamble, *turns)

    def request(self, row: Row) -> Generate | Likelihood:
        """Ask for the greedy answer, unless the row comes with one."""
        if row.answer is None:
            return Generate(self.prompt(row), self.max_tokens, states=True, fields=self.fields)
        return Likelihood(self.prompt(row), row.answer.strip(), states=True)

    def sample(self, row: Row, seed: int, states: bool = False) -> Generate:
        """Ask for an answer at temperature 1, whatever sampling the fields set."""
        kept = {k: v for k, v in json.loads(self.fields or "{}").items() if k not in _SAMPLING}
        fields = None if self.fields is None else json.dumps(kept)
        return Generate(self.prompt(row), self.max_tokens, 1.0, seed, states, fields)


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
