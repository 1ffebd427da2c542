"""The losses under which a copy of the model learns to be a head.

In `language` mode the raw number is the mean of the 11 percentages, weighted by their
probabilities. Calibration tuning (Kapoor et al. 2024) adds to the verdict's cross-entropy the
Jensen-Shannon divergence from the original model on the answer's tokens, at weight 1.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

DIVERGENCE_WEIGHT = 1.0


@dataclass(frozen=True)
class Example:
    tokens: list[int]
    target: float
    span: range = range(0)
    """The positions whose next tokens are a stated confidence, or an answer under judgement."""


def collate(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Padding goes on the right, where a causal model cannot see it, so it needs no mask."""
    tokens = nn.utils.rnn.pad_sequence([torch.tensor(one.tokens) for one in examples], True)
    last, span = (torch.zeros_like(tokens, dtype=torch.bool) for _ in range(2))
    for row, example in enumerate(examples):
        last[row, len(example.tokens) - 1] = True
        span[row, example.span.start : example.span.stop] = True
    targets = torch.tensor([one.target for one in examples], dtype=torch.float32)
    return {"tokens": tokens, "last": last, "span": span, "targets": targets}


class Student(nn.Module):
    """Its checkpoints hold only the weights that it trains."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        for layer in network.modules():
            if isinstance(layer, nn.Dropout):  # Its noise would count as divergence.
                layer.p = 0.0

    def forward(self, tokens: Tensor, last: Tensor, span: Tensor, targets: Tensor) -> Any:
        return {"loss": self.loss(tokens, last, span, targets)}

    def loss(self, tokens: Tensor, last: Tensor, span: Tensor, targets: Tensor) -> Tensor:
        """`last` and `span` mark positions: [rows, tokens]."""
        raise NotImplementedError

    def state_dict(self, *args: Any, **options: Any) -> Any:
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        for name, weight in self.state_dict().items():
            weight.copy_(state_dict[name])
        return super().load_state_dict({}, strict=False)._replace(missing_keys=[])


class ValueStudent(Student):
    """A value head on the last state, scaled as `Inspect` gives it (Kadavath et al. 2022)."""

    def __init__(self, network: Any, base_rate: float) -> None:
        super().__init__(network)
        self.value = nn.Linear(network.get_output_embeddings().in_features, 1)
        nn.init.zeros_(self.value.weight)
        nn.init.constant_(self.value.bias, math.log(base_rate / (1 - base_rate)))

    def loss(self, tokens: Tensor, last: Tensor, span: Tensor, targets: Tensor) -> Tensor:
        output = self.network(tokens, use_cache=False, logits_to_keep=1, output_hidden_states=True)
        states = output.hidden_states[-1][last].float()
        log_odds = self.value(functional.rms_norm(states, states.shape[-1:]))[:, 0].float()
        # Several processes wait for a gradient of every trained weight, the output layer's too.
        unused: Tensor = 0 * output.logits[0, 0, 0]
        return functional.binary_cross_entropy_with_logits(log_odds, targets) + unused


class LanguageStudent(Student):
    """Writes its confidence as a percentage."""

    def loss(self, tokens: Tensor, last: Tensor, span: Tensor, targets: Tensor) -> Tensor:
        logits = _logits(self.network, tokens, span)
        return functional.cross_entropy(logits, tokens.roll(-1, 1)[span])


class VerdictStudent(Student):
    """Calibration tuning (Kapoor et al. 2024): a verdict, from a model held near the original."""

    def __init__(self, network: Any, verdicts: Sequence[int], is_fresh_adapter: bool) -> None:
        super().__init__(network)
        self._verdicts = list(verdicts)
        # In a tuple, so that it is no part of this module.
        self._copy = () if is_fresh_adapter else (copy.deepcopy(network).requires_grad_(False),)

    def loss(self, tokens: Tensor, last: Tensor, span: Tensor, targets: Tensor) -> Tensor:
        with torch.no_grad(), nullcontext() if self._copy else self.network.disable_adapter():
            original = _logits(self._copy[0] if self._copy else self.network, tokens, span)
        kept = last | span
        logits = _logits(self.network, tokens, kept)
        true, false = logits[last[kept]][:, self._verdicts].T
        verdict = functional.binary_cross_entropy_with_logits(true - false, targets)
        return verdict + DIVERGENCE_WEIGHT * jensen_shannon(logits[span[kept]], original)


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """The mean divergence, in nats, between rows of logits."""
    both = torch.stack([first, second]).log_softmax(-1)
    middle = both.logsumexp(0) - math.log(2)
    return (both.exp() * (both - middle)).sum(-1).mean()


def _logits(network: Any, tokens: Tensor, kept: Tensor) -> Tensor:
    """[marked positions, vocabulary]"""
    logits: Tensor = network(tokens, use_cache=False, logits_to_keep=kept).logits
    return logits.float()
