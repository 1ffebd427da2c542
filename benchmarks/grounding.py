"""The `grounded` profile on answers that it never saw, beside simpler ways to find faults.

The observer's readings are stored as they come, so an interrupted run resumes.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.grounding_sets import OTHERS, Record, reporting, row_of, sample, training
from benchmarks.observer_heads import READER, lessons_of, run
from benchmarks.support import cells
from benchmarks.trivia import table
from ptrue import metrics
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.models.protocol import Missing
from ptrue.observer.findings import Spanned, doubtful_in
from ptrue.observer.grounding import check_text
from ptrue.observer.observer import DEFAULT_READER, Observer, ObserverHeads, shared_matcher
from ptrue.observer.text_head import TextHead
from ptrue.profiles.observers import shipped, shipped_heads
from ptrue.research.training.observer.fitting import fit_text_head
from ptrue.research.training.observer.lessons import Lesson
from ptrue.signals.checks import check_support
from ptrue.signals.signal import Setup
from ptrue.signals.task import SHORT_ANSWERS
from ptrue.stats.arrays import Floats, sigmoid
from ptrue.stats.network import Bag, Network, fit_network

TASKS = ("QA", "Summary", "Data2txt")
LEFT_OUT = (("begin", "q2"), ("expertqa",), ("summedits",), ("wice",), ("quintd",))


def scored(head: TextHead | None, records: Sequence[Record]) -> list[tuple[Record, Spanned]]:
    """Less the rows that get no number. Every head shares the one stored reading."""
    observer = Observer(ObserverHeads(DEFAULT_READER, head), READER, shared_matcher(None))
    found = run(READER, (check_text(observer, row_of(one)) for one in records), len(records))
    return [pair for pair in zip(records, found, strict=True) if isinstance(pair[1], Spanned)]


def columns(records: Sequence[Record], *names: str) -> list[Any]:
    return [np.array([record[name] for record in records]) for name in names]


def aurocs(records: Sequence[Record], values: Any, by: str, kinds: Sequence[str]) -> list[str]:
    """Within each kind, and then their mean."""

    def within(chosen: Sequence[str], value: Floats, right: Any, kind: Any) -> float:
        return float(np.mean([metrics.auroc(value[kind == k], right[kind == k]) for k in chosen]))

    sources, *rest = columns(records, "source_id", "supported", by)
    ranks = np.unique(values, return_inverse=True)[1] / len(records)
    statistics = [partial(within, chosen) for chosen in (*([kind] for kind in kinds), kinds)]
    return cells(statistics, sources, ranks, *rest)


def f1(hits: Floats, flagged: Floats, faulty: Floats) -> float:
    return float(2 * hits.sum() / (flagged.sum() + faulty.sum()))


def overlap_model(lessons: Sequence[Lesson]) -> Callable[[Lesson], float]:
    """The head's own kind of network, given only how the words compare."""

    def features(lesson: Lesson) -> Floats:
        return np.array([one.wording.features for one in lesson.statements])

    X = np.concatenate(list(map(features, lessons)))
    places = np.split(np.arange(len(X)), np.cumsum([len(x.statements) for x in lessons])[:-1])
    bags = [Bag(own.tolist(), x.sound, x.weight) for own, x in zip(places, lessons, strict=True)]
    network = fit_network(Network.blank(X, 8), X, bags, penalty=30)
    return lambda lesson: float(sigmoid(-network(features(lesson))).prod())


def entailment(lesson: Lesson) -> float:
    return min(output.logprobs[0] for output in lesson.outputs)


def baseline(score: Callable[[Lesson], float], records: Sequence[Record]) -> list[float]:
    """An answer that states nothing passes, as it does under the profile."""
    known = {record["id"]: score(lesson) for record, lesson in lessons_of(records)}
    return [known.get(record["id"], 1.0) for record in records]


def ragtruth(options: argparse.Namespace) -> None:
    offered = reporting("ragtruth")
    records, found = zip(*scored(shipped_heads().text, offered), strict=True)
    confidence = np.array([one.value for one in found])
    overlap = overlap_model([lesson for _, lesson in lessons_of(training())])
    rivals = {
        "grounded": confidence,
        "Word overlap": baseline(overlap, records),
        "Zero-shot NLI": baseline(entailment, records),
        "The answer's length": [-len(record["answer"]) for record in records],
    }
    lines = [[name, *aurocs(records, one, "task", TASKS)] for name, one in rivals.items()]
    table(["AUROC", *TASKS, "Mean"], lines)

    sources, right = columns(records, "source_id", "supported")
    flagged = confidence < (threshold := shipped().spec.threshold or 0)
    marked, true = (
        [{at for start, end in stretches for at in range(start, end)} for stretches in each]
        for each in ([doubtful_in(one.spans) for one in found], [r["spans"] for r in records])
    )
    sizes = ([len(one) for one in each] for each in (map(set.__and__, marked, true), marked, true))
    figures = [
        *cells([f1], sources, flagged & ~right, flagged, ~right),
        *cells([f1], sources, ~right, np.ones(len(right)), ~right),
        *cells([metrics.ece], sources, confidence, right),
        *cells([f1], sources, *sizes),
    ]
    table([f"F1 at {threshold}", "F1 of flagging all", "ECE", "Span F1"], [figures])
    print(f"\n{len(records)} of {len(offered)} answers were scored. {sum(~right)} are unsupported.")


def others(options: argparse.Namespace) -> None:
    lessons, unseen = lessons_of(training()), []
    for names in LEFT_OUT:
        head = fit_text_head([one for record, one in lessons if record["set"] not in names]).head
        unseen += scored(head, [record for name in names for record in reporting(name)])
    records = [record for record, _ in unseen]
    rivals = {
        "Fitted without the set": [one.value for _, one in unseen],
        "grounded": [one.value for _, one in scored(shipped_heads().text, records)],
        "Zero-shot NLI": baseline(entailment, records),
    }
    counts = [
        f"{sum(r['set'] == name for r in records)} of {len(reporting(name))}" for name in OTHERS
    ]
    found = [aurocs(records, one, "set", OTHERS) for one in rivals.values()]
    lines = zip([*OTHERS, "Mean"], [*counts, ""], *found, strict=True)
    table(["AUROC", "Scored", *rivals], list(lines))


def support(options: argparse.Namespace) -> None:
    """The prompted check, with the default model as its judge."""
    offered = reporting("ragtruth")
    chosen = [
        record
        for task in TASKS
        for record in sample([r for r in offered if r["task"] == task], options.rows // 3, 3)
    ]
    model = open_model(DEFAULT_MODEL)
    jobs = (check_support(Setup(SHORT_ANSWERS, model, model), row_of(one)) for one in chosen)
    pairs = zip(chosen, run(model, jobs, len(chosen)), strict=True)
    verdicts = {record["id"]: p for record, p in pairs if not isinstance(p, Missing)}
    records, found = zip(
        *scored(shipped_heads().text, [r for r in chosen if r["id"] in verdicts]), strict=True
    )
    rivals = {"support": [verdicts[r["id"]] for r in records], "grounded": [x.value for x in found]}
    sources, right = columns(records, "source_id", "supported")
    lines = [[name, *cells([metrics.auroc], sources, p, right)] for name, p in rivals.items()]
    table([f"{len(records)} answers, {sum(~right)} unsupported", "AUROC"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (ragtruth, others, support)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=36, help="answers for `support` to judge")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
