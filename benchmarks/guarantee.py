"""How often the promise fails, end to end: calibrate on simulated traffic, then gate the rest.

A run fails if more than the risk of its certified, accepted answers are wrong, overall or in any
group. That may happen in a share delta of runs. To measure an earlier release, put its `src` first
on PYTHONPATH.
"""

import argparse
import asyncio
import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.stats import binomtest

import ptrue
from benchmarks.gated_traffic import audit, released_risk
from benchmarks.options import positive
from benchmarks.traffic import (
    Kind,
    by_outcome,
    draw,
    logged,
    popular,
    simulated_heads,
    simulated_models,
    simulated_observer,
    slope,
    true_risk,
    with_second_model,
)

RISK, DELTA = 0.2, 0.1
ESCALATE = [{"action": "escalate", "model": "large"}]
ROUTE = [{"action": "accept", "skip_from_gain": 0.05}, *ESCALATE]


@dataclass(frozen=True)
class Setting:
    kinds: list[Kind]
    conversations: int = 800
    options: dict[str, Any] = field(default_factory=dict)
    audited: bool = False
    """Whether the rows are a gateway's export."""
    observed: bool = False
    """Whether they are logged answers, which the shipped observer's head scores."""
    frozen: bool = False
    """Whether `certify` makes the profile, in place of `calibrate`."""
    headed: bool = False
    """Whether the models have shipped heads."""
    mode: str | None = None
    """That of a gateway whose audits are certified, and which then serves the profile."""


_POPULAR_WRONG = slope(0.8, 0.0, 0.8, power=2) + popular(0.2, (12, 14, 16, 18), wrong=1)
_CONVERSATIONS = slope(0.9, 0.0, 0.3) + slope(0.1, 0.05, 1, turns=5)
_POPULAR = popular(0.06, (8, 12), wrong=1)
_AUDITED = with_second_model(slope(0.94, 0.02, 0.6) + _POPULAR)
_TWO_SENTENCES = [
    replace(one, share=one.share * share, doubt=(one.doubt[0], doubt), wrong=(one.wrong[0], wrong))
    for one in slope(1.92, 0.0, 0.8, power=2)[::2] + popular(0.04, (14, 18), wrong=1)
    for share, doubt, wrong in ((0.75, 0, 0.0), (0.25, 36, 0.7))
]
SETTINGS = {
    "distinct": Setting(slope(1, 0.05, 0.6)),
    "ample": Setting(slope(1, 0.0, 0.5)),
    "popular-wrong": Setting(_POPULAR_WRONG),
    "popular-right": Setting(slope(0.8, 0.15, 0.7) + popular(0.2, (1, 3, 5, 7), wrong=0)),
    "conversations": Setting(_CONVERSATIONS),
    "blank-group": Setting(
        slope(0.45, 0.0, 0.5, group="a") + slope(0.4, 0.1, 0.5, group="b") + slope(0.15, 1, 1),
        conversations=1200,
        options={"by": "topic"},
    ),
    "policy": Setting(with_second_model(slope(1, 0.05, 0.7)), options={"policy": ESCALATE}),
    "routed": Setting(with_second_model(_POPULAR_WRONG), options={"policy": ROUTE}),
    "second-model": Setting(
        by_outcome(_POPULAR_WRONG, second_wrong=0.2),
        options={"judge": "large", "signals": "true_head,likelihood,judge_agreement,judge_head"},
        headed=True,
    ),
    "export": Setting(_AUDITED, audited=True),
    "export-policy": Setting(_AUDITED, options={"policy": ESCALATE}, audited=True),
    "observer": Setting(_POPULAR_WRONG, observed=True),
    "certify": Setting(_POPULAR_WRONG, observed=True, frozen=True),
    "certify-column": Setting(_CONVERSATIONS, conversations=2000, frozen=True),
    "recertify": Setting(slope(0.94, 0.02, 0.6) + _POPULAR, audited=True, frozen=True),
    **{
        mode: Setting(_TWO_SENTENCES, conversations=300, observed=True, mode=mode)
        for mode in ("hold", "flag", "checked")
    },
}


