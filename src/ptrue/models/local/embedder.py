"""A sentence embedder: the mean of an encoder's last hidden states."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from ptrue.errors import PtrueError
from ptrue.models.local.checkpoint import find_checkpoint
from ptrue.models.local.hardware import choose_device
from ptrue.models.local.loading import load_encoder
from ptrue.models.protocol import Classify, ModelOutput, Reply, Tag

_MOST_TOKENS = 256
_BATCH = 64


class LocalEmbedder:
    def __init__(
        self, name: str, *, revision: str | None = None, device: str | None = None
    ) -> None:
        self._device = choose_device(device)
        self._lock = threading.Lock()  # A fast tokenizer cannot be shared while it pads.
        identity = find_checkpoint(name, revision).identity
        self._vector = lru_cache(2048)(lambda text: self.embed([text])[0])
        try:
            self._tokenizer, self._network = load_encoder(identity, AutoModel, self._device)
        except (OSError, ValueError) as error:
            raise PtrueError(
                f"Cannot load the embedder {name}: {error} Check the connection and the files."
            ) from error

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), self._network.config.hidden_size), np.float32)
        by_length = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        with self._lock, torch.inference_mode():
            for start in range(0, len(texts), _BATCH):
                batch = by_length[start : start + _BATCH]
                vectors[batch] = self._pooled([texts[index] for index in batch]).cpu().numpy()
        return vectors

    def read(self, requests: Sequence[Classify | Tag]) -> list[Reply]:
        """The cosine of each pair. A tool's description comes again with every request."""
        pairs = (self._vector(one.prompt) @ self._vector(one.text) for one in requests)
        return [ModelOutput(number=float(cosine)) for cosine in pairs]

    def _pooled(self, texts: list[str]) -> torch.Tensor:
        inputs = self._tokenizer(
            texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
        ).to(self._device)
        states = self._network(**inputs).last_hidden_state  # [texts, tokens, width]
        total = (states * inputs["attention_mask"].unsqueeze(-1)).sum(dim=1)
        return torch.nn.functional.normalize(total, dim=-1)
