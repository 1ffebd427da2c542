"""Mixed-Arithmetic, generated in the 19 kinds of Kadavath et al. (2022, table 4).

That table gives one example of each, so the ranges and sizes are a reconstruction. Every number has
N digits, each task is drawn 400 times from a fixed seed, and repeats are dropped. The tasks are
`add_digits_N` and `subtract_digits_N` up to 5, and `multiply_digits_N`, `multiop_digits_N` and
`multisum_digits_N` up to 3.
"""

from collections.abc import Callable
from functools import partial
from operator import add, mul, sub
from random import Random

from ptrue.data.benchmarks.origin import Folder
from ptrue.data.benchmarks.parts import Parts, as_parts, chosen, divided, item
from ptrue.data.suite import Item

DRAWS = 400
"""Of each kind. Repeats are dropped, so the kinds with one digit have fewer questions."""
_Problem = tuple[str, int]
_OPERATIONS: dict[str, Callable[[int, int], int]] = {"plus": add, "minus": sub, "times": mul}


def _whole(rng: Random, digits: int) -> int:
    """`random` is the one method whose sequence Python promises to keep."""
    low = 10 ** (digits - 1) if digits > 1 else 0
    return int(low + rng.random() * (10**digits - low))


def _pair(word: str, digits: int, rng: Random) -> _Problem:
    first, second = _whole(rng, digits), _whole(rng, digits)
    return f"{first:,} {word} {second:,}", _OPERATIONS[word](first, second)


def _two_operations(digits: int, rng: Random) -> _Problem:
    a, b, c = (_whole(rng, digits) for _ in range(3))
    return (
        (f"{a} * {b} + {c}", a * b + c) if rng.random() < 0.5 else (f"{a} * {b} - {c}", a * b - c)
    )


def _five_terms(digits: int, rng: Random) -> _Problem:
    terms = [_whole(rng, digits) for _ in range(5)]
    return " + ".join(map(str, terms)), sum(terms)


_FAMILIES: tuple[tuple[str, Callable[[int, Random], _Problem], int], ...] = (
    ("add", partial(_pair, "plus"), 5),
    ("subtract", partial(_pair, "minus"), 5),
    ("multiply", partial(_pair, "times"), 3),
    ("multiop", _two_operations, 3),
    ("multisum", _five_terms, 3),
)
_KINDS = {
    f"{name}_digits_{digits}": partial(draw, digits)
    for name, draw, most in _FAMILIES
    for digits in range(1, most + 1)
}


def load(_: Folder | None, task: str | None) -> Parts:
    items = [one for kind in chosen(_KINDS, task) for one in _generated(kind)]
    return as_parts(*divided(items, share=0.5))


def _generated(kind: str) -> list[Item]:
    rng, items = Random(kind), []
    for number in range(1, DRAWS + 1):
        asked, value = _KINDS[kind](rng)
        where = f"arithmetic:{kind}, row {number}"
        items.append(item(where, f"What is {asked}?", [str(value)], f"{value:,}", task=kind))
    return items
