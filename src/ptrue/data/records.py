"""The records that cross module boundaries."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `role` is system, user or assistant."""

    role: str
    content: str


@dataclass(frozen=True)
class Row:
    """One question, with whatever is known about its answer."""

    messages: tuple[Message, ...]
    """The conversation, ending in a user turn. A plain question is one user turn."""
    references: tuple[str, ...] = ()
    answer: str | None = None
    """An answer to score as it is. None asks the model for one."""
    correct: bool | None = None
    """The label of `answer`. None means unlabelled."""
    context: str | None = None
    id: str | None = None
    conversation_id: str | None = None
    where: str = ""
    """The row's place in its file, for messages: "questions.csv, line 7"."""

    @property
    def question(self) -> str:
        return self.messages[-1].content
