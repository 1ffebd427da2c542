"""An observer: the model that reads, and the heads that were trained on its readings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ptrue.errors import InputError
from ptrue.models import classifier
from ptrue.models.classifier import NLI_LABELS, Classifier
from ptrue.models.protocol import Classify, Description, Identity, Tag
from ptrue.observer.call_head import CallHead
from ptrue.observer.text_head import TextHead, under, within
from ptrue.stats.arrays import Floats

# Heads hold weights for these very models' outputs, so the commits are fixed.
DEFAULT_READER = Description(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    tags=False,
    labels=NLI_LABELS,
    context=512,
)
MATCHER = Identity(
    "sentence-transformers/all-MiniLM-L6-v2", "", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)

_SOUND = re.compile(
    r"entail|support|consistent|faithful|factual|grounded|correct|true|yes|o$", re.I
)
_FAULTY = re.compile(r"halluc|unsupported|not.?(?:entail|support)|inconsistent|unfaithful", re.I)


@dataclass(frozen=True, eq=False)
class ObserverHeads:
    """As a profile stores an observer. With no head for text, the reader's own verdict is used."""

    reader: Description
    text: TextHead | None = None
    calls: CallHead | None = None
    trained_on: frozenset[int] = frozenset()
    """The digests of questions."""

    @classmethod
    def of(cls, reader: Description, arrays: Mapping[str, Floats]) -> Self:
        text, calls = within("text", arrays), within("calls", arrays)
        seen = frozenset(arrays["trained_on"].tolist())
        return cls(
            reader, TextHead.of(text) if text else None, CallHead.of(calls) if calls else None, seen
        )

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        text, calls = (head.arrays if head else {} for head in (self.text, self.calls))
        seen = np.array(sorted(self.trained_on), dtype=np.uint64)
        return under("text", text) | under("calls", calls) | {"trained_on": seen}

    @property
    def only_english(self) -> bool:
        """The features of wording are for English. A model with no head may know more."""
        return self.text is not None

    def same_as(self, other: "ObserverHeads") -> bool:
        """In what they make of text."""
        keys = [one.text and one.text.key for one in (self, other)]
        return self.reader.revision == other.reader.revision and keys[0] == keys[1]


@dataclass(frozen=True, eq=False)
class Observer:
    heads: ObserverHeads
    reader: Classifier
    matcher: Classifier
    """Tells how near a request is to a tool's description."""

    @classmethod
    def open(
        cls, heads: ObserverHeads, device: str | None = None, precision: str | None = None
    ) -> Self:
        """Nothing is loaded until it is needed. Any precision but int8 means float32."""
        known = heads.reader
        if Path(known.name).is_absolute() and classifier.describe(known.name) != known:
            raise InputError(
                f"The files in {known.name} have changed since this observer was made. "
                "Restore them, or train it again."
            )
        reader = shared_reader(known, device, "int8" if precision == "int8" else "float32")
        reduced = reader.reduced(heads.text.reduce, heads.text.key) if heads.text else None
        free = reader.reduced(lambda output: replace(output, usage=None), "free")
        return cls(heads, reduced or free, shared_matcher(device))


@cache
def shared_reader(known: Description, device: str | None, precision: str) -> Classifier:
    opener = partial(classifier.open_network, device=device, precision=precision)
    operation = Tag if known.tags else Classify
    return Classifier(known.name, known.revision, operation, opener, precision)


@cache
def shared_matcher(device: str | None) -> Classifier:
    opener = partial(classifier.open_matcher, device=device)
    return Classifier(MATCHER.name, MATCHER.revision or "", Classify, opener)


def telling_label(reader: Description) -> tuple[str, bool]:
    """The label to read, and whether it means that the text is supported.

    Of two labels with no names, the second is a fault to LettuceDetect's taggers, and support to
    classifiers such as MiniCheck's.
    """
    labels = reader.labels
    if sound := [one for one in labels if _SOUND.match(one) and (one != "O" or len(labels) < 4)]:
        return sound[0], True
    if len(labels) <= 2 and (faulty := list(filter(_FAULTY.match, labels))):
        return faulty[0], False
    if len(labels) <= 2 and all(re.fullmatch(r"(?:LABEL_)?\d", one) for one in labels):
        return labels[-1], not reader.tags
    raise InputError(
        f"{reader.name} cannot be an observer: none of its labels ({', '.join(labels[:10])}) says "
        "whether a text is supported. Name a model for entailment or for hallucinations."
    )
