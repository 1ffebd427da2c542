"""What `calibrate`'s search among paid signals finds and costs, and whether the promise holds.

Each run calibrates on 1,000 simulated questions, some of them repeats, with one free signal and
ten paid ones at the default model's prices in tokens. Only `p_true` knows anything that the free
one does not. To measure an earlier search, put its `src` first on PYTHONPATH.
"""

import argparse
import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.special import expit, ndtri

import ptrue
from benchmarks.guarantee import DELTA, RISK
from benchmarks.options import positive
from benchmarks.traffic import Kind, Simulated, draw, popular, true_risk
from benchmarks.trivia import table
from ptrue.calibration import run_folder
from ptrue.models.protocol import Generate, Job
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.signal import Attempt, PaidSignal

ROWS, ANSWER_TOKENS = 1000, 31
HELPFUL = "p_true"
# Each signal's pieces of work. Signals that name the same piece share it.
_WORK = {
    **dict.fromkeys(("agreement", "cocoa", "answer_entropy"), ("samples",)),
    "joint_likelihood": ("samples", "listing"),
    "p_true": ("verdict",),
    "p_true_turn": ("turn",),
    "p_true_few_shot": ("few_shot",),
    "p_true_samples": ("samples", "ideas"),
    "p_true_both_orders": ("verdict", "swapped"),
    "verbalised": ("stated",),
}
_TOKENS = {"samples": 41, "listing": 57, "verdict": 52, "turn": 49, "swapped": 13, "stated": 98}
_TOKENS |= {"few_shot": 52, "ideas": 86}
_EXAMPLES = {"few_shot": 925, "ideas": 1431}
_PIECES = list(_TOKENS)
STRENGTHS = (0.0, 0.6, 0.9, 1.2, 1.8)


def traffic(strength: float) -> list[Kind]:
    """`strength` is what a standard deviation of the helpful signal adds to the log-odds."""
    scale, kinds = np.sqrt(1 + 0.35 * strength**2), []  # The free signal stays as good alone.
    for free, paid in product(range(20), range(9)):
        first, second = (free - 9.5) / 4, (paid - 4) / 1.6
        wrong = float(expit(scale * (1.7 * first + 0.3) + strength * second))
        share = float(np.exp(-(first**2 + second**2) / 2))
        kinds.append(Kind(share, (2 * free, paid), (wrong, 0)))
    total = sum(kind.share for kind in kinds)
    repeated = popular(0.06 * total, (4, 10, 16), 0) + popular(0.02 * total, (12,), 1)
    return kinds + [replace(kind, doubt=(kind.doubt[0], 4)) for kind in repeated]


def aurocs(kinds: Sequence[Kind]) -> list[float]:
    """Of the free signal, and of the best use of both, among the questions that do not repeat."""
    plain = [kind for kind in kinds if not kind.popular]
    share, free, wrong = np.array([(k.share, k.doubt[0], k.wrong[0]) for k in plain]).T
    pairs = np.outer(share * wrong, share * (1 - wrong))
    ranks = ((np.sign(doubt[:, None] - doubt) + 1) / 2 for doubt in (free, wrong))
    return [float(np.average(ranked, weights=pairs)) for ranked in ranks]


class _Priced(Simulated):
    """A request's seed says which piece of work it is. Examples are paid for once."""

    def cost(self, calls: Sequence[Any]) -> int:
        pieces = [_PIECES[request.seed] for request, _ in calls if request.temperature]
        examples = sum(_EXAMPLES.get(piece, 0) for piece in set(pieces))
        answers = len(calls) - len(pieces)
        return sum(map(_TOKENS.__getitem__, pieces)) + examples + answers * ANSWER_TOKENS


def _measure(name: str, asked: dict[Any, Any], attempt: Attempt) -> Job[float]:
    turns, digits = attempt.row.messages, attempt.row.question.split()[1]
    requests = [Generate(turns, 1, temperature=1, seed=_PIECES.index(one)) for one in _WORK[name]]
    yield from attempt.ask(attempt.setup.model, requests)
    asked.update(dict.fromkeys(requests))
    if name == HELPFUL:
        return float(expit(4 - int(digits[2:4])))
    digest = hashlib.sha256(f"{digits[:4]}{digits[6:]}{name}".encode()).digest()
    noise = ndtri((int.from_bytes(digest[:4]) + 0.5) / 2**32)
    return float(expit(noise - int(digits[:2]) / 16))


@contextmanager
def _simulated(asked: dict[Any, Any]) -> Iterator[Path]:
    paid = {n: PaidSignal(n, n, "probability", partial(_measure, n, asked)) for n in _WORK}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, PTRUE_CACHE_DIR=folder),
        patch.dict(SIGNALS, {"likelihood": SIGNALS["likelihood"], **paid}, clear=True),
        patch("ptrue.models.pool.open_model", _Priced),
        patch("ptrue.calibration.head_choice.shipped_head", return_value=None),
    ):
        yield Path(folder)


@dataclass(frozen=True)
class Run:
    paid: set[str]
    """The paid signals that were kept."""
    cost: float
    """As a multiple of answering."""
    coverage: float
    risk: float
    first_risk: float
    """Of the profile that was written first."""


def run(kinds: Sequence[Kind], seed: int, named: bool = False) -> Run:
    rows, asked = draw(kinds, ROWS, np.random.default_rng(seed)), dict[Any, Any]()
    options: dict[str, Any] = {"model": "small", "system": "", "grader": "exact", "seed": seed}
    options |= {"risk": RISK, "delta": DELTA, "progress": False}
    with _simulated(asked) as folder, patch.object(run_folder, "write") as write:
        signals = list(SIGNALS) if named else None
        profile = ptrue.calibrate(rows, signals=signals, run_dir=folder / "run", **options)
        cost = 1 + _Priced("small").cost(list(asked.items())) / (ROWS * ANSWER_TOKENS)
        coverage, risk = true_risk(ptrue.load(profile), kinds)
        first_risk = true_risk(ptrue.load(write.call_args_list[0].args[1]), kinds)[1]
    return Run({*profile.signals} & {*_WORK}, cost, coverage, risk, first_risk)


def _line(kinds: Sequence[Kind], runs: Sequence[Run]) -> list[str]:
    def share(flags: Sequence[bool]) -> str:
        return f"{np.mean(flags):.1%}"

    costs = [one.cost for one in runs if not one.paid]
    return [
        "{:.3f} to {:.3f}".format(*aurocs(kinds)),
        share([HELPFUL in one.paid for one in runs]),
        share([bool(one.paid - {HELPFUL}) for one in runs]),
        f"{np.median(costs):.2f}" if costs else "",
        share([cost > 1.4 for cost in costs]) if costs else "",
        f"{np.mean([one.coverage for one in runs]):.3f}",
        share([one.first_risk > RISK for one in runs]),
        share([one.risk > RISK for one in runs]),
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strengths", nargs="+", type=float, default=STRENGTHS)
    parser.add_argument("--runs", type=positive, default=200)
    parser.add_argument("--named", action="store_true", help="name the signals, as --signals does")
    options = parser.parse_args(arguments)
    logging.getLogger("ptrue").setLevel(logging.ERROR)
    header = ["AUROC, without and with it", "Found", "Another kept", "Median cost, if none is kept"]
    header += ["Over 1.4", "Mean coverage", "First profiles that fail", "Final ones that fail"]
    lines = (
        _line(kinds, [run(kinds, seed, options.named) for seed in range(options.runs)])
        for kinds in map(traffic, options.strengths)
    )
    table(header, list(lines))


if __name__ == "__main__":
    main()
