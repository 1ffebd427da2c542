"""int8: near float32, and the same numbers in any batch, on any kernel and from any cache."""

import numpy as np
import pytest
import torch
from tiny import save_tiny, serve

import ptrue
from ptrue.data.records import Message
from ptrue.errors import InputError
from ptrue.models import opening
from ptrue.models.local import hardware
from ptrue.models.local.int8 import kernels, layers, rounding
from ptrue.models.local.model import LocalModel
from ptrue.models.local.packed_runner import PackedRunner
from ptrue.models.protocol import Choose, Generate, Likelihood
from ptrue.research.training.network import plan_training

WIDER = {"hidden_size": 64, "intermediate_size": 96, "initializer_range": 0.1}
PROMPTS = [(Message("system", "Be brief."), Message("user", "Why" + "?" * n)) for n in range(12)]
GIVEN = [Likelihood(prompt, "In Norway", states=True) for prompt in PROMPTS]
x86 = pytest.mark.skipif(not kernels.measured(), reason="needs integer kernels")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("llama"), **WIDER)


def numbers(folder, precision="int8", **options):
    model = LocalModel(folder, precision=precision, device="cpu", **options)
    return np.array([reply.logprobs for reply in serve(model, GIVEN[:3])])


def kernels_of(model):
    rounded = (one for one in model.runner.network.modules() if isinstance(one, layers.Int8Linear))
    return {type(one.product.kernel) for one in rounded}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"dtype": torch.float32}),
        ("qwen2", {}),
        ("gpt2", {"chat": False}),
        ("gemma2", {"head_dim": 16}),
        ("granite", {"logits_scaling": 4.0}),
        ("mamba", {"state_size": 4, "time_step_rank": 16}),
    ],
)
def test_it_is_near_float32(tmp_path, kind, settings):
    folder = save_tiny(tmp_path, kind, **WIDER | settings)
    assert 1e-5 < np.abs(numbers(folder) - numbers(folder, "float32")).max() < 0.15
    assert isinstance(LocalModel(folder, precision="int8").runner, PackedRunner) == (
        kind != "mamba"
    )


def test_one_huge_channel_does_not_drown_the_rest():
    torch.manual_seed(0)
    inputs, matrix = torch.randn(8, 256), torch.randn(64, 256)
    inputs[:, 7], matrix[:, 7] = 100, 0
    rows, steps = rounding.round_activations(rounding.turn(inputs))
    error = kernels.Widening(rounding.round_weights([matrix]))(rows) * steps - inputs @ matrix.T
    assert error.norm() < 0.1 * (inputs @ matrix.T).norm()  # Unturned, it is 0.23.


def test_the_batch_changes_no_state(folder):
    requests = [*GIVEN, *(Generate(prompt, 12, states=True) for prompt in PROMPTS)]
    model = LocalModel(folder, precision="int8")
    together = serve(model, requests)
    for request, expected in zip(requests, together, strict=True):
        model.runner.resize(hardware.Limits(step_tokens=7, cache_tokens=64))
        (alone,) = serve(model, [request])
        assert alone.logprobs == pytest.approx(expected.logprobs, abs=1e-5)
        assert np.array_equal(alone.reply_states, expected.reply_states)


@x86
def test_every_kernel_gives_the_same_numbers(folder, monkeypatch):
    expected = numbers(folder)
    for costs in [(cost,) for cost in kernels.measured()] + [()]:
        monkeypatch.setattr(kernels, "measured", lambda costs=costs: costs)
        assert np.array_equal(numbers(folder), expected)
    assert np.array_equal(numbers(folder, low_memory=True), expected)


@x86
def test_a_layer_moves_once_that_has_paid_for_itself(folder, monkeypatch):
    costs = kernels.Cost(kernels.Fbgemm, 50, 1, 0), kernels.Cost(kernels.OneDnn, 1, 2, 0)
    monkeypatch.setattr(kernels, "measured", lambda: costs)
    model = LocalModel(folder, precision="int8", device="cpu")
    (first,) = serve(model, GIVEN[:1])
    assert kernels_of(model) == {kernels.OneDnn}
    serve(model, [Generate(PROMPTS[0], 100)])
    assert kernels_of(model) == {kernels.Fbgemm}
    model.runner.resize(model.runner.limits)
    assert serve(model, GIVEN[:1])[0].logprobs == first.logprobs


@x86
def test_a_layer_moves_back_when_batches_follow_single_questions(folder, monkeypatch):
    costs = kernels.Cost(kernels.Fbgemm, 5, 0, 1), kernels.Cost(kernels.OneDnn, 1, 2, 0)
    monkeypatch.setattr(kernels, "measured", lambda: costs)
    model = LocalModel(folder, precision="int8", device="cpu")
    serve(model, [Generate(PROMPTS[0], 100)])
    assert kernels_of(model) == {kernels.Fbgemm}
    serve(model, [Generate(PROMPTS[1], 20, 1.0, seed) for seed in range(40)])
    assert kernels.OneDnn in kernels_of(model)


