"""The trained head for text: from a classifier's reading of a sentence to its chance of a fault.

It takes the model's verdict, two linear probes on its hidden states, and counts of the words,
names, numbers and times that the sources lack. A second network shares the blame among a sentence's
words. A sentence's score never depends on a later one, so an answer can be scored as it arrives.
The shipped threshold is the one with the best F1 in cross-validation.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ptrue.models.protocol import ModelOutput
from ptrue.observer.reading import Statement
from ptrue.stats.arrays import Floats, log_odds, sigmoid
from ptrue.stats.network import Network


@dataclass(frozen=True, eq=False)
class TextHead:
    probes: Floats
    """On the hidden states of a token, and of the pair as a whole: [2, states]."""
    sentence: Network
    word: Network
    """Which words of a sentence are at fault, if the sentence is."""
    answer: Floats
    """The slope and intercept that calibrate the log-odds of no sentence being at fault."""

    @classmethod
    def of(cls, arrays: Mapping[str, Floats]) -> Self:
        sentence, word = (Network.of(within(name, arrays)) for name in ("sentence", "word"))
        return cls(arrays["probes"], sentence, word, arrays["answer"])

    @property
    def arrays(self) -> dict[str, Floats]:
        networks = under("sentence", vars(self.sentence)) | under("word", vars(self.word))
        return {"probes": self.probes, "answer": self.answer} | networks

    @property
    def key(self) -> str:
        return hashlib.sha256(b"".join(a.tobytes() for a in self.arrays.values())).hexdigest()[:16]

    def reduce(self, output: ModelOutput) -> ModelOutput:
        return probed(output, self.probes)

    def whole(self, sound: Sequence[float]) -> float:
        """From each sentence's probability to the answer's."""
        return float(sigmoid(self.answer[0] * log_odds(np.prod(sound)) + self.answer[1]))


def probed(output: ModelOutput, probes: Floats) -> ModelOutput:
    """With one number in place of each token's states, which would fill a user's disk.

    An observer runs on the user's machine, so its tokens are not counted as a cost.
    """
    tokens, pair = output.reply_states, output.prompt_states
    if tokens is None or pair is None or tokens.ndim == 1:
        return output
    tokens, pair = (
        (states.reshape(-1, len(probe)).astype(np.float32) @ probe).astype(np.float16)
        for states, probe in zip((tokens, pair), probes, strict=True)
    )
    return replace(output, reply_states=tokens, prompt_states=pair, usage=None)


def word_features(statement: Statement, output: ModelOutput) -> Floats:
    """Each word's probe score, those around it, and its marks: [words, features]."""
    words = statement.wording.words
    scores = np.asarray(output.reply_states, dtype=np.float64)
    starts, ends = np.array(output.offsets).reshape(-1, 2).T - len(statement.lead)
    own = np.array([scores[(ends > w.start) & (starts < w.end)].max(initial=-1) for w in words])
    if not words:
        return np.zeros((0, 4 + statement.wording.marks.shape[1]))
    around = np.convolve(np.pad(own, 2, "edge"), np.ones(5) / 5, "valid")
    return np.column_stack(
        [own, around, own - own.max(), around - own.mean(), statement.wording.marks]
    )


def sentence_features(statements: Sequence[Statement], outputs: Sequence[ModelOutput]) -> Floats:
    """No row depends on a later sentence, so an answer can be scored as it arrives."""
    rows = []
    for index, (statement, output) in enumerate(zip(statements, outputs, strict=True)):
        scores = np.sort(np.asarray(output.reply_states, dtype=np.float64))
        pair = np.asarray(output.prompt_states, dtype=np.float64)
        pooled = [scores.mean(), scores[-1], scores[-3:].mean()] if len(scores) else [0, 0, 0]
        verdicts = log_odds(np.exp(output.logprobs), 1e-4)
        rows.append(
            np.concatenate([pooled, pair, verdicts, statement.wording.features, [np.log1p(index)]])
        )
    return np.array(rows)


def under(name: str, arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    return {f"{name}/{key}": array for key, array in arrays.items()}


def within(name: str, arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
