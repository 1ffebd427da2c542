"""What the gateway adds to a request, and whether it loses any under load.

The upstream is the tests' stub, which answers at once. It, the gateway and this client are three
processes. The added time is a request through the gateway less the same upstream calls made
directly, so it includes the gateway's HTTP client, its scoring and its commit to the ledger.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

import ptrue
from benchmarks.trivia import table

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))

from gateway import asking, in_subprocess  # noqa: E402
from stub_server import StubServer  # noqa: E402

MODEL = "stub-1"
FREE = "likelihood,total_likelihood,weakest_token"
WARM_UP = 50


class Connection:
    """The least HTTP client, so that its own time hides nothing."""

    def __init__(self, base_url: str) -> None:
        self._url = urlsplit(base_url)

    async def __aenter__(self) -> "Connection":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._url.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()

    async def post(self, body: bytes) -> tuple[int, bytes, float]:
        """The status, the reply and the milliseconds taken."""
        start = f"POST /v1/chat/completions HTTP/1.1\r\nhost: {self._url.netloc}\r\n"
        request = f"{start}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        began = time.perf_counter()
        self._writer.write(request.encode() + body)
        head = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        reply = await self._reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        return int(head.split()[1]), reply, 1000 * (time.perf_counter() - began)


def question(number: int) -> bytes:
    return json.dumps({"model": MODEL, "messages": asking(f"Question {number}?")}).encode()


def prepare(signals: str, folder: Path) -> tuple[Path, list[bytes]]:
    """A profile for the stub, and the upstream calls that one request then takes."""
    rows = [{"question": f"Question {i}?", "reference": f"item {i}"} for i in range(600)]
    path = folder / f"{signals}.ptrue"
    with StubServer() as stub:
        served = {"model": MODEL, "base_url": stub.base_url}
        ptrue.calibrate(rows, signals=signals, risk=0.3, progress=False, **served).save(path)
        with in_subprocess("-p", path, "--base-url", stub.base_url, cwd=folder) as gateway:
            gateway.chat("Question 1?").raise_for_status()
            stub.requests.clear()
            gateway.chat("Question 1?").raise_for_status()
        return path, [json.dumps(body).encode() for body in stub.requests]


@contextmanager
def upstream() -> Iterator[str]:
    program = TESTS / "stub_server.py"
    with subprocess.Popen([sys.executable, program, "0"], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


async def latency(stub_url: str, gateway_url: str, calls: list[bytes], count: int) -> list[str]:
    """The two routes take turns, so that a change in the machine's load falls on both."""
    direct, gated = [], []
    async with Connection(stub_url) as stub, Connection(gateway_url) as gateway:
        for number in range(WARM_UP + count):
            own = f"Question {number}?".encode()
            replies = [await stub.post(call.replace(b"Question 1?", own)) for call in calls]
            direct.append(sum(taken for _, _, taken in replies))
            status, reply, taken = await gateway.post(question(number))
            if status != 200 or json.loads(reply)["ptrue"]["confidence"] is None:
                raise SystemExit(f"A request was not scored: {reply!r}")
            gated.append(taken)
    added = np.subtract(gated, direct)[WARM_UP:]
    figures = np.median(direct[WARM_UP:]), np.median(gated[WARM_UP:]), np.median(added)
    return [f"{figure:.2f}" for figure in (*figures, np.quantile(added, 0.99))]


async def load(gateway_url: str, clients: int, each: int) -> list[str]:
    """A request is lost unless it gets a confidence for its own question."""
    times = []

    async def client(first: int) -> None:
        async with Connection(gateway_url) as gateway:
            for number in range(first, first + each):
                status, reply, taken = await asyncio.wait_for(gateway.post(question(number)), 120)
                seen = json.loads(reply)["ptrue"] if status == 200 else {}
                if seen.get("question") == f"Question {number}?" and seen["confidence"] is not None:
                    times.append(taken)

    began = time.perf_counter()
    await asyncio.gather(*(client(i * each) for i in range(clients)), return_exceptions=True)
    rate, sent = len(times) / (time.perf_counter() - began), clients * each
    return [f"{sent:,}", f"{sent - len(times):,}", f"{rate:.0f}", f"{np.median(times):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000, help="timed one at a time")
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--each", type=int, default=10, help="requests of each concurrent client")
    options = parser.parse_args()

    alone, together = [], []
    for name, signals in ("Free signals", FREE), ("P(True)", "p_true"):
        with tempfile.TemporaryDirectory() as folder:
            profile, calls = prepare(signals, Path(folder))
            with (
                upstream() as stub_url,
                in_subprocess("-p", profile, "--base-url", stub_url, cwd=folder) as gateway,
            ):
                url = gateway.base_url
                timed = asyncio.run(latency(stub_url, url, calls, options.requests))
                alone.append([name, str(len(calls)), *timed])
                together.append([name, *asyncio.run(load(url, options.clients, options.each))])
    columns = ["Direct, ms", "Gateway, ms", "Added, median", "Added, 99th percentile"]
    table(["Profile", "Upstream calls", *columns], alone)
    table([f"{options.clients} clients", "Requests", "Lost", "Per second", "Median, ms"], together)


if __name__ == "__main__":
    main()
