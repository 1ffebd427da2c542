"""One sequence at a time on the model's own cache, for architectures that cannot be packed."""

from collections import deque
from typing import Any

import torch

from ptrue.errors import PtrueError
from ptrue.models.local.hardware import out_of_memory
from ptrue.models.local.sequences import Sequence, distributions, probe_layers


class PlainRunner:
    def __init__(self, network: Any) -> None:
        self.tokens_computed = 0
        self.network = network
        self._waiting: deque[Sequence] = deque()

    def has_room(self) -> bool:
        return not self._waiting

    def submit(self, sequence: Sequence) -> None:
        self._waiting.append(sequence)

    def cancel(self) -> None:
        self._waiting.clear()

    def drop(self, ticket: int) -> None:
        self._waiting = deque(s for s in self._waiting if s.ticket != ticket)

    def step(self) -> list[Sequence]:
        if not self._waiting:
            return []
        sequence = self._waiting.popleft()
        try:
            self._finish(sequence)
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            raise PtrueError(
                "Out of memory on a single prompt. Use a smaller model or shorter prompts."
            ) from error
        return [sequence]

    def _finish(self, sequence: Sequence) -> None:
        cache, cached = None, 0
        while sequence.reply is None:
            tokens = sequence.tokens[cached:]
            unread = len(sequence.tokens) - sequence.cursor
            output = self.network(
                input_ids=torch.tensor([tokens], device=self.network.device),
                cache=cache,
                use_cache=True,
                output_hidden_states=True,
                logits_to_keep=unread,
            )
            self.tokens_computed += len(tokens)
            # A model that returns no cache reads the whole sequence again for each token.
            cache = getattr(output, "cache", None)
            cached = 0 if cache is None else len(sequence.tokens)
            logprobs, entropies = distributions(output.logits[0, -unread:])
            states = probe_layers(tuple(layer[:, -unread:] for layer in output.hidden_states))
            for row in range(unread):
                if sequence.reply is None:
                    sequence.read(logprobs[row], entropies[row], states[row])
