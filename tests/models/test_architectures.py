"""Whichever path an architecture takes, its numbers are those of a plain forward pass."""

import numpy as np
import pytest
import torch
from tiny import plain_network, plain_pass, save_tiny, serve

from ptrue.data.records import Message
from ptrue.models.local.hardware import Limits
from ptrue.models.local.model import LocalModel
from ptrue.models.local.packed_runner import PackedRunner
from ptrue.models.protocol import Choose, Generate, Inspect, Likelihood

pytestmark = pytest.mark.slow

ALTERNATING = ["sliding_attention", "full_attention"] * 2
CAPS = {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0}
ARCHITECTURES = {
    "llama": ("llama", True, {}),
    "llama in float32": ("llama", True, {"dtype": torch.float32}),
    "qwen2": ("qwen2", True, {}),
    "qwen3": ("qwen3", True, {"head_dim": 8}),
    "gemma3, sliding": (
        "gemma3_text",
        True,
        {"head_dim": 8, "sliding_window": 6, "layer_types": ALTERNATING},
    ),
    "mistral, sliding": ("mistral", True, {"sliding_window": 6}),
    "gpt2, base": ("gpt2", True, {"chat": False}),
    "gemma2, capped": ("gemma2", True, {"head_dim": 8, "sliding_window": 6, **CAPS}),
    "granite, scaled": ("granite", True, {"logits_scaling": 4.0, "attention_multiplier": 0.2}),
    "cohere, scaled": ("cohere", True, {}),
    "smollm3": ("smollm3", True, {}),
    "lfm2, hybrid": ("lfm2", False, {"layer_types": ["conv", "full_attention"] * 2}),
    "mamba": ("mamba", False, {"state_size": 4}),
}
PROMPTS = [
    (Message("system", "Be brief, please."), Message("user", question))
    for question in ("Why?", "Who wrote it?", "Who wrote that long book?", "Where is Oslo?")
]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_operation_matches_a_plain_pass(name, tmp_path):
    kind, packs, settings = ARCHITECTURES[name]
    folder = save_tiny(tmp_path, kind, **settings)
    model, network = LocalModel(folder, precision="float32"), plain_network(folder)
    assert isinstance(model.runner, PackedRunner) == packs
    if packs:  # So small that prompts span steps, and the cache both evicts and grows.
        model.runner.resize(Limits(step_tokens=16, cache_tokens=64))
    requests = [
        request
        for prompt in PROMPTS
        for request in (
            Generate(prompt, 6, states=True),
            Generate(prompt, 6, temperature=1, seed=3, states=True),
            Likelihood(prompt, "In Norway", states=True),
            Choose(prompt, ("A", "B")) if model.encoder.chat else Choose("Say (", ("A", "B")),
            Inspect(prompt),
        )
    ]
    for request, reply in zip(requests, serve(model, requests), strict=True):
        prompt = model.encoder.prompt(request.prompt)
        logprobs, states = plain_pass(network, prompt + list(reply.tokens))
        logprobs, states = logprobs[len(prompt) - 1 :], states[len(prompt) - 1 :]
        states = torch.nn.functional.rms_norm(states, [32])
        if isinstance(request, Choose):
            expected = logprobs[0, model.encoder.first_tokens(request.prompt, request.choices)]
            assert reply.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
            continue
        np.testing.assert_allclose(reply.prompt_states[-1], states[0], atol=5e-3)
        if isinstance(request, Inspect):
            continue
        expected = [logprobs[i, token].item() for i, token in enumerate(reply.tokens)]
        if reply.finished:
            expected.append(logprobs[-1, model.encoder.enders].logsumexp(0).item())
        entropies = -(logprobs.exp() * logprobs).sum(-1)[: len(expected)]
        assert reply.logprobs == pytest.approx(expected, abs=1e-4)
        assert reply.entropies == pytest.approx(entropies.tolist(), abs=1e-4)
        np.testing.assert_allclose(reply.reply_states[-1], states[-1], atol=5e-3)
        if isinstance(request, Generate) and request.temperature == 0:
            assert list(reply.tokens) == logprobs.argmax(-1)[:-1].tolist()
            assert reply.greedy
