"""What clients get: through real sockets, the real guard and the real ledger, from a stub."""

import asyncio
import json

import jsonschema
import openai
import pydantic
import pytest
from gateway import REVIEW_KEY, asking, bearer, serving
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from stub_server import ANSWER, Fault, completion, position, text_of

from ptrue.server.apis.completions import HELD_MESSAGE
from ptrue.server.settings import ABSTAIN_MESSAGE

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
WHY = asking("Why?")


class Place(pydantic.BaseModel):
    city: str
    people: int


def call(id, **arguments):
    function = {"name": "weather", "arguments": json.dumps(arguments)}
    return {"id": id, "type": "function", "function": function}


def answering(stub, reply):
    """Give this reply to a request for an answer, and leave the judge alone."""
    stub.override = lambda body: None if judging(body) else reply


def judging(body):
    return "True" in text_of(body) or "(A) " in text_of(body)


def chunks(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    *events, done, end = response.text.split("\n\n")
    assert (done, end) == ("data: [DONE]", "")
    return [ChatCompletionChunk.model_validate_json(e.removeprefix("data: ")) for e in events]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("accepting"), threshold=0.5) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared):
    shared.stub.override = lambda body: None
    shared.stub.requests.clear()
    return shared


def test_an_accepted_answer_comes_with_its_confidence(gateway):
    raw = gateway.client().chat.completions.with_raw_response.create(model="other", messages=WHY)
    reply = ChatCompletion.model_validate_json(raw.text)
    assert reply.choices[0].message.content == ANSWER
    assert reply.ptrue["confidence"] == pytest.approx(0.98, abs=0.005)
    assert (reply.ptrue["decision"], reply.ptrue["held"]) == ("accept", False)
    assert reply.id == reply.ptrue["id"] == raw.headers["x-request-id"] != "chatcmpl-stub"
    assert float(raw.headers["x-ptrue-confidence"]) == reply.ptrue["confidence"]
    assert raw.headers["x-ptrue-decision"] == "accept"
    assert {body["model"] for body in gateway.stub.requests} == {"stub-1"}
    counted = [gateway.stub.reply(body)["usage"] for body in gateway.stub.requests]
    assert len(counted) == 2
    assert reply.usage.total_tokens == sum(usage["total_tokens"] for usage in counted)


def test_unknown_fields_and_history_pass_in_both_directions(gateway):
    answering(gateway.stub, completion("Lima", audio_note="kept") | {"region": "north"})
    turns = [{"role": "system", "content": "Be brief."}, *WHY]
    turns += [{"role": "assistant", "content": "Because."}, *asking("Where?")]
    reply = gateway.chat("", messages=turns, top_k=7, temperature=0.5, n=1, ptrue={}).json()
    sent = gateway.stub.requests[0]
    assert (sent["messages"], sent["top_k"], sent["temperature"]) == (turns, 7, 0.5)
    assert not {"ptrue", "n", "stream_options"} & sent.keys()
    assert (reply["region"], reply["choices"][0]["message"]["audio_note"]) == ("north", "kept")


def test_only_the_judged_choice_and_the_logprobs_asked_for_are_released(gateway):
    reply = completion("Lima", [position("Lima", {"Lima": 0.8, "Quito": 0.1})])
    reply["choices"] += completion("unjudged")["choices"]
    answering(gateway.stub, reply)
    (choice,) = gateway.chat("Where?").json()["choices"]
    assert choice["logprobs"] is None
    (choice,) = gateway.chat("Where?", logprobs=True, top_logprobs=2).json()["choices"]
    top = choice["logprobs"]["content"][0]["top_logprobs"]
    assert [entry["token"] for entry in top] == ["Lima", "Quito"]


def test_odd_values_from_upstream_still_give_strict_json(gateway):
    answering(gateway.stub, completion("Lima") | {"score": float("nan"), "note": "cut \ud83d"})
    reply = json.loads(gateway.chat("Where?").content, parse_constant=pytest.fail)
    assert (reply["score"], reply["note"]) == (None, "cut ?")


