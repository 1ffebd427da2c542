"""A transformers model that classifies pairs of texts."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from ptrue.models.local import hardware
from ptrue.models.protocol import Missing, Reading, Reply

_STEP_TOKENS = 1024  # In one forward pass, padding included.
# No text averages this many characters a token, so a longer one is refused without encoding it.
_MOST_CHARACTERS_PER_TOKEN = 64


class LocalClassifier:
    def __init__(self, name: str, revision: str, labels: Sequence[str]) -> None:
        options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        had_bars = logging.is_progress_bar_enabled()
        logging.disable_progress_bar()
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name, **options)
            network: Any = AutoModelForSequenceClassification.from_pretrained(
                name, dtype=torch.float32, use_safetensors=True, **options
            )
        finally:
            if had_bars:
                logging.enable_progress_bar()
        self._network = network.eval().to(hardware.choose_device(None))
        self._columns = [network.config.label2id[label] for label in labels]
        self._context: int = network.config.max_position_embeddings

    def classify(self, pairs: Sequence[tuple[str, str]]) -> list[Reply]:
        """A pair that is too long is missing: cut short, two answers might seem the same."""
        too_long = Missing(f"two answers pass the NLI model's limit of {self._context:,} tokens")
        replies: list[Reply] = [too_long] * len(pairs)
        encoded = {i: tokens for i, pair in enumerate(pairs) if (tokens := self._encode(*pair))}
        waiting = sorted(encoded, key=lambda i: -len(encoded[i]))
        while waiting:
            size = max(1, _STEP_TOKENS // len(encoded[waiting[0]]))
            batch, waiting = waiting[:size], waiting[size:]
            for i, logprobs in zip(batch, self._forward([encoded[i] for i in batch]), strict=True):
                replies[i] = Reading(logprobs=tuple(logprobs), usage=(len(encoded[i]), 0))
        return replies

    def _encode(self, premise: str, hypothesis: str) -> list[int] | None:
        if len(premise) + len(hypothesis) > _MOST_CHARACTERS_PER_TOKEN * self._context:
            return None
        tokens: list[int] = self._tokenizer.encode(
            premise, hypothesis, split_special_tokens=True, verbose=False
        )
        return tokens if len(tokens) <= self._context else None

    def _forward(self, batch: list[list[int]]) -> list[list[float]]:
        inputs = self._tokenizer.pad({"input_ids": batch}, return_tensors="pt", verbose=False)
        with torch.inference_mode():
            logits = self._network(**inputs.to(self._network.device), use_cache=False).logits
        logprobs: list[list[float]] = logits.log_softmax(-1)[:, self._columns].tolist()
        return logprobs
