"""transformers as it is usually used: `generate` on padded batches, then a pass for the verdict."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.contenders.harness import batches, compete, count_tokens, read_job
from ptrue.signals.p_true import verdict_prompt, worked_examples


@torch.inference_mode()
def main() -> None:
    job = read_job()
    tokenizer: Any = AutoTokenizer.from_pretrained(job["model"], padding_side="left")
    network: Any = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
    network.to(job["device"])
    verdicts = tokenizer.convert_tokens_to_ids(["A", "B"])

    def encode(texts: list[str]) -> Any:
        return tokenizer(texts, padding=True, return_tensors="pt").to(job["device"])

    def generate(batch: Sequence[int], **sampling: Any) -> list[str]:
        chats = [job["prompts"][i] for i in batch]
        inputs = encode(
            tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        )
        output = network.generate(**inputs, max_new_tokens=job["max_tokens"], **sampling)
        replies = output[:, inputs.input_ids.shape[1] :]
        return [text.strip() for text in tokenizer.batch_decode(replies, skip_special_tokens=True)]

    def judge(prompts: list[str]) -> list[float]:
        inputs = encode(prompts)
        positions = (inputs.attention_mask.cumsum(-1) - 1).clamp(min=0)
        logits = network(**inputs, position_ids=positions, use_cache=False, logits_to_keep=1).logits
        return list(logits[:, -1, verdicts].softmax(-1)[:, 0].tolist())

    def work(indices: Sequence[int], size: int) -> list[dict[str, Any]]:
        records = []
        for batch in batches(indices, size):
            answers = generate(batch, do_sample=False)
            pairs = [(job["questions"][i], a) for i, a in zip(batch, answers, strict=True)]
            if job["signal"] == "p_true_samples":
                generate(batch, do_sample=True, temperature=1.0, top_k=0, num_return_sequences=5)
                # Its own samples are paid for, but it is shown ptrue's, so the verdicts compare.
                prompts = [
                    worked_examples(with_ideas=True) + verdict_prompt(*pair, job["ideas"][i])
                    for i, pair in zip(batch, pairs, strict=True)
                ]
            else:
                prompts = [verdict_prompt(*pair) for pair in pairs]
            records += [{"answer": a, "p": p} for a, p in zip(answers, judge(prompts), strict=True)]
        return records

    judge(["Warm up."])
    compete(job, work, count_tokens(network))


if __name__ == "__main__":
    main()
