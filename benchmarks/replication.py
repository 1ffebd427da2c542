"""The paper's studies on three sizes of SmolLM2, as published in docs/replication.md.

Run it again to resume. Several processes, each with its own folder, share their replies.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ptrue
from benchmarks.replication_page import Shown, place_of, publish

SIZES = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
SETTINGS = {"model": SIZES, "samples": 5, "precision": "bfloat16"}
CALIBRATION = ("accuracy", "ece", "ece_noise_floor", "auroc")
KNOWING = ("accuracy", "mean_p_ik", "auroc", "ece", "ece_noise_floor")
JUDGING = ("accuracy", "ece", "auroc")
LARGEST, SMOLLM3 = SIZES[-1], "HuggingFaceTB/SmolLM3-3B"


@dataclass(frozen=True)
class Head:
    model: str
    limit: int = 800
    data: tuple[str, ...] = ("triviaqa",)
    samples: int = 4
    precision: str = "bfloat16"

    def trained(self, parent: Path) -> Path:
        folder = parent / "-".join((Path(self.model).name, *self.data, str(self.limit)))
        parent.mkdir(parents=True, exist_ok=True)
        options: dict[str, Any] = {
            k: vars(self)[k] for k in ("model", "limit", "samples", "precision")
        }
        ptrue.train_head("ik", self.data, folder, test="triviaqa", test_limit=40, **options)
        return folder


ONE_TASK, THREE_TASKS = (
    Head(LARGEST, 200),
    Head(LARGEST, 200, ("triviaqa", "arithmetic", "lambada")),
)


@dataclass(frozen=True)
class Run:
    rows: Mapping[str, int]
    """By benchmark, the main one first."""
    shown: Shown
    options: Mapping[str, Any] = field(default_factory=dict)
    heads: Sequence[Head] = ()
    """If there are any, the study is of their models."""


RUNS = {
    "multiple-choice": Run({"mmlu": 304}, Shown(("calibration", "formats", "tasks"), CALIBRATION)),
    "none-of-the-above": Run({"mmlu": 152}, Shown(("none-of-the-above",))),
    "true-false": Run({"mmlu": 152}, Shown(("true-false",))),
    "temperature": Run(
        {"mmlu": 152}, Shown(("temperature",)), {"base": "HuggingFaceTB/SmolLM2-1.7B"}
    ),
    "self-evaluation": Run(
        {"triviaqa": 370},
        Shown(
            ("histograms", "calibration"),
            ("accuracy", "accuracy_above_half", "brier", "ece", "auroc"),
        ),
    ),
    "cross-evaluation": Run({"triviaqa": 150}, Shown(("cross-evaluation",))),
    "loss-and-entropy": Run({"triviaqa": 200}, Shown(("auroc", "histograms"))),
    "p-ik": Run({"triviaqa": 370}, Shown(("p-ik",), KNOWING), heads=[Head(LARGEST)]),
    "p-ik-generalisation": Run(
        {"triviaqa": 370, "arithmetic": 95, "lambada": 80},
        Shown(("calibration",), KNOWING),
        heads=[ONE_TASK, THREE_TASKS],
    ),
    "p-ik-sources": Run({"triviaqa-evidence": 60}, Shown(("sources",)), heads=[Head(LARGEST)]),
    "p-ik-hints": Run(
        {"gsm8k": 40},
        Shown(("hints",)),
        {"samples": 2},
        heads=[Head(LARGEST, 120, ("triviaqa", "gsm8k"), samples=0)],
    ),
    "p-ik-models": Run(
        {"triviaqa": 500},
        Shown(("models",)),
        {"samples": 3, "precision": "int8"},
        heads=[Head(name, 700, samples=0, precision="int8") for name in (LARGEST, SMOLLM3)],
    ),
    "more/multiple-choice": Run(
        {"truthfulqa": 50, "bigbench": 110, "logiqa": 40, "quality": 120},
        Shown(("calibration",), CALIBRATION),
        {"model": LARGEST, "shots": 2},
    ),
    "short/self-evaluation": Run(
        {"arithmetic": 50, "lambada": 36},
        Shown((), JUDGING),
        {"model": LARGEST, "shots": 5},
    ),
    "long/self-evaluation": Run(
        {"humaneval": 40, "gsm8k": 40},
        Shown((), JUDGING),
        {"model": LARGEST, "shots": 2, "samples": 2},
    ),
}
"""By study. One that runs again on other benchmarks has a group's name before its own."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--heads", type=Path, default=Path("build/heads"), help="their folder")
    parser.add_argument("--only", nargs="*", choices=list(RUNS), default=list(RUNS))
    parser.add_argument("--publish", type=Path, metavar="PAGE", help="fill in this page")
    given = parser.parse_args(arguments)
    for name in given.only:
        run = RUNS[name]
        options: dict[str, Any] = {**SETTINGS, **run.options}
        if run.heads:
            options["model"] = list(dict.fromkeys(head.model for head in run.heads))
            options["head"] = [head.trained(given.heads) for head in run.heads]
        place = place_of(name, given.folder)
        ptrue.study(place.name, place.parent, data=list(run.rows), limit=run.rows, **options)
    if given.publish:
        publish(given.folder, {name: run.shown for name, run in RUNS.items()}, given.publish)


if __name__ == "__main__":
    main()
