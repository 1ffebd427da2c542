"""A model that answers with a confidence and a decision."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.random import default_rng

from ptrue.calibration.choices import learn_cutoff
from ptrue.calibration.claims import learn_claims
from ptrue.data.cells import as_probability, at, show
from ptrue.data.claim_labels import read_labelled
from ptrue.data.json_fields import json_fields
from ptrue.data.messages import Context, Question, to_reply, to_row, with_context
from ptrue.data.records import Row
from ptrue.data.tables import Source
from ptrue.data.tools import read_call, read_tools
from ptrue.data.turns import offering, with_reply
from ptrue.errors import InputError, PtrueError
from ptrue.guard import checks
from ptrue.guard.claims import claims
from ptrue.guard.engine import Engine
from ptrue.guard.gate import Outcome, check_threshold
from ptrue.guard.result import Claims, Result
from ptrue.guard.routing import Route
from ptrue.guard.scored_file import ScoreOptions, score_table, scoring
from ptrue.models.protocol import Failed, Inspect, Job, Missing, is_served
from ptrue.profiles.claims import CalibrationSource, ClaimCalibration
from ptrue.signals import choices, knowing
from ptrue.signals.task_options import check_fit
from ptrue.stats.arrays import require_count, require_fraction


class Guard:
    """Made by `ptrue.load`. Threads may share one. They take turns at a local model.

    `explain=True` adds P(True) and every free signal to a result, and leaves its confidence alone.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._gate, self._one = engine, engine.gate, engine.one

    def ask(
        self,
        question: Question,
        *,
        context: Context | None = None,
        group: str | None = None,
        explain: bool = False,
    ) -> Result:
        """Answer a question, or a list of messages, and give a confidence and a decision.

        A `context` goes before the question, in the same turn. Answers are greedy. If a server
        gives no answer at all, this raises `PtrueError`.
        """
        job = self._engine.job(to_row(question, context, group=group), explain)
        return _answered(self._one(job))

    def ask_many(
        self,
        questions: Iterable[Question],
        *,
        context: str | Sequence[Context | None] | None = None,
        group: str | Sequence[str | None] | None = None,
        explain: bool = False,
        progress: bool = False,
        resume: bool = False,
    ) -> list[Result]:
        """Answer in batches, in order. `context` and `group` are one for all, or one for each.

        With `resume`, replies are saved to the store as they come and reused from it.
        """
        if isinstance(questions, str):
            raise InputError("ask_many takes a list of questions. For one question, use ask.")
        asked = list(questions)
        extras = _each(context, len(asked), "contexts"), _each(group, len(asked), "groups")
        rows = []
        for number, (question, text, name) in enumerate(zip(asked, *extras, strict=True), 1):
            with at(where := f"Question {number}"):
                rows.append(replace(to_row(question, text, group=name), where=where))
        return self._engine.results(rows, explain, "Answering" if progress else "", resume)

    async def aask(
        self,
        question: Question,
        *,
        context: Context | None = None,
        group: str | None = None,
        explain: bool = False,
    ) -> Result:
        """Like `ask`, for asyncio. Concurrent calls share batches."""
        job = self._engine.job(to_row(question, context, group=group), explain)
        return _answered(await self._engine.arrivals.run(job))

    async def aask_many(
        self,
        questions: Iterable[Question],
        *,
        context: str | Sequence[Context | None] | None = None,
        group: str | Sequence[str | None] | None = None,
        explain: bool = False,
    ) -> list[Result]:
        """Like `ask_many`, for asyncio."""
        return await asyncio.to_thread(
            self.ask_many, questions, context=context, group=group, explain=explain
        )

    def score(
        self,
        question: Question,
        answer: str | Mapping[str, Any],
        *,
        context: Context | None = None,
        tools: Sequence[object] | None = None,
        confidence: float | None = None,
        group: str | None = None,
        explain: bool = False,
    ) -> Result:
        """Judge an answer from anywhere, as it is.

        For an observer it may be the assistant's message with its calls, of the offered `tools`.
        `confidence` is another tool's, for a profile that was certified on a column of those.
        """
        if confidence is not None and not (self._gate.spec and self._gate.spec.column):
            raise InputError("This guard gives its own confidence. Leave yours out.")
        if isinstance(answer, Mapping) or hasattr(answer, "model_dump"):
            row = with_reply(to_row(question, context, "", group=group), to_reply(answer))
        else:
            row = to_row(question, context, answer, group=group)
        row = offering(row, read_tools(tools)) if tools else row
        row = replace(row, confidence=as_probability(confidence))
        return self._engine.results([row], explain)[0]

    def score_file(
        self,
        data: Source,
        output: str | os.PathLike[str] | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        limit: int | None = None,
        explain: bool = False,
        progress: bool = True,
    ) -> list[Result]:
        """Score a table of questions and answers, and write it to `output` with columns added.

        Replies are stored as they come, so calling again resumes.
        """
        options, route = ScoreOptions(columns, limit, progress), Route(self._engine)
        return [result for _, result in score_table(route, data, output, options, scoring(explain))]

    def support(
        self, question: Question, answer: str, *, context: Context, threshold: float | None = None
    ) -> Result:
        """Whether the context backs the answer, which is not the same as its being true.

        The judge reads the context, the conversation and the whole answer, after about 260 tokens
        of built-in examples, which a server may charge for in every call. The result is gated by
        `threshold`, or else by the guard's own.
        """
        row = with_context(to_row(question, context, answer))
        return self._one(checks.support(self._gate.at(threshold), row))

    def check_call(
        self,
        question: Question,
        call: object,
        *,
        tools: Sequence[object],
        context: Context | None = None,
        threshold: float | None = None,
    ) -> Result:
        """Whether a tool call is right for the request. Run it only if the decision is `accept`.

        `tools` is a list in OpenAI's or Anthropic's shape, or of bare function definitions. A call
        is OpenAI's dictionary or object, Anthropic's `{"name", "input"}`, LangChain's `{"name",
        "args"}`, or `{"name", "arguments"}` with a dictionary or JSON text.

        A tool of type `custom` takes free text, which is read as one argument named `input`. Its
        grammar, if it has one, is not checked. A tool that the provider defines, such as `{"type":
        "bash_20250124", "name": "bash"}`, has no schema and takes any arguments. One with no name,
        such as `{"type": "web_search"}`, is skipped.

        Schemas are read as draft 2020-12 unless `$schema` names another. An invalid one raises
        `InputError`, as does a `$ref` to another document. Objects inside an argument follow JSON
        Schema's own rule, which allows further keys. ptrue never runs the call.
        """
        row, gate = to_row(question, context), self._gate.at(threshold)
        return self._one(checks.tool_call(gate, row, read_call(call), read_tools(tools)))

    def score_fields(
        self,
        question: Question,
        answer: str,
        *,
        context: Context | None = None,
        threshold: float | None = None,
    ) -> dict[str, Result]:
        """Judge each field of an answer in JSON. The keys are paths such as `items[0].price`.

        Every leaf is a field, including `null` and an empty list or object. A key that is not an
        identifier is quoted, as in `totals["net price"]`, and an answer that is a single value has
        the path `$`. The JSON may stand in one code fence. Anything else, a repeated key, or more
        than 200 fields raises `InputError`.

        Each field is one call to the judge. The calls go out together and differ only in their last
        lines, so a local model reads the question and the answer once. A server may charge for them
        in every call.
        """
        row = to_row(question, context, answer)
        return self._one(checks.fields(self._gate.at(threshold), row, json_fields(answer)))

    def triage(
        self, question: Question, answers: Mapping[str, str], *, context: Context | None = None
    ) -> dict[str, Result]:
        """Score several models' answers, given by the models' names. The best comes first.

        The best of several answers looks better than it is, so triage is never certified.
        """
        if not isinstance(answers, Mapping) or not answers:
            raise InputError(f"The answers are {show(answers)}. Map each model's name to its text.")
        rows = {name: to_row(question, context, answer) for name, answer in answers.items()}
        check_fit(self._gate.setup, list(rows.values()))
        return self._one(checks.triage(self._gate, rows))

    def claims(
        self,
        question: Question,
        answer: str,
        *,
        context: Context | None = None,
        calibration: CalibrationSource | None = None,
    ) -> Claims:
        """Judge each sentence of a long answer. `calibration` comes from `calibrate_claims`.

        A sentence with several facts is one claim. Headings, questions, code blocks, table headers,
        short lead-ins and courtesies are not scored, and stay in a dropped answer. The result then
        has the caveat `unjudged_text`, unless they are only questions, lead-ins and courtesies with
        no digit. Over 200 claims or 50,000 characters raise `InputError`.

        Each claim is one call to the judge. With a context there is a second, for support, and the
        score is the lesser of the two.

        A calibration is refused for another judge. It is not applied if a context has come or gone,
        or if the server reports another model or has gained or lost log-probabilities. Under
        another precision or a threshold set by hand, it is applied but not certified.
        """
        return self._one(claims(self._gate, to_row(question, context, answer), calibration))

    def choose(
        self,
        question: Question,
        options: Sequence[str],
        *,
        context: Context | None = None,
        cutoff: float = 0.0,
    ) -> dict[str, float]:
        """The options whose raw probability is at least `cutoff`, the likeliest first.

        There may be 2 to 26 options. With a cutoff from `choice_cutoff`, the result may be empty,
        or hold every option.
        """
        check_threshold(cutoff)
        request = choices.lettered(to_row(question, context), options)
        self._gate.setup.model.check(request)
        found = self._one(choices.probabilities(self._gate.setup.model, request))
        ranked = sorted(zip(options, found, strict=True), key=lambda pair: -pair[1])
        return {option: probability for option, probability in ranked if probability >= cutoff}

    def choice_cutoff(
        self, examples: Iterable[tuple[Question, Sequence[str], str]], *, risk: float = 0.1
    ) -> float:
        """The cutoff at which `choose` leaves out the right option at most `risk` of the time.

        Each example is a question, its options and the right one. The bound is an average over
        examples and new questions, all drawn alike.
        """
        with self._engine.collecting(resume=False) as collector:
            return learn_cutoff(collector, examples, risk)

    def p_ik(self, question: Question, *, context: Context | None = None) -> float:
        """The probability that the model will answer rightly, from the question alone."""
        return self._p_ik([to_row(question, context)])[0]

    def p_ik_tokens(
        self, question: Question, *, context: Context | None = None
    ) -> list[tuple[str, float]]:
        """Each word or mark of the question, with the P(IK) of the question up to there."""
        tokens, rows = zip(*knowing.beginnings(to_row(question, context)), strict=True)
        return list(zip(tokens, self._p_ik(rows), strict=True))

    def _p_ik(self, rows: Sequence[Row]) -> list[float]:
        setup, probes = self._gate.setup, self._gate.steps[0].probes
        if not knowing.has_p_ik(setup, probes):
            raise InputError(
                "This guard has no P(IK). Load it with a head from `ptrue train ik`, or with a "
                "profile of a local model. Calibrate with p_ik among the signals for that."
            )

        def job(row: Row) -> Job[float]:
            if isinstance(found := (yield from knowing.p_ik(setup, probes, row)), Missing):
                raise PtrueError(f"P(IK) could not be read: {found.reason}.")
            return found

        if not is_served(setup.model):
            setup.model.check(Inspect(setup.task.prompt(rows[-1])))
        return self._engine.all(map(job, rows), len(rows))


