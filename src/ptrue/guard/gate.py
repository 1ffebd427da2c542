"""One row's way from question to decision, and whether a profile's promise covers it."""

from dataclasses import dataclass

from ptrue.data.records import Row
from ptrue.guard.profile import Profile, system_digest
from ptrue.guard.result import Decision, Result
from ptrue.models.protocol import Job, Missing
from ptrue.signals.measuring import Incomplete, Values, attempt_row, known, measure
from ptrue.signals.p_true import P_TRUE
from ptrue.signals.signal import Attempt, Signal
from ptrue.signals.task import Task
from ptrue.stats.linear import Linear


@dataclass(frozen=True)
class Gate:
    task: Task
    precision: str
    profile: Profile | None
    signals: list[Signal] | None
    """A user's restriction. Without the profile's signals, the first one is the confidence."""
    manual_threshold: float | None

    @property
    def applied(self) -> Profile | None:
        """The profile, unless the restriction leaves out a signal that it needs."""
        if self.profile is None or self.signals is None:
            return self.profile
        allowed = {signal.name for signal in self.signals}
        return self.profile if allowed.issuperset(self.profile.signals) else None

    @property
    def probes(self) -> dict[str, Linear]:
        return self.profile._probes if self.profile else {}

    @property
    def raw_signal(self) -> Signal:
        return self.signals[0] if self.signals else P_TRUE

    def run(self, row: Row, extra: list[Signal]) -> Job[Result]:
        attempt = yield from attempt_row(row, self.task)
        if isinstance(attempt, Incomplete):
            return self._result(row, attempt.text, attempt, {}, [], False)
        if profile := self.applied:
            confidence, values = yield from profile._scorer.score(attempt, self.probes)
            doubts, calibrated = self._doubts(profile, attempt)
        else:
            values = yield from measure(attempt, [self.raw_signal], self.probes)
            confidence = values[self.raw_signal.name]
            cause = "the profile's signals are left out" if self.profile else "there is no profile"
            doubts, calibrated = [f"this is plain {self.raw_signal.name}, as {cause}"], False
        rest = [signal for signal in dict.fromkeys(extra) if signal.name not in values]
        values |= yield from measure(attempt, rest, self.probes)
        return self._result(row, attempt.answer, confidence, values, doubts, calibrated)

    def _doubts(self, profile: Profile, attempt: Attempt) -> tuple[list[str], bool]:
        """How this answer departs from those certified, and whether it is still calibrated."""
        terms, doubts = profile._terms, []
        same_prompt = self.task.preamble == terms.task.preamble and (
            system_digest(self.task.prompt(attempt.row)) in terms.system_prompts
        )
        if not same_prompt:
            doubts.append("the prompt differs from the profile's")
        if self.task.max_tokens != terms.task.max_tokens:
            doubts.append(f"the profile was calibrated with max_tokens {terms.task.max_tokens}")
        if self.precision != terms.precision:
            doubts.append(f"the profile was calibrated in {terms.precision}, not {self.precision}")
        # A given answer that the model would have written itself is as good as a generated one.
        own = attempt.reading.greedy and len(attempt.reading.tokens) <= terms.task.max_tokens
        same_source = False
        if terms.answers == "generated" and attempt.row.answer is not None and not own:
            doubts.append("the profile was calibrated on the model's own answers; this is not one")
        elif terms.answers == "given" and attempt.row.answer is None:
            doubts.append("the profile was calibrated on given answers, not the model's own")
        else:
            same_source = True
        if terms.answers == "mixed":
            doubts.append("the profile was calibrated on a mix of given and generated answers")
        if self.manual_threshold is not None:
            doubts.append("the threshold was set by hand")
        elif terms.threshold is None:
            doubts.append(f"no threshold qualified for a risk of {terms.risk:g}")
        return doubts, same_prompt and same_source

    def _result(
        self,
        row: Row,
        answer: str,
        confidence: float | Missing,
        values: Values,
        doubts: list[str],
        calibrated: bool,
    ) -> Result:
        threshold = self.manual_threshold
        if threshold is None and self.applied:
            threshold = self.applied.threshold
        number = None
        if isinstance(confidence, Missing):
            doubts, calibrated = [confidence.reason], False
        else:
            number = confidence
        decision: Decision = "review"
        if threshold is not None:
            decision = "accept" if number is not None and number >= threshold else "abstain"
        return Result(
            question=row.question,
            answer=answer,
            confidence=number,
            decision=decision,
            signals=known(values),
            missing={name: v.reason for name, v in values.items() if isinstance(v, Missing)},
            calibrated=calibrated,
            certified=not doubts,
            reason="; ".join(doubts) or None,
            calibrated_on=self.applied._terms.description if self.applied else None,
        )
