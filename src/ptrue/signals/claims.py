"""A verdict on each claim of a long answer, and the weakest of them as a signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ptrue.data.records import Row
from ptrue.data.sentences import Span, claim_spans
from ptrue.errors import InputError, PtrueError
from ptrue.models.jobs import together
from ptrue.models.protocol import Job, Missing, ModelOutput
from ptrue.observer.findings import ScoredSpan, Spanned
from ptrue.signals.claim_head import claim_states, head_score
from ptrue.signals.measuring import attempt_row
from ptrue.signals.signal import Attempt, Setup, Unmeasurable, verdict_signal
from ptrue.signals.support import best_verdict, transcript, worked
from ptrue.stats.linear import Linear

TRUE = "Is the claim true?"
SUPPORTED = "Does the context support the claim?"


def _case(context: str | None, conversation: str, earlier: str, claim: str) -> str:
    """The claim comes last, so that one answer's cases share all that stands before it."""
    lines = [
        f"Context: {context}" if context else "",
        conversation,
        f"Answer so far: {earlier}" if earlier else "",
        f"Claim: {claim}",
    ]
    return "\n".join(filter(None, lines))


def _worked(examples: Sequence[tuple[str | None, str, str, str, str, bool]]) -> str:
    return "".join(
        worked(query, [(_case(context, f"Question: {question}", earlier, claim), yes)])
        for context, question, earlier, claim, query, yes in examples
    )


# Model-written. Context, question, earlier text, claim, what is asked of it, and the verdict.
_FROM_MEMORY = _worked((
    (None, "Who was Marie Curie?", "Marie Curie was a physicist and chemist.",
     "She was born in Lyon in 1867.", TRUE, False),
    (None, "Why does ice float?", "",
     "Ice floats because it is less dense than liquid water.", TRUE, True),
    (None, "Tell me about the Danube.", "The Danube rises in Spain.",
     "It flows through Vienna and Budapest.", TRUE, True),
    (None, "Which planet has the most oceans?", "",
     "Mercury has the most oceans, with seven in all.", TRUE, False),
    (None, "What did Ibsen write?", "Henrik Ibsen was a Norwegian playwright.",
     "His plays include A Doll's House and Peer Gynt.", TRUE, True),
    (None, "What is a cello?", "The cello is a bowed instrument.",
     "It has six strings and is smaller than a violin.", TRUE, False),
))  # fmt: skip
# One set serves both queries, so that a local model reads the context once.
_FROM_CONTEXT = _worked((
    ("The ferry leaves Harwick at 9 and reaches Tolm at noon.", "How do I get to Tolm?",
     "Take the ferry from Harwick.", "It arrives at 9.", TRUE, False),
    ("Ada Lind founded the mill in 1871. Her son sold it in 1902.", "Who owned the mill?",
     "", "The mill was founded by Ada Lind.", SUPPORTED, True),
    ("The valve opens above 80 degrees, which cools the tank.", "What does the valve do?",
     "The valve cools the tank.", "It opens once the heat passes 80 degrees.", TRUE, True),
    ("Members may borrow six books. Visitors may only read on site.", "What may I borrow?",
     "Members may borrow six books.", "They may keep them for three weeks.", SUPPORTED, False),
))  # fmt: skip


@dataclass(frozen=True)
class Judged:
    """An answer's claims with the judge's raw scores."""

    answer: str
    spans: Sequence[Span]
    scores: Sequence[float | Missing]
    """With a context, the lesser of a claim's truth and its support."""
    support: Sequence[float | None]
    served_as: frozenset[str]


def judge_claims(setup: Setup, row: Row, head: Linear | None = None) -> Job[Judged]:
    """Calibration scores its answers with this very job. A head takes the verdicts' place."""
    answer = row.answer
    if answer is None:
        written = yield from attempt_row(row, setup)
        if isinstance(written, Missing):
            raise PtrueError(f"There is no answer to score: {written.reason.rstrip('.')}.")
        answer = written.answer
    spans = claim_spans(answer)
    attempt = Attempt(row, setup, answer, ModelOutput(text=answer))
    queries = (TRUE, SUPPORTED) if row.context else (TRUE,)
    if head:
        asked = [[head_score(head, one) for one in (yield from claim_states(attempt, spans))]]
    else:
        asked = yield from together([verdicts(attempt, spans, query) for query in queries])
    return Judged(
        answer,
        spans,
        scores=[least(values) for values in zip(*asked, strict=True)],
        support=[v if row.context and not isinstance(v, Missing) else None for v in asked[-1]],
        served_as=frozenset(filter(None, (reply.served_as for reply in attempt.calls.values()))),
    )


def least(values: Sequence[float | Missing]) -> float | Missing:
    missing = [value for value in values if isinstance(value, Missing)]
    return missing[0] if missing else min(v for v in values if not isinstance(v, Missing))


def verdicts(attempt: Attempt, spans: Sequence[Span], query: str) -> Job[list[float | Missing]]:
    """The judge's probability of a yes to `query`, for each claim of the attempt's answer."""
    return together([_verdict(attempt, span, query) for span in spans])


def _verdict(attempt: Attempt, span: Span, query: str) -> Job[float | Missing]:
    row, answer = attempt.row, attempt.answer
    earlier, claim = answer[: span.start].strip(), answer[span.start : span.end]
    case = _case(row.context, transcript(row, "Question"), earlier, claim)
    examples = _FROM_CONTEXT if row.context else _FROM_MEMORY
    try:
        return (yield from best_verdict(attempt, case, query, examples=examples))
    except Unmeasurable as error:
        return Missing(str(error))


def _weakest(query: str, attempt: Attempt) -> Job[Spanned]:
    if query == SUPPORTED and not (attempt.row.context or "").strip():
        raise Unmeasurable("there is no context to support the claims")
    try:
        spans = claim_spans(attempt.answer)
    except InputError as error:
        raise Unmeasurable(str(error)) from error
    if not spans:
        raise Unmeasurable("the answer makes no claim")
    scored: list[ScoredSpan] = []
    for (start, end), value in zip(
        spans, (yield from verdicts(attempt, spans, query)), strict=True
    ):
        if isinstance(value, Missing):
            raise Unmeasurable(f"claim {len(scored) + 1} has no verdict: {value.reason}")
        scored.append(ScoredSpan(start, end, attempt.answer[start:end], value))
    return Spanned(min(span.confidence for span in scored), tuple(scored))


WEAKEST_CLAIM = verdict_signal(
    "weakest_claim",
    "P(True) of the answer's weakest claim",
    partial(_weakest, TRUE),
    applies="on_request",
)
CLAIM_SUPPORT = verdict_signal(
    "claim_support",
    "the context's support for the least supported claim",
    partial(_weakest, SUPPORTED),
    applies="on_request",
)
SIGNALS = (WEAKEST_CLAIM, CLAIM_SUPPORT)
