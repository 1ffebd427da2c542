"""Claim scores against people's labels, on the 94 ChatGPT responses of Factcheck-Bench.

Each response is split and scored as `Guard.claims` does it, and takes the people's sentence labels
as `calibrate_claims` would. Where they reworded a sentence, its label goes to the claim that holds
most of its words. The development part is FELM's world-knowledge rows, for work on the prompts.

Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
import json
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from benchmarks.splits import by_question
from benchmarks.support import cells, data_file, open_setup, rank
from benchmarks.trivia import table
from ptrue import PtrueError, metrics
from ptrue.calibration.claims import Example, fit_scale, labelled_scores, marked
from ptrue.data.claim_labels import Labelled, label_claims, locate
from ptrue.data.messages import to_row
from ptrue.data.normalise import words
from ptrue.data.sentences import claim_spans
from ptrue.data.split import group_ids
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.models.protocol import Missing, ModelOutput
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store
from ptrue.signals.claims import judge_claims
from ptrue.signals.signal import Setup
from ptrue.stats.arrays import Draws, log_odds
from ptrue.stats.conformal import fewest_answers, filtered

RISKS = (0.1, 0.2, 0.3)
SPLITS = 200
EVIDENCE_WORDS = 60
"""Of the first search result for each sentence. The people's own evidence would leak the label."""
LEAST_OVERLAP = 0.6


def read(name: str) -> list[dict[str, Any]]:
    with data_file(f"factcheck/{name}").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def responses(part: str) -> list[dict[str, Any]]:
    found = read("factcheck-GPT-benchmark.jsonl")
    for one in found:
        sentences = one["sentences"].values()
        one["claims"] = [sentence["text"] for sentence in sentences]
        one["claim_labels"] = [sentence["sentence_factuality_label"] for sentence in sentences]
    if part == "development":
        reported = {one["prompt"] for one in found}
        found = [
            one
            for one in read("factbench_claims.jsonl")
            if one["source"] == "felm-wk" and one["response"] and one["prompt"] not in reported
        ]
    return sorted(found, key=lambda one: rank(one["prompt"]))


def quotation(answer: str, sentence: str) -> str | None:
    """The answer's own words for a labelled sentence."""
    if locate(answer, sentence):
        return sentence
    wanted = set(words(sentence))
    own = [answer[start:end] for start, end in claim_spans(answer)]
    best = max(own, key=lambda claim: len(wanted & set(words(claim))))
    return best if len(wanted & set(words(best))) >= LEAST_OVERLAP * len(wanted) else None


def evidence(response: Mapping[str, Any]) -> str:
    searches = [sentence["auto_evidence"] for sentence in response["sentences"].values()]
    firsts = dict.fromkeys(found[0][0] for found in searches if found and found[0])
    return "\n".join(" ".join(text.split()[:EVIDENCE_WORDS]) for text in firsts)


def labelled(response: Mapping[str, Any], with_evidence: bool) -> tuple[Labelled, int]:
    """The response, and how many of its labels fit none of its claims."""
    answer = response["response"]
    quotes = [quotation(answer, sentence) for sentence in response["claims"]]
    labels = [label if isinstance(label, bool) else None for label in response["claim_labels"]]
    marks = [(quote, label) for quote, label in zip(quotes, labels, strict=True) if quote]
    row = to_row(response["prompt"], evidence(response) if with_evidence else None, answer)
    return Labelled(row, label_claims(answer, marks or [(answer, None)])), quotes.count(None)


def tokens_needed(setup: Setup, answers: Sequence[Labelled]) -> int:
    calls = [call for one in answers for call in next(judge_claims(setup, one.row), ())]
    return setup.judge.cost((call.request, ModelOutput()) for call in calls)


def ranking_line(name: str, examples: Sequence[Example]) -> list[object]:
    each = [labelled_scores([one]) for one in examples]
    scores, labels = map(np.array, labelled_scores(examples))
    groups = np.repeat(np.arange(len(each)), [len(own) for own, _ in each])
    missing = sum(isinstance(score, Missing) for one in examples for score in one.scores)
    labels = labels.astype(bool)
    return [
        name,
        labels.sum(),
        (~labels).sum(),
        missing,
        *cells([metrics.auroc], groups, scores, labels),
    ]


