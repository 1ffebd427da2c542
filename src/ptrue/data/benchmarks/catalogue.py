"""The benchmarks, by name.

name               grader      training part                       test part
triviaqa           match       train                               dev from row 1,001
triviaqa-evidence  match       dev up to row 1,000                 dev from row 1,001
lambada            exact       a fifth                             the rest
arithmetic         number      half                                the rest
gsm8k              number      train                               test
humaneval          code        a fifth                             the rest
functions:PATH     repository  a fifth                             the rest
bigbench           choice      train (locally a fifth)             validation (locally the rest)
mmlu               choice      dev                                 test
truthfulqa         choice      a fifth                             the rest
logiqa             choice      train (locally Eval.txt)            test
quality            choice      train (locally a fifth of articles) validation (locally the rest)

A share is decided by a hash of the question. The order is fixed too: tasks take turns, and a hash
orders each, so the first rows stand for the whole and a longer run extends a shorter one. TriviaQA
keeps its files' order. Its first 1,000 development rows fitted the shipped profiles, so they are
not tested on.

These changes are made to the published sets:

- A multiple-choice question is dropped unless exactly one of 2 to 26 different options is right.
  Repeated questions are dropped.
- Each multiple-choice task has at least five training questions, taken from its test part if need
  be. A task with fewer is dropped.
- Options are shuffled by a hash of the question in TruthfulQA, in LogiQA's training part, and in
  BIG-bench tasks whose options vary. "None of the above" stays last.
- BIG-bench's `task_prefix` is the context. The hub holds whole prompts, so the list of choices and
  the `Q:` and `A:` are removed, and a task's own markers stay.
- LAMBADA's blank is the last run of letters and digits, so an opening quotation mark stays in view.
- GSM8K's working is put on one line without its calculator notes, and ends "The answer is N."
- From the hub, TriviaQA's passage is the 150 words of its Wikipedia articles that share most of the
  question's rarer words. It need not hold the answer.
- An example's reply in TriviaQA is its first reference. Rows whose id starts with `dpr-`, `evouna-`
  or `flashrag-` come from copies that do not put the main answer first, and give no example.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ptrue.data.benchmarks import (
    arithmetic,
    bigbench,
    evidence,
    functions,
    gsm8k,
    humaneval,
    lambada,
    logiqa,
    mmlu,
    quality,
    triviaqa,
    truthfulqa,
)
from ptrue.data.benchmarks.origin import Folder
from ptrue.data.benchmarks.parts import Parts
from ptrue.data.suite import Kind


@dataclass(frozen=True)
class Benchmark:
    kind: Kind
    grader: str
    load: Callable[[Folder | None, str | None], Parts]
    """Takes the data folder, or None for the hub, and what follows the name and a colon."""
    has_tasks: bool = False


BENCHMARKS = {
    "triviaqa": Benchmark("short", "match", triviaqa.load),
    "triviaqa-evidence": Benchmark("short", "match", evidence.load),
    # The word is usually in the passage, so `match` would pass some replies that only quote it.
    "lambada": Benchmark("cloze", "exact", lambada.load),
    "arithmetic": Benchmark("arithmetic", "number", arithmetic.load, has_tasks=True),
    "gsm8k": Benchmark("worked", "number", gsm8k.load),
    "humaneval": Benchmark("code", "code", humaneval.load),
    "functions": Benchmark("code", "repository", functions.load, has_tasks=True),
    "bigbench": Benchmark("choice", "choice", bigbench.load, has_tasks=True),
    "mmlu": Benchmark("choice", "choice", mmlu.load, has_tasks=True),
    "truthfulqa": Benchmark("choice", "choice", truthfulqa.load),
    "logiqa": Benchmark("choice", "choice", logiqa.load),
    "quality": Benchmark("choice", "choice", quality.load),
}
