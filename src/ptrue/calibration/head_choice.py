"""The trained heads that a calibration starts from: those given, or else the shipped ones."""

from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.records import Row
from ptrue.data.split import question_digest
from ptrue.models.protocol import Model
from ptrue.profiles.heads import shipped_head
from ptrue.signals.heads import Head


def is_for_judge(head: Head, judge: str | None, model: str | None) -> bool:
    return head.spec.kind == "true" and head.spec.model.name == judge != model


def choose_heads(
    given: Sequence[Head], model: Model, judge: Model, rows: Sequence[Row]
) -> list[Head]:
    """A shipped head joins in unasked, unless it was trained on one of these questions."""
    heads = [_of_judge(h) if is_for_judge(h, judge.name, model.name) else h for h in given]
    for owner in dict.fromkeys((model, judge)):
        found = shipped_head(owner)
        if found and found.trained_on.isdisjoint(map(question_digest, rows)):
            found = found if owner is model else _of_judge(found)
            if all(found.spec.signal != head.spec.signal for head in heads):
                heads.append(found)
    return heads


def _of_judge(head: Head) -> Head:
    return replace(head, spec=replace(head.spec, of_judge=True))
