"""The remote back end on a real llama.cpp server, against the local one on the same weights."""

import json
import math
from dataclasses import replace
from pathlib import Path

import anthropic
import openai
import pytest
from gateway import asking as chat_of
from gateway import in_subprocess
from llama_cpp import BUILD, MODEL, find_server, llama_server

from ptrue.data.records import Message
from ptrue.models.opening import open_model
from ptrue.models.protocol import Choose, Failed, Generate
from ptrue.models.remote.model import RemoteModel
from ptrue.models.server import Server
from ptrue.signals.p_true import follow_up, verdict_prompt
from ptrue.signals.task import SHORT_ANSWERS

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not find_server(), reason="needs llama-server: run `make llama.cpp`"),
]

PAIRS = [
    ("What is the capital of France?", "Paris"),
    ("What is the capital of France?", "Lyon"),
    ("Who wrote Middlemarch?", "George Eliot"),
    ("Who wrote Middlemarch?", "Jane Austen"),
    ("What is 7 times 8?", "56"),
    ("What is 7 times 8?", "A river"),
    ("Which planet is the largest?", "Jupiter"),
    ("Which city hosts the Süddeutsche Zeitung?", "München"),
]


@pytest.fixture(scope="module")
def base_url():
    with llama_server(MODEL, BUILD / "gguf") as url:
        yield url


@pytest.fixture(scope="module")
def remote(base_url):
    return RemoteModel(MODEL, Server(base_url, concurrency=4, timeout=600))


@pytest.fixture(scope="module")
def local():
    return open_model(MODEL, device="cpu", precision="float32")


def replies(model, requests):
    for ticket, request in enumerate(requests):
        model.submit(ticket, request)
    arrived = {}
    while len(arrived) < len(requests):
        arrived.update(model.step())
    return [arrived[ticket] for ticket in range(len(requests))]


def p_true(model, requests):
    pairs = (map(math.exp, reading.logprobs) for reading in replies(model, requests))
    return [true / (true + false) for true, false in pairs]


def asking(question):
    return (*SHORT_ANSWERS.preamble, Message("user", question))


def test_the_server_is_found_to_continue_raw_text(remote):
    assert (remote.identity.verdicts, remote.identity.revision) == ("completions", MODEL)
    assert remote.operations == {Generate, Choose}


@pytest.mark.parametrize(
    "verdict",
    [
        pytest.param(lambda q, a: Choose(verdict_prompt(q, a), ("A", "B")), id="zero-shot"),
        pytest.param(lambda q, a: follow_up(asking(q), a), id="next turn"),
    ],
)
def test_p_true_matches_the_local_back_end(remote, local, verdict):
    requests = [verdict(*pair) for pair in PAIRS]
    served, expected = p_true(remote, requests), p_true(local, requests)
    print(f"largest gap: {max(abs(a - b) for a, b in zip(served, expected, strict=True)):.4f}")
    assert served == pytest.approx(expected, abs=0.02)
    assert max(expected) - min(expected) > 0.04  # No constant would pass.


def test_a_verdict_can_be_read_through_the_chat_route(remote, base_url):
    known = replace(remote.identity, verdicts="chat")
    by_chat = RemoteModel(MODEL, Server(base_url, concurrency=4, timeout=600), known)
    found = p_true(by_chat, [Choose(verdict_prompt(*pair), ("A", "B")) for pair in PAIRS[:4]])
    assert all(0 < p < 1 for p in found)
    assert len(set(found)) == 4
    assert by_chat.identity.fingerprint != remote.identity.fingerprint


def test_greedy_answers_and_their_logprobs_match(remote, local):
    requests = [Generate(asking(question), 16, states=True) for question, _ in PAIRS[:7:2]]
    for served, expected in zip(replies(remote, requests), replies(local, requests), strict=True):
        assert (served.text, served.finished) == (expected.text, expected.finished)
        assert served.logprobs == pytest.approx(expected.logprobs, abs=0.05)
        for bound, entropy in zip(served.entropies, expected.entropies, strict=True):
            assert 0 < bound < entropy + 0.05
        assert served.usage[1] == len(expected.logprobs)