def engine_of(guard: Guard) -> Engine:
    return guard._engine


def calibrate_claims(
    guard: Guard,
    data: Source,
    *,
    risk: float = 0.1,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> ClaimCalibration:
    """Calibrate the claim scores of the guard's judge, and set a conformal threshold.

    Of answers drawn like these, at most `risk` keep a claim that these labels would call false, on
    average over calibration sets. Half of the answers fit the scale and the others set the
    threshold. With a local judge and no contexts, the first half also trains a head, which replaces
    the verdicts if it ranks better. Replies are stored as they come, so calling again resumes.

    For each of those n answers, take the highest confidence of a false claim. Only claims above the
    ceil((n + 1)(1 - risk))-th smallest of these are kept, and none under 0.5. With conversations of
    several answers, the bar allows for one more of the greatest length.
    """
    require_fraction(risk, "risk")
    require_count(seed, "seed", least=0)
    if engine_of(guard).gate.setup.observing:
        raise InputError(
            "An observer's claims are calibrated already. To fit it to your own labels, "
            "use `ptrue train observer`."
        )
    answers = read_labelled(data, columns, limit)
    with engine_of(guard).collecting(resume=True, progress=progress) as collector:
        return ClaimCalibration(learn_claims(collector, answers, risk, default_rng(seed)))


def _each(given: str | Sequence[Any] | None, count: int, noun: str) -> list[Any]:
    each = [given] * count if isinstance(given, str | None) else list(given)
    if len(each) != count:
        raise InputError(f"Got {len(each)} {noun} for {count} questions. Give one each.")
    return each


def _answered(outcome: Outcome) -> Result:
    """One question's result, unless a server's failure left it with no answer at all."""
    if isinstance(failure := outcome.final.reply, Failed):
        raise PtrueError(f"There is no answer: {failure.reason.rstrip('.')}.")
    return outcome.result
