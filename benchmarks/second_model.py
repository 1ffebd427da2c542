"""A small local model as the judge of GPT-3.5's and GPT-4's answers, and of the default model's.

The former, and people's labels of them, are EVOUNA's (Apache-2.0), and have no log-probabilities.
Answers to TriviaQA's rows 1 to 1,000 are given to `calibrate`, and those to rows 1,001 to 2,000 are
reported. The shipped heads were trained on neither. Replies are stored as they come, so an
interrupted run resumes.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import ptrue
from benchmarks import grader
from benchmarks.signal_report import Judged
from benchmarks.support import data_file
from benchmarks.trivia import FIT_ROWS, graded, records, table, trivia
from ptrue.data.normalise import words
from ptrue.metrics import auroc
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.signals.catalogue import SIGNALS

SYSTEMS = {"gpt35": "GPT-3.5", "gpt4": "GPT-4"}
# The local model reads the answers here, so its `true_head` is a hosted profile's `judge_head`.
USED = ("true_head", "judge_agreement", "judge_confidence")


def hosted_answers() -> list[list[dict[str, Any]]]:
    """To fit and to report, with TriviaQA's spelling of each question."""
    path, found = data_file("evouna/TQ.json"), {}
    for system in SYSTEMS:
        for one in (one for part in grader.PARTS for one in grader.read(path, part, [system])):
            found[system, *words(one.question)] = one
    return [
        [
            {"question": row.question, "answer": one.answer, "correct": one.right, "system": system}
            for row in trivia(start, FIT_ROWS)
            for system in SYSTEMS
            if (one := found.get((system, *words(row.question)))) and one.answer.strip()
        ]
        for start in (0, FIT_ROWS)
    ]


def lines(
    name: str, results: Sequence[ptrue.Result], right: Sequence[bool], signals: Sequence[str]
) -> list[list[Any]]:
    judged = Judged(np.array(right, dtype=float), np.arange(len(right)), resamples=1000)
    whole = np.array([one.confidence for one in results], dtype=float)
    columns = {
        signal: SIGNALS[signal].direction
        * np.array([one.signals.get(signal) for one in results], dtype=float)
        for signal in signals
    }
    columns["Shortness"] = -np.array([len(one.answer) for one in results], dtype=float)
    counts = [name, len(right), right.count(False)]
    return [
        [*counts, "The profile", judged.figure(auroc, whole), ""],
        *(
            [*counts, signal, judged.figure(auroc, column), judged.figure(auroc, whole, column)]
            for signal, column in columns.items()
        ),
    ]


def of_hosted_models(judge: str) -> Iterator[list[Any]]:
    def plain(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [{key: row[key] for key in ("question", "answer", "correct")} for row in rows]

    fitting, reported = hosted_answers()
    profile = ptrue.calibrate(plain(fitting), model=judge, precision="int8", signals=USED)
    results = ptrue.load(profile, signals=USED).score_file(plain(reported))
    print(f"{len(fitting)} labelled answers. Kept: {', '.join(profile.signals)}.")
    for system, name in SYSTEMS.items():
        own = [i for i, row in enumerate(reported) if row["system"] == system]
        yield from lines(
            name, [results[i] for i in own], [reported[i]["correct"] for i in own], USED
        )


def of_the_default_model(judge: str) -> list[list[Any]]:
    signals, reported = USED[:2], trivia(FIT_ROWS, 1000)
    options: dict[str, Any] = {"model": DEFAULT_MODEL, "judge": judge, "precision": "int8"}
    profile = ptrue.calibrate(
        records(trivia(0, FIT_ROWS)), signals=signals, grader="match", **options
    )
    print(f"For the default model, kept: {', '.join(profile.signals)}.")
    results = ptrue.load(profile, signals=signals).ask_many([row.question for row in reported])
    scored = [i for i, one in enumerate(results) if one.confidence is not None]
    right = graded(reported, results)[scored].tolist()
    return lines("The default model", [results[i] for i in scored], right, signals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="one that has a shipped profile")
    judge = parser.parse_args().model
    found = [] if judge == DEFAULT_MODEL else of_the_default_model(judge)
    found += of_hosted_models(judge)
    table(["Answers of", "Rows", "Wrong", "Score", "AUROC", "The profile's lead"], found)


if __name__ == "__main__":
    main()
