"""A model that answers with a confidence and a decision."""

import asyncio
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

from ptrue.data.cells import at, plain
from ptrue.data.messages import to_messages
from ptrue.data.questions import load_rows
from ptrue.data.records import Row
from ptrue.data.tables import Source
from ptrue.data.writing import check_output
from ptrue.errors import InputError, PtrueError
from ptrue.guard.gate import Gate
from ptrue.guard.result import Result
from ptrue.guard.scored_file import write_scored
from ptrue.guard.tasks import check_fit
from ptrue.models.protocol import Inspect, Job, Missing, Model
from ptrue.runs.driver import run_jobs
from ptrue.runs.progress import in_order
from ptrue.runs.store import Store
from ptrue.signals import entropy, likelihood
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import read_probe
from ptrue.signals.p_true import P_TRUE
from ptrue.signals.probes import P_IK
from ptrue.signals.signal import Signal

Question = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation as a list of messages that ends with the user's turn."""


class Guard:
    """Made by `ptrue.load`. Threads may share one; their calls take turns.

    `explain=True` adds P(True) and every free signal to a result, and leaves its confidence alone.
    """

    def __init__(self, model: Model, gate: Gate) -> None:
        self._model = model
        self._gate = gate
        self._lock = threading.Lock()

    def ask(
        self, question: Question, *, context: str | None = None, explain: bool = False
    ) -> Result:
        return self._run([_row(question, context)], explain)[0]

    def ask_many(
        self,
        questions: Iterable[Question],
        *,
        context: str | Sequence[str | None] | None = None,
        explain: bool = False,
        progress: bool = False,
        resume: bool = False,
    ) -> list[Result]:
        """Answer in batches, in order. `context` is one text for all, or one for each.

        With `resume`, replies are saved to the store as they come and reused from it.
        """
        if isinstance(questions, str):
            raise InputError("ask_many takes a list of questions. For one question, use ask.")
        asked = list(questions)
        each = [context] * len(asked) if isinstance(context, str | None) else list(context)
        if len(each) != len(asked):
            raise InputError(f"Got {len(each)} contexts for {len(asked)} questions. Give one each.")
        rows = []
        for number, (question, text) in enumerate(zip(asked, each, strict=True), 1):
            with at(where := f"Question {number}"):
                rows.append(replace(_row(question, text), where=where))
        return self._run(rows, explain, "Answering" if progress else "", resume)

    async def aask(
        self, question: Question, *, context: str | None = None, explain: bool = False
    ) -> Result:
        return await asyncio.to_thread(self.ask, question, context=context, explain=explain)

    async def aask_many(
        self,
        questions: Iterable[Question],
        *,
        context: str | Sequence[str | None] | None = None,
        explain: bool = False,
    ) -> list[Result]:
        return await asyncio.to_thread(self.ask_many, questions, context=context, explain=explain)

    def score(
        self, question: Question, answer: str, *, context: str | None = None, explain: bool = False
    ) -> Result:
        """Judge an answer from anywhere, as it is."""
        row = replace(_row(question, context), answer=_text(answer, "answer"))
        return self._run([row], explain)[0]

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
        rows, table = load_rows(data, columns=columns, limit=limit, purpose="score")
        if output is not None:
            check_output(output, like=table)
            paths = isinstance(data, str | os.PathLike) and (data, output)
            if limit and paths and len(set(map(os.path.realpath, paths))) == 1:
                raise InputError(
                    f"With a limit, writing over {output} would lose its other rows. "
                    "Name another output file."
                )
        results = self._run(rows, explain, "Scoring" if progress else "", resume=True)
        if output is not None:
            write_scored(output, table, rows, results, explain)
        return results

    def p_ik(self, question: Question, *, context: str | None = None) -> float:
        """The probability that the model will answer rightly, from the question alone."""
        probes = self._gate.probes
        if P_IK.name not in probes:
            raise InputError(
                "P(IK) is a probe that calibration fits, and this guard has none. "
                "Calibrate with p_ik among the signals, and load that profile."
            )
        request = Inspect(self._gate.task.prompt(_row(question, context)))

        def job() -> Job[float]:
            (reply,) = yield [request]
            if isinstance(reply, Missing):
                raise PtrueError(f"P(IK) could not be read: {reply.reason}.")
            return read_probe(P_IK, reply, probes)

        with self._lock:
            self._model.check(request)
            return dict(run_jobs(self._model, [job()]))[0]

    def _run(
        self, rows: list[Row], explain: bool, label: str = "", resume: bool = False
    ) -> list[Result]:
        extra: list[Signal] = list(self._gate.signals or [])
        if explain:
            fitted = self._gate.probes
            extra += [*likelihood.SIGNALS, *entropy.SIGNALS, *map(SIGNALS.__getitem__, fitted)]
            extra.append(P_TRUE)
        with self._lock, closing(Store()) if resume else nullcontext() as store:
            check_fit(self._model, self._gate.task, rows)
            jobs = (self._gate.run(row, extra) for row in rows)
            with closing(run_jobs(self._model, jobs, store)) as results:
                return in_order(results, len(rows), label, bool(label))


def _row(question: Question, context: str | None) -> Row:
    *history, last = to_messages(question)
    context = None if context is None else _text(context, "context").strip()
    return Row((*history, replace(last, content=last.content.strip())), context=context or None)


def _text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"The {name} must be text, not {type(value).__name__}. Pass a string.")
    return str(plain(value))
