"""A user's table, with scores added and nothing lost."""

import logging
import os
import shlex
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from ptrue.data.columns import named_column, role_of
from ptrue.data.layout import Repeatable
from ptrue.data.questions import QUESTIONS, scan_rows, with_group
from ptrue.data.records import Row
from ptrue.data.row_parsing import Purpose
from ptrue.data.scanning import Scan
from ptrue.data.tables import Source
from ptrue.data.writing import Spool, check_output, write_table
from ptrue.errors import InputError, PtrueError
from ptrue.files import claimed
from ptrue.grading.catalogue import DEFAULT, JUDGE, grade
from ptrue.grading.choosing import BY_WORDS, Survey
from ptrue.guard.claims import Unchecked, claims
from ptrue.guard.engine import Engine
from ptrue.guard.result import Claims, Result, spans_in
from ptrue.guard.routing import Route
from ptrue.guard.turns import judge_turns
from ptrue.models.protocol import Job
from ptrue.profiles.claims import CalibrationSource
from ptrue.runs.progress import one_by_one
from ptrue.signals.task_options import check_fit

_ALWAYS = ("confidence", "decision", "calibrated", "certified", "reason", "caveats")
_ORDER = ("answer", "model", *_ALWAYS, "unfamiliar", "spans", "turns", "claims", "text", "signals")
# A profile names its grader, and must not be able to start a program, a download or a bill.
_PLAIN_GRADERS = (*BY_WORDS, "number", "choice")
_log = logging.getLogger("ptrue")

T = TypeVar("T")
Cells = dict[str, Any]
Work = Callable[[Engine, Row], Job[tuple[T, Cells]]]
"""What is done to each row. It gives a result, and the cells to add."""


@dataclass(frozen=True)
class ScoreOptions:
    columns: Mapping[str, str] | None = None
    limit: int | None = None
    progress: bool = True
    purpose: Purpose = "score"
    whole_answers: bool = True
    """False where only the claims are judged, without the profile's scorer."""


def scoring(explain: bool) -> Work[Result]:
    def work(engine: Engine, row: Row) -> Job[tuple[Result, Cells]]:
        result = yield from judge_turns(engine.gate, row, engine.extra(explain))
        cells = {name: getattr(result, name) for name in _ALWAYS}
        cells["caveats"] = " ".join(result.caveats) or None
        if result.unfamiliar is not None:
            cells["unfamiliar"] = result.unfamiliar
        if engine.gate.setup.observer and len(result.turns) < 2:
            cells["spans"] = list(map(vars, spans_in(row.answer or "", result)))
        if row.answer is None:
            cells |= {"answer": result.answer, "model": result.trail[-1].model}
        if result.turns:
            cells["turns"] = list(map(_turn, result.turns))
        return result, cells | ({"signals": result.signals} if explain else {})

    return work


def claiming(
    calibration: CalibrationSource | None, rewrite: Callable[[Claims], str] | None
) -> Work[Claims | None]:
    def work(engine: Engine, row: Row) -> Job[tuple[Claims | None, Cells]]:
        engine.gate.require_scorer()
        try:
            found = yield from claims(engine.gate, row, calibration)
        except Unchecked as error:
            return None, {"confidence": None, "reason": str(error)}
        cells = {name: getattr(found, name) for name in _ALWAYS if name != "decision"}
        cells |= {
            "caveats": " ".join(found.caveats) or None,
            "claims": list(map(vars, found.claims)),
        }
        return found, cells | ({"text": rewrite(found)} if rewrite else {})

    return work


def _turn(result: Result) -> Cells:
    cells = {name: getattr(result, name) for name in ("answer", "confidence", "decision", "reason")}
    return cells | {"spans": list(map(vars, result.spans))}


