"""Look the answer up when the model is unsure, and check that the notes back it."""

import sys
from pathlib import Path

import ptrue

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NOTES = Path(__file__).with_name("notes")
QUESTION = "From which city does the shop ship every order?"


def main(model: str = MODEL) -> None:
    policy = [{"action": "retrieve", "documents": NOTES, "passages": 1}]
    # A threshold set by hand is uncertified. `ptrue.calibrate(..., policy=policy)` certifies one.
    guard = ptrue.load(model=model, signals="agreement", threshold=0.5, policy=policy)
    result = guard.ask(QUESTION)
    for step in result.trail:
        print(f"{step.action}: {step.answer!r}, confidence {step.confidence}")
    print(f"Decision: {result.decision}")

    passage = (NOTES / "shipping.md").read_text(encoding="utf-8")
    for answer in (result.answer, "Lisbon"):
        support = guard.support(QUESTION, answer, context=passage)
        print(f"Support for {answer!r}: {support.confidence}")


if __name__ == "__main__":
    main(*sys.argv[1:])
