"""Grading by symbolic equality, with math-verify.

It runs in a process of its own. Its time limits are signals, which work only on a main thread and
cannot interrupt one long multiplication, whereas a process can always be ended.
"""

import json
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ptrue.data.cells import show
from ptrue.data.records import Row
from ptrue.errors import InputError, PtrueError
from ptrue.grading.grader import Direct
from ptrue.grading.references import texts
from ptrue.models.protocol import Missing

SECONDS = 10.0
_SECONDS_TO_START = 120.0


class Verifier:
    """Threads may share one. They take turns."""

    def __init__(self, seconds: float = SECONDS) -> None:
        self.seconds = seconds
        self._lock = threading.Lock()
        self._worker: subprocess.Popen[str] | None = None

    def check(self, row: Row) -> None:
        if self._ask(row, None) is None:
            raise InputError(
                f"The reference {show(row.references[0])} takes too long to read. Simplify it."
            )

    def decide(self, row: Row, answer: str) -> bool | Missing:
        reply = self._ask(row, answer)
        if reply is None:
            return Missing(f"math-verify gave no verdict within {self.seconds:g} seconds")
        if "failed" in reply:
            return Missing(f"math-verify could not compare the expressions ({reply['failed']})")
        return bool(reply["equal"])

    def _ask(self, row: Row, answer: str | None) -> dict[str, Any] | None:
        request = json.dumps([texts(row), answer]) + "\n"
        with self._lock:
            if self._worker is None or self._worker.poll() is not None:
                self._worker = self._start()
            reply = _exchange(self._worker, request, self.seconds)
        if reply and "unreadable" in reply:
            raise InputError(
                f"The reference {show(reply['unreadable'])} holds no number or formula. "
                r"Write it in LaTeX, such as $\frac{x}{2}$."
            )
        return reply

    def _start(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-P", str(Path(__file__).with_name("maths_worker.py"))]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, text=True)
        weakref.finalize(self, _end, worker)
        if _exchange(worker, "", _SECONDS_TO_START) is None:
            raise PtrueError(
                'math-verify did not start. See why with: python -c "import math_verify"'
            )
        return worker


def _exchange(worker: subprocess.Popen[str], request: str, seconds: float) -> dict[str, Any] | None:
    """The worker's reply. Without one, it is ended, so that no late reply meets a later request."""
    assert worker.stdin and worker.stdout
    timer, line = threading.Timer(seconds, worker.kill), ""
    timer.start()
    try:
        worker.stdin.write(request)
        worker.stdin.flush()
        line = worker.stdout.readline()
    except OSError:
        pass
    finally:
        timer.cancel()
        if not line.endswith("\n"):
            _end(worker)
    return dict(json.loads(line)) if line.endswith("\n") else None


def _end(worker: subprocess.Popen[str]) -> None:
    with suppress(OSError), worker:
        worker.kill()


@cache
def open_maths() -> Direct:
    if find_spec("math_verify") is None:
        raise PtrueError(
            "The grader `math` needs the `math` extra. Install it from the ptrue checkout: "
            'pip install ".[math]". For plain numbers, the grader `number` needs nothing.'
        )
    verifier = Verifier()
    return Direct("math", verifier.check, verifier.decide, suits_long_answers=True)
