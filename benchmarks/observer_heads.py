"""Remake the shipped profiles `grounded` and `tools`. An interrupted run resumes."""

import argparse
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from benchmarks.grounding_sets import Record, row_of, training
from benchmarks.made_calls import Made, made_turns
from ptrue.data.split import question_digest
from ptrue.data.tools import read_tools, schema_fault
from ptrue.models.protocol import Job, Model
from ptrue.observer.call_head import CallHead, Turn, read_turn
from ptrue.observer.observer import DEFAULT_READER, ObserverHeads, shared_matcher, shared_reader
from ptrue.profiles.observers import trained_profile
from ptrue.profiles.profile import SHIPPED
from ptrue.research.training.observer.fitting import best_threshold, fit_line, fit_text_head
from ptrue.research.training.observer.lessons import Lesson, read_lesson
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store
from ptrue.stats.arrays import Floats, log_odds, sigmoid
from ptrue.stats.linear import make_folds
from ptrue.stats.network import Bag, Network, fit_network

T = TypeVar("T")

READER = shared_reader(DEFAULT_READER, None, "float32")
# The other sets have few rows, and stand for the domains that users will bring.
_WEIGHTS = {"ragtruth": 1.0, "quintd": 0.5}
_OTHER_WEIGHT = 3.0
_CALL_PENALTY = 20.0


def run(model: Model, jobs: Iterable[Job[T]], total: int) -> list[T]:
    with closing(Store()) as store:
        return in_order(run_jobs(model, jobs, store), total, "Reading", show=True)


def lessons_of(records: Sequence[Record]) -> list[tuple[Record, Lesson]]:
    """Less the records that cannot be read, or that state nothing."""

    def job(one: Record) -> Job[object]:
        faults = None if one["spans"] is None else tuple(map(tuple, one["spans"]))
        return read_lesson(READER, DEFAULT_READER, row_of(one), faults, one["source_id"])

    found = []
    for record, lesson in zip(records, run(READER, map(job, records), len(records)), strict=True):
        if isinstance(lesson, Lesson):
            name = record["set"]
            domain = "" if name == "ragtruth" else name
            weight = _WEIGHTS.get(name, _OTHER_WEIGHT)
            found.append((record, replace(lesson, domain=domain, weight=weight)))
    return found


def read_made(made: Sequence[Made]) -> list[tuple[Made, Turn]]:
    """Less the turns that their schemas reject, which never reach the head."""
    matcher, kept = shared_matcher(None), []
    for one in made:
        tools = read_tools(one.row.fields["tools"]) if one.row.fields else ()
        if not (tools and any(schema_fault(call, tools) for call in one.row.calls)):
            kept.append((one, tools))
    turns = run(matcher, (read_turn(matcher, one.row, tools) for one, tools in kept), len(kept))
    return [(one, x) for (one, _), x in zip(kept, turns, strict=True) if isinstance(x, Turn)]


def fit_call_networks(pairs: Sequence[tuple[Made, Turn]]) -> CallHead:
    def fitted(rows: list[Floats], sound: list[bool]) -> Network:
        X, bags = np.concatenate(rows), [Bag([i], label) for i, label in enumerate(sound)]
        return fit_network(Network.blank(X, hidden=4), X, bags, _CALL_PENALTY)

    call = fitted(
        [turn.calls for _, turn in pairs if len(turn.calls)],
        [i != made.wrong_call for made, turn in pairs for i in range(len(turn.calls))],
    )
    known = [(x.missing, made) for made, x in pairs if x.missing is not None]
    whole = [(row, not made.lacks_call) for row, made in known if made.wrong_call is None]
    missing = fitted([row for row, _ in whole], [label for _, label in whole])
    return CallHead(call, missing, np.array([1.0, 0.0]))


def fit_call_head(pairs: Sequence[tuple[Made, Turn]]) -> tuple[CallHead, Floats]:
    """Also gives each turn's confidence from networks that never saw its request."""
    labels, sources = zip(*((made.sound, made.source) for made, _ in pairs), strict=True)
    folds, raw = make_folds(labels, np.random.default_rng(0), groups=sources), np.empty(len(pairs))
    for fold in np.unique(folds):
        head = fit_call_networks([pairs[i] for i in np.flatnonzero(folds != fold)])
        parts = (head.sound(pairs[i][1]) for i in np.flatnonzero(folds == fold))
        raw[folds == fold] = [log_odds(np.prod([*each, complete])) for each, complete in parts]
    line = fit_line(raw, labels)
    return replace(fit_call_networks(pairs), turn=line), sigmoid(line[0] * raw + line[1])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    records, pairs = training(), read_made(made_turns())
    text = fit_text_head([lesson for _, lesson in lessons_of(records)])
    calls, confidence = fit_call_head(pairs)
    seen = frozenset(question_digest(row_of(record)) for record in records)
    heads, sound = (
        ObserverHeads(DEFAULT_READER, text.head, calls, seen),
        [m.sound for m, _ in pairs],
    )
    about, held_out = "English answers over passages and records", text.confidence.tolist()
    grounded = trained_profile(heads, "grounded", about, text.threshold, (held_out, text.sound))
    grounded.save(SHIPPED["grounded"])
    about, threshold = "English requests for tools", best_threshold(confidence, sound)
    tools = trained_profile(heads, "tool_use", about, threshold, (confidence.tolist(), sound))
    tools.save(SHIPPED["tools"])


if __name__ == "__main__":
    main()
