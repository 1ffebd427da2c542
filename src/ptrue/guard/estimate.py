"""What a calibration on a server may cost, found before any request by a dry run of its jobs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.guard.ladder import Rung
from ptrue.guard.selection import pilot_size
from ptrue.models.protocol import Choose, Generate, Model, Reading, Request, Routed, is_served
from ptrue.signals.signal import Attempt, PaidSignal, Setup, Signal, Unmeasurable

_CHARACTERS_PER_TOKEN = 4
_SAMPLED_ROWS = 50
_LONG_ANSWER = 256  # Tokens, where no limit is set.
_PASSAGE = "word " * 120


@dataclass(frozen=True)
class Bill:
    calls: float = 0
    tokens: float = 0
    price: float = 0

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(self.calls + other.calls, self.tokens + other.tokens, self.price + other.price)

    def __mul__(self, times: float) -> "Bill":
        return Bill(self.calls * times, self.tokens * times, self.price * times)


@dataclass(frozen=True)
class Estimate:
    least: Bill
    """If no paid signal proves worth measuring further, and no question climbs the policy."""
    most: Bill
    priced: bool

    def __str__(self) -> str:
        least, most = self.least, self.most
        price = f"a price of {least.price:,.4f} to {most.price:,.4f}"
        return (
            f"Estimated cost: {least.calls:,.0f} to {most.calls:,.0f} calls, "
            f"{least.tokens:,.0f} to {most.tokens:,.0f} tokens, "
            f"{price if self.priced else 'at a price that --price would show'}. "
            "It depends on how many signals prove useful; --signals narrows them."
        )

    def require_within(self, max_cost: float) -> None:
        if not self.priced:
            raise InputError(
                "--max-cost needs each served model's price. Add --price MODEL=IN,OUT."
            )
        if self.most.price > max_cost:
            raise InputError(
                f"This could cost {self.most.price:,.4f}, over the limit of {max_cost:g}, "
                "so nothing was sent. Raise --max-cost, or use fewer rows or signals."
            )


@dataclass(frozen=True, eq=False)
class _StandIn:
    """Lets a signal plan its requests without the server being asked what it can do."""

    model: Model
    operations: frozenset[type[Request]] = frozenset((Generate, Choose))


def estimate(rungs: Sequence[Rung], rows: Sequence[Row], signals: Iterable[Signal]) -> Estimate:
    paid = [signal for signal in signals if isinstance(signal, PaidSignal)]
    sample = rows[:: max(1, len(rows) // _SAMPLED_ROWS)]
    tried = pilot_size(len(rows) - len(rows) // 2)
    least, most = Bill(), Bill()
    for height, rung in enumerate(rungs):
        if rung.rule.action == "retrieve":
            found = _PASSAGE * rung.rule.passages
            sample = [replace(row, context=(row.context or "") + found) for row in sample]
        answers, measures = (
            sum(bills, Bill()) * (1 / len(sample))
            for bills in zip(*(_bills(rung.setup, row, paid) for row in sample), strict=True)
        )
        draws = rung.rule.samples if rung.rule.action == "resample" else 1
        most += (answers + measures) * draws * len(rows)
        if height == 0:
            least = answers * len(rows) + measures * tried
    models = {model for rung in rungs for model in (rung.setup.model, rung.setup.judge)}
    return Estimate(least, most, all(model.price for model in models if is_served(model)))


def _bills(setup: Setup, row: Row, signals: Sequence[PaidSignal]) -> tuple[Bill, Bill]:
    """For one row's answer, and for all its signals."""
    answer = row.answer or "x" * _CHARACTERS_PER_TOKEN * (setup.task.max_tokens or _LONG_ANSWER)
    model, judge = (cast(Model, _StandIn(one)) for one in (setup.model, setup.judge))
    attempt = Attempt(row, Setup(setup.task, model, judge), answer, Reading(text=answer))
    placeholder = Reading(text=answer, logprobs=(-1.0, -1.0))
    for signal in signals:
        job = signal.measure(attempt)
        with suppress(StopIteration, Unmeasurable):
            calls = next(job)
            while True:
                calls = job.send([placeholder] * len(calls))
    asked = [] if row.answer is not None else [Routed(model, setup.task.request(row))]
    return _bill(asked, answer), _bill(attempt.calls, answer)


def _bill(calls: Iterable[Routed] | Mapping[Routed, Any], answer: str) -> Bill:
    total = Bill()
    for call in calls:
        model, request = cast(_StandIn, call.model).model, call.request
        if not is_served(model):
            continue
        prompt = request.prompt
        texts = [prompt] if isinstance(prompt, str) else [f"{m.role}: {m.content}" for m in prompt]
        read, written = sum(map(len, texts)) / _CHARACTERS_PER_TOKEN, 4.0
        if isinstance(request, Generate):
            read += len(request.fields or "") / _CHARACTERS_PER_TOKEN
            written = min(len(answer) / _CHARACTERS_PER_TOKEN, request.max_tokens or _LONG_ANSWER)
        total += Bill(1, read + written, model.price.of(read, written) if model.price else 0)
    return total
