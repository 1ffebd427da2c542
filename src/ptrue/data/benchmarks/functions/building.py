"""Finding the functions of a repository that its tests can judge.

This runs the repository's own code, in copies of it. No model's code is run here.

A function is kept if passing tests run at least half of its statements, if those tests (about 100
at most) pass by themselves within 10 seconds of processor time, and if they fail once its body is
`pass`. The project's `addopts` are ignored, and tests that start processes or open connections are
not used. Hidden files and virtual environments are not copied, and the rest may be 10,000 files and
100 MiB.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ptrue.data.benchmarks.functions.repository import Target, copy_of, files_in, read
from ptrue.data.benchmarks.functions.source import Function, functions_in
from ptrue.errors import InputError, PtrueError

CPU_SECONDS = 10
"""For one function's tests."""
MEMORY_BYTES = 2 * 2**30
MOST_TESTS = 100
_SUITE_SECONDS, _FUNCTION_SECONDS = 1800, 120
_FLAGS = (("--disable-plugin-autoload",), (), ("--import-mode=importlib",))
"""Ways to run pytest, the quickest first."""
_TEST_FILE = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|(conftest|tests?)\.py$)")


def runner() -> str:
    return files(__package__).joinpath("pytest_runner.py").read_text(encoding="utf-8")


def build(root: Path) -> list[Target]:
    from rich.console import Console
    from rich.progress import track

    if lacking := [name for name in ("pytest", "coverage") if find_spec(name) is None]:
        raise PtrueError(
            f"Making questions from a repository needs {' and '.join(lacking)}. "
            "Install them with: pip install '.[functions]'"
        )
    covered = list(_covered(root, *_survey(root)))
    console = Console(stderr=True)
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        verdicts = track(
            pool.map(_is_judged, covered),
            "Checking functions",
            len(covered),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        targets = [target for judged, target in zip(verdicts, covered, strict=True) if judged]
    finally:
        pool.shutdown(cancel_futures=True)
    if not targets:
        raise InputError(
            f"No function in {root} has half its lines run by passing tests that fail without it. "
            "Name a repository with more thorough tests."
        )
    return targets


def _survey(root: Path) -> tuple[Any, tuple[str, ...]]:
    """What the tests cover, in the way of running them that passes most, and its flags."""
    best: tuple[Any, tuple[str, ...]] = {"passed": []}, ()
    for flags in _FLAGS:
        with copy_of(root, {}) as copy:
            report = copy.with_name("survey.json")
            output = _run(
                copy, {"tests": [], "flags": flags, "survey": str(report)}, _SUITE_SECONDS
            )
            if output is None:
                raise InputError(
                    f"The tests of {root} had not ended after {_SUITE_SECONDS // 60} minutes. "
                    "Name a copy without the slow ones."
                )
            survey = json.loads(report.read_text()) if report.exists() else {"passed": []}
        if len(survey["passed"]) > len(best[0]["passed"]):
            best = survey, flags
        if survey.get("clean"):
            break
    if not best[0]["passed"]:
        ending = "\n".join(line[:200] for line in (output or "").strip().split("\n")[1:][-8:])
        raise InputError(
            f"No test of {root} passes. Check that it has tests for pytest, and install what they "
            f"import into this Python. pytest ended with:\n{ending}"
        )
    return best


def _covered(root: Path, survey: Any, flags: tuple[str, ...]) -> Iterator[Target]:
    with_tests = {test.partition("::")[0] for test in survey["passed"]}
    for file in files_in(root):
        if file in survey["files"] and file not in with_tests and not _TEST_FILE.search(file):
            content = read(root / file)
            sha256 = hashlib.sha256(content).hexdigest()
            for name, function in functions_in(content).items():
                if tests := _covering(function, survey["files"][file]):
                    yield Target(str(root), file, sha256, name, tests, flags)


def _covering(function: Function, ran: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Its tests, if they run at least half of its statements."""
    statements = function.statements
    reached: dict[str, set[int]] = {}
    for line, statement in statements.items():
        for test in ran.get(str(line), ()):
            reached.setdefault(test, set()).add(statement)
    covered = set().union(*reached.values())
    if 2 * len(covered) < len(set(statements.values())):
        return ()
    tests = sorted(reached)
    spread = {tests[i * len(tests) // MOST_TESTS] for i in range(MOST_TESTS if tests else 0)}
    needed = {next(test for test in tests if line in reached[test]) for line in covered}
    return tuple(sorted(spread | needed))


def _is_judged(target: Target) -> bool:
    """Whether its tests pass by themselves, and fail once it is emptied."""
    function = target.function()
    emptied = function.replaced("pass")
    if emptied is None or (whole := function.replaced(function.body)) is None:
        return False
    return _passes(target, whole) is True and _passes(target, emptied) is False


def _passes(target: Target, text: str) -> bool | None:
    limits = {"RLIMIT_CPU": CPU_SECONDS, "RLIMIT_AS": MEMORY_BYTES, "RLIMIT_CORE": 0}
    task = {"tests": target.tests, "flags": target.flags, "limits": limits}
    with copy_of(Path(target.root), {target.file: text}) as copy:
        output = _run(copy, task, _FUNCTION_SECONDS)
    return None if output is None else output.startswith("started\nall passed\n")


def _run(copy: Path, task: dict[str, Any], seconds: float) -> str | None:
    """The runner's report, and then what pytest printed. None if it did not end in time."""
    environment = {
        **dict.fromkeys(("HOME", "TMPDIR"), str(copy.parent)),
        **dict.fromkeys(("PYTHONUTF8", "MALLOC_ARENA_MAX", "OMP_NUM_THREADS"), "1"),
        "PYTHONHASHSEED": "0",
        "COVERAGE_CORE": "ctrace",  # The newer one cannot tell the tests apart.
    }
    try:
        ended = subprocess.run(
            [sys.executable, "-s", "-P", "-B", "-c", runner()],
            input=json.dumps(task | {"token": "all"}).encode(),
            capture_output=True,
            cwd=copy,
            env=environment,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None
    return (ended.stdout + ended.stderr).decode(errors="replace")
