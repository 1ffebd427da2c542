"""What real providers reply, played by a fake server, and what a user then sees."""

import json

import pytest
from scripted import questions
from stub_server import Fault, StubServer, completion, text_of

import ptrue
from ptrue.models.remote.completion import as_output, read_completion
from ptrue.models.remote.endpoint import THINKING_ALLOWANCE
from ptrue.models.remote.failures import MODERATED, NO_QUOTA, from_response, is_hopeless

QUIET = {"risk": 0.3, "progress": False}
ROUTING = {"provider": {"zdr": True}, "reasoning_effort": "none"}
SHAPING = {"stop": ["\n"], "max_tokens": 20, "presence_penalty": 0.1, "guided_regex": ".*"}
FLAGGED = {"code": 403, "message": "Refused.", "metadata": {"flagged_input": "Question 7?"}}


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.setattr("ptrue.models.remote.transport.FIRST_WAIT", 0.001)
    with StubServer(completions=True) as stub:
        yield stub


def served(stub):
    return {"model": "bot", "base_url": stub.base_url}


def is_verdict(body):
    return "proposed answer" in text_of(body).lower()


def has(body, fields):
    return all(body.get(name) == value for name, value in fields.items())


def failure(status, error, **headers):
    return from_response(status, headers, json.dumps(error), None)


class TestEndings:
    @pytest.mark.parametrize(
        ("reply", "cause"),
        [
            (completion("Li", finish="content_filter: RECITATION"), "filter stopped the reply"),
            (completion("Li", finish="SAFETY"), "filter stopped the reply (safety)"),
            ({"choices": [{"finish_reason": "content_filter"}]}, "filter stopped the reply"),
            (completion("Li", finish="insufficient_system_resource"), "ended the reply early"),
            (completion("Li", finish=7), "ended the reply early"),
            (completion(None, refusal="No."), "the model refused"),
            (completion("I cannot", finish="refusal"), "the model refused"),
            (completion("Li", finish="MAX_TOKENS"), "cut off at 32 tokens; raise --max-tokens"),
            (completion("Li", finish=None, usage=(9, 32)), "cut off at 32 tokens"),
            (completion("", finish="length", reasoning="Hmm"), "the model's thinking was cut off"),
        ],
    )
    def test_a_reply_that_is_not_whole_is_withheld_for_its_true_cause(self, stub, reply, cause):
        guard = ptrue.load(threshold=0, **served(stub))
        stub.override = lambda body: None if is_verdict(body) else reply
        result = guard.ask("Capital of Peru?")
        assert (result.confidence, result.decision) == (None, "abstain")
        assert cause in result.reason
        assert ("--max-tokens" in result.reason) == ("cut off" in cause)

    @pytest.mark.parametrize("finish", ["stop", "STOP", "eos", "end_turn", None, ""])
    def test_a_good_finish_has_many_names(self, finish):
        output = as_output(read_completion(reply := completion("Lima", finish=finish)))
        assert (output.finished, output.cause, output.completion) == (True, None, reply)

    def test_a_limit_among_the_fields_is_the_one_named(self, stub):
        guard = ptrue.load(max_tokens=1024, extra_body={"max_tokens": 1}, **served(stub))
        assert "cut off at the request's max_tokens of 1;" in guard.ask("Why?").reason

    @pytest.mark.parametrize("logprobs", [True, False])
    def test_a_filtered_verdict_says_so(self, stub, logprobs):
        stub.logprobs = logprobs
        guard = ptrue.load(**served(stub))
        filtered = completion("True | 0.9", finish="content_filter")
        stub.override = lambda body: filtered if is_verdict(body) else None
        assert "content filter" in guard.ask("Why?").reason


class TestErrors:
    @pytest.mark.parametrize(
        "fault",
        [Fault(402), Fault(200, body={"error": {"code": 402, "message": "Pay."}})],
        ids=["in the status", "in the body"],
    )
    def test_a_run_stops_when_its_credit_ends_and_then_resumes(self, stub, fault):
        options = {"signals": "p_true", "concurrency": 4} | served(stub) | QUIET
        stub.override = lambda body: fault if len(stub.requests) > 130 else None
        with pytest.raises(ptrue.PtrueError, match=r"402.*Add credit"):
            ptrue.calibrate(questions(100), **options)
        assert len(stub.requests) < 150
        stub.requests.clear()
        stub.override = lambda body: None
        assert ptrue.report(ptrue.calibrate(questions(100), **options)).to_dict()["auroc"] > 0.7
        assert stub.requests and all(map(is_verdict, stub.requests))

    def test_a_moderated_question_fails_alone_and_a_bad_key_ends_the_run(self, stub):
        guard, asked = ptrue.load(**served(stub)), [f"Question {n}?" for n in range(10)]
        fault = Fault(403, body={"error": FLAGGED})
        stub.override = lambda body: fault if "Question 7?" in text_of(body) else None
        results = guard.ask_many(asked)
        assert [n for n, result in enumerate(results) if result.confidence is None] == [7]
        assert "403: Refused" in results[7].reason
        fault = Fault(403, body={"error": {"message": "This key may not use the model."}})
        with pytest.raises(ptrue.PtrueError, match="OPENAI_API_KEY"):
            guard.ask_many(asked)

    @pytest.mark.parametrize(
        ("status", "message", "expected", "ends_a_run"),
        [
            (
                403,
                'It requires moderation. Your input was flagged for "x"',
                (403, MODERATED),
                False,
            ),
            (403, "Your account was flagged.", (403, None), True),
            (403, "Key limit exceeded (total limit).", (403, NO_QUOTA), True),
            (400, "Your credit balance is too low to access the API.", (400, NO_QUOTA), True),
            (400, "API key not valid. Please pass a valid API key.", (401, None), True),
            (400, "The prompt 'Why is my API key not valid?' is too long.", (400, None), False),
        ],
    )
    def test_the_words_tell_what_the_status_does_not(self, status, message, expected, ends_a_run):
        found = failure(status, [{"error": {"code": status, "message": message}}])
        assert ((found.status, found.code), is_hopeless(found)) == (expected, ends_a_run)

    @pytest.mark.parametrize("spelled", [json.dumps, dict, lambda raw: raw["error"]["message"]])
    def test_a_routers_error_gives_its_providers_cause(self, spelled):
        raw = spelled({"error": {"message": "The prompt is too long."}})
        error = {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}
        assert "400: The prompt is too long." in failure(400, {"error": error}).reason

    @pytest.mark.parametrize(("delay", "wait"), [("34s", 34), ("0.5s", 0.5), ("soon", None)])
    def test_a_retry_delay_may_be_in_the_body(self, delay, wait):
        body = [{"error": {"message": "Slow down.", "details": [{}, {"retryDelay": delay}]}}]
        assert failure(429, body).retry_after == wait
        assert failure(429, body, **{"retry-after": "2"}).retry_after == 2


