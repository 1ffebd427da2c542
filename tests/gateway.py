"""Gateways on loopback: `in_thread` for a guard, and `in_subprocess` for `ptrue serve` itself."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families
from stub_server import StubServer

import ptrue
from ptrue.server.app import create_app
from ptrue.server.running import Runner, address, listen

REVIEW_KEY = "key-for-review"
PATIENCE = 180


@dataclass
class Running:
    url: str
    http: httpx2.Client
    """A plain client, which sends no key."""
    app: object = None
    stub: StubServer | None = None
    process: subprocess.Popen | None = None
    log: Path | None = None
    """Everything that the subprocess has printed."""

    @property
    def base_url(self):
        return f"{self.url}/v1"

    def client(self, key="unused", kind=openai.OpenAI):
        return kind(base_url=self.base_url, api_key=key, max_retries=0, timeout=PATIENCE)

    def chat(self, question, headers=None, **fields):
        body = {"model": "any", "messages": asking(question)} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def review(self, route, body=None, key=REVIEW_KEY):
        method = "GET" if body is None else "POST"
        return self.http.request(method, f"/review/api/{route}", json=body, headers=bearer(key))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and s.labels.items() >= labels.items()
        )


def asking(question):
    return [{"role": "user", "content": question}]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return found


def in_thread(guard, db, **options):
    """`options` are those of `create_app`."""
    options = {"review_key": REVIEW_KEY, "audit_rate": 0} | options
    return app_in_thread(create_app(guard, db=db, **options))


@contextmanager
def app_in_thread(app):
    ready = threading.Event()
    runner = Runner(app, ready.set)
    with listen("127.0.0.1", 0) as listener:
        url = address(listener)
        thread = threading.Thread(target=asyncio.run, args=[runner.serve([listener])], daemon=True)
        thread.start()
        wait_until(lambda: ready.is_set() or not thread.is_alive())
        assert ready.is_set(), "the gateway did not start"
        try:
            with _http(url) as http:
                yield Running(url, http, app=app)
        finally:
            runner.should_exit = runner.force_exit = True
            thread.join(PATIENCE)


@contextmanager
def serving(folder, options=None, **guard_options):
    """A gateway in a thread, with its own stub upstream. Keywords are those of `ptrue.load`.

    Retries do not wait.
    """
    with StubServer() as stub, patch("ptrue.models.remote.transport.FIRST_WAIT", 0.001):
        guard = ptrue.load(model="stub-1", base_url=stub.base_url, **guard_options)
        with in_thread(guard, folder / "gateway.sqlite", **options or {}) as running:
            running.stub = stub
            stub.requests.clear()
            yield running


@contextmanager
def in_subprocess(*arguments, cwd, env=None):
    """`ptrue serve` with these arguments, on a free port. Its keys come only from `env`."""
    keys = ("PTRUE_API_KEYS", "PTRUE_REVIEW_KEY", "OPENAI_API_KEY")
    env = {name: value for name, value in os.environ.items() if name not in keys} | (env or {})
    command = [sys.executable, "-m", "ptrue", "serve", "--port", "0", *map(str, arguments)]
    with tempfile.NamedTemporaryFile(dir=cwd, suffix=".log", delete=False) as output:
        process = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)
    log = Path(output.name)
    try:
        wait_until(lambda: "/review" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url = re.search(r"Base URL: (\S+)/v1", log.read_text())[1]
        with _http(url) as http:
            yield Running(url, http, process=process, log=log)
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()


def _http(url):
    # Plain HTTP needs no certificates, and loading them is slow.
    return httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False)
