"""The programs are model-written. They touch only files and listeners that the tests make."""

import json
import os
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from ptrue.errors import InputError, PtrueError
from ptrue.grading.catalogue import find_grader, grade
from ptrue.grading.references import as_row
from ptrue.grading.sandbox import Limits
from ptrue.grading.unit_tests import open_code
from ptrue.models.protocol import Missing

sandboxed = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

PROMPT = 'import math\n\n\ndef root(x):\n    """The whole part of the square root."""\n'
CHECK = "def check(candidate):\n    assert candidate(9) == 3\n    assert candidate(8) == 2\n"
RIGHT = "def root(x):\n    return math.isqrt(x)\n"
WRONG = "def root(x):\n    return 3\n"


def verdict(answer, tests=CHECK, question=PROMPT, *, walls=True, **limits):
    grader = open_code(sandboxed=walls, limits=replace(Limits(), **limits))
    return grader.decide(as_row(answer, tests, question), answer)


@sandboxed
@pytest.mark.parametrize(
    "answer",
    [
        RIGHT,
        "    y = math.isqrt(x)\n    return y",
        "y = math.isqrt(x)\n    return y",
        "if x < 0:\n    return 0\nreturn math.isqrt(x)",
        f"Here it is:\n```python\n{RIGHT}```\nUse it so:\n```python\nprint(root(input()))\n```",
        f"from __future__ import annotations\n{RIGHT}if __name__ == '__main__':\n    input()",
        f"{RIGHT}import threading\nthreading.Thread(target=threading.Event().wait).start()",
    ],
)
def test_right_answers_in_the_shape_of_humaneval(answer):
    assert verdict(answer) is True


@sandboxed
@pytest.mark.parametrize(
    "answer",
    [
        WRONG,
        "",
        "I do not know.",
        "pass",
        "import sys\nsys.exit(0)",
        "def root(x):\n    import os\n    os._exit(0)",
        "print('passed')\nraise SystemExit",
    ],
)
def test_wrong_answers_and_early_exits(answer):
    assert verdict(answer) is False


@sandboxed
@pytest.mark.parametrize(
    "tests",
    [
        ["assert root(9) == 3", "assert root(8) == 2"],
        "def test_eight():\n    assert root(8) == 2",
        "if __name__ == '__main__':\n    assert root(8) == 2",
        "import unittest\nclass Root(unittest.TestCase):\n    def test_eight(self):\n"
        "        self.assertEqual(root(8), 2)\nunittest.main()",
    ],
)
def test_each_style_of_test_is_really_run(tests):
    assert verdict(f"import math\n{RIGHT}", tests, "Write root(x).") is True
    assert verdict(WRONG, tests, "Write root(x).") is False


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("It returns 3.", "not Python"),
        ("Paris", "tests nothing"),
        (CHECK, "define check and never run it"),
        ("class TestRoot:\n    def test_it(self):\n        assert root(8) == 2", "never run"),
        (" ", "no reference"),
    ],
)
def test_references_that_would_test_nothing_are_refused(tests, message):
    with pytest.raises(InputError, match=message):
        find_grader("code-unsandboxed").check(as_row("", tests, "Write root(x)."))


@sandboxed
def test_a_listener_on_this_machine_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        answer = f"{RIGHT}import socket\nsocket.create_connection({listener.getsockname()}, 20)"
        assert verdict(answer) is False
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert verdict(answer, walls=False) is True


@sandboxed
def test_files_and_variables_outside_are_out_of_reach(tmp_path, monkeypatch):
    (own := tmp_path / "own.txt").write_text("before")
    monkeypatch.setenv("PRIVATE", "1")
    assert verdict(f"{RIGHT}open({str(own)!r}).read()") is False
    assert verdict(f"{RIGHT}open({str(own)!r}, 'w').write('after')") is False
    assert own.read_text() == "before"
    assert verdict("import os", "assert 'PRIVATE' not in os.environ") is True
    read_only = "assert all(os.statvfs(p).f_flag & os.ST_RDONLY for p in ('/', '/usr', sys.prefix))"
    assert verdict("import os, sys", read_only) is True


@sandboxed
def test_each_program_has_an_empty_folder_to_write_in():
    answer = "import os\nfound = os.listdir()\nopen('a', 'w').write('a')\nopen(os.devnull, 'w')"
    assert [verdict(answer, "assert not found") for _ in range(2)] == [True, True]


@sandboxed
@pytest.mark.parametrize(
    ("excess", "limits"),
    [
        ("bytearray(300 * 2**20)", {"memory_bytes": 200 * 2**20}),
        ("print('x' * 10**5, flush=True); print('x', flush=True)", {"file_bytes": 10**4}),
        ("with open('big', 'wb') as f: f.write(bytes(2**21))", {"scratch_bytes": 2**20}),
    ],
)
def test_limits(excess, limits):
    assert verdict(RIGHT + excess) is True
    assert verdict(RIGHT + excess, **limits) is False


@sandboxed
@pytest.mark.parametrize(
    "child", ["os.fork() or os._exit(0)", "subprocess.run([sys.executable, '-V'])"]
)
def test_no_second_process(child):
    answer = f"{RIGHT}import os, subprocess, sys\n{child}"
    assert verdict(answer) is False
    assert verdict(answer, walls=False) is True


@sandboxed
def test_an_endless_loop_is_wrong_and_a_stall_has_no_verdict():
    assert verdict("while True: pass", cpu_seconds=1, wall_seconds=120) is False
    stalled = verdict("import time\ntime.sleep(600)", wall_seconds=0.3)
    assert stalled == Missing("the tests had not ended after 0.3 seconds")


@sandboxed
def test_an_absent_library_is_not_a_wrong_answer():
    with pytest.raises(PtrueError, match="imports absent_library, which is not installed"):
        grade(f"import absent_library\n{RIGHT}", CHECK, question=PROMPT, grader="code")


def test_without_a_sandbox_code_runs_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PtrueError, match=r"Install bubblewrap.*code-unsandboxed"):
        find_grader("code")
    assert grade(RIGHT, CHECK, question=PROMPT, grader="code-unsandboxed")
    assert not grade(WRONG, CHECK, question=PROMPT, grader="code-unsandboxed")


@sandboxed
def test_a_sandbox_that_cannot_start_is_an_error(tmp_path, monkeypatch):
    fake = tmp_path / "bwrap"
    working = f'#!/bin/sh\nexec {shutil.which("bwrap")} "$@"\n'
    broken = "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2\nexit 1\n"
    monkeypatch.setenv("PATH", str(tmp_path))
    fake.write_text(broken)
    fake.chmod(0o700)
    with pytest.raises(PtrueError, match=r"could not start \(bwrap: No permissions"):
        find_grader("code")
    fake.write_text(working)
    grader = find_grader("code")
    fake.write_text(broken)
    with pytest.raises(PtrueError, match="could not start"):
        next(grader.grade(as_row(RIGHT, CHECK, PROMPT), RIGHT))


@sandboxed
def test_humaneval():
    path = Path(os.environ.get("PTRUE_DATA_DIR", "."), "humaneval", "HumanEval.jsonl")
    if not path.is_file():
        pytest.skip("needs PTRUE_DATA_DIR")
    tasks = [json.loads(line) for line in path.read_text().splitlines()]
    for task in tasks:
        find_grader("code").check(as_row("", task["test"], task["prompt"].strip()))
    for task in (tasks[number] for number in (0, 10, 32, 38, 115)):  # Most have helpers.
        assert verdict(task["canonical_solution"].strip(), task["test"], task["prompt"]) is True
        assert verdict("    return None", task["test"], task["prompt"]) is False
