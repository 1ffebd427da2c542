"""Three formats, passed on or translated, and the routes that pass through."""

import json

import openai
import pytest
from gateway import asking, in_thread, serving
from provider import ALL, Provider, Turn
from shop import (
    CHAT,
    DONE,
    INVENTED,
    MESSAGES,
    MODES,
    POLICY,
    QUESTION,
    REQUEST,
    RESPONSES,
    RETURNS,
    ask,
    body_for,
    events_in,
    read,
    shop,
)
from stub_server import ANSWER

import ptrue
from ptrue.server.settings import ABSTAIN_MESSAGE

PICTURE = "data:image/png;base64,AAAA"
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": PICTURE}},
    RESPONSES: {"type": "input_image", "image_url": PICTURE},
    MESSAGES: {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
    },
}


def without(value, *names):
    if isinstance(value, dict):
        return {k: without(v, *names) for k, v in value.items() if k not in names}
    return [without(one, *names) for one in value] if isinstance(value, list) else value


@pytest.fixture
def gateway(tmp_path):
    with shop(tmp_path) as running:
        yield running


@pytest.mark.parametrize("mode", ["hold", "flag"])
def test_a_request_and_its_reply_pass_as_they_were_sent(tmp_path, mode):
    with shop(tmp_path, mode=mode, guard={"model": "a-default"}) as gateway:
        provider = gateway.stub
        provider.says(POLICY, thinking="Let me look.")
        for route, stream in [(route, stream) for route in ALL for stream in (False, True)]:
            sent = body_for(route, stream=stream, temperature=0.7, unknown={"kept": [None]})
            response = gateway.http.post(f"/v1{route}", json=sent)
            assert (provider.requests[-1], provider.paths[-1]) == (sent, f"/v1{route}")
            got = list(events_in(response.text.splitlines())) if stream else response.json()
            own = ["id"] * (route == CHAT)
            assert without(got, "ptrue", *own) == without(provider.sent[-1], *own)
            verdict = read(response)[1]
            assert (verdict["decision"], verdict["id"]) == (
                "accept",
                response.headers["x-request-id"],
            )
            assert ("chatcmpl-up" in response.text, verdict["cost"]["calls"] > 1) == (False, True)
        gateway.http.post("/v1/chat/completions", json={"messages": asking("Hello")})
        assert provider.requests[-1]["model"] == "a-default"


@pytest.mark.parametrize("routes", [ALL, [CHAT]])
@pytest.mark.parametrize("mode", ["hold", "checked"])
def test_nothing_of_a_held_answer_leaves(tmp_path, mode, routes):
    with shop(tmp_path, routes, mode=mode) as gateway:
        turns = (
            Turn(INVENTED, thinking="Glasgow?"),
            Turn(calls=[("refund_order", {"order": "Glasgow"})]),
        )
        for turn, route, stream in [(t, r, s) for t in turns for r in ALL for s in (False, True)]:
            gateway.stub.script = lambda body, turn=turn: turn
            response = ask(gateway, route, REQUEST, tools=bool(turn.calls), stream=stream)
            text, verdict, _ = read(response)
            assert (text, verdict["held"], "Glasgow" in response.text) == (
                ABSTAIN_MESSAGE,
                True,
                False,
            )
            assert response.headers["x-ptrue-decision"] == "abstain"


def test_a_held_structured_answer_is_a_refusal(tmp_path):
    shape = {"type": "json_schema", "name": "n", "schema": {"type": "object"}}
    with shop(tmp_path, mode="checked") as gateway:
        gateway.stub.says(json.dumps({"a": RETURNS, "b": INVENTED}))
        reply = ask(gateway, RESPONSES, text={"format": shape}).json()
        assert reply["output"][0]["content"] == [{"type": "refusal", "refusal": ABSTAIN_MESSAGE}]
        assert (
            ask(gateway, MESSAGES, output_config={"format": shape}).json()["stop_reason"]
            == "refusal"
        )


