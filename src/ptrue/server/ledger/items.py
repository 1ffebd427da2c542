"""The text of a queued answer, as the ledger stores it and as a reviewer is shown it."""

import json
from dataclasses import replace
from typing import Any

from ptrue.data.audits import CLIENT
from ptrue.data.keys import canonical
from ptrue.data.records import Fields
from ptrue.observer.findings import doubtful_in
from ptrue.server.desk import Item
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger.monitor import calls_tools
from ptrue.server.ledger.sql import Record, storable
from ptrue.signals.signal import Attempt

ITEMS = (
    "SELECT id, seq, items.time, audit, confidence, decision, correct, correction, body, question, "
    "route FROM exchanges JOIN items USING (seq) JOIN promises ON key = promise"
)


def verdict_of(row: Record) -> bool | None:
    return None if row["correct"] is None else bool(row["correct"])


def item_of(row: Record) -> Item:
    """`row` comes from ITEMS."""
    own = ("id", "time", "confidence", "decision", "correction", "question", "route")
    fields = json.loads(row["body"]) | {key: row[key] for key in own}
    fields.pop("calls", None)
    listed = fields.pop("origin", {}).get("context")
    if isinstance(listed, list) and "\n\n".join(listed) == fields["context"]:
        fields["passages"] = listed
    if row["audit"]:
        fields |= dict.fromkeys(("confidence", "decision", "reason"))
        fields |= {"unsupported": ()} if row["correct"] is None else {}
    return Item(place=row["seq"], audit=bool(row["audit"]), verdict=verdict_of(row), **fields)


def body_of(exchange: Exchange, promise: Promise, chance: float) -> str:
    body: dict[str, Any] = {
        "messages": [turn.to_dict() for turn in exchange.row.messages],
        "context": exchange.row.context,
        "answer": exchange.result.answer,
        "references": exchange.row.references,
        "tool_call": calls_tools(exchange),
        "reason": exchange.result.reason,
        "origin": {"author": CLIENT, "group": exchange.row.group, "chance": chance},
    }
    scorer = f"{promise.scorer}/{exchange.release}" if exchange.release else promise.scorer
    body["origin"] |= {
        "scorer": scorer or None,
        "caveats": " ".join(exchange.result.caveats) or None,
    }
    if exchange.reading and exchange.reading.tool_calls:
        body["calls"] = [dict(call.sent or {}) for call in exchange.reading.tool_calls]
    if marks := doubtful_in(exchange.result.spans):
        body["unsupported"] = marks
    if exchange.steps:
        first, final = exchange.steps
        task, model = first.step.setup.task, first.step.setup.model
        task = replace(task, fields=Fields(dict(sorted(task.settings(first.row).items()))) or None)
        name = first.row.field("model") or model.name
        ran = {"model": name, "served": model.remote, "max_tokens": None}
        body["origin"] |= {
            "author": exchange.row.field("model") or final.step.setup.model.name,
            "step": final.step.rule.label,
            "context": first.row.context,
            "first_answer": first.answer if isinstance(first.attempt, Attempt) else None,
            "settings": json.dumps(ran | canonical(task)),
        }
    asked = exchange.steps[0].row if exchange.steps else exchange.row
    if asked.passages:  # Citations count them, so an export keeps them.
        body["origin"]["context"] = asked.passages
    return storable(json.dumps(body, ensure_ascii=False))
