"""Agreement of `ptrue.grade` with people's judgments on the TriviaQA part of EVOUNA.

Reads $PTRUE_DATA_DIR/evouna/TQ.json (github.com/wangcunxiang/QA-Eval, Apache-2.0).
The first 1,000 questions are for tuning the rules. The last 1,000 only report.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ptrue.data.normalise import words
from ptrue.grading.match import grade

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
PARTS = {"tune": slice(None, 1000), "report": slice(-1000, None)}
SHORT = 5  # words


@dataclass(frozen=True)
class Judged:
    question: str
    references: list[str]
    answer: str
    right: bool


def read(path: Path, part: str) -> Iterator[Judged]:
    """The judged answers, without improper questions and missing judgments."""
    for row in json.loads(path.read_text(encoding="utf-8"))[PARTS[part]]:
        if row["improper"]:
            continue
        references = row["golden_answer"].split("/")
        for system in SYSTEMS:
            answer, right = row[f"answer_{system}"], row[f"judge_{system}"]
            if isinstance(answer, str) and isinstance(right, bool):
                yield Judged(row["question"], references, answer, right)


def exact(case: Judged) -> bool:
    answer = words(case.answer)
    return bool(answer) and answer in map(words, case.references)


def contains(case: Judged) -> bool:
    answer = f" {' '.join(words(case.answer))} "
    return any(f" {' '.join(alias)} " in answer for alias in map(words, case.references) if alias)


def graded(case: Judged) -> bool:
    return grade(case.answer, case.references, question=case.question)


GRADERS: dict[str, Callable[[Judged], bool]] = {
    "Exact match": exact,
    "Whole-word containment": contains,
    "`ptrue.grade`": graded,
}


def share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count:,} of {total:,})" if total else "no cases"


def print_rows(label: str, cases: list[Judged]) -> None:
    right = sum(case.right for case in cases)
    for name, grader in GRADERS.items():
        mistaken = [case for case in cases if grader(case) != case.right]
        failed = sum(case.right for case in mistaken)
        agreement = share(len(cases) - len(mistaken), len(cases))
        passed = share(len(mistaken) - failed, len(cases) - right)
        print(f"| {label} | {name} | {agreement} | {passed} | {share(failed, right)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, default="tune")
    part = parser.parse_args().part
    path = Path(os.environ.get("PTRUE_DATA_DIR", "."), "evouna", "TQ.json")
    if not path.is_file():
        sys.exit(f"{path} is missing. Set PTRUE_DATA_DIR to the folder that holds evouna/TQ.json.")
    cases = list(read(path, part))
    print("| Answers | Grader | Agreement | Wrong, graded right | Right, graded wrong |")
    print("|---|---|---|---|---|")
    print_rows("All", cases)
    print_rows(f"Up to {SHORT} words", [c for c in cases if len(c.answer.split()) <= SHORT])


if __name__ == "__main__":
    main()
