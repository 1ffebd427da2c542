"""Mark what a log's answers invented. Then calibrate a small model, and ask it two questions."""

import subprocess
import sys
from pathlib import Path

import ptrue

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
STARTER = Path(__file__).with_name("starter.csv")
LOG = Path(__file__).with_name("rag_log.jsonl")
QUESTIONS = ("What is the capital of Italy?", "Who was the second Doge of Genoa?")


def check_a_log() -> None:
    print(f"$ ptrue score examples/{LOG.name} -o demo.scored.jsonl\n", flush=True)
    command = [sys.executable, "-m", "ptrue", "score", str(LOG), "-o", "demo.scored.jsonl"]
    subprocess.run(command, check=True)


def calibrate_a_model() -> None:
    print(
        f"\nCalibrating {MODEL} on {STARTER.name}, whose questions are model-written.", flush=True
    )
    profile = ptrue.calibrate(
        STARTER,
        model=MODEL,
        risk=0.2,
        signals="likelihood,entropy,peak_entropy,p_ik,answer_probe,agreement,p_true",
        description="model-written general-knowledge questions",
    )
    profile.save("demo.ptrue")
    report = ptrue.report(profile)
    report.save("demo.report.html")
    print(f"\n{report}\n")

    for result in ptrue.load(profile).ask_many(QUESTIONS):
        confidence = "none" if result.confidence is None else f"{result.confidence:.2f}"
        shown = result.answer if result.decision == "accept" else f"withheld ({result.answer!r})"
        print(f"{result.question}\n  {result.decision}, confidence {confidence}: {shown}")
    print('\nSee demo.report.html, or try: .venv/bin/ptrue ask -p demo.ptrue "YOUR QUESTION"')


if __name__ == "__main__":
    check_a_log()
    calibrate_a_model()
