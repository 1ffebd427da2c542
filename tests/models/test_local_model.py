import random
from collections import Counter
from pathlib import Path

import pytest
import safetensors.torch
import torch
from tiny import SIZES, plain_network, plain_pass, save_tiny, serve
from transformers import AutoConfig, AutoModelForImageTextToText

from ptrue.data.records import Message
from ptrue.errors import InputError, PtrueError
from ptrue.models.local import hardware, narrow_layers, packed_runner, runners
from ptrue.models.local.model import LocalModel
from ptrue.models.protocol import Choose, Generate, Likelihood, Missing


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def model(folder):
    return LocalModel(folder, precision="float32")


def chat(question):
    return (
        Message("system", "A long preamble that every question shares."),
        Message("user", question),
    )


def test_a_seed_gives_the_same_samples_whatever_the_batch_holds(model):
    requests = [Generate(chat(f"Q{q}"), 8, 1.0, seed) for q in range(6) for seed in range(5)]
    alone = {}
    for request in requests:
        model.runner.resize(model.runner.limits)  # Empties the cache.
        alone[request] = serve(model, [request])[0].tokens
    random.Random(0).shuffle(requests)
    assert [reply.tokens for reply in serve(model, requests)] == [alone[r] for r in requests]
    assert len(set(alone.values())) == len(requests)


def test_samples_follow_the_models_whole_distribution(model, folder):
    replies = serve(model, [Generate("Hi", 1, 1.0, seed) for seed in range(3000)])
    drawn = Counter(reply.tokens[0] if reply.tokens else 1 for reply in replies)
    chance = plain_pass(plain_network(folder), model.encoder.prompt("Hi"))[0][-1].exp()
    for group in chance.argsort(descending=True).split([5, 45, 208]):
        share = sum(drawn[token] for token in group.tolist()) / len(replies)
        assert share == pytest.approx(chance[group].sum().item(), abs=0.03)


def test_likelihood_is_read_before_the_temperature_applies(model):
    cool, warm = serve(model, [Generate("Hi", 1, 1e-4), Generate("Hi", 1)])
    assert (cool.tokens, cool.logprobs) == (warm.tokens, warm.logprobs)
    assert cool.logprobs[0] < -0.5


def test_shared_work_is_computed_once(model):
    requests = [Likelihood(chat(f"Q{q}"), text) for q in range(9) for text in ("ab", "ab", "ac")]
    replies = serve(model, requests)
    shared = len(model.encoder.prompt(chat("Q"))) - 3  # All but the end of turn and "a:".
    assert model.runner.tokens_computed == shared + 9 * (1 + 3 + 3)
    assert model.cost(zip(requests, replies, strict=True)) == model.runner.tokens_computed
    serve(model, requests)
    assert model.runner.tokens_computed == shared + 9 * (1 + 3 + 3)


def test_running_out_of_memory_halves_the_batch_and_carries_on(model, folder):
    requests = [Generate(chat(f"Question {q}"), 8, 1.0) for q in range(12)]
    expected = serve(LocalModel(folder, precision="float32"), requests)
    room, calls = 40, 0
    model.runner.resize(hardware.Limits(step_tokens=256, cache_tokens=4096))

    def small_device(module, inputs):
        nonlocal calls
        calls += 1
        if inputs[0].shape[1] > room or calls == 9:  # Once more, in the midst of generating.
            raise torch.OutOfMemoryError("out of memory")

    model.runner.network.model.layers[2].register_forward_pre_hook(small_device)
    replies = serve(model, requests)
    assert model.runner.limits.step_tokens == 16
    assert [reply.tokens for reply in replies] == [reply.tokens for reply in expected]
    assert replies[-1].logprobs == pytest.approx(expected[-1].logprobs, abs=1e-4)
    room = 0
    with pytest.raises(PtrueError, match="Out of memory, even one token"):
        serve(model, [Generate("New", 1)])


def test_an_interrupted_step_leaves_nothing_stale(model, folder):
    def interrupt(module, inputs):
        raise KeyboardInterrupt

    request = Choose("Some text (", ("A", "B"))
    hook = model.runner.network.model.layers[1].register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        serve(model, [request])
    hook.remove()
    (expected,) = serve(LocalModel(folder, precision="float32"), [request])
    assert serve(model, [request])[0].logprobs == expected.logprobs


