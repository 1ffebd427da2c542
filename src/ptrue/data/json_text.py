"""Writing JSON of any size without stopping the other threads, as `json.dumps` does."""

import json
from typing import Any

_AT_ONCE = 5_000, 1_000_000  # Values and characters, either of which takes a few milliseconds.


def dumps(value: Any, **options: Any) -> str:
    """The same text as that of `json.dumps`."""
    if is_within(value, *_AT_ONCE):
        return json.dumps(value, **options)
    return "".join(json.JSONEncoder(**options).iterencode(value))


def is_within(value: Any, values: int, characters: int) -> bool:
    """Whether it holds at most so many values, and characters of text. It counts no further."""
    waiting = [value]
    while waiting and characters >= 0:
        if isinstance(item := waiting.pop(), str):
            characters -= len(item)
        elif isinstance(item, dict | list | tuple):
            if (values := values - len(item)) < 0:
                return False
            waiting += item
            if isinstance(item, dict):
                waiting += item.values()
    return characters >= 0
