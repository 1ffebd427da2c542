"""LM-Polygraph's PTrue at its leanest: the two calculators it needs, with attentions off."""

from collections.abc import Sequence
from typing import Any

import torch
from lm_polygraph.estimators import PTrue
from lm_polygraph.stat_calculators import GreedyProbsCalculator, PromptCalculator
from lm_polygraph.utils.model import WhiteboxModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.contenders.harness import batches, compete, count_tokens, read_job


class Unforced(WhiteboxModel):
    """LM-Polygraph forces a second token, which would change every one-token answer."""

    def generate(self, **options: Any) -> Any:
        return super().generate(**options | {"min_new_tokens": 0})


@torch.inference_mode()
def main() -> None:
    job = read_job()
    tokenizer = AutoTokenizer.from_pretrained(job["model"], padding_side="left")
    network = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
    model = Unforced(network.to(job["device"]), tokenizer, job["model"])
    answering, judging = GreedyProbsCalculator(output_attentions=False), PromptCalculator()

    def work(indices: Sequence[int], size: int) -> list[dict[str, Any]]:
        records = []
        for batch in batches(indices, size):
            chats = [job["prompts"][i] for i in batch]
            texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
            stats = {"input_texts": texts} | answering({}, texts, model, job["max_tokens"])
            PTrue()(stats | judging(stats, texts, model))
            # Its verdict has another prompt and is not normalised, so only the answers compare.
            records += [{"answer": text.strip(), "p": None} for text in stats["greedy_texts"]]
        return records

    model(**model.tokenize(["Warm up."]).to(job["device"]))
    compete(job, work, count_tokens(network))


if __name__ == "__main__":
    main()
