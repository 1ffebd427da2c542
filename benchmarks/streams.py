"""What each mode of the gateway costs a stream, with the real observer, beside LiteLLM's proxy.

The upstream is a stub that streams RAGTruth's answers at 50 tokens a second. The routes take turns,
and each waits until the last one's answer has been judged, so that none pays for another's work.
"""

import argparse
import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from benchmarks.gateway import TESTS, in_subprocess
from benchmarks.grounding_sets import Record, reporting, sample
from benchmarks.machine import processor
from benchmarks.options import positive
from benchmarks.processes import python_of
from benchmarks.trivia import table

MODES = ("flag", "checked", "hold")
PACE = 50
WARM_UP = 3
_KEY = f"sk-{secrets.token_hex(32)}"
Json = dict[str, Any]


@dataclass
class Stream:
    status: int
    first: float
    """Milliseconds until the first text."""
    whole: float
    verdict: Json


async def stream(http: aiohttp.ClientSession, base_url: str, body: Json) -> Stream:
    data = json.dumps(body | {"stream": True}).encode()
    first, verdict, began = np.nan, {}, time.perf_counter()
    async with http.post(f"{base_url}/chat/completions", data=data) as reply:
        async for line in reply.content:
            if line.startswith(b"data: {"):
                event = json.loads(line[6:])
                verdict = event.get("ptrue") or verdict
                if np.isnan(first) and any(c["delta"].get("content") for c in event["choices"]):
                    first = 1000 * (time.perf_counter() - began)
    return Stream(reply.status, first, 1000 * (time.perf_counter() - began), verdict)


def request(record: Record, model: str, answer: str | None = None) -> Json:
    """The stub says what the field `user` holds."""
    passages = "\n\n".join(record["context"])
    messages = [
        {"role": "system", "content": f"Answer from these passages.\n\n{passages}"},
        {"role": "user", "content": record["question"]},
    ]
    return {"model": model, "messages": messages, "user": answer or record["answer"]}


async def first_tokens(
    http: aiohttp.ClientSession, urls: dict[str, str], records: Sequence[Record]
) -> None:
    """Only an answer's first twelve words are streamed here, to keep the run short."""
    times: dict[str, list[float]] = {name: [] for name in urls}
    for record in records:
        opening = " ".join(record["answer"].split()[:12])
        for name, url in urls.items():
            found = await stream(http, url, request(record, name, opening))
            times[name].append(found.first)
    direct = np.array(times.pop("direct"))[WARM_UP:]
    added = {name: np.array(own)[WARM_UP:] - direct for name, own in times.items()}
    table(
        [f"First token, {len(direct)} streams", "Added, median, ms", "90th percentile"],
        [[name, f"{np.median(x):.1f}", f"{np.quantile(x, 0.9):.1f}"] for name, x in added.items()],
    )


async def whole_answers(
    http: aiohttp.ClientSession, stub: str, gateway: str, records: Sequence[Record]
) -> None:
    lines = []
    for mode in ("checked", "hold"):
        pairs = [
            await asyncio.gather(
                *(stream(http, url, request(record, mode)) for url in (stub, gateway))
            )
            for record in records
        ]
        shown = [(own.whole, got.first) for own, got in pairs if not got.verdict["held"]]
        last, first = np.array(shown).T
        early = f"{(first < last).sum()} of {len(shown)}"
        lines.append([mode, f"{np.median(first):.0f}", f"{np.median(last):.0f}", early])
    columns = ["First text, median, ms", "Upstream's last token", "Released answers begun by then"]
    table([f"{len(records)} whole answers", *columns], lines)


async def load(
    http: aiohttp.ClientSession, url: str, records: Iterator[Record], clients: int, seconds: float
) -> list[str]:
    found: list[Stream] = []
    began = time.perf_counter()

    async def client() -> None:
        while time.perf_counter() < began + seconds:
            found.append(await stream(http, url, request(next(records), "flag")))

    await asyncio.gather(*(client() for _ in range(clients)))
    taken = time.perf_counter() - began
    scored = sum(one.verdict["confidence"] is not None for one in found)
    unscored = sum(one.verdict["decision"] == "unscored" for one in found)
    figures = f"{len(found) / taken:.1f}", f"{scored / taken:.2f}", f"{unscored / len(found):.0%}"
    return [str(clients), *figures, f"{np.median([one.first for one in found]):.0f}"]