def test_context_reaches_the_model(gateway):
    passages = ["Ships sail.", "It is item 4."]
    reply = gateway.chat("Question 4?", ptrue={"context": passages}).json()
    assert "Ships sail.\n\nIt is item 4." in text_of(gateway.stub.requests[0])
    assert reply["ptrue"]["question"] == "Question 4?"


def test_a_stream_is_valid_and_keeps_thinking_apart(gateway):
    answering(gateway.stub, completion("<think>Peru, so</think>Lima"))
    response = gateway.chat("Where?", stream=True, stream_options={"include_usage": True})
    *body, finish, usage = chunks(response)
    deltas = [chunk.choices[0].delta.to_dict() for chunk in body]
    assert deltas == [{"role": "assistant"}, {"reasoning_content": "Peru, so"}, {"content": "Lima"}]
    assert (finish.choices[0].finish_reason, usage.choices) == ("stop", [])
    assert usage.usage.total_tokens > 12
    assert body[0].ptrue == finish.ptrue == usage.ptrue
    assert response.headers["x-ptrue-decision"] == usage.ptrue["decision"] == "accept"
    assert not gateway.stub.requests[0].get("stream")
    assert all(c.choices and not c.usage for c in chunks(gateway.chat("Where?", stream=True)))


def test_the_async_client_streams(gateway):
    async def ask():
        async with gateway.client(kind=openai.AsyncOpenAI) as client:
            whole = await client.chat.completions.create(model="m", messages=WHY)
            stream = await client.chat.completions.create(model="m", messages=WHY, stream=True)
            return whole, [chunk async for chunk in stream]

    whole, parts = asyncio.run(ask())
    text = "".join(part.choices[0].delta.content or "" for part in parts)
    assert text == whole.choices[0].message.content == ANSWER
    assert parts[-1].ptrue["confidence"] == whole.ptrue["confidence"]


def test_tool_calls_make_a_round_trip_through_the_stream_helper(gateway):
    calls = [call("a", city="Oslo"), call("b", city="Lima")]
    answering(gateway.stub, completion(None, finish="tool_calls", tool_calls=calls))
    completions = gateway.client().chat.completions
    with completions.stream(model="m", messages=WHY, tools=[WEATHER]) as stream:
        reply = stream.get_final_completion()
    message = reply.choices[0].message
    assert (reply.ptrue["decision"], reply.choices[0].finish_reason) == ("accept", "tool_calls")
    assert [(c.id, c.function.arguments) for c in message.tool_calls] == [
        (c["id"], c["function"]["arguments"]) for c in calls
    ]

    answering(gateway.stub, "Cold and mild")
    gateway.stub.requests.clear()
    results = [{"role": "tool", "tool_call_id": id, "content": f"{id} degrees"} for id in "ab"]
    reply = completions.create(model="m", messages=[*WHY, message, *results], tools=[WEATHER])
    assert reply.choices[0].message.content == "Cold and mild"
    *_, asked, first, second = gateway.stub.requests[0]["messages"]
    assert ([c["id"] for c in asked["tool_calls"]], [first, second]) == (["a", "b"], results)


def test_a_call_that_breaks_its_schema_is_held(gateway):
    calls = [call("a", city="Oslo"), call("b", city=["SECRET"])]
    answering(gateway.stub, completion(None, finish="tool_calls", tool_calls=calls))
    response = gateway.chat("Weather?", tools=[WEATHER])
    assert response.json()["ptrue"]["held"]
    assert "SECRET" not in response.text and "Oslo" not in response.text


def test_parsed_output_has_a_confidence_for_each_field(gateway):
    reply = gateway.client().chat.completions.parse(
        model="m", messages=WHY, response_format=Place, extra_body={"ptrue": {"fields": True}}
    )
    assert reply.choices[0].message.parsed == Place(city="example", people=1)
    assert len(reply.ptrue["fields"]) == 2
    assert all(0.9 < confidence < 1 for confidence in reply.ptrue["fields"].values())