class TestThinking:
    def test_thinking_that_shows_only_in_the_total_is_counted_and_allowed_for(self, stub):
        guard = ptrue.load(**served(stub))
        cut = completion("Fo", finish="length", usage=(10, 1))
        cut["usage"]["total_tokens"] = 42
        stub.override = lambda body: cut if body["max_tokens"] == 32 else None
        result = guard.ask("Why?")
        assert (result.answer, result.cost.output_tokens) == ("Forty-two", 32 + 3 + 1)

    @pytest.mark.parametrize("logprobs", [True, False])
    def test_a_thinking_verdict_leaves_the_answers_limit_alone(self, stub, logprobs):
        def think(body):
            if "messages" in body and is_verdict(body):
                reply = stub.reply(body)
                reply["choices"][0]["message"]["reasoning"] = "Hmm."
                return reply

        stub.logprobs, stub.completions, stub.override = logprobs, False, think
        guard = ptrue.load(**served(stub))
        assert all(guard.ask("Why?").confidence for _ in range(2))
        assert {body["max_tokens"] for body in stub.requests if not is_verdict(body)} == {32}
        assert [b for b in stub.requests if is_verdict(b)][-1]["max_tokens"] > THINKING_ALLOWANCE


class TestExtraBody:
    def test_it_reaches_every_request_of_a_calibration_and_of_its_profile(self, stub, tmp_path):
        options = {"judge": "other", "grader": "judge", "signals": "p_true,agreement"}

        def grade(body):
            if "<references-" in (text := text_of(body)):
                return str(">\nsomething\n</answer" not in text)

        stub.override = grade
        fields = ROUTING | SHAPING
        made = ptrue.calibrate(
            questions(100), extra_body=fields, **options, **served(stub), **QUIET
        )
        made.save(tmp_path / "bot.ptrue")
        assert ptrue.load(tmp_path / "bot.ptrue").ask("Question 500?", explain=True).certified
        assert all(has(body, ROUTING) for body in stub.requests)
        judging = [body for body in stub.requests if is_verdict(body) or grade(body)]
        assert {body["model"] for body in judging} == {"bot", "other"} and any(map(grade, judging))
        assert not any(has(body, {name: SHAPING[name]}) for body in judging for name in SHAPING)
        assert all(has(body, SHAPING) for body in stub.requests if body not in judging)

    def test_it_goes_to_no_other_server(self, stub):
        with StubServer() as other:
            step = {"action": "escalate", "model": "large", "base_url": other.base_url}
            options = {"judge": "judge", "judge_base_url": other.base_url, "threshold": 1}
            fields, policy = ROUTING | {"stop": ["\n"]}, [step]
            ptrue.load(extra_body=fields, policy=policy, **options, **served(stub)).ask("Why?")
        assert {body["model"] for body in other.requests} == {"judge", "large"}
        assert not any(ROUTING.keys() & body.keys() for body in other.requests)
        assert [body["stop"] for body in other.requests if not is_verdict(body)] == [["\n"]]

    def test_a_stronger_models_own_profile_brings_its_own(self, stub, tmp_path):
        options = {"extra_body": ROUTING, "signals": "p_true"} | QUIET
        with StubServer(accuracy=0.7) as other:
            ptrue.calibrate(questions(100), **served(other), **options).save(tmp_path / "large")
            policy = [{"action": "escalate", "profile": str(tmp_path / "large")}]
            made = ptrue.calibrate(questions(200), policy=policy, **served(stub), **options)
            made.save(tmp_path / "both.ptrue")
            before = len(other.requests)
            ptrue.load(tmp_path / "both.ptrue", threshold=1).ask("Question 500?")
        assert len(other.requests) == before + 2
        assert all(has(body, ROUTING) for body in other.requests)

    def test_a_stored_verdict_is_reused_only_under_the_same_fields(self, stub):
        def verdicts_bought(fields):
            guard = ptrue.load(extra_body=fields, **served(stub))
            stub.requests.clear()
            guard.ask_many(["Why?"], resume=True)
            return sum(map(is_verdict, stub.requests))

        assert list(map(verdicts_bought, [None, {"stop": ["\n"]}, ROUTING, ROUTING])) == [
            1,
            0,
            1,
            0,
        ]
