"""Which column plays which role."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache

from ptrue.errors import InputError

SYNONYMS = {
    "question": ["questions", "question_text", "q", "prompt", "query", "input", "instruction"],
    "messages": ["conversation", "chat"],
    "reference": [
        *("references", "reference_answer", "reference_answers", "ref", "target", "targets"),
        *("expected", "expected_answer", "expected_output", "ideal", "truth", "ground_truth"),
        *("gold", "gold_answer", "gold_answers", "golden_answer", "golden_answers"),
        *("correct_answer", "correct_answers", "accepted_answers", "aliases", "answer.aliases"),
    ],
    "answer": [
        *("answers", "response", "output", "completion", "prediction", "reply"),
        *("model_answer", "model_output", "model_response", "generated_answer", "actual_output"),
    ],
    "correct": ["is_correct", "correctness", "label", "is_right"],
    "context": ["contexts", "retrieved_contexts", "passage", "passages", "document", "evidence"],
    "id": ["question_id", "qid", "row_id", "uid"],
    "conversation_id": ["conv_id", "chat_id", "thread_id", "session_id"],
    "confidence": ["conf", "confidence_score", "probability", "prob", "p_correct", "score"],
}
# These take a role only if no other column does, as files have them beside such columns too.
_FALLBACKS = {
    "question": ["user_input"],
    "reference": ["ground_truths"],
    "correct": ["supported"],
    "context": ["retrieval_context", "sources", "documents", "retrieved_documents", "chunks"],
    "tools": ["tools", "functions", "available_tools"],
    "tool_calls": ["tool_calls"],
    "system": ["system", "system_prompt"],
    "model": ["model", "model_name", "model_id"],
    "spans": ["spans", "unsupported_spans", "labels"],
}
# A name that holds one of these is never given the role, but is worth a mention.
_HINTS = {
    "question": "question|query|prompt|input",
    "answer": "answer|response|output|completion|generation",
    "reference": "(?:reference|expected|truth|gold|ideal)(?!.*(?:context|tool|topic|id$))",
    "correct": "success|passed|correct|verdict|label",
    "context": "^(?!reference).*(?:context|retriev|passage|chunk|source|document|docs|toolscal)",
    "confidence": "confidence|probab|certainty",
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


_ROLES = {plain_name(name): role for role, names in SYNONYMS.items() for name in (role, *names)}


def role_of(name: str) -> str | None:
    """The role that a column name suggests, whatever its letter case, spaces and punctuation."""
    return _ROLES.get(plain_name(name))


def resembles(name: str, role: str) -> bool:
    hinted = role in _HINTS and re.search(_HINTS[role], plain_name(name))
    return role_of(name) == role or bool(hinted and role_of(name) is None)


def option(role: str, name: str) -> str:
    """The command-line option that gives column `name` this role, ready to paste."""
    return f"--column {shlex.quote(f'{role}={name}')}"


def find_columns(
    names: Sequence[str], roles: Sequence[str], chosen: Mapping[str, str] | None
) -> dict[str, str]:
    """Map roles to column names. `chosen` comes first, and its "" leaves a role unfilled."""
    chosen = {role.strip().lower(): name.strip() for role, name in (chosen or {}).items()}
    if unknown := [role for role in chosen if role not in roles]:
        raise InputError(f"--column has no role {unknown[0]!r}. Use one of: {', '.join(roles)}.")
    found = {role: _named(names, role, name) for role, name in chosen.items() if name}
    free = [name for name in names if name not in found.values()]
    for role in roles:
        candidates = [name for name in free if role_of(name) == role]
        if not candidates and not (role == "correct" and "reference" in found):
            others = map(plain_name, _FALLBACKS.get(role, ()))
            candidates = [name for key in others for name in free if plain_name(name) == key][:1]
        if role in chosen or not candidates:
            continue
        # An id changes no result, and `score` writes its confidence beside a user's own scores.
        settled = role == "id" or (role == "confidence" and role in candidates)
        if len(candidates) > 1 and not settled:
            raise InputError(
                f"{' and '.join(map(repr, candidates))} could each be the {role} column. "
                f"Pass {' or '.join(option(role, name) for name in candidates)}."
            )
        found[role] = min(candidates, key=lambda name: plain_name(name) != role)
    return found


def named_column(names: Sequence[str], wanted: str) -> str | None:
    """The one column of that name, whatever its letter case, spaces and punctuation."""
    matches = (
        [wanted] if wanted in names else [n for n in names if plain_name(n) == plain_name(wanted)]
    )
    return matches[0] if len(matches) == 1 else None


def missing_column(names: Sequence[str], role: str, likely: str | None = None) -> InputError:
    likely = likely or next((name for name in names if resembles(name, role)), None)
    example = f" If it is {likely!r}, add: {option(role, likely)}" if likely else ""
    return InputError(
        f"there is no {role} column among {_listed(names)}. "
        f"Add one with the header {role!r}, or name it with --column {role}=NAME.{example}"
    )


def _named(names: Sequence[str], role: str, wanted: str) -> str:
    if (found := named_column(names, wanted)) is None:
        path = ", and as a path it leads to no value" if "." in wanted else ""
        raise InputError(
            f"{option(role, wanted)} names no column{path}. Use one of {_listed(names)}."
        )
    return found


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:30])
    return shown if len(names) <= 30 else f"{shown} and {len(names) - 30} more"
