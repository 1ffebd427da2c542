"""ptrue beside transformers and LM-Polygraph: one model, one set of questions, float32.

Run it on an idle machine, with `make benchmark`. Loading is not timed; tokenising is.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, table, trivia
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.signals.task import SHORT_ANSWERS

POLYGRAPH_PYTHON = ".venv-polygraph/bin/python"
PARTS = ("p_true", "samples", "free", "roofline", "scale", "memory")
HEADER = (
    *("Questions", "Batch", "Questions/s", "ptrue's lead", "Tokens/question", "Peak GB"),
    *("Same answers", "Largest gap in P(True)"),
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    tokens: int
    batch_size: int
    peak_bytes: int
    records: list[dict[str, Any]]

    @property
    def rate(self) -> float:
        return len(self.records) / self.seconds

    def beside(self, ours: "Timing") -> list[object]:
        pairs = list(zip(self.records, ours.records, strict=False))
        same = [(a, b) for a, b in pairs if a["answer"] == b["answer"]]
        gaps = [abs(a["p"] - b["p"]) for a, b in same if None not in (a.get("p"), b.get("p"))]
        agreement = [f"{len(same)} of {len(pairs)}", f"{max(gaps):.0e}" if gaps else "n/a"]
        return [
            len(self.records),
            self.batch_size or "packed",
            f"{self.rate:.2f}",
            "" if self is ours else f"{ours.rate / self.rate:.1f}x",
            f"{self.tokens / len(self.records):.0f}",
            f"{self.peak_bytes / 1e9:.1f}",
            *(["", ""] if self is ours else agreement),
        ]


@dataclass(frozen=True)
class Race:
    model: str
    count: int
    device: str
    repeats: int

    def run(self, contender: str, signal: str, **settings: Any) -> Timing:
        job = asdict(self) | {"signal": signal, "batch_sizes": [0]} | settings
        rows = trivia(FIT_ROWS, job["count"])
        job["questions"] = [row.question for row in rows]
        job["prompts"] = [[turn.to_dict() for turn in SHORT_ANSWERS.prompt(row)] for row in rows]
        job["max_tokens"] = SHORT_ANSWERS.max_tokens
        print(f"Timing {contender}: {signal}, {job['count']} questions", file=sys.stderr)
        python = POLYGRAPH_PYTHON if contender == "polygraph" else sys.executable
        with tempfile.TemporaryDirectory() as folder:
            given, result = Path(folder, "job.json"), Path(folder, "result.json")
            given.write_text(json.dumps(job))
            module = f"benchmarks.contenders.with_{contender}"
            subprocess.run([python, "-m", module, given, result], check=True)
            return Timing(**json.loads(result.read_text()))

    def p_true(self) -> None:
        few = min(self.count, 16)
        timings = {
            "ptrue": (ours := self.run("ptrue", "p_true")),
            "transformers, loop": self.run("transformers", "p_true", count=few, batch_sizes=[1]),
            "transformers, batched": self.run("transformers", "p_true", batch_sizes=[4, 8, 16]),
            "LM-Polygraph": self.run("polygraph", "p_true", batch_sizes=[4, 8, 16]),
        }
        lines = [[name, *timing.beside(ours)] for name, timing in timings.items()]
        table(["Answer and zero-shot P(True)", *HEADER], lines)

        ours = timings["ptrue"] = self.run("ptrue", "p_true_turn")
        print(
            f"\nWith the verdict as the next turn, ptrue computes {ours.tokens / self.count:.0f} "
            f"tokens a question, at {ours.rate:.2f} questions/s. Its lead over the runs above:"
        )
        for name, timing in list(timings.items())[1:]:
            print(f"  {name}: {ours.rate / timing.rate:.1f}x")

    def samples(self) -> None:
        few = min(self.count, 4)
        ours = self.run("ptrue", "p_true_samples")
        ideas = [record["ideas"] for record in self.run("ptrue", "ideas", count=few).records]
        peer = self.run("transformers", "p_true_samples", count=few, batch_sizes=[few], ideas=ideas)
        lines = [["ptrue", *ours.beside(ours)], ["transformers, batched", *peer.beside(ours)]]
        table(["Answer, five samples and 20-shot P(True)", *HEADER], lines)

    def free(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            profile = f"{folder}/free.ptrue"
            command = ["calibrate", "triviaqa", "--limit", str(FIT_ROWS), "--budget", "0"]
            command += ["-m", self.model, "--precision", "float32", "-o", profile, "--json"]
            made = subprocess.check_output([sys.executable, "-m", "ptrue", *command])
            ratios = [
                self.run("ptrue", "profile", profile=profile).seconds
                / self.run("ptrue", "answer").seconds
                for _ in range(self.repeats)
            ]
        print(
            f"\nA profile of free signals (held-out AUROC {json.loads(made)['auroc']:.2f}) takes "
            f"{median(ratios):.2f} times as long as answering alone "
            f"({min(ratios):.2f} to {max(ratios):.2f} over {self.repeats} runs)."
        )

    def roofline(self) -> None:
        command = [sys.executable, "-m", "benchmarks.roofline", self.model, self.device]
        limit, per_token = map(float, subprocess.check_output(command).split())
        prefill = self.run("ptrue", "prefill")
        reached = per_token * prefill.tokens / prefill.seconds
        print(
            f"\nPrefill runs at {prefill.tokens / prefill.seconds:.0f} tokens/s: "
            f"{reached / 1e9:.0f} of at most {limit / 1e9:.0f} GFLOP/s, {reached / limit:.0%}."
        )

    def scale(self) -> None:
        small, large = (self.run("ptrue", "answer", count=self.count * k) for k in (1, 10))
        print(
            f"\nTen times the questions take {large.seconds / small.seconds:.1f} times as long, "
            f"and peak memory changes by {large.peak_bytes / small.peak_bytes - 1:+.0%}."
        )

    def memory(self) -> None:
        few = min(self.count, 32)
        timing = self.run("ptrue", "profile", model=DEFAULT_MODEL, count=few, low_memory=True)
        print(
            f"\n{DEFAULT_MODEL} in low-memory mode peaks at {timing.peak_bytes / 1e9:.2f} GB, "
            f"loading included, at {timing.rate:.2f} questions/s."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--questions", type=int, default=128)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="of the part named free")
    options = parser.parse_args()
    race = Race(options.model, options.questions, options.device, options.repeats)
    for part in options.parts:
        getattr(race, part)()
        sys.stdout.flush()


if __name__ == "__main__":
    main()
