"""What sampled answers show, by their words and probabilities (Kadavath et al. 2022).

CoCoA's published form takes the similarity from a cross-encoder, as `cocoa_nli` does, while `cocoa`
uses word overlap. When all samples agree the product is 0, whatever the likelihood, so naming
either signal also names its two factors.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean

from ptrue.data.normalise import token_f1, words
from ptrue.data.records import Row
from ptrue.models.protocol import Job, Likelihood
from ptrue.signals.p_true import question_text
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable


def overlap(first: str, second: str) -> float:
    """F1 of two texts' normalised words. Texts with no words must be the same to agree."""
    ours, theirs = words(first), words(second)
    return token_f1(ours, theirs) if ours and theirs else float(first == second)


def agreement(attempt: Attempt) -> Job[float]:
    samples = yield from attempt.samples()
    return fmean(overlap(attempt.answer, sample) for sample in samples)


def cocoa(alike: Callable[[Attempt], Job[float]], attempt: Attempt) -> Job[float]:
    """arXiv 2502.04964. Full agreement makes it 0, so the combiner is offered both factors too."""
    surprise = abs(sum(attempt.own_reading().logprobs))
    return surprise * (1 - (yield from alike(attempt)))


def _answer_entropy(attempt: Attempt) -> Job[float]:
    """Appendix B. A Monte Carlo estimate, so a sample that is drawn twice counts twice."""
    readings = yield from attempt.sample_readings()
    if not all(reading.logprobs for reading in readings):
        raise Unmeasurable("a sample came without log-probabilities")
    return fmean(abs(sum(reading.logprobs)) for reading in readings)


def listing(row: Row, lines: str) -> Likelihood:
    return Likelihood(f"Question: {question_text(row)}\nHere are some brainstormed ideas:\n", lines)


def _joint_likelihood(attempt: Attempt) -> Job[float]:
    """Appendix B.3. A sample that repeats an earlier one is easy to predict, and scores higher."""
    lines = "".join(" ".join(sample.split()) + "\n" for sample in (yield from attempt.samples()))
    if not lines.strip():
        raise Unmeasurable("every sample is empty")
    (reading,) = yield from attempt.ask(attempt.setup.model, [listing(attempt.row, lines)])
    # The last figure is for ending the list, which says nothing of the samples.
    if not (logprobs := reading.logprobs[:-1]):
        raise Unmeasurable("the model gave no log-probabilities for the samples")
    return fmean(logprobs)


SIGNALS = (
    PaidSignal("agreement", "word overlap with sampled answers", "share", agreement),
    PaidSignal(
        "cocoa",
        "CoCoA: the answer's surprise times its distance from the samples, in words",
        "entropy",
        partial(cocoa, agreement),
        uses=("answer_logprobs",),
        factors=("total_likelihood", "agreement"),
    ),
    PaidSignal(
        "answer_entropy",
        "entropy over whole answers, from the samples",
        "entropy",
        _answer_entropy,
        uses=("sample_logprobs",),
    ),
    PaidSignal(
        "joint_likelihood",
        "mean log-probability of the samples, read in one context",
        "logprob",
        _joint_likelihood,
        uses=("text_likelihood",),
    ),
)