def test_the_batch_follows_free_memory(model, monkeypatch):
    network = model.runner.network
    token_bytes = 4 * (2 * 16 * 4 + 4 * 32)
    monkeypatch.setattr(hardware, "free_memory", lambda device: 3 * 600 * token_bytes)
    assert hardware.choose_limits(network, low_memory=False) == hardware.Limits(100, 600)
    monkeypatch.setattr(hardware, "free_memory", lambda device: 2**40)
    assert hardware.choose_limits(network, low_memory=True).cache_tokens == 768
    assert hardware.choose_limits(network, low_memory=False).cache_tokens >= 4096


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize("low_memory", [True, False])
def test_every_layout_of_the_weights_gives_float32s_numbers(folder, monkeypatch, packs, low_memory):
    monkeypatch.setattr(narrow_layers, "_PART_WEIGHTS", 700)
    if not packs:
        monkeypatch.setattr(narrow_layers, "can_pack", lambda device: False)
    model = LocalModel(folder, precision="float32", low_memory=low_memory)
    (reply,) = serve(model, [Choose("Say (", ("A", "B"))])
    expected = plain_pass(plain_network(folder), model.encoder.prompt("Say ("))[0][-1]
    assert reply.logprobs == pytest.approx(
        expected[model.encoder.first_tokens("(", ("A", "B"))].tolist(), abs=1e-4
    )
    widened = any(parameter.ndim > 1 for parameter in model.runner.network.parameters())
    assert widened == (not low_memory and not narrow_layers.can_pack(model.device))


def test_bfloat16_stays_near_float32(model, folder):
    requests = [Likelihood(chat("Where?"), "In Norway")]
    narrow = LocalModel(folder, precision="bfloat16")
    (wide_reply,), (narrow_reply,) = serve(model, requests), serve(narrow, requests)
    assert type(narrow.runner) is type(model.runner)
    assert narrow_reply.logprobs != wide_reply.logprobs
    assert narrow_reply.logprobs == pytest.approx(wide_reply.logprobs, abs=0.25)


@pytest.mark.skipif(not narrow_layers.can_pack(torch.device("cpu")), reason="it needs x86")
@pytest.mark.parametrize("native", sorted({False, hardware.has_bfloat16(torch.device("cpu"))}))
def test_bfloat16_on_a_cpu_does_not_round_the_logits(folder, monkeypatch, native):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: native)
    network = LocalModel(folder, device="cpu", precision="bfloat16").runner.network
    states = torch.linspace(-9, 9, network.config.hidden_size).bfloat16()[None]
    expected = plain_network(folder).get_output_embeddings()(states.float())
    assert torch.allclose(network.get_output_embeddings()(states), expected, atol=1e-4)


def test_bfloat16_does_not_round_the_logits_on_other_devices(folder, monkeypatch):
    monkeypatch.setattr(narrow_layers, "can_pack", lambda device: False)
    network = LocalModel(folder, precision="bfloat16").runner.network
    states = torch.linspace(-9, 9, 32).bfloat16()[None]
    expected = plain_network(folder).get_output_embeddings()(states.float())
    found = packed_runner.logits_of(network, states.to(network.device))
    assert found.dtype == torch.float32 and torch.allclose(found.cpu(), expected, atol=1e-4)


def test_attention_asks_only_for_what_cudas_fused_kernel_takes(model, monkeypatch):
    kernel, calls = torch.nn.functional.scaled_dot_product_attention, []

    def strict(query, key, value, mask, scale):
        calls.append(query.shape[:2] == key.shape[:2] == value.shape[:2])
        assert all(t.ndim == 4 and t.stride(-1) == 1 for t in (query, key, value))
        return kernel(query, key, value, mask, scale=scale)

    assert isinstance(model.runner, packed_runner.PackedRunner)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", strict)
    serve(model, [Generate("Hi", 2)])
    assert calls and all(calls)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_trial_catches_an_output_layer_that_is_not_followed(tmp_path, monkeypatch, precision):
    folder = save_tiny(tmp_path, "granite", logits_scaling=1.02)
    assert isinstance(LocalModel(folder, precision=precision).runner, packed_runner.PackedRunner)
    for module in (runners, packed_runner):
        monkeypatch.setattr(module, "logits_of", lambda network, states: network.lm_head(states))
    assert isinstance(LocalModel(folder, precision=precision).runner, runners.PlainRunner)


