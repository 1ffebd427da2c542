"""Check each of an agent's tool calls before it runs."""

import sys

import ptrue

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Set by hand for these calls. Calibrate with `--signals tool_call` before you rely on one.
THRESHOLD = 0.7
REQUEST = "Please refund order 1042."
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [
    {"name": "refund", "description": "Refund an order.", "parameters": ORDER},
    {"name": "reorder", "description": "Place an order again.", "parameters": ORDER},
]
# What an agent might propose: the right call, two that fit their schema, and one that does not.
CALLS = [
    {"name": "refund", "arguments": {"order": 1042}},
    {"name": "refund", "arguments": {"order": 7}},
    {"name": "reorder", "arguments": {"order": 1042}},
    {"name": "refund", "arguments": {"order": "all"}},
]


def main(model: str = MODEL) -> None:
    guard = ptrue.load(model=model)
    for call in CALLS:
        result = guard.check_call(REQUEST, call, tools=TOOLS, threshold=THRESHOLD)
        verdict = "run" if result.decision == "accept" else "hold"
        why = result.reason if result.confidence is None else f"confidence {result.confidence:.2f}"
        print(f"{verdict}: {result.answer}, {why}")


if __name__ == "__main__":
    main(*sys.argv[1:])
