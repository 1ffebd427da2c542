import math
import random

import pytest
import torch
from tiny import plain_network, plain_pass, serve

import ptrue
from ptrue.data.records import Message, Row
from ptrue.models.local.model import LocalModel
from ptrue.models.protocol import Choose, Likelihood
from ptrue.signals.p_true import follow_up, verdict_prompt, worked_examples
from ptrue.signals.task import SHORT_ANSWERS

pytestmark = pytest.mark.real

CHAT, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
QUESTIONS = (
    "What is the capital of France?",
    "Who wrote Hamlet?",
    "Which planet, known for its rings, is the sixth from the Sun?",
    "2 + 2?",
    "Qui a peint « Les Nymphéas » ?",
)


def row(question):
    return Row((Message("user", question),))


@pytest.fixture(scope="module", params=[CHAT, BASE])
def model(request):
    return LocalModel(request.param, precision="float32")


@pytest.fixture(scope="module")
def network(model):
    return plain_network(model.identity.name)


def test_batched_probabilities_equal_a_plain_pass_in_any_order(model, network):
    examples = worked_examples(with_ideas=False)[:700]
    expected = {}
    for question in QUESTIONS:
        verdict = Choose(examples + verdict_prompt(question, "Paris"), ("A", "B"))
        logprobs, _ = plain_pass(network, model.encoder.prompt(verdict.prompt))
        expected[verdict] = logprobs[-1, model.encoder.first_tokens("(", ("A", "B"))].exp()
        given = Likelihood(SHORT_ANSWERS.prompt(row(question)), "William Shakespeare")
        reply = model.encoder.continuation(given.prompt, given.text)
        logprobs, _ = plain_pass(network, model.encoder.prompt(given.prompt) + reply)
        expected[given] = logprobs[-len(reply) - 1 : -1].exp()[range(len(reply)), reply]
    for size in (1, 4, 5, 10):
        model.runner.resize(model.runner.limits)  # Empties the cache.
        requests = random.Random(size).sample(list(expected), len(expected))
        for start in range(0, len(requests), size):
            batch = requests[start : start + size]
            for request, reply in zip(batch, serve(model, batch), strict=True):
                found = [math.exp(value) for value in reply.logprobs[: len(expected[request])]]
                assert found == pytest.approx(expected[request].tolist(), abs=1e-4)


def test_greedy_answers_are_those_of_transformers(model, network):
    requests = [SHORT_ANSWERS.request(row(question)) for question in QUESTIONS[:3]]
    replies = serve(model, requests)
    assert ptrue.grade(replies[0].text, "Paris")
    for request, reply in zip(requests, replies, strict=True):
        prompt = torch.tensor([model.encoder.prompt(request.prompt)])
        theirs = network.generate(
            prompt, max_new_tokens=32, do_sample=False, eos_token_id=model.encoder.enders
        )
        assert reply.text == model.encoder.decode(theirs[0, prompt.shape[1] :].tolist())


def test_an_answer_has_the_same_numbers_generated_or_given(model):
    request = SHORT_ANSWERS.request(row(QUESTIONS[0]))
    (made,) = serve(model, [request])
    (given,) = serve(model, [Likelihood(request.prompt, made.text, states=True)])
    assert (given.tokens, given.greedy) == (made.tokens, True)
    assert given.logprobs == pytest.approx(made.logprobs, abs=1e-4)
    assert (given.reply_states == made.reply_states).all()


def test_the_next_turn_verdict_continues_from_the_answers_cache(model):
    request = SHORT_ANSWERS.request(row("What is the capital of Spain?"))
    (reply,) = serve(model, [request])
    before = model.runner.tokens_computed
    serve(model, [follow_up(request.prompt, reply.text)])
    assert 0 < model.runner.tokens_computed - before <= 20


def test_a_space_at_the_join_may_stand_on_either_side(model):
    early, late = serve(model, [Likelihood("Answer: ", "Oslo"), Likelihood("Answer:", " Oslo")])
    assert (early.tokens, early.logprobs) == (late.tokens, late.logprobs)
