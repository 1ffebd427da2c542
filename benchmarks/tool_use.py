"""The `tools` profile on calls that hosted models really made, beside two simple rules."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

import ptrue
from benchmarks.grounding_sets import Record, read
from benchmarks.made_calls import as_tools
from benchmarks.support import cells
from benchmarks.trivia import table
from ptrue import metrics
from ptrue.data.cells import decoded
from ptrue.data.tools import read_call, read_tools, schema_fault


def logged(record: Record) -> Record:
    """As an application would log it. BFCL lists calls as [{name: arguments}]."""
    listed, offered = decoded(record["answer"]), json.loads(record["context"][0])
    tools = as_tools(offered if isinstance(offered, list) else [offered])
    row = {"question": record["question"], "tools": tools, "answer": record["answer"]}
    if not isinstance(listed, list):
        return row
    calls = [
        {"name": name.replace(".", "_"), "arguments": arguments}
        for item in listed
        if isinstance(item, dict)
        for name, arguments in item.items()
    ]
    return row | {"answer": " ".join(x for x in listed if isinstance(x, str)), "tool_calls": calls}


def breaks_schema(row: Record) -> bool:
    calls = map(read_call, row.get("tool_calls", ()))
    return any(schema_fault(call, read_tools(row["tools"])) for call in calls)


def line(name: str, requests: Any, right: Any, rivals: Sequence[Any]) -> list[object]:
    found = (cells([metrics.auroc], requests, values, right)[0] for values in rivals)
    return [name, len(right), sum(~right), *found]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    records = read("bfcl_results", "tool_use")
    rows = list(map(logged, records))
    results = ptrue.load("tools").score_file(rows)
    # A call that breaks its schema is withheld with no number. Both rankings put it last.
    rejected = np.array(list(map(breaks_schema, rows)))
    numbered = np.array([result.confidence is not None for result in results])
    confidence = np.array([result.confidence or 0 for result in results])
    requests, right, domain = (
        np.array([record[key] for record in records]) for key in ("question", "supported", "domain")
    )
    # The baseline is given an advantage: it knows how often each number of calls is right here.
    counts = np.where(rejected, 0, [1 + len(row.get("tool_calls", ())) for row in rows])
    rules = (np.bincount(counts, right) / np.bincount(counts).clip(1))[counts]
    kept = rejected | numbered
    parts = {"All": kept, "All that fit their schemas": numbered}
    parts |= {str(name): kept & (domain == name) for name in np.unique(domain)}
    lines = [
        line(name, requests[rows], right[rows], (confidence[rows], rules[rows]))
        for name, rows in parts.items()
    ]
    table(["AUROC", "Turns", "Wrong", "tools", "Schema and number of calls"], lines)
    (ece,) = cells([metrics.ece], requests[numbered], confidence[numbered], right[numbered])
    print(f"\nECE {ece}. {sum(~kept)} of {len(records)} turns got no number, and are left out.")


if __name__ == "__main__":
    main()
