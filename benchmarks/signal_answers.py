"""The file of answers: one JSON line for each row, with all that other tools need to score it."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders.estimates import VERSION, Pair
from benchmarks.signal_study import Example, Line, Study
from ptrue import PtrueError
from ptrue.calibration.collect import Collector
from ptrue.files import replacing
from ptrue.models import classifier as classifiers
from ptrue.models.protocol import Classify, Job, Missing, Routed
from ptrue.signals.signal import Attempt, Unmeasurable, without_thinking


def write_answers(
    path: Path, study: Study, lines: Sequence[Line], with_nli: bool, trained: Sequence[Example] = ()
) -> None:
    """Log-probabilities and entropies are per token, and then for ending there if a reply did.

    The last layer's state at each answer's end goes beside the file, in NumPy's format.
    """
    costly = set(map(id, study.costly))
    learning = [*trained, *study.fitting]
    fitting = [_record(one, "fit", id(one) in costly) for one in learning]
    reported = [_record(one, "report", id(one) in costly) for one in study.reported]
    records = study.collector.run([*fitting, *reported], len(fitting) + len(reported))
    for index, record in enumerate(records[len(fitting) :]):
        found = {line.name: float(line.confidence[index]) for line in lines}
        record["confidence"] = {name: p for name, p in found.items() if not np.isnan(p)}
    if with_nli:
        _add_nli(study.collector, [one for one in records if one["costly"] and one["samples"]])
    path.parent.mkdir(parents=True, exist_ok=True)
    states = [one.attempt.reading.reply_states for one in (*learning, *study.reported)]
    if all(one is not None for one in states):
        np.save(path.with_suffix(".npy"), np.array(states)[:, -1])
    with replacing(path) as scratch:
        scratch.write_text("".join(json.dumps(record) + "\n" for record in records))


def _record(example: Example, split: str, costly: bool) -> Job[dict[str, Any]]:
    attempt = example.attempt
    row, samples = attempt.row, []
    # The peers fit on every sample that the combination drew for its own fitting.
    if costly or (split == "fit" and _was_sampled(attempt)):
        with suppress(Unmeasurable):
            samples = yield from attempt.sample_readings()
    return {
        "version": VERSION,
        "model": attempt.setup.model.name,
        "split": split,
        "costly": costly,
        "id": row.id,
        "group": example.group,
        "question": row.question,
        "context": row.context,
        "prompt": [turn.to_dict() for turn in attempt.setup.task.prompt(row)],
        "reference": row.references,
        "answer": attempt.answer,
        "logprobs": attempt.reading.logprobs,
        "entropies": attempt.reading.entropies,
        "samples": [without_thinking(sample.text) for sample in samples] or None,
        "sample_logprobs": [sample.logprobs for sample in samples] or None,
        "sample_finished": [sample.finished for sample in samples] or None,
        "correct": example.correct,
    }


def _was_sampled(attempt: Attempt) -> bool:
    task = attempt.setup.task
    first = task.sample(attempt.row, task.seed * task.samples)
    return Routed(attempt.setup.model, first) in attempt.calls


def _add_nli(collector: Collector, records: Sequence[dict[str, Any]]) -> None:
    """Every ordered pair of a row's answer and samples. Each is classified once, and stored."""

    def pairs(record: dict[str, Any]) -> Iterable[Pair]:
        texts = dict.fromkeys([record["answer"], *record["samples"]])
        return product(texts, texts)

    def classified(pair: Pair) -> Job[dict[str, Any]]:
        (reply,) = yield [Routed(classifiers.NLI, Classify(*pair, classifiers.NLI_LABELS))]
        if isinstance(reply, Missing):
            raise PtrueError(f"No NLI for the peers: {reply.reason}. Pass --without nli.")
        logprobs = dict(zip(classifiers.NLI_LABELS, reply.logprobs, strict=True))
        return {"pair": pair, "logprobs": logprobs, "tokens": sum(reply.usage or ())}

    distinct = dict.fromkeys(pair for record in records for pair in pairs(record))
    by_length = sorted(distinct, key=lambda pair: len("".join(pair)))  # A batch is padded.
    verdicts = collector.run(map(classified, by_length), len(by_length), "NLI for the peers")
    found = dict(zip(by_length, verdicts, strict=True))
    for record in records:
        record["nli"] = [found[pair] for pair in pairs(record)]
