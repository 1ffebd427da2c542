"""ptrue, from an empty cache and with no store: one signal, a profile, or the answers alone."""

from collections.abc import Sequence
from typing import Any

import ptrue
from benchmarks.contenders.harness import compete, read_job
from ptrue.data.records import Message, Row
from ptrue.guard.guard import engine_of
from ptrue.models.local.int8.layers import settle
from ptrue.models.protocol import Choose, Generate, Job, ModelOutput
from ptrue.runs.scheduler import run_jobs
from ptrue.signals.p_true import verdict_prompt
from ptrue.signals.task import SHORT_ANSWERS


def main() -> None:
    job = read_job()
    signal, questions = job["signal"], job["questions"]
    guard = ptrue.load(
        job.get("profile"),
        model=job["model"],
        signals=signal if signal.startswith("p_true") else None,
        device=job["device"],
        precision=job["precision"],
        low_memory=job.get("low_memory", False),
    )
    model: Any = engine_of(guard).gate.setup.model
    runner = model.runner
    settle(runner.network, 1 if job["batch_sizes"] == [1] else runner.limits.step_tokens // 2)

    def bare(index: int) -> Job[dict[str, Any]]:
        question = questions[index]
        if signal == "prefill":
            yield [Choose(verdict_prompt(question, "unknown"), ("A", "B"))]
            return {}
        prompt = SHORT_ANSWERS.prompt(Row((Message("user", question),)))
        seeds = range(SHORT_ANSWERS.samples) if signal == "ideas" else [0]
        temperature = float(signal == "ideas")
        replies = yield [Generate(prompt, job["max_tokens"], temperature, seed) for seed in seeds]
        texts = [reply.text for reply in replies if isinstance(reply, ModelOutput)]
        return {"answer": texts[0], "ideas": [" ".join(text.split()) for text in texts]}

    def work(indices: Sequence[int], size: int) -> list[dict[str, Any]]:
        if signal in ("answer", "prefill", "ideas"):
            records = dict(run_jobs(model, map(bare, indices)))
            return [records[index] for index in indices]
        asked = [questions[index] for index in indices]
        results = map(guard.ask, asked) if size == 1 else guard.ask_many(asked)
        return [{"answer": result.answer, "p": result.confidence} for result in results]

    compete(job, work, lambda: runner.tokens_computed)


if __name__ == "__main__":
    main()
