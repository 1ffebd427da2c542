"""The support check on SQuAD 2.0: can the judge tell which answers a paragraph backs?

Supported: a gold answer to an answerable question. Unsupported: the plausible answer that crowd
workers gave for an unanswerable question, or a wrong span, which is the answer to another question
on the same paragraph and shares no word with the gold ones.

Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
import hashlib
import json
import os
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trivia import table
from ptrue import metrics
from ptrue.data.normalise import words
from ptrue.data.records import Message, Row
from ptrue.models.jobs import together
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.models.protocol import Job, Missing
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store
from ptrue.signals.checks import check_support
from ptrue.signals.signal import Setup
from ptrue.signals.task import SHORT_ANSWERS
from ptrue.stats.bootstrap import by_group

QUESTIONS = 3
"""Of each sort from one paragraph, at most."""


@dataclass(frozen=True)
class Scored:
    group: str
    """Cases of one group are resampled together."""
    kind: str
    value: float | Missing


def data_file(name: str) -> Path:
    path = Path(os.environ.get("PTRUE_DATA_DIR", ""), name).expanduser()
    if not path.is_file():
        raise SystemExit(f"{path} does not exist. Set PTRUE_DATA_DIR to the folder holding {name}.")
    return path


def rank(key: str) -> int:
    """A fixed shuffle, so that a longer run extends a shorter one."""
    return int(hashlib.sha256(key.encode()).hexdigest(), 16)


def part_of(key: str) -> str:
    """A fifth of the data is for choosing prompts, and is never reported."""
    return "development" if rank(key) % 5 == 0 else "reported"


def parse_options(about: str | None, rows: int, unit: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--rows", type=int, default=rows, help=unit)
    parser.add_argument("--part", choices=["reported", "development"], default="reported")
    return parser.parse_args()


def open_setup(options: argparse.Namespace) -> Setup:
    model = open_model(options.model, precision=options.precision)
    return Setup(SHORT_ANSWERS, model, model)


def judge_all(
    setup: Setup, groups: Sequence[tuple[str, Sequence[tuple[str, Job[float | Missing]]]]]
) -> list[Scored]:
    """Run each group's jobs, given by kind, side by side: they then share their prefix."""
    jobs = (together([job for _, job in cases]) for _, cases in groups)
    with closing(Store()) as store:
        found = in_order(run_jobs(setup.judge, jobs, store), len(groups), "Judging", show=True)
    return [
        Scored(group, kind, value)
        for (group, cases), values in zip(groups, found, strict=True)
        for (kind, _), value in zip(cases, values, strict=True)
    ]


def cells(statistics: Sequence[Callable[..., float]], groups: Any, *columns: Any) -> list[str]:
    """Each statistic of the columns, with a 95% interval from resampling whole groups."""
    found = by_group(statistics, groups, *columns)
    return [f"{x.value:.3f} ({x.low:.3f} to {x.high:.3f})" if x else "too few" for x in found]


def report(
    scored: Sequence[Scored], lines: Mapping[str, tuple[Collection[str], Collection[str]]]
) -> None:
    """One line for each comparison of right kinds with wrong kinds."""
    found = []
    for name, (rights, wrongs) in lines.items():
        cases = [case for case in scored if case.kind in (*rights, *wrongs)]
        known = [case for case in cases if not isinstance(case.value, Missing)]
        values = np.array([case.value for case in known])
        right = np.array([case.kind in rights for case in known], dtype=bool)
        (auroc,) = cells([metrics.auroc], [case.group for case in known], values, right)
        means = [f"{values[side].mean():.2f}" if side.any() else "" for side in (right, ~right)]
        found.append([name, right.sum(), (~right).sum(), len(cases) - len(known), auroc, *means])
    table(["Against", "Right", "Wrong", "Missing", "AUROC", "Mean, right", "Mean, wrong"], found)


def paragraphs(part: str) -> list[dict[str, Any]]:
    articles = json.loads(data_file("squad/dev-v2.0.json").read_text(encoding="utf-8"))["data"]
    found = [p for a in articles for p in a["paragraphs"] if part_of(p["context"]) == part]
    return sorted(found, key=lambda paragraph: rank(paragraph["context"]))


def cases(paragraph: Mapping[str, Any], questions: int = QUESTIONS) -> Iterator[tuple[str, Row]]:
    def row(asked: Mapping[str, Any], answer: str) -> Row:
        turn = Message("user", asked["question"].strip())
        return Row((turn,), answer=answer, context=paragraph["context"])

    rng = random.Random(paragraph["context"])
    shuffled = rng.sample(paragraph["qas"], len(paragraph["qas"]))
    answerable = [asked for asked in shuffled if not asked["is_impossible"]]
    spans = [asked["answers"][0]["text"] for asked in answerable]
    for asked in answerable[:questions]:
        yield "gold", row(asked, asked["answers"][0]["text"])
        gold = {word for answer in asked["answers"] for word in words(answer["text"])}
        if others := [span for span in spans if gold and gold.isdisjoint(words(span))]:
            yield "wrong span", row(asked, rng.choice(others))
    for asked in [asked for asked in shuffled if asked.get("plausible_answers")][:questions]:
        yield "unanswerable", row(asked, asked["plausible_answers"][0]["text"])


COMPARISONS = {
    "Plausible answers to unanswerable questions": (["gold"], ["unanswerable"]),
    "Wrong spans": (["gold"], ["wrong span"]),
}


def main() -> None:
    options = parse_options(__doc__, 60, "paragraphs")
    setup = open_setup(options)
    groups = [
        (p["context"], [(kind, check_support(setup, row)) for kind, row in cases(p)])
        for p in paragraphs(options.part)[: options.rows]
    ]
    report(judge_all(setup, groups), COMPARISONS)
    print(f"\n{options.model}, {options.precision}, {len(groups)} {options.part} paragraphs.")


if __name__ == "__main__":
    main()
