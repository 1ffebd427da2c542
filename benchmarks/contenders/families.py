"""An answer and zero-shot P(True), with each token's log-probability, by ptrue or transformers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.contenders.harness import Work, batches, compete, count_tokens, read_job
from ptrue.data.records import Message, Row
from ptrue.models.local.model import LocalModel
from ptrue.models.local.packed_runner import PackedRunner
from ptrue.models.protocol import Choose, Job
from ptrue.runs.scheduler import run_jobs
from ptrue.signals.p_true import verdict_prompt
from ptrue.signals.task import SHORT_ANSWERS

Contender = tuple[Work, Callable[[], int]]


def with_ptrue(job: Any, rows: list[Row]) -> Contender:
    model = LocalModel(job["model"], device=job["device"], precision=job["precision"])
    runner = model.runner
    if not isinstance(runner, PackedRunner):
        raise SystemExit(f"{model.name} does not take the packed path.")

    def one(index: int) -> Job[dict[str, Any]]:
        (reply,) = yield [SHORT_ANSWERS.request(rows[index])]
        (verdict,) = yield [Choose(verdict_prompt(rows[index].question, reply.text), ("A", "B"))]
        logprobs = [*reply.logprobs[: len(reply.tokens)], *verdict.logprobs]
        return {"answer": reply.text, "logprobs": logprobs}

    def work(indices: Sequence[int], size: int) -> list[dict[str, Any]]:
        records = dict(run_jobs(model, map(one, indices)))
        return [records[index] for index in indices]

    return work, lambda: runner.tokens_computed


def with_transformers(job: Any, rows: list[Row]) -> Contender:
    tokenizer: Any = AutoTokenizer.from_pretrained(
        job["model"], padding_side="left", clean_up_tokenization_spaces=False
    )
    network: Any = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
    network.to(job["device"])
    verdicts = tokenizer.convert_tokens_to_ids(["A", "B"])
    encoder = LocalModel(job["model"]).encoder  # So that both see the same date. It has no weights.

    def answer(batch: Sequence[int]) -> list[dict[str, Any]]:
        prompts = [encoder.prompt(SHORT_ANSWERS.prompt(rows[i])) for i in batch]
        inputs = tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(job["device"])
        output = network.generate(
            **inputs,
            max_new_tokens=SHORT_ANSWERS.max_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        best = torch.stack([step.log_softmax(-1).amax(-1) for step in output.logits], 1).tolist()
        records = []
        for row, tokens in enumerate(output.sequences[:, inputs.input_ids.shape[1] :].tolist()):
            end = next((i for i, t in enumerate(tokens) if t in encoder.enders), len(tokens))
            text = tokenizer.decode(tokens[:end], skip_special_tokens=True).strip()
            records.append({"answer": text, "logprobs": best[row][:end]})
        return records

    def judge(prompts: list[str]) -> Any:
        inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(job["device"])
        positions = (inputs.attention_mask.cumsum(-1) - 1).clamp(min=0)
        logits = network(**inputs, position_ids=positions, use_cache=False, logits_to_keep=1).logits
        return logits[:, -1].log_softmax(-1)[:, verdicts].tolist()

    def work(indices: Sequence[int], size: int) -> list[dict[str, Any]]:
        records = []
        for batch in batches(indices, size):
            answers = answer(batch)
            pairs = zip(batch, answers, strict=True)
            judged = judge([verdict_prompt(rows[i].question, one["answer"]) for i, one in pairs])
            for record, verdict in zip(answers, judged, strict=True):
                records.append(record | {"logprobs": record["logprobs"] + verdict})
        return records

    judge(["Warm up."])
    return work, count_tokens(network)


@torch.inference_mode()
def main() -> None:
    job = read_job()
    rows = [Row((Message("user", question),)) for question in job["questions"]]
    compete(job, *(with_ptrue if job["precision"] else with_transformers)(job, rows))


if __name__ == "__main__":
    main()