def test_feedback_takes_the_upstreams_id(gateway):
    for route, start in (RESPONSES, "resp_up"), (MESSAGES, "msg_up"):
        reply = ask(gateway, route).json()
        assert reply["id"].startswith(start)
        for id in reply["id"], reply["ptrue"]["id"]:
            assert gateway.http.post("/v1/feedback", json={"id": id, "correct": True}).is_success
    assert gateway.review("overview").json()["feedback"]["right"] == 2


def test_a_server_without_the_route_is_asked_for_it_once(tmp_path):
    with shop(tmp_path, [CHAT]) as gateway:
        for _ in range(2):
            assert read(ask(gateway, MESSAGES, stop_sequences=["END"], top_p=0.5))[0] == POLICY
        assert gateway.stub.paths == [
            "/v1/messages",
            "/v1/chat/completions",
            "/v1/chat/completions",
        ]
        same = body_for(CHAT, max_tokens=200, stop=["END"], top_p=0.5)
        assert gateway.stub.requests[-1] == same
        refused = ask(gateway, RESPONSES, **{"previous_response_id": "resp_unknown"})
        assert read(refused)[2]["code"] == "previous_response_not_found"
        body = body_for(RESPONSES) | {"tools": [{"type": "web_search"}]}
        assert "web_search" in read(gateway.http.post("/v1/responses", json=body))[2]["message"]


def test_an_unknown_model_is_not_taken_for_a_missing_route(gateway):
    gateway.stub.says(status=404, error={"message": "The model `theirs` does not exist."})
    response = ask(gateway, RESPONSES)
    assert (response.status_code, gateway.stub.paths) == (404, ["/v1/responses"])
    assert "does not exist" in response.text


def test_a_generating_profile_answers_in_every_format(tmp_path):
    with serving(tmp_path, threshold=0.5) as gateway:
        for route, stream in [(route, stream) for route in ALL for stream in (False, True)]:
            text, verdict, _ = read(ask(gateway, route, "Why?", stream=stream))
            assert (text, verdict["decision"]) == (ANSWER, "accept")
        first = ask(gateway, RESPONSES, "Why?").json()
        ask(gateway, RESPONSES, "And then?", "Be brief.", previous_response_id=first["id"])
        said = [turn["content"] for turn in gateway.stub.requests[-2]["messages"]]
        assert said == ["Be brief.", "Why?", ANSWER, "And then?"]
        unkept = ask(gateway, RESPONSES, "Why?", store=False).json()["id"]
        assert ask(gateway, RESPONSES, previous_response_id=unkept).status_code == 400


def test_earlier_turns_are_sources_if_the_ledger_has_them(gateway):
    gateway.stub.says("Hello!")
    first = ask(gateway, RESPONSES, f"Context:\n\n{POLICY}", "").json()["id"]
    gateway.stub.says(RETURNS)
    known, unknown = (
        read(ask(gateway, RESPONSES, QUESTION, "", previous_response_id=id))[1]
        for id in (first, "resp_elsewhere")
    )
    assert (known["decision"], unknown["decision"]) == ("accept", "abstain")
    assert "no_sources" in unknown["caveats"]
    assert gateway.stub.requests[-1]["previous_response_id"] == "resp_elsewhere"


def test_a_providers_search_is_a_source_if_the_reply_shows_it(gateway):
    files = {"type": "file_search_call", "id": "fs_1", "results": [{"text": POLICY}]}
    web = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "u"}]}
    quoted = {"type": "web_search_result_location", "url": "u", "cited_text": RETURNS}
    for route, turn in (
        (RESPONSES, Turn(RETURNS, before=[files])),
        (MESSAGES, Turn(RETURNS, before=[web], citations=[quoted])),
    ):
        gateway.stub.script = lambda body, turn=turn: turn
        assert read(ask(gateway, route, QUESTION, "", stream=True))[0] == RETURNS
    gateway.stub.says(RETURNS, before=[{"type": "web_search_call", "id": "ws_1"}])
    for system in ("", POLICY):
        assert "no_sources" in read(ask(gateway, RESPONSES, QUESTION, system))[1]["caveats"]


