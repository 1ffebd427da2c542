"""How much longer a default `calibrate` of TriviaQA takes than answering its questions.

One calibration runs from an empty store, and its answering is timed inside it. The model is
loaded first, and that is not timed. Tokens are those that the network really computed.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ptrue
from benchmarks.machine import processor
from benchmarks.options import positive
from benchmarks.trivia import FIT_ROWS, table
from ptrue.calibration import answers, run_folder
from ptrue.calibration.collect import Collector
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.profiles.profile import read_profile
from ptrue.runs.store import Store


@dataclass(frozen=True)
class Moment:
    seconds: float
    processor_seconds: float
    tokens: int


def calibrated(rows: int, **options: Any) -> tuple[ptrue.Profile, dict[str, Moment]]:
    """The profile, and the moments at which the run began and each part of it ended."""
    moments: dict[str, Moment] = {}
    runners: list[Any] = []

    def mark(name: str) -> None:
        now = Moment(time.perf_counter(), time.process_time(), runners[0].tokens_computed)
        moments.setdefault(name, now)

    def marking(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def marked(*arguments: Any) -> Any:
            result = function(*arguments)
            mark(name)
            return result

        return marked

    def loaded(collector: Any, *rest: Any, learn: Any = answers.learn) -> Any:  # type: ignore[attr-defined]
        runners.append(collector.setup.model.runner)
        mark("start")
        return learn(collector, *rest)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(answers, "Store", partial(Store, Path(folder))),
        patch.object(answers, "learn", loaded),
        patch.object(Collector, "answer", marking("Answering", Collector.answer)),
        patch.object(run_folder, "write", marking("The first profile", run_folder.write)),
    ):
        profile = ptrue.calibrate("triviaqa", limit=rows, run_dir=Path(folder, "run"), **options)
        mark("The whole calibration")
    return profile, moments


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", help="by default, the one that calibrate chooses")
    parser.add_argument("--rows", type=positive, default=FIT_ROWS)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args(arguments))
    profile, moments = calibrated(**options)

    start, lines = moments.pop("start"), []
    for name, moment in moments.items():
        cells = [name]
        for field in vars(start):
            used, alone = (
                vars(x)[field] - vars(start)[field] for x in (moment, moments["Answering"])
            )
            cells.append(f"{used:,.0f} ({used / alone:.2f})")
        lines.append(cells)
    stored = read_profile(profile)
    print(f"{profile.model} in {stored.spec.precision}, on {processor()}.")
    table(["Until the end of", "Seconds (ratio)", "Processor seconds", "Tokens"], lines)
    tried = [f"{name} {one.rows}" for name, one in stored.stats.signals.items() if one.tokens]
    print(f"\nKept: {', '.join(profile.signals)}.\nRows for each paid signal: {', '.join(tried)}.")


if __name__ == "__main__":
    main()
