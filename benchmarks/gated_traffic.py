"""Simulated traffic through the whole gateway, in one of its modes.

An answer has two sentences, each with a doubt and a chance of being wrong. The text that a client
gets is wrong if it holds a wrong sentence, so dropping one changes the label.
"""

import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx2
import numpy as np

import ptrue
from benchmarks.traffic import Kind

_THINGS = ("parcel", "letter")
_BAR = 0.75
"""High enough that the mode checked drops the most doubtful sentences."""


def _sentences(question: str) -> list[str]:
    digits = question.split()[1]
    return [f"The {x} weighs {int(digits[2 * i :][:2]) + 1} grams." for i, x in enumerate(_THINGS)]


def _is_right(question: str, text: str) -> bool:
    flags = question.split()[1][4:6]
    return all(flag == "1" for x, flag in zip(_THINGS, flags, strict=True) if x in text)


@asynccontextmanager
async def gateway(guard: ptrue.Guard, db: Path, **options: Any) -> AsyncIterator[tuple[Any, Any]]:
    """A function that has many answers judged, and the ledger."""
    from ptrue.server.app import create_app

    app = create_app(guard, db=db, audit_rate=1, **options)
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1")

    async def one(question: str) -> dict[str, Any]:
        answer = " ".join(_sentences(question))
        asked = [{"role": "user", "content": question}]
        choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        request = {"model": "small", "messages": asked, "ptrue": {"context": answer}}
        body = {"request": request, "completion": {"choices": [choice]}}
        reply = await http.post("/v1/check", json=body)
        return reply.raise_for_status().json()

    async def many(questions: Sequence[str]) -> list[dict[str, Any]]:
        """In turn: at once they would race for the random draws, and no seed would fix a run."""
        return [await one(question) for question in questions]

    async with app.router.lifespan_context(app), http:
        yield many, app.state.gateway.ledger


async def audit(questions: Sequence[str], db: Path, mode: str, rng: np.random.Generator) -> None:
    """The mode flag scores two thirds of them. The reviewer skips a tenth of the wrong answers."""
    draws = random.Random(int(rng.integers(10**9)))  # Tracing draws from the shared one too.
    share = 2 / 3 if mode == "flag" else 1
    guard = ptrue.load("grounded", threshold=_BAR)
    async with gateway(guard, db, mode=mode, score_share=share) as (judged, ledger):
        with patch("ptrue.server.delivery.random", draws):
            await judged(questions)
        skipped = None
        while item := ledger.next_item(skipped, audits_only=True):
            right = _is_right(item.messages[-1]["content"], item.answer)
            if not right and rng.random() < 0.1:
                skipped = item.place
            else:
                ledger.label(item.id, right)


async def released_risk(
    profile: ptrue.Profile, kinds: Sequence[Kind], db: Path, mode: str
) -> tuple[float, float]:
    """The share of all answers that are accepted and certified, and the share of those wrong."""
    async with gateway(ptrue.load(profile), db, mode=mode) as (judged, _):
        replies = await judged([kind.question(0, (True, True)) for kind in kinds])
    accepted = wrong = 0.0
    for kind, reply in zip(kinds, replies, strict=True):
        if reply["ptrue"]["certified"] and reply["ptrue"]["decision"] == "accept":
            text = reply["choices"][0]["message"]["content"]
            right = [1 - p for x, p in zip(_THINGS, kind.wrong, strict=True) if x in text]
            accepted += kind.share
            wrong += kind.share * (1 - float(np.prod(right)))
    return accepted / sum(kind.share for kind in kinds), wrong / (accepted or 1)