def whole(example: Example) -> Example:
    """The answer as one claim, with its weakest claim's score."""
    missing = [score for score in example.scores if isinstance(score, Missing)]
    if set(example.labels) <= {None}:
        return Example([], [])
    return Example([missing[0] if missing else min(example.scores)], [False not in example.labels])


def conformal_line(
    answers: Sequence[Labelled], examples: Sequence[Example], risk: float
) -> list[object]:
    """Each split tests on a third of the answers, and calibrates on the rest as a user would."""
    rng, seen = np.random.default_rng(0), []
    groups = np.array(group_ids([one.row for one in answers]))
    for _ in range(SPLITS):
        tested = np.isin(groups, rng.permutation(groups.max() + 1)[: (groups.max() + 1) // 3])
        test, rest = ([examples[i] for i in np.flatnonzero(side)] for side in (tested, ~tested))
        split = by_question(np.unique(groups[~tested], return_inverse=True)[1].tolist(), rng)
        if len(split.certify) < fewest_answers(risk):
            continue
        with suppress(PtrueError):  # a small run's fitting answers may lack false claims
            halves = ([rest[i] for i in half] for half in (split.fit, split.certify))
            scale = fit_scale(*halves, Draws.of(split.certify), risk, rng)
            effect = filtered([marked(one, scale.claim) for one in test], scale.threshold)
            scores, labels = labelled_scores(test)
            briers = (metrics.brier(p, labels) for p in (scores, scale.claim(log_odds(scores))))
            seen.append([effect.valid, effect.kept, effect.emptied, *briers])
    if not seen:
        return [risk, 0, *["too few"] * 5]
    valid, kept, emptied, raw, calibrated = np.array(seen).T
    spreads = [
        "{:.1%} ({:.0%} to {:.0%})".format(shares.mean(), *np.quantile(shares, [0.05, 0.95]))
        for shares in (valid, kept, emptied)
    ]
    return [risk, len(seen), *spreads, f"{raw.mean():.3f}", f"{calibrated.mean():.3f}"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--rows", type=int, help="responses; by default all")
    parser.add_argument("--part", choices=["reported", "development"], default="reported")
    parser.add_argument("--evidence", action="store_true", help="give search results as context")
    parser.add_argument("--count", action="store_true", help="only count the tokens needed")
    options = parser.parse_args()
    if options.evidence and options.part == "development":
        parser.error("the development part has no evidence")
    return options


def main() -> None:
    options = parse_options()
    chosen = responses(options.part)[: options.rows]
    chosen = [one for one in chosen if not options.evidence or evidence(one)]
    answers, lost = zip(*(labelled(one, options.evidence) for one in chosen), strict=True)
    setup = open_setup(options)
    labels = [label for one in answers for label in one.labels]
    print(
        f"{options.model}, {options.precision}, {len(answers)} {options.part} responses, "
        f"{'with' if options.evidence else 'without'} evidence. {len(labels)} claims, "
        f"{labels.count(None)} of them unlabelled; {sum(lost)} labels fit no claim. "
        f"{tokens_needed(setup, answers):,} tokens, stored ones included.",
        flush=True,
    )
    if options.count:
        return
    with closing(Store()) as store:
        jobs = (judge_claims(setup, one.row) for one in answers)
        judged = in_order(run_jobs(setup.judge, jobs, store), len(answers), "Judging", show=True)
    pairs = list(zip(judged, answers, strict=True))
    examples = [Example(got.scores, one.labels) for got, one in pairs]

    lines = [
        ranking_line("Claims", examples),
        ranking_line("Whole answers, by their weakest claim", list(map(whole, examples))),
    ]
    if options.evidence:
        absent = Missing("no support")
        support = [
            Example([absent if value is None else value for value in got.support], one.labels)
            for got, one in pairs
        ]
        lines.insert(1, ranking_line("Claims, by support alone", support))
    table(["Scored", "True", "False", "Missing", "AUROC"], lines)
    table(
        ["Risk", "Splits", "Valid", "Claims kept", "Emptied", "Brier, raw", "Brier, calibrated"],
        [conformal_line(answers, examples, risk) for risk in RISKS],
    )
    sound = np.mean([False not in one.labels for one in answers])
    print(
        f"\nValid: answers with no false claim left, {sound:.1%} before filtering. Emptied: "
        "answers with no claim left. Means over splits, with the 5th and 95th percentiles."
    )


if __name__ == "__main__":
    main()