@pytest.mark.parametrize("routes", [ALL, [CHAT]])
def test_images_pass_with_a_caveat(tmp_path, routes):
    with shop(tmp_path, routes) as gateway:
        for route, image in IMAGES.items():
            kind = "input_text" if route == RESPONSES else "text"
            text, verdict, _ = read(ask(gateway, route, [{"type": kind, "text": QUESTION}, image]))
            assert (text, "unread_input" in verdict["caveats"]) == (POLICY, True)
            sent = gateway.stub.requests[-1]
            parts = sent.get("input", sent.get("messages"))[-1]["content"]
            assert parts[1] == IMAGES[route if route in routes else CHAT]


@pytest.mark.parametrize("mode", MODES)
def test_each_choice_is_gated(tmp_path, mode):
    with shop(tmp_path, mode=mode) as gateway:
        gateway.stub.says(RETURNS, others=[INVENTED, POLICY])
        chat, body = gateway.client().chat.completions, body_for(CHAT, n=3)
        with chat.stream(**body) as stream:
            replies = stream.get_final_completion(), chat.create(**body)
        second = INVENTED if mode == "flag" else ABSTAIN_MESSAGE
        for reply in replies:
            assert [one.message.content for one in reply.choices] == [RETURNS, second, POLICY]
        verdicts = [choice.ptrue for choice in replies[1].choices]
        assert [one["decision"] for one in verdicts] == ["accept", "abstain", "accept"]
        assert ["further_choice" in one["caveats"] for one in verdicts] == [False, True, True]
        given = {"id": verdicts[2]["id"], "correct": True}
        assert gateway.http.post("/v1/feedback", json=given).is_success


@pytest.mark.parametrize("mode", MODES)
def test_content_in_parts_is_read_as_its_text(tmp_path, mode):
    with shop(tmp_path, [CHAT], mode=mode) as gateway:
        gateway.stub.says(POLICY, thinking="Is it in Glasgow?", in_parts=True)
        for route, stream in [(route, stream) for route in ALL for stream in (False, True)]:
            text, verdict, error = read(ask(gateway, route, stream=stream))
            assert (text, error, verdict["answer"]) == (POLICY, None, POLICY)


def test_a_generating_profile_streams_content_in_parts_once(tmp_path):
    with Provider() as provider:
        provider.says("True | 0.9", thinking="Let me see.", in_parts=True)
        guard = ptrue.load(model="m", base_url=provider.base_url)
        with in_thread(guard, tmp_path / "db", mode="flag") as gateway:
            for route in ALL:
                assert read(ask(gateway, route, stream=True))[::2] == ("True | 0.9", None)


def test_a_generating_profile_draws_each_choice(tmp_path):
    with serving(tmp_path, threshold=0.5) as gateway:
        reply = gateway.chat("Why?", n=2, temperature=1, seed=5).json()
        assert [one["ptrue"]["decision"] for one in reply["choices"]] == ["accept"] * 2
        assert {body.get("seed") for body in gateway.stub.requests} == {5, 6, None}
        counted = [gateway.stub.reply(body)["usage"] for body in gateway.stub.requests]
        assert reply["usage"]["total_tokens"] == sum(one["total_tokens"] for one in counted)


def test_thanks_is_not_withheld_but_a_claim_beside_it_is(tmp_path):
    with serving(tmp_path, threshold=1) as gateway:
        for answer, held in ("You're welcome! How else can I help?", False), (INVENTED, True):
            gateway.stub.override = lambda body, x=answer: (
                x if body.get("max_tokens") != 16 else None
            )
            text, verdict, _ = read(gateway.chat("thanks!"))
            assert (verdict["held"], text == answer, verdict["certified"]) == (
                held,
                not held,
                False,
            )
        gateway.stub.override = lambda body: "Sure!" if body.get("max_tokens") != 16 else None
        assert read(gateway.chat("Is it safe to drink?"))[1]["held"]


