"""A small local model as the judge of GPT-3.5's and GPT-4's answers, against people's labels.

The answers are EVOUNA's (Apache-2.0), and have no log-probabilities. Those to TriviaQA's rows 1 to
1,000 are given to `calibrate`, and those to rows 1,001 to 2,000 are reported. The shipped head
was trained on neither. Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
from typing import Any

import numpy as np

import ptrue
from benchmarks import grader
from benchmarks.signal_report import Judged
from benchmarks.support import data_file
from benchmarks.trivia import FIT_ROWS, table, trivia
from ptrue.data.normalise import words
from ptrue.metrics import auroc
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.signals.catalogue import SIGNALS

SYSTEMS = {"gpt35": "GPT-3.5", "gpt4": "GPT-4"}
# The local model reads the answers here, so its `true_head` is a hosted profile's `judge_head`.
USED = ("true_head", "judge_agreement", "judge_confidence")


def answers(start: int) -> list[dict[str, Any]]:
    """With TriviaQA's spelling of each question, and a question's answers together."""
    path, found = data_file("evouna/TQ.json"), {}
    for system in SYSTEMS:
        for one in (one for part in grader.PARTS for one in grader.read(path, part, [system])):
            found[system, *words(one.question)] = one
    return [
        {"question": row.question, "answer": one.answer, "correct": one.right, "system": system}
        for row in trivia(start, FIT_ROWS)
        for system in SYSTEMS
        if (one := found.get((system, *words(row.question)))) and one.answer.strip()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="one that has a shipped profile")
    options = parser.parse_args()
    fitting, reported = answers(0), answers(FIT_ROWS)

    def plain(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{key: row[key] for key in ("question", "answer", "correct")} for row in rows]

    profile = ptrue.calibrate(plain(fitting), model=options.model, precision="int8", signals=USED)
    guard = ptrue.load(profile, signals=USED)
    results = guard.score_file(plain(reported))
    print(f"{len(fitting)} labelled answers. Kept: {', '.join(profile.signals)}.")
    lines = []
    for system, name in SYSTEMS.items():
        own = [i for i, row in enumerate(reported) if row["system"] == system]
        correct = np.array([reported[i]["correct"] for i in own], dtype=float)
        judged = Judged(correct, np.array(own), resamples=1000)
        whole = np.array([results[i].confidence for i in own], dtype=float)
        columns = {
            signal: SIGNALS[signal].direction
            * np.array([results[i].signals.get(signal) for i in own], dtype=float)
            for signal in USED
        }
        columns["Shortness"] = -np.array([len(reported[i]["answer"]) for i in own], dtype=float)
        counts = [name, len(own), int((1 - correct).sum())]
        lines.append([*counts, "The profile", judged.figure(auroc, whole), ""])
        for signal, column in columns.items():
            lines.append(
                [*counts, signal, judged.figure(auroc, column), judged.figure(auroc, whole, column)]
            )
    table(["Answers of", "Rows", "Wrong", "Score", "AUROC", "The profile's lead"], lines)


if __name__ == "__main__":
    main()
