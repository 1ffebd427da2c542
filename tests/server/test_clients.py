"""Real client libraries, with only the base URL changed: a streamed answer, and a tool loop."""

import asyncio
import json
import os

import pytest
from provider import ALL
from shop import CHAT, DONE, MODES, ORDER, POLICY, QUESTION, REFUND, REQUEST, shop

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it would fetch its prices.
pytestmark = pytest.mark.slow

SYSTEM = {"role": "system", "content": POLICY}
TOOLS = [{"type": "function", "function": REFUND}]


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(params=[(mode, routes) for mode in MODES for routes in (ALL, [CHAT])], ids=str)
def gateway(request, tmp_path):
    mode, routes = request.param
    with shop(tmp_path, routes, mode=mode, api_keys=["key"]) as running:
        yield running
        overview = running.review("overview").json()
        assert overview["decisions"]["accept"] >= 3 and not overview["decisions"]["abstain"]


@pytest.fixture
def refund_order():
    def refund_order(order: str) -> str:
        """Refund an order."""
        refunded.append(order)
        return DONE

    refunded = []
    yield refund_order
    assert set(refunded) == {"AB1042"}


def test_openai_chat(gateway, refund_order):
    chat = gateway.client("key").chat.completions

    def streamed(turns, **more):
        with chat.stream(model="m", messages=turns, **more) as stream:
            return stream.get_final_completion().choices[0].message

    def whole(turns, **more):
        return chat.create(model="m", messages=turns, **more).choices[0].message

    for send in (streamed, whole):
        assert send([SYSTEM, user(QUESTION)]).content == POLICY
        (call,) = (asked := send([user(REQUEST)], tools=TOOLS)).tool_calls
        result = refund_order(**json.loads(call.function.arguments))
        told = {"role": "tool", "tool_call_id": call.id, "content": result}
        assert send([user(REQUEST), asked, told], tools=TOOLS).content == DONE


def test_openai_responses(gateway, refund_order):
    responses, tools = gateway.client("key").responses, [{"type": "function", **REFUND}]

    def streamed(**request):
        with responses.stream(model="m", **request) as stream:
            said = "".join(e.delta for e in stream if e.type == "response.output_text.delta")
            reply = stream.get_final_response()
            assert reply.output_text == said
            return reply

    for send in (streamed, lambda **request: responses.create(model="m", **request)):
        reply = send(instructions=POLICY, input=QUESTION)
        assert (reply.output_text, reply.ptrue["decision"]) == (POLICY, "accept")
        (call,) = (asked := send(input=REQUEST, tools=tools)).output
        result = refund_order(**json.loads(call.arguments))
        told = {"type": "function_call_output", "call_id": call.call_id, "output": result}
        assert send(input=[user(REQUEST), call, told], tools=tools).output_text == DONE
        reply = send(input=[told], previous_response_id=asked.id, tools=tools)
        assert (reply.output_text, reply.ptrue["question"]) == (DONE, REQUEST)


def test_anthropic(gateway, refund_order):
    import anthropic

    messages = anthropic.Anthropic(base_url=gateway.url, api_key="key", max_retries=0).messages
    usual = {"model": "m", "max_tokens": 99}
    tools = [{"name": "refund_order", "description": "Refund an order.", "input_schema": ORDER}]

    def streamed(**request):
        with messages.stream(**usual, **request) as stream:
            return stream.get_final_message()

    for send in (streamed, lambda **request: messages.create(**usual, **request)):
        reply = send(system=POLICY, messages=[user(QUESTION)])
        assert ([block.text for block in reply.content], reply.usage.output_tokens) == ([POLICY], 7)
        (call,) = (asked := send(messages=[user(REQUEST)], tools=tools)).content
        assert asked.stop_reason == "tool_use"
        told = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": refund_order(**call.input),
        }
        turns = [user(REQUEST), {"role": "assistant", "content": asked.content}, user([told])]
        assert send(messages=turns, tools=tools).content[0].text == DONE
    with pytest.raises(anthropic.BadRequestError, match="invalid_request_error"):
        messages.create(**usual, messages=[], extra_body={"ptrue": {"unknown": 1}})


def test_the_agents_sdk(gateway, refund_order):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)

    async def run():
        async with gateway.client("key", AsyncOpenAI) as client:
            config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
            helper = agents.Agent("helper", instructions=POLICY, model="m")
            stream = agents.Runner.run_streamed(helper, QUESTION, run_config=config)
            events = [e.data async for e in stream.stream_events() if hasattr(e, "data")]
            said = "".join(e.delta for e in events if e.type == "response.output_text.delta")
            clerk = agents.Agent("clerk", tools=[agents.function_tool(refund_order)], model="m")
            stream = agents.Runner.run_streamed(clerk, REQUEST, run_config=config)
            assert [event async for event in stream.stream_events()]
            whole = await agents.Runner.run(clerk, REQUEST, run_config=config)
            return said, stream.final_output, whole.final_output

    assert asyncio.run(run()) == (POLICY, DONE, DONE)


def test_pydantic_ai(gateway, refund_order, monkeypatch):
    from pydantic_ai import Agent

    monkeypatch.setenv("OPENAI_BASE_URL", gateway.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "key")

    async def run(model):
        async with Agent(model, instructions=POLICY).run_stream(QUESTION) as stream:
            said = "".join([piece async for piece in stream.stream_text(delta=True)])
        clerk = Agent(model, tools=[refund_order])
        async with clerk.run_stream(REQUEST) as stream:
            return said, await stream.get_output(), (await clerk.run(REQUEST)).output

    for model in ("openai-responses:m", "openai-chat:m", "anthropic:m"):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
        assert asyncio.run(run(model)) == (POLICY, DONE, DONE)


def test_langchain(gateway, refund_order):
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI

    for responses in (False, True):
        address = {"base_url": gateway.base_url, "api_key": "key"}
        chat = ChatOpenAI(model="m", use_responses_api=responses, **address)
        assert "".join(part.text for part in chat.stream([SYSTEM, user(QUESTION)])) == POLICY
        clerk = chat.bind_tools([refund_order])
        first, *rest = clerk.stream(REQUEST)
        (call,) = (asked := sum(rest, first)).tool_calls
        told = ToolMessage(refund_order(**call["args"]), tool_call_id=call["id"])
        assert clerk.invoke([user(REQUEST), asked, told]).text == DONE


def test_litellm(gateway, refund_order):
    import litellm

    for model, base in ("openai/m", gateway.base_url), ("anthropic/m", gateway.url):
        usual = {"model": model, "api_base": base, "api_key": "key"}
        stream = litellm.completion(**usual, messages=[SYSTEM, user(QUESTION)], stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == POLICY
        stream = litellm.completion(**usual, messages=[user(REQUEST)], tools=TOOLS, stream=True)
        (call,) = (asked := litellm.stream_chunk_builder([*stream]).choices[0].message).tool_calls
        result = refund_order(**json.loads(call.function.arguments))
        told = {"role": "tool", "tool_call_id": call.id, "content": result}
        reply = litellm.completion(**usual, messages=[user(REQUEST), asked, told], tools=TOOLS)
        assert reply.choices[0].message.content == DONE
