"""A small model answers what it knows, and hands the rest to a larger one."""

import sys
from pathlib import Path

import ptrue

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
STARTER = Path(__file__).with_name("starter.csv")
QUESTIONS = (
    "What is the capital of Italy?",
    "Who composed The Magic Flute?",
    "Who founded Ryazan?",
)


def main(small: str = SMALL, large: str = LARGE) -> None:
    policy = [{"action": "escalate", "model": large}, "review"]
    profile = ptrue.calibrate(STARTER, model=small, policy=policy, risk=0.25, budget=0)
    print(f"{ptrue.report(profile)}\n")
    for result in ptrue.load(profile).ask_many(QUESTIONS):
        print(f"{result.question} {result.decision}")
        for step in result.trail:
            print(f"  {step.model}: {step.answer!r}, confidence {step.confidence}")


if __name__ == "__main__":
    main(*sys.argv[1:])