def test_langchain(gateway):
    chat = ChatOpenAI(
        model="m", base_url=gateway.base_url, api_key="unused", include_response_headers=True
    )
    reply = chat.invoke("Why?")
    assert reply.content == "".join(part.content for part in chat.stream("Why?")) == ANSWER
    assert reply.response_metadata["headers"]["x-ptrue-decision"] == "accept"

    agent = chat.bind_tools([WEATHER])
    asked = agent.invoke("Weather?")
    first, *rest = agent.stream("Weather?")
    assert asked.tool_calls == sum(rest, first).tool_calls
    assert asked.tool_calls[0]["args"] == {"city": "example"}
    result = ToolMessage("Cold", tool_call_id=asked.tool_calls[0]["id"])
    assert agent.invoke([("user", "Weather?"), asked, result]).content == ANSWER


@pytest.mark.parametrize(
    ("ending", "notice"), [("abstain", ABSTAIN_MESSAGE), ("review", HELD_MESSAGE)]
)
def test_nothing_of_a_held_answer_leaves(tmp_path, ending, notice):
    secret = {"reasoning": "SECRET thought", "annotations": ["SECRET note"]}
    text = completion('{"SECRET": 1}', [position("SECRET", {"SECRET": 0.9})], **secret)
    calls = completion("SECRET", tool_calls=[call("SECRET", city="SECRET")], **secret)
    extras = {"logprobs": True, "tools": [WEATHER], "ptrue": {"fields": True}}
    with serving(tmp_path, threshold=1, policy=[ending]) as gateway:
        for reply in (text, calls):
            answering(gateway.stub, reply | {"citations": ["SECRET"]})
            whole, stream = (gateway.chat("Why?", stream=on, **extras) for on in (False, True))
            assert "SECRET" not in f"{whole.text} {whole.headers} {stream.text} {stream.headers}"
            assert whole.json()["choices"][0]["message"]["content"] == notice
            assert "".join(c.choices[0].delta.content or "" for c in chunks(stream)) == notice
            assert whole.headers["x-ptrue-decision"] == ending
        answering(gateway.stub, None)
        completions = gateway.client().chat.completions
        asked = {"model": "m", "messages": WHY, "response_format": Place}
        with completions.stream(**asked) as stream:
            replies = completions.parse(**asked), stream.get_final_completion()
        assert [reply.choices[0].message.refusal for reply in replies] == [notice, notice]


def test_a_held_answer_is_collected_once_a_person_passes_it(tmp_path):
    with serving(tmp_path, threshold=1, policy=["review"]) as gateway:
        id = gateway.chat("Why?").json()["id"]
        waiting = {"id": id, "status": "waiting", "correct": None, "answer": None}
        assert gateway.http.get(f"/v1/reviews/{id}").json() == waiting
        assert gateway.metric("ptrue_review_backlog") == 1
        gateway.review("label", {"id": id, "correct": True}).raise_for_status()
        assert gateway.http.get(f"/v1/reviews/{id}").json()["answer"] == ANSWER
        assert gateway.http.get("/v1/reviews/other").status_code == 404


def test_with_no_threshold_the_gateway_only_observes(tmp_path):
    with serving(tmp_path) as gateway:
        reply = gateway.chat("Why?").json()
    assert reply["choices"][0]["message"]["content"] == ANSWER
    assert (reply["ptrue"]["decision"], reply["ptrue"]["held"]) == ("review", False)


def test_a_function_retrieves_for_an_embedded_gateway(tmp_path):
    policy = [{"action": "retrieve", "search": lambda question: ["It is item 7."]}]
    with serving(tmp_path, threshold=0.5, policy=policy) as gateway:
        gateway.stub.accuracy, gateway.stub.skill["verdict"] = 0, 20
        reply = gateway.chat("Question 7?").json()
    assert reply["choices"][0]["message"]["content"] == "item 7"
    assert reply["ptrue"]["trail"][-1]["action"] == "retrieve"


@pytest.mark.parametrize("verdict", [Fault(500), Fault(400), Fault(401), "", "Perhaps"], ids=repr)
def test_an_answer_is_not_passed_when_the_judge_fails(gateway, verdict):
    gateway.stub.override = lambda body: verdict if judging(body) else None
    response = gateway.chat("Why?")
    assert ANSWER not in response.text and "x-ptrue-confidence" not in response.headers
    assert response.json()["ptrue"]["confidence"] is None
    assert response.headers["x-ptrue-decision"] != "accept"


