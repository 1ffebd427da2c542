"""The records that cross module boundaries."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `role` is system, user, assistant or tool."""

    role: str
    content: str
    tool_calls: str | None = None
    """An assistant's calls, as JSON in OpenAI's shape. Text, so that a message can be hashed."""
    tool_call_id: str | None = None
    name: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The turn as OpenAI's API takes it."""
        turn = {key: value for key, value in vars(self).items() if value is not None}
        if self.tool_calls:
            turn |= {"content": self.content or None, "tool_calls": json.loads(self.tool_calls)}
        return turn


@dataclass(frozen=True)
class Row:
    """One question, with whatever is known about its answer."""

    messages: tuple[Message, ...]
    """The conversation, ending in a user turn or in tools' results."""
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
    group: str | None = None
    """For a profile with a threshold for each group."""
    fields: str | None = None
    """A gateway client's further request fields, as a JSON object."""

    @property
    def question(self) -> str:
        return self.messages[self.asked_at].content

    @property
    def asked_at(self) -> int:
        """The index of the last user turn."""
        return max(i for i, turn in enumerate(self.messages) if turn.role == "user")
