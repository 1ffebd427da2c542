"""From a table of questions to checked rows."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from ptrue.data.benchmarks import is_benchmark, read_benchmark
from ptrue.data.cells import as_label, as_list, as_references, as_text, at, decoded, is_blank, show
from ptrue.data.columns import find_columns, missing_column, option
from ptrue.data.messages import to_messages, to_turns
from ptrue.data.records import Message, Row
from ptrue.data.tables import Source, Table, as_table
from ptrue.errors import InputError

ROLES = (
    *("question", "messages", "reference", "answer"),
    *("correct", "context", "id", "conversation_id"),
)
Purpose = Literal["calibrate", "score"]
T = TypeVar("T")

_DECIMAL = re.compile(r"-?\d+,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def load_rows(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    data_dir: Path | None = None,
    purpose: Purpose,
) -> tuple[list[Row], Table]:
    """The rows of a file, a benchmark or Python data, and the table they match one to one.

    To calibrate, a row needs a reference or an answer. One whose answer has neither a label nor a
    reference is returned as it is, for the caller to skip. To score, every row has an answer,
    which may be "".
    """
    if purpose not in ("calibrate", "score"):
        raise InputError(f"The purpose is {purpose!r}. Use 'calibrate' or 'score'.")
    named = isinstance(source, str | os.PathLike) and is_benchmark(source)
    whole = read_benchmark(str(source), data_dir) if named else as_table(source)
    table = whole.head(limit)
    with at(table.name):
        found = _find_roles(whole, columns or {}, purpose)
    rows = [
        _row(record, place, found, purpose, table.decimal_comma)
        for record, place in zip(table.records, table.places, strict=True)
    ]
    if purpose == "calibrate" and not any(r.references or r.correct is not None for r in rows):
        raise InputError(
            f"{table.name}: none of the {len(rows)} rows read has a reference or a label. Fill a "
            "'reference' column with right answers, or a 'correct' column with true or false."
        )
    return rows, table


def _find_roles(table: Table, chosen: Mapping[str, str], purpose: Purpose) -> dict[str, str]:
    named = {role.strip().lower() for role, name in chosen.items() if name.strip()}
    if len(asking := named & {"question", "messages"}) == 1:  # naming one sets the other aside
        chosen = {**chosen, **dict.fromkeys({"question", "messages"} - asking, "")}
    found = find_columns(table.columns, ROLES, chosen)

    def filled(role: str) -> list[Any]:
        values = (record[found[role]] for record in table.records) if role in found else ()
        return [value for value in values if not is_blank(value)]

    if not found.keys() & {"question", "messages"}:
        raise missing_column(table.columns, "question")
    has_answers = "answer" in found or any(map(_is_chat, filled("question"))) or "messages" in found
    if purpose == "score":
        if not has_answers:
            raise missing_column(table.columns, "answer")
    elif not filled("reference") and not filled("correct"):
        if not filled("answer"):
            if "reference" not in found and not (has_answers and "correct" in found):
                raise missing_column(table.columns, "reference")
        elif "answer" not in named and all(as_list(v) is not None for v in filled("answer")):
            found["reference"] = found.pop("answer")
        else:
            raise InputError(
                f"the column {found['answer']!r} could hold the right answers or a model's.\n"
                f"If they are the right answers, add: {option('reference', found['answer'])}\n"
                "If a model gave them, add a 'correct' column (true or false) or a 'reference' "
                "column (the right answer), or name one with --column correct=NAME or "
                "--column reference=NAME."
            )
    return found


def _row(
    record: Mapping[str, Any],
    place: str,
    found: Mapping[str, str],
    purpose: Purpose,
    decimal_comma: bool,
) -> Row:
    def cell(role: str, parse: Callable[[Any], T]) -> T:
        if role not in found:
            return parse(None)
        with at(f"{place}, column {found[role]!r}"):
            return parse(record[found[role]])

    asked, chat = cell("question", _question), cell("messages", _conversation)
    answer, references = cell("answer", as_text), cell("reference", as_references)
    correct = cell("correct", as_label)
    with at(place):
        if not (turns := chat or asked):
            raise InputError("the question is blank. Fill it in, or remove the row.")
        if turns[-1].tool_calls:
            raise InputError(
                "the conversation ends in tool calls, which are not an answer. "
                "Add the tools' results and the reply, or remove the row."
            )
        replied = turns[-1].role == "assistant"
        if replied and answer.strip() in ("", turns[-1].content.strip()):
            turns, answer = turns[:-1], answer or turns[-1].content
        messages = to_messages(turns)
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
        answer=answer if answer or purpose == "score" else None,
        correct=correct,
        context=cell("context", _context) or None,
        id=cell("id", as_text).strip() or None,
        conversation_id=cell("conversation_id", as_text).strip() or None,
        where=place,
    )


def _is_chat(value: Any) -> bool:
    """Whether a question cell holds a conversation, as `prompt` columns often do."""
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[\s*\{\s*["'](role|content)["']""", value))
    return isinstance(value, list)


def _question(value: Any) -> tuple[Message, ...]:
    if _is_chat(value):
        return _conversation(value)
    return () if is_blank(value) else (Message("user", as_text(value).strip()),)


def _conversation(value: Any) -> tuple[Message, ...]:
    if is_blank(value):
        return ()
    if isinstance(value, str) and (value := decoded(text := value.strip())) is None:
        raise InputError(
            f"{show(text)} is not a conversation in JSON. "
            'Write it like [{"role": "user", "content": "..."}].'
        )
    return to_turns(value)


def _context(value: Any) -> str:
    """The context as one text. Several passages are joined by blank lines."""
    if isinstance(value, str) and value.startswith(('["', "['")):
        passages = decoded(value)
        if isinstance(passages, list) and all(isinstance(p, str) for p in passages):
            value = passages
    return "\n\n".join(filter(None, map(as_text, value if isinstance(value, list) else [value])))


def _readings(text: str) -> list[str]:
    """What a cell means where commas are decimal: 3,14 is 3.14, but 1,000 could be either."""
    if not _DECIMAL.fullmatch(text):
        return [text]
    return (
        [text, text.replace(",", ".")] if _THOUSANDS.fullmatch(text) else [text.replace(",", ".")]
    )
