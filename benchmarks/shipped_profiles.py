"""Makes the shipped profiles of language models, with their heads. Run it again to resume."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ptrue
from benchmarks.trivia import FIT_ROWS, records, trivia
from ptrue.calibration.sampling import Sample
from ptrue.data.split import Split
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.profiles.profile import DEFAULT, SHIPPED


@dataclass(frozen=True)
class Recipe:
    model: str
    path: Path
    training: Mapping[str, int]
    """Questions for the heads, by benchmark."""
    fit: int
    tested: int
    certify: int

    def make(self, folder: Path) -> None:
        options: dict[str, Any] = {"model": self.model, "precision": "int8"}
        heads = {kind: folder / f"{self.path.stem}-{kind}" for kind in ("true", "ik")}
        data = {"limit": self.training, "test": "triviaqa", "test_limit": self.tested}
        for kind, place in heads.items():
            found = ptrue.train_head(kind, list(self.training), place, samples=0, **data, **options)
            print(kind, {key: found[key] for key in ("auroc", "ece", "brier", "intervals")})
        rows = records([*trivia(0, self.fit), *trivia(2 * FIT_ROWS, self.certify)])
        # The design saw the first rows, so they may fit but not certify.
        split = Split(list(range(self.fit)), list(range(self.fit, len(rows))))
        with patch.object(Sample, "split", return_value=split):
            profile = ptrue.calibrate(
                rows,
                head=heads.values(),
                risk=0.2,
                budget=0,
                grader="match",
                description="short-answer English trivia questions from TriviaQA",
                **options,
            )
        profile.save(self.path)
        print(ptrue.report(profile))


RECIPES = {
    "default": Recipe(
        DEFAULT_MODEL, DEFAULT, {"triviaqa": 7274, "arithmetic": 600}, 1000, 1000, 1000
    ),
    "smollm3": Recipe(
        "HuggingFaceTB/SmolLM3-3B", SHIPPED["smollm3"], {"triviaqa": 700}, 100, 250, 400
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--heads", type=Path, default=Path("build/heads"), help="their folder")
    options = parser.parse_args()
    options.heads.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        RECIPES[name].make(options.heads)


if __name__ == "__main__":
    main()
