"""One row's way from question to decision."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.guard import scope
from ptrue.guard.result import Decision, Result, Step
from ptrue.guard.scope import Caveat
from ptrue.models.jobs import metered
from ptrue.models.protocol import Job, Missing, Model, ModelOutput, Rejected
from ptrue.policy.run import PolicyStep, StepResult, run_policy, settled
from ptrue.policy.spec import Ending, Rule
from ptrue.profiles.profile import ProfileSpec, StoredProfile
from ptrue.signals.heads import OpenHead
from ptrue.signals.measuring import Values, known, measure
from ptrue.signals.signal import Attempt, Setup, Signal


@dataclass(frozen=True)
class Outcome:
    result: Result
    tries: Sequence[StepResult]
    final: StepResult
    held: bool
    """Whether the gate turned the answer down. With no threshold, it only observes."""
    caveats: Sequence[Caveat] = ()


@dataclass(frozen=True)
class Gate:
    steps: tuple[PolicyStep, ...]
    ending: Ending = "abstain"
    profile: StoredProfile | None = None
    """Only if its scorer is in use."""
    fitted_steps: int = 0
    """How many steps, from the first, are just as the profile calibrated them."""
    departures: tuple[Caveat, ...] = ()
    """From the profile, in every answer."""
    manual_threshold: float | None = None
    tool_threshold: float | None = None
    release: str | None = None
    """As in a profile."""

    def __post_init__(self) -> None:
        check_threshold(self.manual_threshold)
        check_threshold(self.tool_threshold)

    @property
    def setup(self) -> Setup:
        return self.steps[0].setup

    @property
    def spec(self) -> ProfileSpec | None:
        return self.profile.spec if self.profile else None

    @property
    def models(self) -> list[Model]:
        setups = [step.setup for step in self.steps]
        asked = [m for setup in setups for m in (setup.model, setup.judge, *setup.panel)]
        heads = [one for setup in setups for one in setup.heads.values()]
        tuned = filter(None, (h.extractor.tuned for h in heads if isinstance(h, OpenHead)))
        return list(dict.fromkeys([*asked, *tuned]))

    @property
    def threshold(self) -> float | None:
        if self.manual_threshold is None and self.profile:
            return self.profile.spec.threshold
        return self.manual_threshold

    def at(self, threshold: float | None) -> "Gate":
        return self if threshold is None else replace(self, manual_threshold=threshold)

    def run(
        self, row: Row, extra: Sequence[Signal] = (), caveats: Sequence[Caveat] = ()
    ) -> Job[Outcome]:
        self.require_scorer()
        (tries, final, values), cost = yield from metered(self._tries(row, extra))
        threshold = self._threshold_for(final)
        familiarity = self.profile.familiarity if self.profile else None
        seen = (tries[0].call or tries[0]).seen
        unfamiliar = familiarity.is_unfamiliar(*seen) if familiarity else None
        found = [*self._caveats(tries, final), *[scope.UNFAMILIAR] * bool(unfamiliar), *caveats]
        if isinstance(final.confidence, Missing):
            found = list(scope.of_missing(final.confidence))
        result = replace(
            self.result(row, final.answer, final.confidence, values, found, threshold),
            unfamiliar=unfamiliar,
            trail=list(map(_step, tries)),
            cost=cost,
            spans=final.attempt.spans if isinstance(final.attempt, Attempt) else [],
            thinking=final.reply.thinking if isinstance(final.reply, ModelOutput) else None,
        )
        gated = threshold is not None or isinstance(final.confidence, Rejected)
        return Outcome(result, tries, final, gated and result.decision != "accept", found)

    def decide(self, row: Row, extra: Sequence[Signal] = ()) -> Job[Result]:
        """The result alone, which does not keep the hidden states in memory."""
        if not (self.spec and self.spec.column) or row.answer is None:
            return (yield from self.run(row, extra)).result
        blank = Missing(f"the row brings no {self.spec.column!r}, which the profile gates by")
        confidence = blank if row.confidence is None else row.confidence
        by_hand = self.manual_threshold is not None
        caveats = [*scope.of_logged(self.spec, row, self.setup.task)]
        caveats += [scope.BY_HAND] if by_hand else scope.of_threshold(self.spec, row.group)
        return self.result(row, row.answer, confidence, {}, caveats, self.threshold)

    def require_scorer(self) -> None:
        if self.spec and self.spec.column:
            raise InputError(
                f"This profile scores nothing itself: it gates rows by their {self.spec.column!r} "
                "column, with `ptrue score`. For live answers, certify again with -p grounded."
            )

    def result(
        self,
        row: Row,
        answer: str,
        confidence: float | Missing,
        values: Values,
        caveats: Iterable[Caveat],
        threshold: float | None,
    ) -> Result:
        if isinstance(confidence, Missing):
            caveats = scope.of_missing(confidence)
        decision: Decision = "abstain" if isinstance(confidence, Rejected) else "review"
        if threshold is not None and not isinstance(confidence, Rejected):
            passes = not isinstance(confidence, Missing) and confidence >= threshold
            decision = "accept" if passes else self.ending
        return Result(
            question=row.question,
            answer=answer,
            confidence=None if isinstance(confidence, Missing) else confidence,
            decision=decision,
            signals=known(values),
            missing={name: v.reason for name, v in values.items() if isinstance(v, Missing)},
            **scope.standing(caveats, self.spec),
            calibrated_on=self.spec.description if self.spec and self.spec.probabilities else None,
        )

    def _tries(
        self, row: Row, extra: Sequence[Signal]
    ) -> Job[tuple[list[StepResult], StepResult, Values]]:
        def enough(one: StepResult) -> bool:
            return one.is_last(self._threshold_for(one))

        # A given answer is judged as it is, and never replaced.
        steps = self.steps if row.answer is None else [replace(self.steps[0], rule=Rule())]
        tries = yield from run_policy(steps, row, enough)
        final = settled(tries, self._threshold_for(tries[-1]))
        values = final.values
        if isinstance(final.attempt, Attempt):
            rest = [signal for signal in dict.fromkeys(extra) if signal.name not in values]
            values = values | (yield from measure(final.attempt, rest, final.step.probes))
        return tries, final, values

    def _threshold_for(self, one: StepResult) -> float | None:
        if one.calls_tools and self.tool_threshold is not None:
            return self.tool_threshold
        if self.profile and self.manual_threshold is None:
            return self.profile.spec.threshold_for(one.row.group)
        return self.manual_threshold

    def _caveats(self, tries: Sequence[StepResult], final: StepResult) -> Iterator[Caveat]:
        fitted = any(one is final for one in tries[: self.fitted_steps])
        if isinstance(final.attempt, Attempt):
            yield from scope.of_observed(final.attempt)
        attempt = (final.call or final).attempt
        if not (self.profile and fitted and isinstance(attempt, Attempt)):
            yield from scope.of_unfitted(final)
            return
        judged = [final.call] if final.call else tries
        yield from scope.of_answer(self.profile.spec, judged, attempt)
        yield from scope.of_calls(final)
        yield from self.departures
        yield from scope.of_release(self.profile.spec.release, self.release)
        for_calls = final.calls_tools and self.tool_threshold is not None
        if self.manual_threshold is None and not for_calls:
            yield from scope.of_threshold(self.profile.spec, final.row.group)
        else:
            yield scope.BY_HAND


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1.")


def _step(one: StepResult) -> Step:
    action, model = one.step.rule.label, one.step.setup.model.name
    if isinstance(one.confidence, Missing):
        return Step(action, model, one.answer, None, one.confidence.reason)
    return Step(action, model, one.answer, one.confidence)
