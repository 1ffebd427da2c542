"""Keys for stored things. They depend on the names of fields, and never on those of classes."""

import hashlib
import json
from dataclasses import is_dataclass
from typing import Any

from ptrue.data.records import Fields, Message, calls_text

# Ledgers of version 1 and training folders are keyed by records spelled out with these names.
_SPELLED = {
    "Message": "role content tool_calls tool_call_id name",
    "Task": "preamble max_tokens samples seed fields",
    "Rule": "action min_p_ik samples documents passages source model base_url",
    "Scorer": "first second low high",
    "RawScorer": "signals explanation",
    "Stage": "weights bias calibrator",
    "Temperature": "temperature kind",
    "Platt": "slope intercept kind",
    "Beta": "low_slope high_slope intercept kind",
    "Isotonic": "scores probabilities kind",
}


def canonical(value: Any) -> Any:
    """As JSON values. Unset fields are left out, so that adding one keeps the keys in use."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return type(value)(map(canonical, value))
    if not is_dataclass(value):
        return value.text if isinstance(value, Fields) else value
    found = dict(vars(value))
    if "tool_calls" in found:
        found["tool_calls"] = calls_text(found["tool_calls"]) or None
    if isinstance(value, Message):
        del found["extras"], found["unread"]
    return {name: canonical(item) for name, item in found.items() if item is not None}


def digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(canonical(value), sort_keys=True).encode()).digest()


def spelled_digest(value: Any) -> str:
    return hashlib.sha256(_spelled(value).encode()).hexdigest()


def _spelled(value: Any) -> str:
    if isinstance(value, tuple | list):
        items = ", ".join(map(_spelled, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if not is_dataclass(value):
        return repr(canonical(value))
    own = vars(value) | {"tool_calls": canonical(value).get("tool_calls")}
    name, fields = next(pair for pair in _SPELLED.items() if own.keys() >= set(pair[1].split()))
    name = "VennAbers" if own.get("kind") == "venn_abers" else name
    return f"{name}({', '.join(f'{field}={_spelled(own[field])}' for field in fields.split())})"
