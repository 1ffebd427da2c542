import random
from itertools import pairwise

import pytest

from ptrue.observer.findings import ScoredSpan
from ptrue.observer.statements import statements_in
from ptrue.server.sentences import Release, Sifting


def sifted(text, on_fail="drop", one_by_one=False):
    spans = [
        ScoredSpan(start, end, text[start:end], float("bad" not in text[start:end]))
        for start, end in statements_in(text)
    ]
    sifting, steps = Sifting(Release(on_fail, 0.6)), []
    for some in [[span] for span in spans] if one_by_one else [spans]:
        sifting.take(text, some)
        steps.append(sifting.released())
    sifting.finish(text)
    return sifting, [*steps, sifting.released()]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Cats purr. Dogs are bad. Cows moo.", "Cats purr. Cows moo."),
        ("Cats purr. Dogs are bad. Hens are bad.", "Cats purr."),
        ("Dogs are bad.\n\nCats purr.", "Cats purr."),
        ("Cats purr.\n\nDogs are bad.\n\nCows moo.", "Cats purr.\n\nCows moo."),
        ("- Cats purr.\n- Dogs are bad. Hens are bad.\n- Cows moo.", "- Cats purr.\n- Cows moo."),
        ("1. Dogs are bad. Cats purr.\r\n2. Hens are bad.\r\n", "1. Cats purr."),
        ("Sure! Dogs are bad. Cats purr. Anything else?", "Sure! Cats purr. Anything else?"),
        ("Sure! Dogs are bad. Anything else?", ""),
        ("Hello!", "Hello!"),
    ],
)
def test_a_dropped_sentence_leaves_no_trace(text, left):
    assert sifted(text)[1][-1] == left


@pytest.mark.parametrize("on_fail", ["drop", "hedge", "stop"])
def test_what_is_released_only_grows_however_the_text_is_divided(on_fail):
    rng = random.Random(0)
    for _ in range(150):
        sentences = rng.choices(["Cats purr.", "Dogs are bad.", "Why?"], k=rng.randint(1, 7))
        text = "".join(one + rng.choice([" ", "\n", "\n\n", "\n- "]) for one in sentences)
        sifting, steps = sifted(text, on_fail, one_by_one=True)
        assert all(later.startswith(one) for one, later in pairwise(steps))
        assert steps[-1] == sifted(text, on_fail)[1][-1]
        assert steps[-1].count("bad") == steps[-1].count("bad. [unsure]")
        assert on_fail == "stop" or steps[-1].count("purr") == text.count("purr")
        edges = [0, *sorted(rng.sample(range(1, len(text)), 3)), len(text)]
        pieces = (sifting.cut().of(text[a:b], a) for a, b in pairwise(edges))
        assert "".join(pieces) == steps[-1]