def run(setting: Setting, seed: int) -> tuple[float, float]:
    """The true coverage, and the worst true risk of any group."""
    rng = np.random.default_rng(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, PTRUE_CACHE_DIR=folder),
        simulated_observer() if setting.observed else simulated_models(),
        simulated_heads() if setting.headed else nullcontext(),
    ):
        kinds = setting.kinds
        rows = draw(kinds, setting.conversations, rng)
        terms: dict[str, Any] = {"risk": RISK, "delta": DELTA, "seed": seed, "progress": False}
        if setting.mode:
            db = Path(folder, "ledger")
            asyncio.run(audit([row["question"] for row in rows], db, setting.mode, rng))
            profile = ptrue.certify(db, "grounded", **terms)
            return asyncio.run(released_risk(profile, kinds, db, setting.mode))
        options, earlier = setting.options, None
        in_column = setting.frozen and not (setting.audited or setting.observed)
        if setting.audited:
            policy = None if setting.frozen else ESCALATE
            earlier = _calibrate(draw(kinds, 200, rng), seed, policy=policy)
            rows = asyncio.run(_audits(ptrue.load(earlier, threshold=0.7), rows, Path(folder), rng))
        if setting.observed or in_column:
            rows = [row | logged(row["question"]) for row in rows]
            options = {"model": None, "signals": "grounded", "system": None}
        if setting.frozen:
            scorer, labels = "grounded" if setting.observed else earlier, None if earlier else 150
            guard = ptrue.load(ptrue.certify(rows, scorer, labels=labels, **terms))
        else:
            guard = ptrue.load(_calibrate(rows, seed, **options))
        groups = [
            [kind for kind in kinds if kind.group == name] for name in {k.group for k in kinds}
        ]
        found = [true_risk(guard, group, setting.observed or in_column) for group in groups]
        shares = [sum(kind.share * kind.turns for kind in group) for group in groups]
        coverage, risks = np.array(found).T
        return float(np.average(coverage, weights=shares)), float(risks.max())


def _calibrate(rows: Sequence[dict[str, Any]], seed: int, **options: Any) -> ptrue.Profile:
    options |= {"risk": RISK, "delta": DELTA, "seed": seed, "progress": False}
    usual = {"model": "small", "signals": "likelihood", "system": "", "grader": "exact"}
    return ptrue.calibrate(rows, **usual | options)


async def _audits(
    guard: ptrue.Guard, rows: Sequence[dict[str, Any]], folder: Path, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """The gateway also scores clients' right answers, and halves its audit rate on the way.

    Its reviewer skips a third of the wrong answers.
    """
    from ptrue.data.records import Message, Row
    from ptrue.server.chat import Chat
    from ptrue.server.ledger.ledger import Ledger
    from ptrue.server.settings import Gating

    chat = Chat(guard, Gating())
    asked = [Row((Message("user", row["question"]),)) for row in rows]
    work = [chat.judge(row) for row in asked]
    work += [chat.score(replace(row, answer="alpha")) for row in asked[::5]]
    exchanges = await asyncio.gather(*work)
    with closing(Ledger(folder / "ledger", chat.promise, seed=int(rng.integers(10**9)))) as ledger:
        for place, index in enumerate(rng.permutation(len(work))):
            ledger.audit_rate = 1 if place < len(work) / 2 else 0.5
            ledger.record(str(index), exchanges[index])
        skipped = None
        while item := ledger.next_item(skipped):
            if item.answer != "alpha" and rng.random() < 1 / 3:
                skipped = item.place
            else:
                ledger.label(item.id, item.answer == "alpha")
        return ledger.labelled_audits()


def simulate(setting: Setting, runs: int) -> dict[str, float]:
    coverage, risk = np.array([run(setting, seed) for seed in range(runs)]).T
    failures = int((risk > RISK).sum())
    return {
        "certified": float(np.mean(coverage > 0)),
        "coverage": float(coverage.mean()),
        "failed": failures / runs,
        "p": binomtest(failures, runs, DELTA, alternative="greater").pvalue,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--runs", type=positive, default=200)
    options = parser.parse_args(arguments)
    logging.getLogger("ptrue").setLevel(logging.ERROR)
    print(
        "| Traffic | Runs that certify | Mean coverage | Runs that fail | p |",
        "|---" * 5 + "|",
        sep="\n",
    )
    line = "| {name} | {certified:.1%} | {coverage:.3f} | {failed:.1%} | {p:.2g} |"
    for name in options.settings:
        print(line.format(name=name, **simulate(SETTINGS[name], options.runs)), flush=True)


if __name__ == "__main__":
    main()
