"""llama-server with Q8_0 weights and this machine's kernels, at the best of several settings.

All the answers come before all the verdicts, so that each slot keeps the examples in its cache.
Asked one question at a time, it has a slot for each of the two prompts.
"""

import json
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import httpx2
from transformers import AutoTokenizer

from benchmarks.contenders.harness import read_job
from ptrue.signals.p_true import verdict_prompt

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from llama_cpp import BUILD, llama_server

_TRIAL = 8
_EXAMPLES_TOKENS = 83


class Client:
    def __init__(self, job: Any, base_url: str, slots: int) -> None:
        self._job, self._slots, self.tokens = job, slots, 0
        self._tokenizer: Any = AutoTokenizer.from_pretrained(job["model"])
        self._http = httpx2.Client(base_url=base_url.removesuffix("/v1"), timeout=600)

    def timed(self, count: int) -> tuple[float, list[dict[str, Any]]]:
        began, indices = time.perf_counter(), range(count)
        if self._slots == 1:
            records = [self._judge(i, self._answer(i)) for i in indices]
        else:
            with ThreadPoolExecutor(self._slots) as pool:
                records = list(
                    pool.map(self._judge, indices, list(pool.map(self._answer, indices)))
                )
        return time.perf_counter() - began, records

    def warm_up(self) -> None:
        self._complete("Warm up.", 0, n_predict=2)

    def _answer(self, index: int) -> str:
        chat = self._job["prompts"][index]
        text = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return str(self._complete(text, 0, n_predict=self._job["max_tokens"])["content"].strip())

    def _judge(self, index: int, answer: str) -> dict[str, Any]:
        prompt = verdict_prompt(self._job["questions"][index], answer)
        reply = self._complete(prompt, 1, n_predict=1, n_probs=10)
        top = reply["completion_probabilities"][0]["top_logprobs"]
        chances = {one["token"]: math.exp(one["logprob"]) for one in top}
        both = chances.keys() >= {"A", "B"}
        return {
            "answer": answer,
            "p": chances["A"] / (chances["A"] + chances["B"]) if both else None,
        }

    def _complete(self, prompt: str, slot: int, **fields: Any) -> Any:
        body = {"prompt": prompt, "temperature": 0, "id_slot": slot if self._slots == 1 else -1}
        reply = self._http.post("/completion", json=body | fields).raise_for_status().json()
        self.tokens += reply["timings"]["prompt_n"] + reply["timings"]["predicted_n"] - 1
        return reply


@contextmanager
def serving(job: Any, slots: int, flash: str) -> Iterator[Client]:
    kernels = [BUILD / f"ggml/bin/libggml{name}.so.0" for name in ("-base", "-cpu", "")]
    if not all(map(Path.exists, kernels)):
        raise SystemExit("llama.cpp has no kernels for this machine. Run: make build/ggml/.ready")
    with llama_server(
        job["model"],
        BUILD / "gguf",
        threads=os.cpu_count(),
        slots=max(2, slots),
        q8={"flash-attn": flash, "ctx-size": 256 * max(2, slots)},
        env=os.environ | {"LD_PRELOAD": " ".join(map(str, kernels))},
    ) as base_url:
        client = Client(job, base_url, slots)
        client.warm_up()
        yield client


def best_settings(job: Any, sizes: Sequence[int]) -> tuple[int, str]:
    """A trial is charged for the examples that each slot computes only as a whole run would be."""

    @cache
    def trial(slots: int, flash: str) -> float:
        with serving(job, slots, flash) as client:
            seconds = client.timed(
                count := min(job["count"], max(_TRIAL, slots) if slots > 1 else 3)
            )[0]
            extra = slots * _EXAMPLES_TOKENS
            each = (client.tokens - extra) / count + extra / job["count"]
            return each * seconds / client.tokens

    flash = min(("on", "off"), key=lambda flash: trial(sizes[0], flash))
    return min(sizes, key=lambda slots: trial(slots, flash)), flash


def main() -> None:
    job = read_job()
    slots, flash = best_settings(job, job["batch_sizes"])
    with serving(job, slots, flash) as client:
        seconds, records = client.timed(job["count"])
    result = {"seconds": seconds, "tokens": client.tokens, "batch_size": slots, "records": records}
    Path(sys.argv[2]).write_text(json.dumps(result | {"peak_bytes": None}))


if __name__ == "__main__":
    main()
