"""The samples that lm-evaluation-harness writes under `--log_samples`."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from ptrue.data.cells import as_list, show
from ptrue.data.columns import role_of
from ptrue.data.layout import Origin, Table, from_records
from ptrue.data.logs import open_bytes, opening, scalars, score_instead, understanding
from ptrue.errors import InputError

_PROGRAM = "lm-evaluation-harness"
_LABELS = ("acc", "acc_norm", "acc_bytes", "exact_match", "em")
_LENGTHS: dict[str, Callable[[str], int]] = {
    "acc_norm": len,
    "acc_bytes": lambda choice: len(choice.encode()),
}


def read(path: Path, chosen: Mapping[str, str]) -> Table | None:
    """None if the file is not such a log."""
    start = opening(path)
    if start[:1] == b"{" and b'"results"' in start[:20] and b'"group_subtasks"' in start:
        raise InputError(
            f"{path.name} holds {_PROGRAM}'s totals, not its answers. "
            "Run lm_eval with --log_samples, and give one of its samples_*.jsonl files."
        )
    if start[:1] not in (b"{", b"[") or b'"doc_id"' not in start:
        return None
    samples = _samples(path, listed=start[:1] == b"[")
    try:
        place, first = next(samples)
    except (InputError, StopIteration):
        return None
    if not isinstance(first, dict) or not first.keys() >= {"doc_id", "doc", "filtered_resps"}:
        return None
    if {*map(role_of, first), *chosen} >= {"confidence", "correct"}:
        return None  # It has been given columns of its own, and reads as any other table.
    wanted = [chosen["correct"]] if chosen.get("correct") else _LABELS
    label = next((metric for metric in wanted if metric in first), "")
    placed, others = [(place, _record(place, first, label))], set()
    for place, sample in samples:
        with understanding(place, _PROGRAM):
            if sample.get("filter") == first.get("filter"):
                placed.append((place, _record(place, sample, label)))
            else:
                others.add(sample.get("filter"))
    own = chosen.get("confidence") or ("confidence" in first and "confidence")
    number = f"its {own} metric" if own else "the chosen answer's share of the choices' probability"
    scored = own or any("confidence" in record for _, record in placed)
    uses = [f"the label is {label}"] * bool(label) + [f"the confidence is {number}"] * bool(scored)
    notes = [f"Read as an {_PROGRAM} log{': ' * bool(uses)}{', and '.join(uses)}."]
    if others:
        notes.append(f"Only the rows of the filter {show(first.get('filter'))} are used.")
    advice = {
        "correct": f"it has no metric {' or '.join(wanted)} to say which answers are right. Name "
        f"one that is 0 or 1 with --column correct=NAME. It has {show(first.get('metrics', []))}.",
        "confidence": f"this is an {_PROGRAM} log with no confidence in it: only multiple-choice "
        "tasks log a probability for each possible answer. Run a task with output_type "
        "multiple_choice, return a `confidence` metric from process_results, or "
        f"{score_instead(path.name)}",
    }
    return replace(from_records(path.name, placed), origin=Origin(tuple(notes), advice))


def _samples(path: Path, listed: bool) -> Iterator[tuple[str, Any]]:
    """One to a line, or in one array as early versions wrote them."""
    with understanding(path.name, _PROGRAM), TextIOWrapper(open_bytes(path), "utf-8-sig") as file:
        if listed:
            for number, sample in enumerate(json.load(file), 1):
                yield f"{path.name}, record {number}", sample
        for number, line in enumerate(file, 1):
            if line := line.strip().removeprefix("\ufeff"):
                with understanding(place := f"{path.name}, line {number}", _PROGRAM):
                    sample = json.loads(line)
                yield place, sample


def _record(place: str, sample: Mapping[str, Any], label: str) -> dict[str, Any]:
    with understanding(place, _PROGRAM):
        arguments, replies = sample["arguments"], sample["filtered_resps"]
        if isinstance(arguments, dict):
            arguments = [list(request.values()) for request in arguments.values()]
        doc, target = sample["doc"], str(sample.get("target", ""))
        asked = (v for k, v in doc.items() if role_of(k) == "question" and isinstance(v, str))
        record = {
            "id": sample["doc_id"],
            "question": next(asked, None) or str(arguments[0][0])[-400:],
            "answer": replies[0] if isinstance(replies[0], str) else None,
            "reference": _accepted(sample.get("target", "")),
        }
        record |= {"confidence": sample["confidence"]} if "confidence" in sample else {}
        record |= {"correct": sample.get(label)} if label else {}
        # One likelihood alone is the reference's, and would give the label away.
        if len(replies) > 1 and all(isinstance(reply, list) for reply in replies):
            choices, scores = _choices(arguments, replies, label)
            best = scores.index(max(scores))
            record["answer"] = choices[best]
            if all(len(choice.strip("()")) == 1 for choice in choices):  # Letters need options.
                record["question"] = arguments[0][0].strip().rpartition("\n\n")[2]
            if target.isdecimal() and int(target) < len(choices) and target not in choices:
                record["reference"] = choices[int(target)]
            usable = math.isfinite(scores[best]) and not any(map(math.isnan, scores))
            if "confidence" not in sample and usable:
                record["confidence"] = 1 / sum(math.exp(one - scores[best]) for one in scores)
        metrics = {k: v for k, v in scalars("", sample).items() if role_of(k) is None or k == label}
        return record | {k: v for k, v in metrics.items() if k != "doc_id"} | scalars("doc.", doc)


def _accepted(target: Any) -> Any:
    """Several answers are a list, or its text. One is never split at a bar."""
    return as_list(target) or ([str(target)] if "|" in str(target) else str(target))


def _choices(
    arguments: list[list[str]], replies: list[list[Any]], label: str
) -> tuple[list[str], list[float]]:
    """Each choice, with the score by which the metric `label` picks one."""
    scores = [float(reply[0]) for reply in replies]
    half = len(scores) // 2
    if arguments[0][0] and not any(request[0] for request in arguments[half:]):
        # acc_mutual_info asks for each choice again, with no context.
        arguments, alone, scores = arguments[:half], scores[half:], scores[:half]
        if label == "acc_mutual_info":
            scores = [given - prior for given, prior in zip(scores, alone, strict=True)]
    choices = [request[1].removeprefix(" ") for request in arguments]
    if len(set(choices)) == 1:  # As in WinoGrande, the choices are contexts with one ending.
        choices = [request[0] for request in arguments]
    if length := _LENGTHS.get(label):
        scores = [one / max(length(c), 1) for one, c in zip(scores, choices, strict=True)]
    return choices, scores
