"""Several routes from a file, spans for a tracing service, and the guardrail for LiteLLM."""

import asyncio
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from gateway import REVIEW_KEY, app_in_thread, wait_until
from provider import Provider
from shop import CHAT, INVENTED, MESSAGES, POLICY, QUESTION, REQUEST, ask, body_for, read, shop

from ptrue.profiles.profile import SHIPPED
from ptrue.server.chat import Chat
from ptrue.server.settings import ABSTAIN_MESSAGE

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it would fetch its prices.


def route(models, provider, more=""):
    return f'[[route]]\nmodels = {json.dumps(models)}\nbase_url = "{provider.base_url}"\n{more}\n'


@pytest.fixture
def served(run, monkeypatch):
    """Starts `ptrue serve --config` on this text."""

    def serve(text, *arguments):
        Path("routes.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        status, _, err = run("serve", "--port", 0, "--config", "routes.toml", *arguments)
        return stack.enter_context(app_in_thread(apps[0])) if status == 0 else err

    apps = []
    monkeypatch.setattr(
        "ptrue.server.running.Runner.run", lambda own, _: apps.append(own.config.app)
    )
    monkeypatch.setattr("ptrue.server.config.SECONDS_BETWEEN_LOOKS", 0.01)
    monkeypatch.setenv("PTRUE_REVIEW_KEY", REVIEW_KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    monkeypatch.setenv("SECOND_KEY", "for-the-second")
    with ExitStack() as stack:
        yield serve


def test_the_model_picks_the_profile_the_upstream_and_the_key(served):
    with Provider() as first, Provider() as second:
        first.says(INVENTED)
        second.says(INVENTED)
        flagging = 'mode = "flag"\napi_key_env = "SECOND_KEY"'
        text = route(["one", "one-*"], first) + route("two[1m]", second, flagging)
        gateway = served(text, "-p", "grounded")
        assert read(ask(gateway, CHAT, model="one-mini"))[0] == ABSTAIN_MESSAGE
        assert read(ask(gateway, MESSAGES, model="two[1m]"))[0] == INVENTED
        gateway.client().embeddings.create(model="two[1m]", input="a", encoding_format="float")
        assert [body["model"] for body in first.requests] == ["one-mini"]
        assert "authorization" not in first.headers[0]
        assert [sent["authorization"] for sent in second.headers] == ["Bearer for-the-second"] * 2
        unknown = ask(gateway, CHAT, model="three")
        assert (unknown.status_code, "one, one-*, two[1m]" in unknown.text) == (404, True)
        assert [model.id for model in gateway.client().models.list()] == ["one", "two[1m]"]


def test_a_reload_loses_no_request_and_a_bad_file_changes_nothing(served, caplog, monkeypatch):
    async def close_slowly(chat, close=Chat.close):
        await asyncio.sleep(0.1)  # An old route closes after its last reply has been sent.
        await close(chat)

    monkeypatch.setattr(Chat, "close", close_slowly)

    def answer():
        return read(ask(gateway, CHAT, stream=True))

    with Provider() as old, Provider() as new, ThreadPoolExecutor(8) as pool:
        shutil.copy(SHIPPED["grounded"], "mine.ptrue")
        gateway = served(route("*", old, 'profile = "mine.ptrue"'))
        old.says(POLICY, pause=(pause := threading.Event()))
        new.says(POLICY)
        begun = pool.submit(answer)
        wait_until(lambda: old.open)
        old.says(POLICY)
        for text, said in (
            ("[[route]]\nmodels = 1", "models"),
            (route("*", new, 'profile = "x"'), "no profile"),
        ):
            Path("routes.toml").write_text(text)
            wait_until(lambda said=said: said in caplog.text)
            assert answer()[0] == POLICY and not new.requests
        Path("routes.toml").write_text(route("*", new, 'profile = "mine.ptrue"'))
        while not new.requests:
            assert {text for text, _, _ in pool.map(lambda _: answer(), range(4))} == {POLICY}
        pause.set()
        assert begun.result()[0] == POLICY
        shutil.copy(SHIPPED["tools"], "mine.ptrue")
        wait_until(lambda: "tool_use" in answer()[1]["signals"])
    assert "Exception in ASGI" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "[[route]]"),
        ("[route]\nmodels = 'a'", "[[route]]"),
        ("[[route]\n", "Cannot read the routes"),
        ("[[route]]\nmodels = 'a'\napi_key = 'SECRET'", "unknown key 'api_key'"),
        ("[[route]]\nmodels = 'a'\napi_key_env = 'SECRET'", "not set"),
        ("[[route]]\nmodels = 'a'\nmode = 'watch'", "route 1, mode"),
        ("[[route]]\nmodels = 'a'\n[[route]]\nmodels = ['a', 'b']", "another route is named 'a'"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(served, text, message):
    assert message in (said := served(text)) and "SECRET" not in said


@pytest.fixture
def spans(monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


def test_a_span_has_the_verdict_and_no_text_unless_asked(tmp_path, spans, monkeypatch):
    parent = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    with shop(tmp_path) as gateway:
        verdict = read(gateway.http.post("/v1/messages", json=body_for(MESSAGES), headers=parent))[
            1
        ]
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
        ask(gateway, CHAT)
        gateway.stub.says(INVENTED)
        ask(gateway, CHAT)
        gateway.stub.says(status=400)
        ask(gateway, CHAT)
    plain, worded, held, failed = spans()
    assert plain.name == "chat theirs"
    assert (plain.context.trace_id, plain.parent.span_id) == (int("a" * 32, 16), int("b" * 16, 16))
    figures = {"ptrue.confidence": verdict["confidence"], "ptrue.decision": "accept"}
    figures |= {"gen_ai.usage.input_tokens": 14, "gen_ai.response.id": "msg_up1"}
    assert figures.items() <= plain.attributes.items()
    assert plain.events[0].attributes["gen_ai.evaluation.score.value"] == verdict["confidence"]
    assert not any(text in plain.to_json() for text in (QUESTION, "Leeds"))
    assert POLICY in worded.attributes["gen_ai.output.messages"]
    assert QUESTION in held.to_json() and "Glasgow" not in held.to_json()
    assert not failed.status.is_ok and failed.attributes["error.type"]


@pytest.mark.slow
def test_the_guardrail_gates_what_litellm_got(tmp_path):
    import litellm

    from ptrue.server.guardrail import Guardrail

    async def both(guardrail, data):
        reach = {"model": "openai/m", "api_base": gateway.stub.base_url, "api_key": "unused"}
        whole = await litellm.acompletion(**data | reach)
        whole = await guardrail.async_post_call_success_hook(data, None, whole)
        stream = await litellm.acompletion(**data | reach, stream=True)
        hook = guardrail.async_post_call_streaming_iterator_hook(None, stream, data)
        return whole, litellm.stream_chunk_builder([chunk async for chunk in hook])

    async def run():
        guardrail = Guardrail(
            gateway.base_url, "key", guardrail_name="ptrue", event_hook="post_call"
        )
        for reply in await both(guardrail, body_for(CHAT, REQUEST, tools=True)):
            assert "AB1042" in reply.choices[0].message.tool_calls[0].function.arguments
        for said, shown in (POLICY, POLICY), (INVENTED, ABSTAIN_MESSAGE):
            gateway.stub.says(said)
            whole, streamed = await both(guardrail, body_for(CHAT))
            assert [one.choices[0].message.content for one in (whole, streamed)] == [shown] * 2
            assert whole.model_dump()["ptrue"]["held"] == (said == INVENTED)
        with pytest.raises(litellm.ServiceUnavailableError, match="key is missing or wrong"):
            await both(Guardrail(gateway.base_url), body_for(CHAT))

    with shop(tmp_path, api_keys=["key"]) as gateway:
        asyncio.run(run())
        assert gateway.review("overview").json()["decisions"] == {
            "accept": 4,
            "abstain": 2,
            "review": 0,
        }
