"""ptrue beside transformers, LM-Polygraph and llama.cpp: one model, and one set of questions.

Run it on an idle machine, with `make benchmark`. Loading is not timed; tokenising is.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from benchmarks.machine import processor
from benchmarks.processes import run_contender
from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, table, trivia
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.signals.task import SHORT_ANSWERS

PARTS = ("p_true", "alone", "start", "samples", "free", "roofline", "scale", "memory")
HEADER = (
    *("Questions", "Batch", "Questions/s", "ptrue's lead", "Tokens/question", "Peak GB"),
    *("Same answers", "Largest gap in P(True)"),
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    tokens: int
    batch_size: int
    peak_bytes: int | None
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
            f"{self.peak_bytes / 1e9:.1f}" if self.peak_bytes else "",
            *(["", ""] if self is ours else agreement),
        ]


@dataclass(frozen=True)
class Race:
    model: str
    count: int
    device: str
    repeats: int
    precision: str
    batches: list[int]
    slots: list[int]
    transformers: bool

    def run(self, contender: str, signal: str, **settings: Any) -> Timing:
        job = asdict(self) | {"signal": signal, "batch_sizes": [0]} | settings
        rows = trivia(FIT_ROWS, job["count"])
        job["questions"] = [row.question for row in rows]
        job["prompts"] = [[turn.to_dict() for turn in SHORT_ANSWERS.prompt(row)] for row in rows]
        job["max_tokens"] = SHORT_ANSWERS.max_tokens
        print(f"Timing {contender}: {signal}, {job['count']} questions", file=sys.stderr)
        tool = contender if contender == "polygraph" else "ptrue"
        return Timing(**run_contender(tool, f"with_{contender}", job))

    def p_true(self) -> None:
        """The float32 peers take fewer questions, since no question saves them any work."""
        few = {"count": max(self.count // 4, max(self.batches)), "batch_sizes": self.batches}
        timings = {
            f"ptrue, {self.precision}": (ours := self.run("ptrue", "p_true")),
            "llama-server, Q8_0": self.run("llama_cpp", "p_true", batch_sizes=self.slots),
            "LM-Polygraph": self.run("polygraph", "p_true", **few),
        }
        if self.transformers:
            timings["transformers, batched"] = self.run("transformers", "p_true", **few)
        lines = [[name, *timing.beside(ours)] for name, timing in timings.items()]
        table(["Answer and zero-shot P(True)", *HEADER], lines)

    def alone(self) -> None:
        each = {"count": min(self.count, 12), "batch_sizes": [1]}
        ours, theirs = (self.run(name, "p_true", **each) for name in ("ptrue", "llama_cpp"))
        print(
            f"\nOne question at a time takes {1 / ours.rate:.2f} s, and {1 / theirs.rate:.2f} s in "
            f"llama-server: {theirs.rate / ours.rate:.2f} times as long."
        )

    def start(self) -> None:
        """Each whole program runs once untimed, so that its files are in memory."""
        question = trivia(FIT_ROWS, 1)[0].question
        script = "benchmarks.contenders.plain_script", DEFAULT_MODEL, question
        commands = {"ptrue ask": ["ptrue", "ask", question]}
        commands |= {f"transformers, {dtype}": [*script, dtype] for dtype in ("auto", "float32")}
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(1 + self.repeats):
            for name, words in commands.items():
                began = time.perf_counter()
                command = [sys.executable, "-u", "-m", *words]
                with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                    if not process.stdout.readline():
                        raise SystemExit(f"{name} gave no answer.")
                    seconds[name].append(time.perf_counter() - began)
                    process.communicate()
        lines = [[name, f"{median(own[1:]):.1f}"] for name, own in seconds.items()]
        table(["From the start to the answer", "Seconds"], lines)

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
            command += ["-m", self.model, "--precision", self.precision, "-o", profile, "--json"]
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
        command.append(self.precision)
        limit, per_token = map(float, subprocess.check_output(command).split())
        prefill = self.run("ptrue", "prefill")
        reached = per_token * prefill.tokens / prefill.seconds
        print(
            f"\nPrefill runs at {prefill.tokens / prefill.seconds:.0f} tokens/s: "
            f"{reached / 1e9:.0f} of at most {limit / 1e9:.0f} billion operations a second, "
            f"{reached / limit:.0%}."
        )

    def scale(self) -> None:
        small, large = (self.run("ptrue", "answer", count=self.count * k) for k in (1, 10))
        print(
            f"\nTen times the questions take {large.seconds / small.seconds:.1f} times as long, "
            f"and peak memory changes by {large.peak_bytes / small.peak_bytes - 1:+.0%}."
        )

    def memory(self) -> None:
        timing = self.run("ptrue", "profile", model=DEFAULT_MODEL)
        print(
            f"\n{DEFAULT_MODEL} peaks at {timing.peak_bytes / 1e9:.2f} GB, "
            f"loading included, at {timing.rate:.2f} questions/s."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--questions", type=int, default=128)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="of the parts start and free")
    parser.add_argument("--precision", default="int8", help="ptrue's")
    parser.add_argument("--batches", type=int, nargs="+", default=[4, 8, 16], help="to try")
    parser.add_argument("--slots", type=int, nargs="+", default=[2, 8], help="of llama-server")
    parser.add_argument("--transformers", action="store_true", help="time it too, in p_true")
    options = vars(parser.parse_args())
    parts, count = options.pop("parts"), options.pop("questions")
    race = Race(count=count, **options)
    print(processor())
    for part in parts:
        getattr(race, part)()
        sys.stdout.flush()


if __name__ == "__main__":
    main()
