"""What a calibration on a server may cost, found before any request by a dry run of its jobs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from ptrue.calibration.paid import FIRST_ROWS, is_paid
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.judge import grading_request
from ptrue.models.jobs import play
from ptrue.models.protocol import Choose, Generate, Model, ModelOutput, Request, Routed, is_served
from ptrue.policy.run import PolicyStep
from ptrue.signals.signal import Attempt, PaidSignal, Setup, Signal, Unmeasurable
from ptrue.stats.arrays import Floats

_CHARACTERS_PER_TOKEN = 4
_SAMPLED_ROWS = 50
_LONG_ANSWER = 256  # Tokens, where no limit is set.
_VERDICT = 4  # Tokens.
_PASSAGE = "word " * 120


Bill = Floats
"""Calls, tokens and price."""


@dataclass(frozen=True)
class Estimate:
    least: Bill
    """If no paid signal proves worth measuring further, and no question needs a later step."""
    most: Bill
    priced: bool

    def __str__(self) -> str:
        spans = zip(self.least, self.most, (",.0f", ",.0f", ",.4f"), strict=True)
        calls, tokens, price = (f"{low:{form}} to {high:{form}}" for low, high, form in spans)
        return (
            f"Estimated cost: {calls} calls, {tokens} tokens, "
            f"{f'a price of {price}' if self.priced else 'at a price that --price would show'}. "
            "It depends on how many signals prove useful; --signals narrows them."
        )

    def require_within(self, max_cost: float) -> None:
        if not self.priced:
            raise InputError(
                "--max-cost needs each served model's price. Add --price MODEL=IN,OUT."
            )
        if self.most[2] > max_cost:
            raise InputError(
                f"This could cost {self.most[2]:,.4f}, over the limit of {max_cost:g}, "
                "so nothing was sent. Raise --max-cost, or use fewer rows or signals."
            )


@dataclass(frozen=True, eq=False)
class _StandIn:
    """Lets a signal plan its requests without the server being asked what it can do."""

    model: Model
    operations: frozenset[type[Request]] = frozenset((Generate, Choose))


def estimate(
    steps: Sequence[PolicyStep], rows: Sequence[Row], signals: Iterable[Signal], judge_grades: bool
) -> Estimate:
    paid = [signal for signal in signals if isinstance(signal, PaidSignal) and is_paid(signal)]
    sample = rows[:: max(1, len(rows) // _SAMPLED_ROWS)]
    least, most = np.zeros(3), np.zeros(3)
    for index, step in enumerate(steps):
        if step.rule.action == "retrieve":
            found = _PASSAGE * step.rule.passages
            sample = [replace(row, context=(row.context or "") + found) for row in sample]
        answers, measures = _mean_bills(step.setup, sample, paid, dearest=True)
        draws = step.rule.samples if step.rule.action == "resample" else 1
        grades = _grading(steps[0].setup.judge, step.setup, sample) if judge_grades else 0
        most += ((answers + measures) * draws + grades) * len(rows)
        if index == 0:
            measures = _mean_bills(step.setup, sample, paid, dearest=False)[1]
            least = (answers + grades) * len(rows) + measures * FIRST_ROWS
    setups = [step.setup for step in steps]
    models = {model for setup in setups for model in (setup.model, setup.judge, *setup.panel)}
    return Estimate(least, most, all(model.price for model in models if is_served(model)))


@dataclass(frozen=True)
class _Script:
    """Made-up replies. In the dearest case, no two samples agree and it takes longest to tell."""

    answer: str
    dearest: bool
    judged: set[tuple[str, ...]] = field(default_factory=set)

    def reply(self, request: Request) -> ModelOutput:
        if isinstance(request, Generate) and request.temperature:
            mark = f" {request.seed}" if self.dearest else ""
            return ModelOutput(text=self.answer + mark, logprobs=(-1.0, -1.0))
        if isinstance(request, Generate):
            return ModelOutput(text=_filler(request.max_tokens if self.dearest else _VERDICT))
        # Yes, and then no to the same words in another order: entailment is asked both ways.
        words = tuple(sorted(request.prompt.split())) if isinstance(request.prompt, str) else ()
        logprobs = (-2.0, -1.0) if words in self.judged else (-1.0, -2.0)
        self.judged.add(words)
        return ModelOutput(logprobs=logprobs)


def _mean_bills(
    setup: Setup, rows: Sequence[Row], signals: Sequence[PaidSignal], dearest: bool
) -> list[Bill]:
    return list(np.mean([_bills(setup, row, signals, dearest) for row in rows], axis=0))


def _bills(
    setup: Setup, row: Row, signals: Sequence[PaidSignal], dearest: bool
) -> tuple[Bill, Bill]:
    """For one row's answer, and for all its signals."""
    script = _Script(row.answer or _filler(setup.task.max_tokens), dearest)
    model, judge, *panel = (
        cast(Model, _StandIn(one)) for one in (setup.model, setup.judge, *setup.panel)
    )
    reading = ModelOutput(text=script.answer, logprobs=(-1.0, -1.0))
    dry = replace(setup, model=model, judge=judge, panel=tuple(panel))
    attempt = Attempt(row, dry, script.answer, reading)
    for signal in signals:
        with suppress(Unmeasurable):
            play(signal.measure(attempt), lambda call: script.reply(cast(Routed, call).request))
    asked = {} if row.answer is not None else {Routed(model, setup.task.request(row)): reading}
    return _bill(asked), _bill(attempt.calls)


def _grading(judge: Model, setup: Setup, rows: Sequence[Row]) -> Bill:
    """The mean for a row, where those with a label of their own cost nothing."""
    answers = ((row, row.answer or _filler(setup.task.max_tokens)) for row in rows)
    asked = [
        grading_request(row, answer)
        for row, answer in answers
        if row.correct is None and row.references
    ]
    bills = (
        _bill({Routed(judge, request): ModelOutput(text=_filler(_VERDICT))}) for request in asked
    )
    return sum(bills, np.zeros(3)) / len(rows)


def _bill(calls: Mapping[Routed, ModelOutput]) -> Bill:
    total = np.zeros(3)
    for call, reading in calls.items():
        model = call.model.model if isinstance(call.model, _StandIn) else call.model
        request = call.request
        if not (is_served(model) and isinstance(request, Generate | Choose)):
            continue
        prompt = request.prompt
        texts = [prompt] if isinstance(prompt, str) else [f"{m.role}: {m.content}" for m in prompt]
        read, written = sum(map(len, texts)) / _CHARACTERS_PER_TOKEN, float(_VERDICT)
        if isinstance(request, Generate):
            read += len(request.fields.text if request.fields else "") / _CHARACTERS_PER_TOKEN
            written = len(reading.text) / _CHARACTERS_PER_TOKEN
            written = min(written, request.max_tokens or _LONG_ANSWER)
        total += (1, read + written, model.price.of(read, written) if model.price else 0)
    return total


def _filler(tokens: int | None) -> str:
    return "x" * _CHARACTERS_PER_TOKEN * (tokens or _LONG_ANSWER)
