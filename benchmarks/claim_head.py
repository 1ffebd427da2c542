"""The trained head for claims, on FactBench's claims and people's labels, out of fold by prompt.

FactBench's claims are reworded, so each is read as if it were a whole answer to its prompt. Each
fold's head is fitted as `ptrue claims --fit` does it, and chooses its penalty within the other
folds. Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
from contextlib import closing

import numpy as np

from benchmarks.claims import read
from benchmarks.signal_report import Judged
from benchmarks.signal_study import numbers
from benchmarks.support import open_setup, rank
from benchmarks.trivia import table
from ptrue.calibration.collect import Collector
from ptrue.data.messages import to_row
from ptrue.data.sentences import Span
from ptrue.metrics import auroc
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.models.protocol import ModelOutput
from ptrue.runs.store import Store
from ptrue.signals.claim_head import claim_states
from ptrue.signals.claims import TRUE, verdicts
from ptrue.signals.signal import Attempt
from ptrue.stats.arrays import log_odds
from ptrue.stats.linear import make_folds
from ptrue.stats.probe import fit_probe

FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--prompted", type=int, default=0, help="prompts to get verdicts for too")
    options = parser.parse_args()
    cases = [
        (one["prompt"].strip(), claim.strip(), label, one["source"])
        for one in read("factbench_claims.jsonl")
        for claim, label in zip(one["claims"], one["claim_labels"], strict=True)
        if isinstance(label, bool) and claim.strip()
    ]
    prompts, claims, labels, sources = map(np.array, zip(*cases, strict=True))
    correct, groups = labels.astype(float), np.unique(prompts, return_inverse=True)[1]
    setup = open_setup(options)
    asked = [
        (Attempt(to_row(prompt, None, claim), setup, claim, ModelOutput()), [Span(0, len(claim))])
        for prompt, claim in zip(prompts.tolist(), claims.tolist(), strict=True)
    ]
    chosen = np.flatnonzero(np.isin(prompts, sorted(set(prompts), key=rank)[: options.prompted]))
    prompted = np.full(len(cases), np.nan)
    with closing(Store()) as store:
        run = Collector(setup, store, progress=True).run
        states = np.array(run((claim_states(*one) for one in asked), len(asked), "Reading"))[:, 0]
        found = run((verdicts(*asked[i], TRUE) for i in chosen), len(chosen), "Judging")
        prompted[chosen] = numbers([one for (one,) in found])

    rng, scores = np.random.default_rng(0), np.empty(len(cases))
    folds = make_folds(correct, rng, FOLDS, groups)
    for held in (folds == fold for fold in range(FOLDS)):
        inner = make_folds(correct[~held], rng, 10, groups[~held])
        head, _ = fit_probe(states[~held], correct[~held], inner)
        scores[held] = head(states[held].reshape(held.sum(), -1))

    judged = Judged(correct, groups, resamples=1000)
    parts = {"All": np.full(len(cases), True)} | {
        name: sources == name for name in sorted(set(sources))
    }
    table(
        ["Claims", "True", "False", "AUROC"],
        [
            [
                name,
                labels[own].sum(),
                (~labels[own]).sum(),
                judged.figure(auroc, np.where(own, scores, np.nan)),
            ]
            for name, own in parts.items()
        ],
    )
    if len(chosen):
        print(
            f"\nOn {len(chosen)} claims, prompted verdicts get {judged.figure(auroc, prompted)}, "
            f"and the head leads by {judged.figure(auroc, scores, prompted)}. "
            f"The sum of their log-odds gets {judged.figure(auroc, scores + log_odds(prompted))}."
        )


if __name__ == "__main__":
    main()
