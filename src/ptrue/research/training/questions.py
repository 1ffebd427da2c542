"""The questions that a trainer learns from, and those that it is judged on."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

from ptrue.data.benchmarks import is_benchmark
from ptrue.data.benchmarks.parts import lettered
from ptrue.data.cells import at, show
from ptrue.data.keys import spelled_digest
from ptrue.data.own_file import open_suite
from ptrue.data.records import Row
from ptrue.data.split import question_digest
from ptrue.data.suite import Item, Part, Suite
from ptrue.errors import InputError
from ptrue.grading.catalogue import find_grader
from ptrue.grading.choosing import Survey
from ptrue.grading.grader import Grader, GradingFunction
from ptrue.models.lineage import lineage_of, require_unseen
from ptrue.models.protocol import Model
from ptrue.signals.suite_tasks import task_of
from ptrue.signals.task import Task
from ptrue.signals.task_options import PromptOptions
from ptrue.stats.arrays import require_count

Data: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_TEST_LIMIT = 1000


@dataclass(frozen=True)
class Question:
    item: Item
    source: str
    """The name of its benchmark or file."""
    task: Task
    grader: Grader

    @property
    def row(self) -> Row:
        return self.item.row


@dataclass(frozen=True)
class Questions:
    train: list[Question]
    test: list[Question]

    @property
    def settings(self) -> dict[str, str]:
        """For `training_run`: digests, which change if a file or a prompt does."""
        both = [*self.train, *self.test]
        return {
            "questions": _summary(self.train),
            "test questions": _summary(self.test),
            "prompt": spelled_digest(list(dict.fromkeys(one.task for one in both)))[:12],
            "grader": ", ".join(dict.fromkeys(one.grader.name for one in both)),
        }


@dataclass(frozen=True)
class QuestionOptions:
    test: Data = ()
    limit: int | Mapping[str, int] | None = None
    """Of each source, or by its name."""
    test_limit: int | None = None
    columns: Mapping[str, str] | None = None
    data_dir: str | os.PathLike[str] | None = None
    prompt: PromptOptions = field(default_factory=PromptOptions)


def load_questions(
    data: Data,
    options: QuestionOptions,
    grader: str | GradingFunction | None = None,
    judge: Model | None = None,
) -> Questions:
    """Each of `data` gives its training part and its test part, up to the limits.

    With `test`, the held-out questions come from there instead, and every file is used whole.
    `test_limit` is 1,000, or `limit` if that is less. `judge` is for the grader of that name.
    """
    test, limit, test_limit, columns, data_dir, prompt = vars(options).values()
    sources, test_sources = _listed(data), _listed(test)
    limits = limit if isinstance(limit, Mapping) else dict.fromkeys(sources, limit)
    for name, value in (*(("limit", n) for n in limits.values()), ("test_limit", test_limit)):
        if value is not None:
            require_count(value, name)
    if stray := sorted(limits.keys() - set(sources)):
        raise InputError(f"There is a limit for {stray[0]}, which is not in the data. Remove it.")
    test_limit = test_limit or min([_TEST_LIMIT, *filter(None, limits.values())])
    folder = None if data_dir is None else Path(data_dir)
    if not sources:
        raise InputError("There is nothing to train on. Name a file of questions or a benchmark.")
    named = dict.fromkeys([*sources, *test_sources])
    suites = {name: open_suite(name, data_dir=folder, columns=columns) for name in named}

    def read(source: str, part: Part, most: int | None) -> list[Question]:
        suite = suites[source]
        task = prompt.over(task_of(suite))
        marker = find_grader(grader or suite.grader, judge=judge)
        whole = bool(test_sources) and not is_benchmark(source)
        items = list(islice(_items(suite, part, whole, task), most))
        if not items:
            raise InputError(f"{source} leaves no {part} questions. Add more rows to it.")
        for item in items:
            with at(item.row.where):
                marker.check(item.row)
        if part == "train" and not is_benchmark(source):
            for caution in Survey.of(item.row for item in items).cautions(marker.name):
                logging.getLogger("ptrue").warning(caution)
        return [Question(item, suite.name, task, marker) for item in items]

    questions = Questions(
        [one for source in sources for one in read(source, "train", limits.get(source))],
        [one for source in test_sources or sources for one in read(source, "test", test_limit)],
    )
    _require_apart(questions)
    return questions


def _items(suite: Suite, part: Part, whole: bool, task: Task) -> Iterator[Item]:
    """Without those whose answers the prompt gives away as examples."""
    examples = {turn.content for turn in task.preamble if turn.role == "user"}
    items = chain(suite.items("train"), suite.items("test")) if whole else suite.items(part)
    return (_written_out(item) for item in items if item.row.question not in examples)


def _written_out(item: Item) -> Item:
    """A multiple-choice question shows its options, and is answered with a letter."""
    if not item.options:
        return item
    (question, letter), turns = lettered(item), list(item.row.messages)
    turns[item.row.asked_at] = replace(turns[item.row.asked_at], content=question)
    return Item(replace(item.row, messages=tuple(turns), references=(letter,)), solution=letter)


def _require_apart(questions: Questions) -> None:
    trained = {question_digest(one.row) for one in questions.train}
    if shared := [one for one in questions.test if question_digest(one.row) in trained]:
        first = shared[0]
        raise InputError(
            f"{len(shared):,} of the {len(questions.test):,} test questions are also training "
            f"questions, such as {show(first.row.question)} ({first.row.where or first.source}), "
            "so the report would flatter. Remove them from one side."
        )


def _listed(data: Data) -> list[str]:
    names = [data] if isinstance(data, str | os.PathLike) else data
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(f"The data is {show(data)}. Name files or benchmarks.")
    return list(dict.fromkeys(os.fspath(name) for name in names))


def _summary(questions: Sequence[Question]) -> str:
    content = [
        (q.row.messages, q.row.context, q.row.references, q.item.solution) for q in questions
    ]
    return f"{len(questions):,} ({spelled_digest(content)[:12]})"


def require_held_out(model: Model, questions: Questions) -> None:
    remedy = "Hold out the same questions as then, or name others with --test."
    rows = [one.row for one in questions.test]
    require_unseen(model.name, set(lineage_of(model).questions), rows, remedy)
