"""A real PostgreSQL on loopback, in a temporary folder. Tests that need it skip if it is absent."""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from itertools import count
from pathlib import Path

import psycopg
import pytest

PASSWORD = "hush-database"
_names = count()


class Server:
    def __init__(self, programs):
        self._programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="ptrue-postgres-"))
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._options |= {"user": "nobody", "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://ptrue:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        flags = ["--username=ptrue", "--pwfile=password", "--auth=password", "--no-sync"]
        command = [programs / "initdb", "data", *flags, "--encoding=UTF8", "--locale=C"]
        subprocess.run(command, check=True, **self._options)
        self.start()

    def start(self):
        """Commits do not wait by default, so a crash loses those of a client that does not ask."""
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"]
        settings += ["fsync=off", "synchronous_commit=off"]
        command = [self._programs / "postgres", "-D", "data", *(f"--{one}" for one in settings)]
        with (log := self._folder / "log").open("a") as output:
            self._process = subprocess.Popen(command, stderr=output, **self._options)
        deadline = time.monotonic() + 120
        while True:
            try:
                return psycopg.connect(self.url).close()
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(120)

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)


@cache
def server():
    """One for each process of the test run."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("needs PostgreSQL")
    started = Server(Path(found).resolve().parent)
    atexit.register(started.remove)
    return started


def empty_database():
    """The URL of a new schema, which is quicker to make than a database."""
    sql(server().url, f"CREATE SCHEMA {(name := f'test_{next(_names)}')}")
    return f"{server().url}?options=-csearch_path%3D{name}"


def sql(url, query):
    with psycopg.connect(url, autocommit=True) as db:
        done = db.execute(query)
        return done.fetchall() if done.description else None


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request, tmp_path):
    """Where a ledger can be opened: a folder, or a URL."""
    return tmp_path if request.param == "sqlite" else empty_database()