def test_scoring_and_feedback(gateway):
    def score(**body):
        return gateway.http.post("/v1/score", json=body).json()

    right = score(question="Question 3?", answer="item 3")
    assert right["confidence"] > score(question="Question 3?", answer="other")["confidence"]
    assert score(messages=asking("Question 3?"), answer="item 3")["signals"] == right["signals"]
    backed = score(question="Who?", answer="Ada", context=["Ada did."], support=True)
    assert backed["signals"]["support"] > 0.9

    before = gateway.review("overview").json()["feedback"]
    for _ in range(3):
        given = {"id": right["id"], "correct": False, "comment": "No."}
        assert gateway.http.post("/v1/feedback", json=given).json()["recorded"]
    assert gateway.review("overview").json()["feedback"]["wrong"] == before["wrong"] + 1
    unknown = gateway.http.post("/v1/feedback", json={"id": "other", "correct": True})
    assert (unknown.status_code, unknown.json()["error"]["code"]) == (404, "unknown_id")


def test_models(gateway):
    models = gateway.client().models
    assert [model.id for model in models.list()] == ["stub-1"]
    assert models.retrieve("org/name").id == "stub-1"


def test_health_and_metrics(tmp_path):
    with serving(tmp_path, threshold=0.5, prices={"stub-1": (2, 10)}) as gateway:
        usage = gateway.chat("Why?").json()["usage"]
        price = (2 * usage["prompt_tokens"] + 10 * usage["completion_tokens"]) / 1e6
        assert gateway.metric("ptrue_price_total") == pytest.approx(price)
        assert gateway.metric("ptrue_tokens_total") == usage["total_tokens"]
        assert gateway.metric("ptrue_decisions_total", decision="accept") == 1
        assert [gateway.metric("ptrue_confidence_bucket", le=le) for le in ("0.9", "1.0")] == [0, 1]
        assert gateway.http.get("/health").json() == {"status": "ok", "alarms": []}

        gateway.stub.served_as = "stub-2"
        gateway.chat("Why?", model="MINE")
        gateway.http.request("PUT", "/MINE")
        assert gateway.http.get("/health").json() == {"status": "alarm", "alarms": ["model"]}
        assert gateway.metric("ptrue_alarm") == gateway.metric("ptrue_alarm", kind="model") == 1
        assert gateway.metric("ptrue_requests_total", route="other", status="404") == 1
        assert gateway.metric("ptrue_request_seconds_count", route="completions") == 2
        assert "MINE" not in gateway.http.get("/metrics").text


def test_each_key_opens_its_own_routes(tmp_path):
    with serving(tmp_path, {"api_keys": ["one", "two"]}, threshold=0.5) as gateway:
        paths = gateway.http.get("/openapi.json").json()["paths"]
        unkeyed = {"/health", "/health/live", "/health/ready"}
        routes = [(method, path) for path in paths.keys() - unkeyed for method in paths[path]]
        assert len(routes) == 20
        for method, path in [*routes, ("POST", "/openai/deployments/one/embeddings")]:
            for headers in ({}, bearer("three"), bearer(REVIEW_KEY), {"x-api-key": REVIEW_KEY}):
                assert gateway.http.request(method, path, headers=headers).status_code == 401
        with pytest.raises(openai.AuthenticationError):
            gateway.client("three").models.list()
        for headers in (bearer("two"), {"x-api-key": "two"}, {"api-key": "one"}):
            assert gateway.chat("Why?", headers).status_code == 200
        assert gateway.review("next", key="one").status_code == 401
        assert gateway.review("next").status_code == gateway.http.get("/health").status_code == 200


def test_the_api_is_described_without_other_servers(gateway):
    document = gateway.http.get("/openapi.json").json()
    body = document["paths"]["/v1/chat/completions"]["post"]["requestBody"]
    schema = body["content"]["application/json"]["schema"] | {"components": document["components"]}
    fits = jsonschema.Draft202012Validator(schema).is_valid
    assert fits({"messages": WHY, "top_k": 1, "ptrue": {"context": ["a"]}})
    assert not any(fits({"messages": WHY} | bad) for bad in ({"ptrue": {"a": 1}}, {"n": 17}))
    page = gateway.http.get("/docs").text
    assert all(path in page for path in document["paths"]) and "include_usage" in page
    assert "//" not in page and "<script" not in page
