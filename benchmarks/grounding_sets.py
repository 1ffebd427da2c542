"""The grounding sets, and the part of each that only reports."""

import gzip
import hashlib
import json
import os
import re
from itertools import chain
from pathlib import Path
from typing import Any

from ptrue.data.records import Message, Row

Record = dict[str, Any]

OTHERS = ("begin", "q2", "expertqa", "summedits", "wice", "quintd")


def read(name: str, folder: str = "grounding") -> list[Record]:
    with gzip.open(Path(os.environ["PTRUE_DATA_DIR"], folder, f"{name}.jsonl.gz"), "rt") as file:
        records = [json.loads(line) | {"set": name.partition("/")[0]} for line in file]
    if name == "expertqa":  # Its citations number a list of which it keeps only the cited part.
        for record in records:
            record["answer"] = re.sub(r" ?\[\d+(?:, ?\d+)*\]", "", record["answer"])
    return records


def rank(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def reporting(name: str) -> list[Record]:
    """RAGTruth's reporting rows, or a third of another set's sources."""
    if name == "ragtruth":
        return read("ragtruth/report")
    return [record for record in read(name) if rank(record["source_id"]) % 3 == 0]


def fitting(name: str) -> list[Record]:
    if name == "ragtruth":
        return read("ragtruth/fit")
    return [record for record in read(name) if rank(record["source_id"]) % 3]


def sample(records: list[Record], rows: int, per_source: int = 10) -> list[Record]:
    """Sources in a fixed random order, so that a smaller sample lies within a larger one."""
    by_source: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda r: (rank(f"order {r['source_id']}"), rank(r["id"]))):
        by_source.setdefault(record["source_id"], []).append(record)
    return [record for group in by_source.values() for record in group[:per_source]][:rows]


def short_answers(paragraphs: slice) -> list[Record]:
    """From SQuAD: a question's own answer, and another question's from the same paragraph."""
    path = Path(os.environ["PTRUE_DATA_DIR"], "squad/dev-v2.0.json")
    found = [
        one for article in json.loads(path.read_bytes())["data"] for one in article["paragraphs"]
    ]
    records = []
    for paragraph in sorted(found, key=lambda one: rank(one["context"]))[paragraphs]:
        asked = [
            (q["question"].strip(), q["answers"][0]["text"])
            for q in paragraph["qas"]
            if q["answers"]
        ]
        if len(asked) < 2 or set(asked[0][1].split()) & set(asked[1][1].split()):
            continue
        (question, right), (other, wrong) = asked[:2]
        shared = {"set": "squad", "source_id": str(rank(paragraph["context"])), "spans": None}
        for text, answer, supported in (
            (question, right, True),
            (other, wrong, True),
            (question, wrong, False),
        ):
            row = {"question": text, "answer": answer, "supported": supported}
            records.append(shared | row | {"id": text + answer, "context": [paragraph["context"]]})
    return records


def row_of(record: Record) -> Row:
    passages = tuple(text for one in record["context"] if (text := one.strip()))
    return Row(
        (Message("user", (record["question"] or "").strip()),),
        answer=record["answer"].rstrip(),
        correct=record["supported"],
        context="\n\n".join(passages),
        passages=passages,
    )


def training() -> list[Record]:
    """What the shipped head is fitted on. RAGTruth's marked spans teach the most."""
    sizes = {"begin": 400, "q2": 300, "expertqa": 300, "summedits": 300, "wice": 200, "quintd": 100}
    others = (
        sample(fitting(name), rows, 5 if name == "summedits" else 10)
        for name, rows in sizes.items()
    )
    return [*chain(*others), *short_answers(slice(80)), *fitting("ragtruth")]