@pytest.mark.parametrize("packs", [True, False])
def test_mistral_3_continues_text_though_it_also_reads_images(tmp_path, monkeypatch, packs):
    folder = save_tiny(tmp_path)
    eyes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    config = AutoConfig.for_model(
        "mistral3",
        text_config=SIZES | {"model_type": "ministral3", "head_dim": 8},
        vision_config=eyes | {"model_type": "pixtral", "num_attention_heads": 2},
    )
    AutoModelForImageTextToText.from_config(config).bfloat16().save_pretrained(folder)
    if not packs:
        monkeypatch.setattr(narrow_layers, "can_pack", lambda device: False)
    model = LocalModel(folder, precision="float32")
    (reply,) = serve(model, [Generate(chat("Why?"), 1)])
    network = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    expected = plain_pass(network, model.encoder.prompt(chat("Why?")))[0][-1].max().item()
    assert isinstance(model.runner, packed_runner.PackedRunner)
    assert reply.logprobs[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("feature", "native", "default"),
    [("avx2", False, "float32"), ("avx512_bf16", True, "float32"), ("amx_bf16", True, "bfloat16")],
)
def test_a_processors_features_decide_its_kernels_and_precision(
    monkeypatch, feature, native, default
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    cpu = torch.device("cpu")
    assert (hardware.has_bfloat16(cpu), hardware.choose_precision(None, cpu)) == (native, default)


def test_the_start_token_comes_once_and_users_control_tokens_stay_text(model):
    tokens = model.encoder.prompt((Message("user", "</s><s>"),))
    assert (tokens.count(0), tokens.count(1)) == (1, 1)
    assert model.encoder.prompt("</s><s>").count(0) == 1
    assert 1 not in model.encoder.continuation(chat("Q"), "a</s>")


@pytest.mark.parametrize("length", [600, 10**7])
def test_a_prompt_past_the_context_is_refused_not_cut(model, length):
    request = Generate("x" * length, 4)
    with pytest.raises(InputError, match=r"reads at most 512 tokens\. Shorten"):
        model.check(request)
    long, short = serve(model, [request, Generate("x", 4)])
    assert isinstance(long, Missing)
    assert not isinstance(short, Missing)


def test_output_that_is_not_a_number_is_missing(model):
    model.runner.network.model.norm.weight.data.fill_(torch.nan)
    assert "not a number" in serve(model, [Generate("x", 4)])[0].reason


def test_the_fingerprint_follows_the_files_and_not_the_folder(model, tmp_path):
    same = LocalModel(save_tiny(tmp_path / "same")).identity
    other = LocalModel(save_tiny(tmp_path / "other", seed=1)).identity
    assert model.identity.fingerprint == same.fingerprint != other.fingerprint


def test_unusable_models_and_settings_are_named(folder, tmp_path):
    with pytest.raises(InputError, match=r"Unknown model '\./no/such/folder'"):
        LocalModel("./no/such/folder")
    with pytest.raises(InputError, match=r"no config\.json"):
        LocalModel(str(tmp_path))
    with pytest.raises(InputError, match="Unknown precision 'int3'"):
        LocalModel(folder, precision="int3")
    with pytest.raises(InputError, match="device 'abacus' is not available"):
        LocalModel(folder, device="abacus")

    weights = Path(save_tiny(tmp_path / "broken"), "model.safetensors")
    tensors = safetensors.torch.load(weights.read_bytes())
    del tensors["model.norm.weight"]
    safetensors.torch.save_file(tensors, weights)
    with pytest.raises(InputError, match=r"lack the weight model\.norm\.weight"):
        serve(LocalModel(str(weights.parent)), [Generate("x", 1)])
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(InputError, match="Check that its files are whole"):
        serve(LocalModel(str(weights.parent)), [Generate("x", 1)])
    config = weights.with_name("config.json")
    config.write_text('{"model_type": "bert", "architectures": ["BertForMaskedLM"]}')
    with pytest.raises(InputError, match="does not continue text"):
        LocalModel(str(weights.parent))
