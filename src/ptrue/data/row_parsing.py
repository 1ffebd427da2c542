"""From one record of a table of questions to a checked row."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from ptrue.data.cells import as_label, as_references, as_text, at, decoded, is_blank, show
from ptrue.data.columns import option
from ptrue.data.exports.chats import as_turns, is_turn
from ptrue.data.logs import understanding
from ptrue.data.messages import passages_in, to_messages, to_turns
from ptrue.data.records import Message, Row
from ptrue.data.suggestions import inner_text
from ptrue.errors import InputError

Purpose = Literal["calibrate", "score", "ask"]
T = TypeVar("T")

_LISTED = re.compile(r"""\[\s*["'{]""")
_DECIMAL = re.compile(r"-?\d+,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def parse_row(
    record: Mapping[str, Any],
    place: str,
    found: Mapping[str, str],
    purpose: Purpose,
    decimal_comma: bool,
) -> Row:
    def cell(role: str, parse: Callable[[Any], T]) -> T:
        return read_cell(record, place, found, role, parse)

    asked, chat = cell("question", read_question), cell("messages", read_conversation)
    answer, references = cell("answer", as_text), cell("reference", as_references)
    correct = cell("correct", as_label)
    context, passages = cell("context", read_context)
    summary = bool(context and answer) and not (chat or asked)  # It answers no question.
    with at(place):
        if not (turns := chat or asked or (Message("user", ""),) * summary):
            raise InputError("the question is blank. Fill it in, or remove the row.")
        if turns[-1].tool_calls:
            raise InputError(
                "the conversation ends in tool calls, which are not an answer. "
                "Add the tools' results and the reply, or remove the row."
            )
        replied = turns[-1].role == "assistant"
        if replied and answer.strip() in ("", turns[-1].content.strip()):
            turns, answer = turns[:-1], answer or turns[-1].content
        messages = to_messages(turns, may_be_blank=summary)
        if asked and chat and asked[-1].content.strip() != Row(messages).question.strip():
            raise InputError(
                "the question differs from the last user turn of the messages. Pass "
                f"{option('question', found['question'])} or "
                f"{option('messages', found['messages'])}."
            )
        if purpose == "score" and "answer" not in found and not replied:
            raise InputError(
                "there is no answer to score. End the conversation with the assistant's turn, "
                "or add an 'answer' column."
            )
        if purpose == "calibrate" and not answer:
            if correct is not None:
                raise InputError(
                    f"{found['correct']!r} holds a label, but there is no answer that it judges. "
                    "Add the answer or clear the label. If that column holds the right answers, "
                    f"pass {option('reference', found['correct'])}."
                )
            if not references:
                raise InputError("the reference is blank. Fill it in, or remove the row.")
    if decimal_comma:
        answer = _readings(answer)[0]
        references = tuple(dict.fromkeys(r for text in references for r in _readings(text)))
    return Row(
        messages=messages,
        references=references,
        answer=answer if purpose == "score" or (answer and purpose != "ask") else None,
        correct=correct,
        context=context,
        passages=passages,
        id=cell("id", as_text).strip() or None,
        conversation_id=cell("conversation_id", as_text).strip() or None,
        where=place,
    )


def read_cell(
    record: Mapping[str, Any],
    place: str,
    found: Mapping[str, str],
    role: str,
    parse: Callable[[Any], T],
) -> T:
    if role not in found:
        return parse(None)
    try:
        return parse(value := record[found[role]])
    except InputError as error:
        hint = inner_text(role, found[role], value) if isinstance(value, dict) else ""
        raise type(error)(f"{place}, column {found[role]!r}: {error}{hint}") from None


def is_chat(value: Any) -> bool:
    """Whether a question cell holds a conversation, as `prompt` columns often do."""
    if isinstance(value, str):
        return bool(
            re.match(
                r"""\s*\[\s*\{\s*["'](role|content|type["']:\s*["'](human|system))["']""", value
            )
        )
    return isinstance(value, list)


def read_question(value: Any) -> tuple[Message, ...]:
    if is_chat(value):
        return read_conversation(value)
    return () if is_blank(value) else (Message("user", as_text(value).strip()),)


def read_conversation(value: Any) -> tuple[Message, ...]:
    if is_blank(value):
        return ()
    if isinstance(value, str) and (value := decoded(text := value.strip())) is None:
        raise InputError(
            f"{show(text)} is not a conversation in JSON. "
            'Write it like [{"role": "user", "content": "..."}].'
        )
    typed = isinstance(value, list) and any(is_turn(one) and "role" not in one for one in value)
    with understanding("its turns", "conversation"):
        return to_turns(as_turns(value) if typed else value)


def read_context(value: Any) -> tuple[str | None, tuple[str, ...]]:
    """The context as one text, with blank lines between any passages, and those passages."""
    if isinstance(value, str) and _LISTED.match(text := value.strip()):
        value = listed if isinstance(listed := decoded(text), list) else value
    if not isinstance(value, list | dict):
        return as_text(value) or None, ()
    passages = passages_in(value)
    return "\n\n".join(passages) or None, passages


def _readings(text: str) -> list[str]:
    """What a cell means where commas are decimal: 3,14 is 3.14, but 1,000 could be either."""
    if not _DECIMAL.fullmatch(text):
        return [text]
    return (
        [text, text.replace(",", ".")] if _THOUSANDS.fullmatch(text) else [text.replace(",", ".")]
    )
