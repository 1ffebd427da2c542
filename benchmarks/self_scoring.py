"""Self-scoring from end to end: SFT, RL from there for each lambda, and the stages side by side.

Lambda 1 rewards the oracle's score alone, as a control. Run it again to resume.
"""

import argparse
from pathlib import Path

from benchmarks.trivia import table
from ptrue.training.scoring.comparison import compare_stages
from ptrue.training.scoring.rl import train_rl
from ptrue.training.scoring.sft import train_sft
from ptrue.training.scoring.tables import comparison_tables


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the trained models")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", default="triviaqa")
    parser.add_argument("--oracle")
    parser.add_argument("--rows", type=int, default=2000, help="questions to train on")
    parser.add_argument("--test-rows", type=int, default=1000)
    parser.add_argument("--max-tokens", type=int, help="RL waits for its longest sample")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--steps", type=int, default=120, help="of each RL run")
    parser.add_argument("--rl-rate", type=float, help="the learning rate of RL")
    parser.add_argument("--lambdas", type=float, nargs="*", default=[0.01, 0.3, 1])
    parser.add_argument("--algorithm", choices=("grpo", "rloo"), default="grpo")
    parser.add_argument("--precision")
    given = parser.parse_args(arguments)

    given.folder.mkdir(parents=True, exist_ok=True)
    shared = {"data": given.data, "oracle": given.oracle, "test_limit": given.test_rows}
    shared |= {"max_tokens": given.max_tokens, "precision": given.precision}
    sft = given.folder / "sft"
    reports = {
        sft: train_sft(
            output=sft, model=given.model, limit=given.rows, epochs=given.epochs, **shared
        )
    }
    rl = {"steps": given.steps, "algorithm": given.algorithm, "learning_rate": given.rl_rate}
    for weight in given.lambdas:
        folder = given.folder / f"rl-{weight:g}"
        reports[folder] = train_rl(
            output=folder, model=sft, lambda_=weight, limit=given.rows, **rl, **shared
        )
    for part in comparison_tables(compare_stages([given.model, *reports], **shared)):
        print(f"\n{part.title}:")
        table(part.header, [[cell.replace("|", r"\|") for cell in row] for row in part.rows])
    for folder, report in reports.items():
        for warning in report["warnings"]:
            print(f"\n{folder.name}: {warning}")


if __name__ == "__main__":
    main()
