"""How often the monitor raises a false alarm, and how soon a true one, in simulation.

Run as `python -m benchmarks.monitor`. It needs no model and no data.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ptrue.stats import alarms

Draw = Callable[[np.random.Generator, int], np.ndarray]


def rate_run(rng, statistic, steps, true_rate, promised, limit=alarms.RISK_LIMIT):
    """Each stream's statistic, its alarms and the step of its first. An alarm restarts it."""
    raised, first = np.zeros(len(statistic), int), np.full(len(statistic), np.inf)
    for step in range(1, steps + 1):
        statistic = alarms.rate_step(statistic, rng.random(len(statistic)) < true_rate, promised)
        if (crossed := statistic >= limit).any():
            raised += crossed
            first[crossed] = np.minimum(first[crossed], step)
            statistic[crossed] = 0
    return statistic, raised, first


def false_risk_alarms(rng, risk, runs, audits):
    """False alarms for each 10,000 audits, with exactly the promised share wrong."""
    return 1e4 * rate_run(rng, np.zeros(runs), audits, risk, risk)[1].mean() / audits


def risk_delays(rng, runs, healthy, healthy_rate, risk=0.1):
    """Audits from a doubling of the promised error rate to the alarm."""
    statistic = rate_run(rng, np.zeros(runs), healthy, healthy_rate, risk)[0]
    return rate_run(rng, statistic, 1000, 2 * risk, risk)[2]


def confidences(shift=0.0, spread=1.0, digits=None) -> Draw:
    """Normal in log-odds. `shift` is in standard deviations, and `digits` makes ties."""

    def draw(rng, n):
        values = expit(0.5 + 1.5 * (shift + spread * rng.normal(size=n)))
        return values if digits is None else values.round(digits)

    return draw


def drift_run(rng, runs, baseline, usual: Draw, phases, limit=alarms.DRIFT_LIMIT):
    """The step of each stream's first alarm. Each has a baseline of its own."""
    seen = np.array([alarms.histogram(usual(rng, baseline)) for _ in range(runs)])
    bets, first = np.zeros((runs, len(alarms.SHIFTS))), np.full(runs, np.inf)
    draws = (draw for draw, steps in phases for _ in range(steps))
    for step, draw in enumerate(draws, 1):
        bets, seen = alarms.drift_step(bets, seen, draw(rng, runs), rng.random(runs))
        crossed = bets.mean(-1) >= limit
        first[crossed] = np.minimum(first[crossed], step)
        bets[crossed] = 0
        if first.max() < np.inf:
            break
    return first


def delays(first, within):
    return f"{np.mean(first <= within):.1%} within {within:,}, median {np.median(first):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)

    print("Risk: false alarms per 10,000 audits at the promised risk (1,000 runs of 100,000)")
    for risk in (0.01, 0.05, 0.1, 0.2, 0.5, 0.8):
        print(f"  risk {risk}: {false_risk_alarms(rng, risk, 1000, 100_000):.2f}")
    print("Risk 0.1: audits until an error rate of 0.2 is caught (10,000 runs)")
    for healthy, rate in ((0, 0.1), (10_000, 0.1), (10_000, 0.05), (10_000, 0)):
        start = f"after {healthy:,} at {rate}" if healthy else "from the start"
        print(f"  {start}: {delays(risk_delays(rng, 10_000, healthy, rate), 300)}")

    print("Drift: runs with a false alarm in 20,000 answers (500 runs; the bound is 2%)")
    for baseline, digits in ((500, None), (500, 1), (20, None), (0, 0)):
        usual = confidences(digits=digits)
        first = drift_run(rng, 500, baseline, usual, [(usual, 20_000)])
        ties = "" if digits is None else f", rounded to {10.0**-digits:g}"
        print(f"  baseline of {baseline}{ties}: {np.isfinite(first).mean():.1%}")
    print("Drift: answers until it is caught, with a baseline of 500 (500 runs)")
    for name, changed in (
        ("down by 1 SD", confidences(-1)),
        ("down by 0.5 SD", confidences(-0.5)),
        ("up by 0.5 SD", confidences(0.5)),
        ("twice the spread", confidences(spread=2)),
        ("half the spread", confidences(spread=0.5)),
    ):
        for healthy in (0, 5000):
            phases = [(confidences(), healthy), (changed, 1000)]
            first = drift_run(rng, 500, 500, confidences(), phases) - healthy
            print(f"  {name}, after {healthy:,} healthy: {delays(first[first > 0], 1000)}")
    print("No confidence: answers until it is caught (1,000 runs)")
    for share in (0.1, 0.3, 1):
        run = rate_run(rng, np.zeros(1000), 2000, share, alarms.UNSCORED_SHARE, alarms.DRIFT_LIMIT)
        print(f"  {share:.0%} of answers: {delays(run[2], 1000)}")


if __name__ == "__main__":
    main()
