"""Grading Python by running it against unit tests, which are the reference."""

import json
import secrets
from dataclasses import asdict
from functools import cache
from importlib.resources import files

from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.grading.grader import Direct
from ptrue.grading.programs import Exercise, code_in, exercise
from ptrue.grading.sandbox import Finished, Limits, find_bubblewrap, run_python
from ptrue.models.protocol import Missing

_KILLED = 128 + 9
_LIMITS = Limits()


def open_code(*, sandboxed: bool, limits: Limits = _LIMITS) -> Direct:
    """Raises PtrueError unless a trial program runs."""
    bubblewrap = find_bubblewrap() if sandboxed else None
    _try_out(bubblewrap)

    def decide(row: Row, answer: str) -> bool | Missing:
        task, code = exercise(row), code_in(answer)
        return bool(code.strip()) and _passes(task, code, limits, bubblewrap)

    name = "code" if sandboxed else "code-unsandboxed"
    return Direct(name, exercise, decide, suits_long_answers=True)


@cache
def _try_out(bubblewrap: str | None) -> None:
    if _passes(Exercise("", "", "assert x", ()), "x = 1", _LIMITS, bubblewrap) is not True:
        raise PtrueError(
            "A trial program failed in the process that runs code. Check this Python installation."
        )


def _passes(task: Exercise, code: str, limits: Limits, bubblewrap: str | None) -> bool | Missing:
    token = secrets.token_hex(16)
    runner = files("ptrue.grading").joinpath("code_runner.py").read_text(encoding="utf-8")
    given = json.dumps(asdict(task) | {"answer": code, "token": token})
    finished = run_python(runner, given, limits, bubblewrap)
    # Processor time is the answer's own doing. The clock and a kill depend on the machine.
    if finished.status is None:
        return Missing(f"the tests had not ended after {limits.wall_seconds:g} seconds")
    if not finished.output.startswith("started\n"):
        raise PtrueError(_not_started(finished, bubblewrap))
    verdict, _, module = finished.output.partition(f"{token} ")[2].strip().partition(" ")
    if verdict == "lacks":
        return Missing(f"the code imports {module}, which is not installed")
    if verdict != "passed" and finished.status == _KILLED:
        return Missing("the tests were killed, perhaps because the machine ran out of memory")
    return verdict == "passed"


def _not_started(finished: Finished, bubblewrap: str | None) -> str:
    cause = finished.errors.strip().rpartition("\n")[2] or f"exit status {finished.status}"
    if bubblewrap is None:
        return f"Python could not start to run the code ({cause}). Check its installation."
    return (
        f"The sandbox could not start ({cause}). It needs bubblewrap 0.8 or later and user "
        "namespaces, which containers and AppArmor may forbid. Allow them, or accept the risk "
        "with the grader `code-unsandboxed`."
    )
