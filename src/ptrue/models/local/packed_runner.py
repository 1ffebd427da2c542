"""Continuous batching: every step packs the new tokens of many sequences in one unpadded row.

Finished sequences leave and waiting ones join. Likelihood, entropy and hidden states come from the
pass that writes the answer. The output layer runs only at positions that are read, in float32,
since bfloat16 would round a logit of 20 to an eighth. There it covers the whole vocabulary, which
entropy and a verdict's total probability both need. A sample depends on its seed and its prompt,
never on the batch.
"""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from ptrue.errors import PtrueError
from ptrue.models.local.attention import Pool, Span, Step
from ptrue.models.local.hardware import Limits, out_of_memory, release_memory
from ptrue.models.local.int8.layers import is_rounded
from ptrue.models.local.prefix_cache import Node, PrefixCache
from ptrue.models.local.sequences import Sequence, distributions, probe_layers

_LOGIT_ROWS = 128  # Rows of the output layer at once: each is as long as the vocabulary.
_GROWTH = 8  # Slots set aside for the tokens that an open sequence has yet to write.


def logits_of(network: Any, states: Tensor) -> Tensor:
    """The output layer, and what Granite, Cohere and Gemma do after it."""
    logits: Tensor = network.get_output_embeddings()(states)
    config = network.config.get_text_config()
    if divisor := getattr(config, "logits_scaling", None):
        logits = logits / divisor
    if factor := getattr(config, "logit_scale", None):
        logits = logits * factor
    cap = getattr(config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


class PackedRunner:
    def __init__(self, network: Any, limits: Limits, windows: list[int | None]) -> None:
        self.tokens_computed = 0
        self.layers_seen: list[int] = []
        self.network = network
        self._windows = windows
        self._int8 = is_rounded(network)
        self._device: torch.device = network.device
        self._waiting: deque[Sequence] = deque()
        self._paths: dict[Sequence, list[Node]] = {}
        self.resize(limits)

    def resize(self, limits: Limits) -> None:
        """Start afresh, with an empty cache. Open sequences keep their progress and queue again."""
        self._waiting.extendleft(s for s in reversed(self._paths) if s.reply is None)
        self._paths = {sequence: [] for sequence in self._paths if sequence.reply is not None}
        self.limits = limits
        self._cache = PrefixCache(limits.cache_tokens)
        self._pool = Pool(limits.cache_tokens)

    def has_room(self) -> bool:
        return len(self._waiting) < self.limits.step_tokens // 8 + 1

    def submit(self, sequence: Sequence) -> None:
        self._waiting.append(sequence)

    def cancel(self) -> None:
        if self._paths:  # An interrupted step may have left slots claimed but not computed.
            self.resize(self.limits)
        self._paths.clear()
        self._waiting.clear()

    def drop(self, ticket: int) -> None:
        self._waiting = deque(s for s in self._waiting if s.ticket != ticket)
        for sequence in [s for s in self._paths if s.ticket == ticket]:
            self._cache.release(self._paths.pop(sequence))

    def step(self) -> list[Sequence]:
        try:
            self._forward(self._schedule())
            self._read()
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            self._shrink()
        finished = [sequence for sequence in self._paths if sequence.reply is not None]
        for sequence in finished:
            self._cache.release(self._paths.pop(sequence))
        return finished

    def _schedule(self) -> list[tuple[Sequence, Span]]:
        """Advance the open sequences, then let waiting ones join until the step is full."""
        budget = self.limits.step_tokens
        spans = []
        open_ones = deque(self._paths)
        while budget and (sequence := open_ones.popleft() if open_ones else self._admit()):
            path = self._paths[sequence]
            if new := self._cache.extend(path, sequence.tokens, budget):
                spans.append((sequence, Span([node.slot for node in path], new)))
                budget -= new
        return spans

    def _admit(self) -> Sequence | None:
        if not self._waiting:
            return None
        tokens = self._waiting[0].tokens
        needed = self._cache.in_use + self._cache.unclaimed(tokens) + _GROWTH * len(self._paths)
        # A prefix that fills the cache by itself still leaves room for a batch.
        room = max(self._cache.capacity, len(tokens) + self._cache.capacity // 4)
        if self._paths and needed > room:
            return None
        sequence = self._waiting.popleft()
        self._paths[sequence] = []
        return sequence

    def _forward(self, spans: list[tuple[Sequence, Span]]) -> None:
        if not spans:
            return
        if self._cache.slots > self._pool.size:
            self._pool.size = self._cache.slots + self._cache.slots // 8
        parts = [span for _, span in spans]
        step = Step(parts, self._pool, self._windows, self._device, self._int8)
        tokens: list[int] = []
        positions: list[int] = []
        for sequence, span in spans:
            end = len(span.slots)
            tokens += sequence.tokens[end - span.new : end]
            positions += range(end - span.new, end)
        output = self.network.base_model(
            input_ids=torch.tensor([tokens], device=self._device),
            position_ids=torch.tensor([positions], device=self._device),
            use_cache=False,
            output_hidden_states=True,
            packed_step=step,
        )
        # With its states kept, a cached token can be read again without being computed again.
        self._pool.write("states", step.slots, probe_layers(output.hidden_states))
        self.tokens_computed += len(tokens)
        self.layers_seen = step.layers_seen

    def _read(self) -> None:
        """Run the output layer on the positions that a sequence is waiting for, and no others."""
        wanted = [
            (sequence, node.slot)
            for sequence, path in self._paths.items()
            for node in path[sequence.cursor :]
        ]
        for start in range(0, len(wanted), _LOGIT_ROWS):
            chunk = wanted[start : start + _LOGIT_ROWS]
            rows = {slot: row for row, slot in enumerate(dict.fromkeys(s for _, s in chunk))}
            states = self._pool["states"]
            logprobs, entropies = distributions(logits_of(self.network, states[list(rows), -1]))
            for sequence, slot in chunk:
                if sequence.reply is None:
                    sequence.read(logprobs[rows[slot]], entropies[rows[slot]], states[slot])

    def _shrink(self) -> None:
        if self.limits.step_tokens == 1:
            raise PtrueError(
                "Out of memory, even one token at a time. "
                "Use a smaller model or shorter prompts, or free some memory."
            )
        self.resize(self.limits.halved())
        release_memory(self._device)