def costly_requests() -> dict[str, Json]:
    def tool(name: str, fields: Json) -> Json:
        schema = {"type": "object", "properties": fields}
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    def strings(count: int) -> Json:
        return {f"field_{i}": {"type": "string", "description": "A value."} for i in range(count)}

    def calling(*tools: Json) -> Json:
        asked = [{"role": "user", "content": "Call the first tool."}]
        return {"messages": asked, "tools": tools, "user": "a" * 40 + "!"}

    roles = islice(cycle(["user", "assistant"]), 30_001)
    return {
        "128 tools": calling(*(tool(f"tool_{i}", strings(10)) for i in range(128))),
        "10,000 fields": calling(tool("wide", strings(10_000))),
        "A pattern that backtracks": calling(
            tool("words", {"field_0": {"type": "string", "pattern": r"^(\w+\s?)*$"}})
        ),
        "30,001 turns": {"messages": [{"role": role, "content": "Go on."} for role in roles]},
    }


async def beside(http: aiohttp.ClientSession, url: str, name: str, body: Json) -> list[str]:
    """The other client's request needs no observer, so it shows the event loop's own delay."""
    data = json.dumps(body | {"model": "hold"}).encode()

    async def costly() -> int:
        async with http.post(f"{url}/chat/completions", data=data) as reply:
            await reply.read()
            return reply.status

    began, times = time.perf_counter(), []
    running = asyncio.create_task(costly())
    thanks = {"model": "flag", "messages": [{"role": "user", "content": "Thanks!"}]}
    while not running.done():
        times.append((await stream(http, url, thanks | {"user": "Welcome!"})).whole - 1000 / PACE)
    taken = f"{time.perf_counter() - began:.2f}"
    return [name, str(running.result()), taken, f"{np.median(times):.0f}", f"{max(times):.0f}"]


@contextmanager
def started(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def litellm(stub: str, folder: Path) -> Iterator[str]:
    """With no database or logging, which is its quickest."""
    model = {"model": "openai/stub", "api_base": stub, "api_key": "unused"}
    config = folder / "litellm.yaml"
    config.write_text(json.dumps({"model_list": [{"model_name": "*", "litellm_params": model}]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = python_of("litellm").with_name("litellm")
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    env["LITELLM_MASTER_KEY"] = _KEY
    options = "--config", config, "--host", "127.0.0.1", "--port", port
    with started(program, *options, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"


async def measure(stub: str, gateway: str, proxy: str, options: argparse.Namespace) -> None:
    asked = [record for record in reporting("ragtruth") if record["task"].lower() == "qa"]
    records = cycle(sample(asked, len(asked), per_source=1))
    connector = aiohttp.TCPConnector(limit=0)
    headers = {"content-type": "application/json", "authorization": f"Bearer {_KEY}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as http:
        urls = {"direct": stub, "flag": gateway, "LiteLLM": proxy}
        await first_tokens(http, urls, list(islice(records, WARM_UP + options.streams)))
        await whole_answers(http, stub, gateway, list(islice(records, options.answers)))
        table(
            ["Clients of flag", "Answers a second", "Scored", "Unscored", "First token, ms"],
            [await load(http, gateway, records, n, options.seconds) for n in options.clients],
        )
        table(
            ["Costly request", "Status", "Seconds", "Another client, median, ms", "Longest"],
            [await beside(http, gateway, *one) for one in costly_requests().items()],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=positive, default=30, help="timed to the first token")
    parser.add_argument("--answers", type=positive, default=12, help="timed whole")
    parser.add_argument("--clients", type=positive, nargs="+", default=[1, 4, 32])
    parser.add_argument("--seconds", type=positive, default=20, help="of each load")
    options = parser.parse_args()
    print(processor())
    with (
        tempfile.TemporaryDirectory() as name,
        started(sys.executable, TESTS / "provider.py", PACE, stdout=subprocess.PIPE) as provider,
    ):
        folder, stub = Path(name), provider.stdout.readline().decode().strip()
        routes = folder / "routes.toml"
        routes.write_text("".join(f'[[route]]\nmodels = "{m}"\nmode = "{m}"\n' for m in MODES))
        serving = "-p", "grounded", "--base-url", stub, "--config", routes
        with in_subprocess(*serving, cwd=folder) as gateway, litellm(stub, folder) as proxy:
            asyncio.run(measure(stub, gateway.base_url, proxy, options))


if __name__ == "__main__":
    main()
