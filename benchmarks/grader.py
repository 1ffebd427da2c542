"""Agreement of the graders with people's judgments on the TriviaQA part of EVOUNA.

Reads $PTRUE_DATA_DIR/evouna/TQ.json (github.com/wangcunxiang/QA-Eval, Apache-2.0).
The first 1,000 questions are for tuning rules and fitting weights. The last 1,000 only report.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.grading.catalogue import find_grader, grade
from ptrue.grading.references import as_row
from ptrue.grading.similarity import WEIGHTS, features
from ptrue.models.opening import DEFAULT_EMBEDDER, open_embedder, open_model
from ptrue.models.protocol import Missing, Model
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
PARTS = {"tune": slice(None, 1000), "report": slice(-1000, None)}
GRADERS = "exact,f1,containment,match,fuzzy,similarity"
SHORT = 5  # words
RESAMPLES = 2000
INVERSE_PENALTY = 0.3  # Chosen by cross-validation over the tuning part's questions.


@dataclass(frozen=True)
class Judged:
    question: str
    references: list[str]
    answer: str
    right: bool

    @property
    def row(self) -> Row:
        return as_row(self.answer, self.references, self.question)


def read(path: Path, part: str, systems: Sequence[str] = SYSTEMS) -> Iterator[Judged]:
    """The judged answers, without improper questions and missing judgments."""
    for row in json.loads(path.read_text(encoding="utf-8"))[PARTS[part]]:
        if row["improper"]:
            continue
        references = row["golden_answer"].split("/")
        for system in systems:
            answer, right = row[f"answer_{system}"], row[f"judge_{system}"]
            if isinstance(answer, str) and isinstance(right, bool):
                yield Judged(row["question"], references, answer, right)


def contains(answer: str, references: list[str], question: str) -> bool:
    """The usual baseline: a reference occurs as whole words."""
    text = f" {' '.join(words(answer))} "
    return any(f" {' '.join(alias)} " in text for alias in map(words, references) if alias)


def graded(name: str, cases: Sequence[Judged]) -> list[bool]:
    grader = contains if name == "containment" else name
    return [grade(c.answer, c.references, question=c.question, grader=grader) for c in cases]


def judged(model: Model, cases: Sequence[Judged]) -> list[bool | Missing]:
    grader = find_grader("judge", judge=model)
    jobs = (grader.grade(case.row, case.answer) for case in cases)
    with closing(Store()) as store, closing(run_jobs(model, jobs, store)) as verdicts:
        return in_order(verdicts, len(cases), "Judging", show=True)


def fit(cases: Sequence[Judged]) -> dict[str, object]:
    """The weights of the grader `similarity`, from the answers that `match` rejects."""
    embedder = open_embedder()
    verdicts = zip(cases, graded("match", cases), strict=True)
    looks = ((features(c.row, c.answer, embedder), c.right) for c, ok in verdicts if not ok)
    found, right = zip(*(look for look in looks if look[0]), strict=True)
    table = np.array([list(values.values()) for values in found])
    mean, spread = table.mean(axis=0), table.std(axis=0)
    model = LogisticRegression(C=INVERSE_PENALTY).fit((table - mean) / spread, right)
    weights = model.coef_[0] / spread
    return {
        "embedder": DEFAULT_EMBEDDER,
        "bias": round(float(model.intercept_[0] - weights @ mean), 3),
        "weights": dict(zip(found[0], weights.round(3).tolist(), strict=True)),
    }


def share(hit: np.ndarray, among: np.ndarray, questions: np.ndarray) -> str:
    """With a 95% interval from resampling questions, since one question's answers fail together."""
    if not among.any():
        return "no cases"
    hits, totals = np.bincount(questions, hit & among), np.bincount(questions, among)
    draws = np.random.default_rng(0).integers(len(hits), size=(RESAMPLES, len(hits)))
    tops, bottoms = hits[draws].sum(axis=1), totals[draws].sum(axis=1)
    low, high = 100 * np.quantile(tops[bottoms > 0] / bottoms[bottoms > 0], [0.025, 0.975])
    interval = f" ({low:.1f} to {high:.1f})" if low < high else ""
    return f"{hits.sum() / totals.sum():.1%}{interval}, {int(hits.sum()):,} of {among.sum():,}"


def print_table(cases: Sequence[Judged], verdicts: dict[str, Sequence[bool | Missing]]) -> None:
    questions = np.unique([case.question for case in cases], return_inverse=True)[1]
    right = np.array([case.right for case in cases])
    short = np.array([len(case.answer.split()) <= SHORT for case in cases])
    print("| Answers | Grader | Agreement | Wrong, graded right | Right, graded wrong |")
    print("|---|---|---|---|---|")
    for label, chosen in (("All", np.ones_like(short)), (f"Up to {SHORT} words", short)):
        for name, given in verdicts.items():
            passed = np.array([verdict is True for verdict in given])
            among = chosen & [not isinstance(verdict, Missing) for verdict in given]
            shares = ((passed == right, among), (passed, among & ~right), (~passed, among & right))
            cells = [label, f"`{name}`", *(share(*pair, questions) for pair in shares)]
            print(f"| {' | '.join(cells)} |")
    for name, given in verdicts.items():
        if lost := [verdict for verdict in given if isinstance(verdict, Missing)]:
            print(f"\n`{name}` gave no verdict on {len(lost)} of {len(given)}: {lost[0].reason}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, default="tune")
    parser.add_argument("--graders", default=GRADERS, help=f"default: {GRADERS}")
    parser.add_argument("--rows", type=int, help="a random sample, which a larger one includes")
    parser.add_argument("--balanced", action="store_true", help="half of --rows are wrong answers")
    parser.add_argument("--judge", metavar="MODEL", help="also this judge; running again resumes")
    parser.add_argument("--base-url", help="the judge's server, if it is served")
    parser.add_argument("--low-memory", action="store_true", help="for a local judge")
    parser.add_argument("--fit", action="store_true", help="refit the grader `similarity`")
    options = parser.parse_args()
    if options.fit and (options.part != "tune" or options.rows):
        parser.error("--fit uses the whole tuning part. Leave out --part and --rows.")
    if options.rows is not None and options.rows < 1:
        parser.error("--rows must be 1 or more.")
    path = Path(os.environ.get("PTRUE_DATA_DIR", "."), "evouna", "TQ.json")
    if not path.is_file():
        sys.exit(f"{path} is missing. Set PTRUE_DATA_DIR to the folder that holds evouna/TQ.json.")
    cases = list(read(path, options.part))
    if options.fit:
        WEIGHTS.write_text(json.dumps(fit(cases), indent=1) + "\n")
        print(f"Wrote {WEIGHTS}")
        return
    if options.rows:
        cases = [cases[i] for i in np.random.default_rng(0).permutation(len(cases))]
        if options.balanced:
            kinds = ([case for case in cases if case.right == right] for right in (False, True))
            cases = [case for pair in zip(*kinds, strict=False) for case in pair]
        cases = cases[: options.rows]
    verdicts = {name: graded(name, cases) for name in options.graders.split(",") if name}
    if options.judge:
        model = open_model(options.judge, base_url=options.base_url, low_memory=options.low_memory)
        verdicts["judge"] = judged(model, cases)
    print_table(cases, verdicts)


if __name__ == "__main__":
    try:
        main()
    except PtrueError as error:
        sys.exit(str(error))
