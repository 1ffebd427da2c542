"""The prompt under which a model answers. A profile holds for one task only."""

from dataclasses import dataclass

from ptrue.data.records import Message, Row
from ptrue.models.protocol import Generate, Likelihood


@dataclass(frozen=True)
class Task:
    preamble: tuple[Message, ...]
    """The system prompt and any example turns."""
    max_tokens: int
    samples: int = 5
    """How many more answers are drawn, at temperature 1, for the signals that compare them."""
    seed: int = 0

    def prompt(self, row: Row) -> tuple[Message, ...]:
        """A conversation that brings its own system prompt replaces the preamble."""
        *history, last = row.messages
        if row.context:
            last = Message(last.role, f"{row.context}\n\n{last.content}")
        preamble = () if row.messages[0].role == "system" else self.preamble
        return (*preamble, *history, last)

    def request(self, row: Row) -> Generate | Likelihood:
        """Ask for the greedy answer, unless the row comes with one."""
        if row.answer is None:
            return Generate(self.prompt(row), self.max_tokens, states=True)
        return Likelihood(self.prompt(row), row.answer.strip(), states=True)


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