def test_other_routes_pass_through(tmp_path):
    with shop(tmp_path, api_keys=["ours"], guard={"api_key": "theirs"}) as gateway:
        client, provider = gateway.client("ours"), gateway.stub
        vectors = client.embeddings.create(
            model="e", input=[[1] * 200_000], encoding_format="float"
        )
        assert vectors.data[0].embedding == [0.25, -1.0]
        assert provider.headers[-1]["authorization"] == "Bearer theirs"
        assert [model.id for model in client.models.list()] == ["one", "two"]
        heard = client.audio.transcriptions.with_raw_response.create(model="w", file=b"\xff\x00")
        assert (heard.content[::-1], heard.headers["content-type"]) == (
            provider.requests[-1],
            "audio/mpeg",
        )
        with pytest.raises(openai.NotFoundError):
            client.moderations.create(input="Fine.")
        with pytest.raises(openai.NotFoundError, match="no such route"):
            client.responses.retrieve("resp_up1")  # It would give a held answer away.
        headers = {"x-api-key": "ours", "anthropic-version": "2023-06-01", "cookie": "ours"}
        gateway.http.post("/v1/messages", json=body_for(MESSAGES), headers=headers)
        assert provider.headers[-1].items() >= (headers | {"x-api-key": "theirs"}).items() - {
            ("cookie", "ours")
        }
        assert "ours" not in json.dumps(provider.headers)


def test_a_local_model_has_nothing_to_pass_to(tmp_path, script):
    script()
    with in_thread(ptrue.load(model="scripted"), tmp_path / "db") as gateway:
        response = gateway.http.post("/v1/embeddings", json={"input": "a"})
        assert (response.status_code, "--base-url" in response.text) == (404, True)
        assert read(ask(gateway, MESSAGES, "Question 1?", stream=True))[1]["confidence"]


@pytest.mark.parametrize("azure", [False, True])
def test_azures_form_of_url(gateway, tmp_path, azure):
    provider = gateway.stub
    guard = ptrue.load(
        "grounded", base_url=provider.url + ("/openai" if azure else "/v1"), api_key="k"
    )
    with in_thread(guard, tmp_path / "other", api_keys=["ours"]) as other:
        address = {"azure_endpoint": other.url, "azure_deployment": "shop", "api_version": "v"}
        client = openai.AzureOpenAI(**address, api_key="ours")
        assert client.chat.completions.create(**body_for(CHAT)).ptrue["decision"] == "accept"
        client.embeddings.create(model="e", input="a", encoding_format="float")
        assert client.responses.create(**body_for(RESPONSES)).output_text == POLICY
    if azure:
        routes = "deployments/shop/chat/completions", "deployments/shop/embeddings", "responses"
        assert provider.paths == [f"/openai/{route}?api-version=v" for route in routes]
        assert provider.headers[0]["api-key"] == "k"
    else:
        assert provider.paths == ["/v1/chat/completions", "/v1/embeddings", "/v1/responses"]
        assert [body["model"] for body in provider.requests] == ["shop", "shop", "theirs"]


def test_each_format_has_its_own_errors(gateway):
    for headers in ({}, {"host": "other.example"}):
        reply = gateway.http.post("/v1/messages", content=b"{", headers=headers).json()
        kind = "permission_error" if headers else "invalid_request_error"
        assert (reply["type"], reply["error"]["type"]) == ("error", kind)
    for route, wrong in (
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "text"}]}]}),
        (MESSAGES, {"tool_choice": {"name": 1}}),
        (RESPONSES, {"input": [{"type": "function_call", "call_id": "c"}]}),
        (RESPONSES, {"input": [{"type": 7}]}),
        (RESPONSES, {"background": True}),
    ):
        assert gateway.http.post(f"/v1{route}", json=body_for(route) | wrong).status_code == 400
    assert not gateway.stub.requests


def test_the_true_cause_of_an_upstreams_refusal(gateway):
    gateway.stub.says(status=429, error={"message": "Pay.", "code": "insufficient_quota"})
    response = ask(gateway, CHAT)
    assert (response.status_code, "no credit" in response.text) == (402, True)
    assert len(gateway.stub.requests) == 1


def test_a_clients_own_tool_is_judged_too(gateway):
    shell = {
        "type": "local_shell_call",
        "id": "l",
        "call_id": "c",
        "action": {"command": ["Glasgow"]},
    }
    gateway.stub.says(DONE, before=[shell])
    body = body_for(RESPONSES, system=DONE) | {"tools": [{"type": "local_shell"}]}
    assert "Glasgow" not in gateway.http.post("/v1/responses", json=body).text
