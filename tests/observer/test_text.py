"""Answers over sources, under the shipped head and a network that only compares words."""

import random

import pytest

import ptrue
from ptrue.data.messages import to_row
from ptrue.guard.guard import engine_of
from ptrue.observer.grounding import Follower
from ptrue.observer.language import is_english
from ptrue.observer.library import Library
from ptrue.observer.statements import statements_in
from ptrue.observer.terms import terms_in
from ptrue.runs.scheduler import run_jobs

RETURNS = "Unused goods may be returned within 30 days of delivery."
SHIPPING = "Every order ships from the warehouse in Leeds."
INVENTED = "A courier from Glasgow collects 12 parcels every Tuesday for £9."
QUESTION = "Can I return it?"


@pytest.fixture
def guard():
    return ptrue.load("grounded")


def flagged(result):
    return [span.text for span in result.spans if span.unsupported]


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def test_an_invented_sentence_is_marked_and_a_sound_one_gets_its_passage(guard):
    result = guard.score(QUESTION, f"{RETURNS} {INVENTED}", context=[SHIPPING, RETURNS])
    sound, invented = result.spans
    assert (sound.passage, sound.unsupported) == (RETURNS, ())
    assert result.answer[invented.start : invented.end] == INVENTED
    assert all(invented.start <= a < b <= invented.end for a, b in invented.unsupported)
    assert flagged(result) == [INVENTED]
    assert (result.decision, result.calibrated, result.certified) == ("abstain", True, False)
    assert result.caveats == ["uncertified_profile"]


CALL = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
PLACES = {
    "text": (QUESTION, RETURNS),
    "list": (QUESTION, [SHIPPING, RETURNS]),
    "documents": (QUESTION, [{"page_content": RETURNS, "metadata": {}}]),
    "system": ([turn("system", f"You are helpful.\n{RETURNS}"), turn("user", QUESTION)], None),
    "user": (f"Context:\n{RETURNS}\n\nQuestion: {QUESTION}", None),
    "tool": (
        [turn("user", QUESTION), turn("assistant", "", tool_calls=[CALL]), turn("tool", RETURNS)],
        None,
    ),
    "anthropic": (
        [
            turn("user", QUESTION),
            turn("assistant", [{"type": "tool_use", "id": "1", "name": "search", "input": {}}]),
            turn("user", [{"type": "tool_result", "tool_use_id": "1", "content": RETURNS}]),
        ],
        None,
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_sources_are_found_where_applications_put_them(guard, place):
    question, context = PLACES[place]
    result = guard.score(question, f"{RETURNS} {INVENTED}", context=context)
    assert (result.spans[0].passage, flagged(result)) == (RETURNS, [INVENTED])


def test_the_assistants_own_earlier_words_are_no_source(guard):
    chat = [turn("user", "Hi"), turn("assistant", INVENTED), turn("user", QUESTION)]
    assert flagged(guard.score(chat, INVENTED, context=RETURNS)) == [INVENTED]


def test_a_record_is_read_field_by_field(guard):
    record = {"name": "Corner Cafe", "hours": {"Monday": "9:0-17:0"}, "OutdoorSeating": False}
    result = guard.score("When is it open?", "Corner Cafe opens Monday at 9 AM.", context=[record])
    assert "monday" in result.spans[0].passage.lower()
    assert "{" not in result.spans[0].passage


@pytest.mark.parametrize(
    "answer",
    [
        "Hello! How can I help you today?",
        "I'm sorry, the documents do not say whether we ship to Norway.",
        "I don't know. Which order do you mean?",
        "You're welcome, have a nice day!",
    ],
)
@pytest.mark.parametrize("context", [RETURNS, None])
def test_what_states_nothing_passes(guard, answer, context):
    result = guard.score(QUESTION, answer, context=context)
    assert (result.decision, result.spans) == ("accept", [])


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know, but refunds take 90 days.",
        "# Lifetime warranty on all 12 frames",
        "| Item | Days |\n|---|---|\n| Helmets from Glasgow | 90 |",
        "Thanks, your refund of £500 is approved.",
    ],
)
def test_a_fact_cannot_hide_in_a_refusal_heading_table_or_courtesy(guard, answer):
    assert statements_in(answer)
    assert guard.score(QUESTION, answer, context=RETURNS).decision == "abstain"


