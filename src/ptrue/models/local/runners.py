"""Deciding whether a network can take the packed path."""

from typing import Any

import torch
from transformers.cache_utils import get_layer_types_and_kwargs

from ptrue.models.local import attention
from ptrue.models.local.hardware import Limits
from ptrue.models.local.int8.layers import finely, is_rounded
from ptrue.models.local.packed_runner import PackedRunner, logits_of
from ptrue.models.local.plain_runner import PlainRunner
from ptrue.models.local.sequences import Choosing
from ptrue.models.protocol import ModelOutput

Runner = PackedRunner | PlainRunner

# Two prompts with a common start. Packed, the second follows tokens that it must not see.
_TRIAL = ([11, 12, 13, 14], [11, 12, 15, 16])


def choose_runner(network: Any, limits: Limits) -> Runner:
    """The packed runner if the architecture suits it and a trial bears that out."""
    windows = _windows(network)
    if windows is not None and _has_known_head(network):
        own_attention = network.config._attn_implementation
        exact = network.dtype == torch.float32 and not is_rounded(network)
        with finely(network):
            packs = _bears_packing(network, windows, exact)
        if packs:
            return PackedRunner(network, limits, windows)
        network.set_attn_implementation(own_attention)
    return PlainRunner(network)


def _bears_packing(network: Any, windows: list[int | None], exact: bool) -> bool:
    expected = _trial(PlainRunner(network), _TRIAL[1:])
    network.set_attn_implementation(attention.NAME)
    trial = PackedRunner(network, Limits(step_tokens=8, cache_tokens=8), windows)
    try:
        gap = float((_trial(trial, _TRIAL) - expected).abs().max())
    except attention.CannotPack:
        return False
    tolerance = 1e-2 if exact else min(1.0, 0.2 * float(expected.max() - expected.min()))
    return gap < tolerance and trial.layers_seen == list(range(len(windows)))


def _has_known_head(network: Any) -> bool:
    """Both sides start from the same states, so even in bfloat16 no rounding hides a difference."""
    tokens = torch.tensor(_TRIAL[:1], device=network.device)
    output = network(input_ids=tokens, use_cache=False, output_hidden_states=True)
    ours = logits_of(network, output.hidden_states[-1])
    return ours.shape == output.logits.shape and torch.allclose(
        ours.float(), output.logits.float(), rtol=1e-4, atol=1e-4
    )


def _windows(network: Any) -> list[int | None] | None:
    """Each layer's attention window, or None if a layer keeps more than keys and values."""
    config = network.config.get_text_config()
    kinds, layers = get_layer_types_and_kwargs(config)
    # These rotary schemes change with the longest position in the batch.
    rope = repr(getattr(config, "rope_parameters", ""))
    if (
        not network.is_backend_compatible()
        or not set(kinds) <= {"full_attention", "sliding_attention"}
        or "dynamic" in rope
        or "longrope" in rope
    ):
        return None
    return [layer.get("sliding_window") for layer in layers]


def _trial(runner: Runner, prompts: tuple[list[int], ...]) -> torch.Tensor:
    """Some log-probabilities after the last prompt."""
    sequences = [Choosing(0, prompt, choices=list(range(32))) for prompt in prompts]
    for sequence in sequences:
        runner.submit(sequence)
    while (reply := sequences[-1].reply) is None:
        runner.step()
    return torch.tensor(reply.logprobs if isinstance(reply, ModelOutput) else torch.nan)