def score_table(
    route: Route,
    data: Source,
    output: str | os.PathLike[str] | None,
    options: ScoreOptions,
    work: Work[T],
) -> Iterator[tuple[Row, T]]:
    """Each row's result, in order and in constant memory. The output is written after the last."""
    asking = options.purpose == "ask"
    profile = route.named.gate.profile if route.named else None
    spec = profile.spec if profile else None
    pairs, table = scan_rows(
        data,
        columns=options.columns,
        limit=options.limit,
        purpose=options.purpose,
        reader=QUESTIONS if asking else route.reader,
        paths=[spec.by if spec else None],
    )
    by = named_column(table.columns, spec.by) if spec and spec.by else None
    rows = Repeatable(
        lambda: ((with_group(r, cells, by) if by else r, cells) for r, cells in pairs)
    )
    from_file = isinstance(data, str | os.PathLike)
    if output is not None:
        check_output(output, like=table)
        if options.limit and from_file and _same_file(data, output):
            raise InputError(
                f"With a limit, writing over {output} would lose its other rows. "
                "Name another output file."
            )
        if table.origin and from_file and _same_file(data, output):
            raise InputError(f"{output} is another tool's file. Name another output file.")
    survey = Survey()
    used: dict[int, Engine] = {}
    for row, _ in rows:
        check_fit((engine := route.engine(row)).gate.setup, [row])
        used[id(engine)] = engine
        if output is not None:
            survey.add(row)
    for engine in used.values():
        if options.purpose == "score" and options.whole_answers:
            engine.require_logged()
        engine.start()
    started: deque[tuple[Row, dict[str, Any]]] = deque()

    def jobs() -> Iterator[Job[tuple[T, Cells]]]:
        for row, record in rows:
            started.append((row, record))
            yield work(route.engine(row), row)

    with ExitStack() as stack:
        scored = None
        if output is not None:
            stack.enter_context(claimed(path := Path(output)))
            # Data from Python is in memory already, and may hold objects that cannot be saved.
            kept: Spool | list[Any] = stack.enter_context(closing(Spool(path))) if from_file else []
            scored = _Scored(path, table, kept, survey, spec.grader if spec else None)
        with closing(engine.finishing(jobs(), resume=True)) as finishing:
            for result, cells in one_by_one(finishing, table.size, "Scoring", options.progress):
                row, record = started.popleft()
                if scored:
                    scored.add(row, record, cells)
                yield row, result
        if scored:
            scored.write()


@dataclass
class _Scored:
    """Rows with references and no labels are graded too, so that the file can be reported on."""

    path: Path
    table: Scan
    kept: Spool | list[Any]
    survey: Survey
    stored: str | None
    """The profile's grader."""
    added: set[str] = field(default_factory=set)

    @cached_property
    def grader(self) -> str | None:
        """None if no label is to be written."""
        labelled = any(role_of(name) == "correct" for name in self.table.columns)
        if not self.survey.rows or (labelled and "answer" not in self.added):
            return None
        suited = self.survey.grader
        name = self.stored or (suited if suited in ("number", "choice") else DEFAULT)
        if name in BY_WORDS and suited in (JUDGE, "math"):
            _log.warning(
                f"{self.survey.finding}, which the grader `{name}` would mostly mark wrong, so no "
                "answer is graded. To label them with a judge, run: "
                f"ptrue label {shlex.quote(str(self.path))} -m MODEL -o labelled.jsonl"
            )
            return None
        if name not in _PLAIN_GRADERS:
            return None
        _log.warning(f"The column 'correct' gets the verdicts of the grader `{name}`.")
        for caution in self.survey.cautions(name, advise=False):
            _log.warning(caution)
        return name

    def add(self, row: Row, record: Mapping[str, Any], scores: Cells) -> None:
        self.added.update(scores)
        row = replace(row, answer=scores.get("answer", row.answer))
        self.kept.append((record, scores, _graded(row, self.grader) if self.grader else None))

    def write(self) -> None:
        added = [name for name in _ORDER if name in self.added]
        names = {name: _kept_as(name, added, self.table.columns) for name in self.table.columns}

        def records() -> Iterator[dict[str, Any]]:
            for record, scores, correct in self.kept:
                yield (
                    {names[name]: value for name, value in record.items()}
                    | {name: scores.get(name) for name in added}
                    | ({"correct": correct} if self.grader else {})
                )

        columns = [*names.values(), *added, *["correct"] * bool(self.grader)]
        like = self.table if list(names) == list(names.values()) else None
        write_table(self.path, columns, Repeatable(records), like=like)


def _same_file(*paths: Any) -> bool:
    return len(set(map(os.path.realpath, paths))) == 1


def _kept_as(name: str, added: Sequence[str], columns: Sequence[str]) -> str:
    """A user's column that is named like one of ours becomes NAME_1, or the next that is free."""
    stale = "answer" in added and role_of(name) in ("answer", "correct", "confidence")
    if name.lower() not in added and not stale:
        return name
    return next(new for n in count(1) if (new := f"{name}_{n}") not in columns)


def _graded(row: Row, grader: str) -> bool | None:
    if row.correct is not None:
        return row.correct
    try:
        return grade(row.answer or "", row.references, question=row.question, grader=grader)
    except PtrueError:
        return None  # No usable reference, or no verdict: the row stays unlabelled.