@x86
@pytest.mark.parametrize("fault", ["overflows", "absent"])
def test_a_kernel_that_is_not_exact_here_is_left_out(monkeypatch, fault):
    def faulty(kernel, rows):
        if fault == "absent":
            raise RuntimeError("unknown architecture")
        pairs = (rows + 128)[:, None] * kernel.weights().whole[:8]
        products = kernels.Widening(kernel.weights())(rows)
        quarters = pairs.unflatten(2, (-1, 2, 2)).sum(3)  # It pairs every other weight.
        products[:, :8] += (quarters.clamp(-(2**15), 2**15 - 1) - quarters).sum((2, 3))
        return products

    monkeypatch.setattr(kernels.OneDnn, "__call__", faulty)
    found = {cost.kernel for cost in kernels.measured.__wrapped__()}
    assert found - {kernels.Unpacked} == {kernels.Fbgemm}


def test_a_second_start_rounds_nothing_and_a_damaged_file_is_made_again(
    folder, private_store, monkeypatch
):
    expected, rounded = numbers(folder), []
    monkeypatch.setattr(
        layers, "round_weights", lambda one: rounded.append(1) or rounding.round_weights(one)
    )
    assert np.array_equal(numbers(folder), expected) and not rounded
    files = sorted(private_store.glob("int8/*/*down_proj.safetensors"))
    before = [path.read_bytes() for path in files]
    flipped = before[0][:-100] + bytes([before[0][-100] ^ 1]) + before[0][-99:]
    for path, content in zip(files, (flipped, before[1][:-9], b"", before[0]), strict=True):
        path.write_bytes(content)
    assert np.array_equal(numbers(folder), expected) and len(rounded) == 4
    assert np.array_equal(numbers(folder), expected) and len(rounded) == 4


def test_a_cache_that_cannot_be_written_only_costs_time(folder, tmp_path, monkeypatch):
    expected = numbers(folder)
    (tmp_path / "file").touch()
    monkeypatch.setenv("PTRUE_CACHE_DIR", str(tmp_path / "file"))
    assert np.array_equal(numbers(folder), expected)


def test_a_weight_that_is_not_a_number_is_never_data(tmp_path):
    model = LocalModel(save_tiny(tmp_path, **WIDER), precision="int8")
    model.runner.network.model.layers[1].input_layernorm.weight.data[3] = torch.nan
    assert "not a number" in serve(model, [Choose("Say (", ("A", "B"))])[0].reason


@x86
def test_it_is_the_default_only_where_it_is_quicker_and_was_measured(monkeypatch):
    monkeypatch.setattr(hardware, "prefers_bfloat16", lambda device: False)
    assert opening.precision_for_new_profile(opening.DEFAULT_MODEL, "cpu") == "int8"
    assert opening.precision_for_new_profile("org/other", "cpu") is None
    monkeypatch.setattr(kernels, "measured", tuple)
    assert opening.precision_for_new_profile(opening.DEFAULT_MODEL, "cpu") is None


def test_nothing_is_trained_in_it(folder):
    with pytest.raises(InputError, match="cannot be trained in int8"):
        plan_training(folder, precision="int8")


def test_an_observers_profile_keeps_to_the_precision_that_it_was_certified_in(tmp_path):
    said = "The parcel weighs {} grams."
    rows = [{"question": f"{n}?", "answer": said.format(n), "correct": True} for n in range(60)]
    rows = [row | {"context": row["answer"]} for row in rows]
    for then, other in ("int8", "float32"), (None, "int8"):
        path = tmp_path / f"{then}.ptrue"
        ptrue.certify(rows, "grounded", risk=0.2, precision=then, progress=False).save(path)
        for precision, caveats in (None, []), (other, ["precision_changed"]):
            guard = ptrue.load(path, precision=precision)
            assert guard.score("7?", said.format(7), context=said.format(7)).caveats == caveats


@pytest.mark.real
def test_the_real_observer_marks_the_same_sentence():
    context = "Every frame has a two-year warranty. Refunds take five working days."
    answer = "Refunds take five working days. Every frame has a five-year warranty."
    wide, narrow = (
        ptrue.load("grounded", precision=precision).score("And?", answer, context=context)
        for precision in ("float32", "int8")
    )
    assert 0 < abs(wide.confidence - narrow.confidence) < 0.05
    assert [(one.start, one.end) for one in narrow.spans] == [
        (one.start, one.end) for one in wide.spans
    ]


@pytest.mark.real
def test_a_real_model_is_near_float32_in_any_batch():
    questions = [f"What is the capital of {land}?" for land in ("France", "Peru", "Italy", "Japan")]
    options = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "signals": "p_true"}
    wide = ptrue.load(**options, precision="float32").ask_many(questions)
    guard = ptrue.load(**options, precision="int8")
    narrow = guard.ask_many(questions)
    assert [one.answer for one in narrow] == [one.answer for one in wide]
    assert [one.confidence for one in narrow] == pytest.approx(
        [one.confidence for one in wide], abs=0.1
    )
    alone = ptrue.load(**options, precision="int8").ask(questions[-1])
    assert alone.confidence == pytest.approx(narrow[-1].confidence, abs=1e-5)


@pytest.mark.real
@pytest.mark.parametrize("size", ["135M", pytest.param("1.7B", marks=pytest.mark.large)])
def test_rounding_does_not_fail_a_real_model_in_the_trial_of_packing(size):
    model = LocalModel(f"HuggingFaceTB/SmolLM2-{size}-Instruct", precision="int8")
    assert isinstance(model.runner, PackedRunner)