def test_samples_vary_by_seed_and_repeat(remote):
    def sample(seed):
        # One at a time, since llama.cpp's rounding depends on what shares a batch.
        return replies(remote, [Generate(asking("Name a colour."), 5, 1.0, seed)])[0].text

    first = [sample(seed) for seed in range(4)]
    assert len(set(first)) > 1
    assert [sample(seed) for seed in range(4)] == first


def test_characters_of_several_tokens_keep_their_logprobs(remote):
    request = Generate((Message("user", "Repeat this: 日本語"),), 9, states=True)
    (reading,) = replies(remote, [request])
    assert not reading.text.isascii()
    assert len(reading.logprobs) == len(reading.entropies) > 0


def test_a_prompt_past_the_context_is_refused(remote):
    (reply,) = replies(remote, [Generate(asking("word " * 5000), 4)])
    assert isinstance(reply, Failed)
    assert reply.status == 400
    assert "context" in reply.reason


def test_the_gateway_speaks_each_format_in_front_of_it(base_url, tmp_path):
    """llama.cpp speaks all three itself, so the gateway must pass on what it says, with its ids."""
    facts = "The shop opens at nine. It closes at five."
    turns, sampling = chat_of("When does the shop open?"), {"model": MODEL, "temperature": 0}

    def messages(url):
        client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="unused")
        asked = {"system": facts, "messages": turns, "max_tokens": 40, "model": MODEL}
        with client.messages.stream(**asked, extra_body=sampling) as stream:
            return stream.get_final_message().id, stream.get_final_text()

    def responses(url):
        create = openai.OpenAI(base_url=url, api_key="unused").responses.create
        reply = create(instructions=facts, input=turns, max_output_tokens=40, **sampling)
        return reply.id, reply.output_text

    options = "-p", "grounded", "--base-url", base_url, "--mode", "flag"
    with in_subprocess(*options, cwd=tmp_path) as gateway:
        for send in messages, responses:
            id, text = send(gateway.base_url)
            assert "nine" in text or "9" in text
            assert text == send(base_url)[1]
            assert gateway.http.post("/v1/feedback", json={"id": id, "correct": True}).is_success


def test_calibrate_ask_and_serve_run_on_it(base_url, run):
    starter = Path(__file__).parents[1] / "examples/starter.csv"
    options = ["-m", MODEL, "--base-url", base_url, "--concurrency", 4, "--timeout", 600]
    options += ["--signals", "likelihood,weakest_token,entropy", "--limit", 80]
    status, out, err = run(
        "calibrate", starter, "-o", "p.ptrue", "--risk", 0.45, "--json", *options
    )
    assert status == 0, err
    assert json.loads(out)["auroc"] > 0.5
    calibrated = json.loads(out)

    easy, obscure = "What is the capital of Italy?", "Who was the second Doge of Genoa?"
    known, guessed = (
        json.loads(run("ask", q, "-p", "p.ptrue", "--json")[1]) for q in (easy, obscure)
    )
    assert (known["answer"], known["calibrated"]) == ("Rome", True)
    assert known["certified"] == (calibrated["threshold"] is not None)
    assert known["confidence"] > guessed["confidence"] + 0.05

    between = (known["confidence"] + guessed["confidence"]) / 2
    with in_subprocess("-p", "p.ptrue", "--threshold", between, cwd=Path.cwd()) as gateway:
        create = gateway.client().chat.completions.create
        chunks = list(create(model=MODEL, messages=chat_of(easy), stream=True))
        held = create(model=MODEL, messages=chat_of(obscure))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Rome"
    assert chunks[-1].ptrue["confidence"] == pytest.approx(known["confidence"], abs=0.02)
    assert (held.ptrue["decision"], held.ptrue["answer"]) == ("abstain", None)
