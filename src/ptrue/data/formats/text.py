"""Values as text, for the formats that lack their type."""

import json
from typing import Any

from ptrue.data.cells import Typed


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def flat(value: Any) -> str:
    """Text for one cell, with nothing lost. Lists and mappings become JSON."""
    if isinstance(value, Typed):
        return value.spelling
    if isinstance(value, bool | list | dict):
        return to_json(value)
    return "" if value is None else str(value)