@pytest.mark.parametrize(
    ("cited", "reason"),
    [(2, None), (1, "its words are from passage 2"), (7, "the last is passage 2")],
)
def test_citations_are_checked(guard, cited, reason):
    result = guard.score(QUESTION, f"{RETURNS[:-1]} [{cited}].", context=[SHIPPING, RETURNS])
    assert (result.decision == "accept") == (reason is None)
    assert reason is None or reason in result.spans[0].reason


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1,200.50", "1200.5"),
        ("17:00", "5 pm"),
        ("twelve", "12"),
        ("Zo\u00eb", "Zoe\u0308"),
        ("2024-03-05", "5 March 2024"),
    ],
)
def test_two_spellings_of_one_thing_are_equal(first, second):
    assert terms_in(first) == terms_in(second)


GERMAN = "Unbenutzte Waren können innerhalb von dreißig Tagen nach der Lieferung zurückgehen."


@pytest.mark.parametrize(
    ("answer", "context", "code"),
    [
        (RETURNS, None, "no_sources"),
        (GERMAN, RETURNS, "other_language"),
        (RETURNS, GERMAN, "other_language"),
        ("未使用的商品可以在三十天内退货。", RETURNS, "other_language"),
        (RETURNS, "word " * 100_001, "too_long"),
        ("It is so. " * 6000, RETURNS, "too_long"),
        ("```python\nprint(30)\n```", RETURNS, "unjudged_text"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_checked_gets_a_caveat_and_no_number(guard, answer, context, code):
    result = guard.score(QUESTION, answer, context=context)
    assert (result.confidence, result.decision) == (None, "abstain")
    assert code in result.caveats


@pytest.mark.parametrize(
    "text", ["Gabriel García Márquez", "tacos al pastor, pozole", "Order #1042: 3 lamps", "Yes"]
)
def test_names_and_short_texts_count_as_english(text):
    assert is_english(text)


def test_long_sources_are_covered_to_their_end(guard):
    filler = [f"Shelf {n} holds box {n * 7}." for n in range(4000)]
    result = guard.score(QUESTION, RETURNS, context=" ".join([*filler, RETURNS]))
    assert (result.spans[0].passage, result.decision) == (RETURNS, "accept")
    library = Library((" ".join(filler),), 0)
    assert [i for window in library.windows(300) for i in window] == list(range(4000))


@pytest.mark.parametrize("seed", range(4))
def test_following_a_stream_gives_the_whole_answers_scores(guard, seed):
    answer, rng = (
        f"{RETURNS} {INVENTED}\n\n- {SHIPPING}\n- It costs 3.50 euros.",
        random.Random(seed),
    )
    whole = guard.score(QUESTION, answer, context=[SHIPPING, RETURNS])
    observer = engine_of(guard).gate.setup.observer
    follower, spans = Follower(observer, to_row(QUESTION, [SHIPPING, RETURNS])), []
    for end in [*sorted(rng.sample(range(len(answer)), 25)), None]:
        ((_, found),) = run_jobs(observer.reader, [follower.advance(answer[:end], end is None)])
        spans += found.spans
    assert len(found.spans) < len(spans)
    assert [(s.text, s.unsupported) for s in spans] == [
        (s.text, s.unsupported) for s in whole.spans
    ]
    assert found.value == pytest.approx(whole.confidence, abs=1e-4)


def test_support_and_claims_use_the_observer(guard):
    answer = f"{RETURNS} {INVENTED}"
    score = guard.score(QUESTION, answer, context=RETURNS)
    assert guard.support(QUESTION, answer, context=[RETURNS]).confidence == score.confidence
    claims = guard.claims(QUESTION, answer, context=RETURNS)
    assert (claims.dropped().strip(), claims.claims[0].passage) == (RETURNS, RETURNS)


def test_an_observer_alone_cannot_answer(guard):
    with pytest.raises(ptrue.InputError, match="Name a model with -m"):
        guard.ask(QUESTION, context=RETURNS)


def test_a_network_that_fails_gives_no_number(guard, monkeypatch):
    monkeypatch.setattr("benchmarks.traffic.SimulatedReader.read", lambda *_: 1 / 0)
    result = guard.score(QUESTION, RETURNS, context=RETURNS)
    assert (result.confidence, result.decision) == (None, "abstain")
    assert "division by zero" in result.reason
