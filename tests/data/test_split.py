from dataclasses import replace

import numpy as np

from ptrue.data.records import Message, Row
from ptrue.data.split import Split, group_ids, split_groups


def row(*turns, **fields):
    return Row(tuple(Message("user", turn) for turn in turns), **fields)


ROWS = [row(f"Question {i % 21}?", answer=str(i)) for i in range(63)]


def split(rows, seed):
    return split_groups(group_ids(rows), np.random.default_rng(seed))


def test_the_same_question_needs_the_same_history_and_context():
    same = [row("Who wrote Emma?"), row(" who  wrote\nEMMA ?! "), row("Who wrote Emma")]
    others = [row("Hi", "Who wrote Emma?"), row("Who wrote Emma?", context="A list")]
    assert group_ids([*same, *others, row("Define C#"), row("Define C")]) == [0, 0, 0, 1, 2, 3, 4]


def test_a_question_pasted_from_a_word_processor_is_the_same():
    assert group_ids([row("What's 'it'?"), row("What\u2019s\u00a0\u2018it\u2019?")]) == [0, 0]


def test_links_are_transitive():
    pairs = [("a", "1"), ("b", "2"), ("c", None), ("d", "2"), ("d", "1"), ("a", None), ("e", None)]
    assert group_ids([row(q, conversation_id=c) for q, c in pairs]) == [0, 0, 1, 0, 0, 0, 2]


def test_half_the_groups_certify_with_one_row_each():
    result = split(ROWS, 0)
    certifying = {i % 21 for i in result.certify}
    assert len(certifying) == len(result.certify) == 10
    assert result.fit == [i for i in range(63) if i % 21 not in certifying]


def test_every_row_has_the_same_chance_to_certify():
    counts = np.bincount([i for seed in range(400) for i in split(ROWS[:42], seed).certify])
    assert len(counts) == 42
    assert np.allclose(counts / 400, 10 / 42, atol=0.08)


def test_only_the_seed_matters_never_the_labels():
    labelled = [replace(r, correct=i % 2 == 0, answer="x") for i, r in enumerate(ROWS)]
    assert split(ROWS, 1) == split(labelled, 1) != split(ROWS, 2)


def test_too_few_rows_to_certify():
    assert (split([], 0), split(ROWS[:1], 0)) == (Split([], []), Split([0], []))
