"""The program that runs an answer against its tests. It is sent to the sandbox as text.

It reports `started`, and then the token that it was given if the tests ran to their end. An exit
status proves nothing, because the code under test may exit.
"""

import json
import os
import sys
import textwrap
import types
from typing import Any


def assemble(starter: str, entry: str, answer: str) -> str:
    """The answer after the question's code, as whole definitions or as the body of `entry`."""
    if entry and not _compiles(answer):
        # A reply may have lost the indentation of its first line, or of all its lines.
        for body in (answer, "    " + answer, textwrap.indent(answer, "    ")):
            if _compiles(source := f"{starter}\n{body}"):
                return source
    stub = starter if _compiles(starter) else starter + "\n    pass"
    lines = f"{stub}\n{answer}".split("\n")
    return "\n".join(sorted(lines, key=lambda line: not line.startswith("from __future__ ")))


def _compiles(source: str) -> bool:
    try:
        compile(source, "answer.py", "exec")
    except SyntaxError:
        return False
    return True


def run(task: dict[str, Any]) -> None:
    module = sys.modules["solution"] = types.ModuleType("solution")
    names = vars(module)
    source = assemble(task["starter"], task["entry"], task["answer"])
    exec(compile(source, "answer.py", "exec"), names)
    # The answer's `if __name__ == "__main__"` block was skipped, and the tests' block runs.
    names["__name__"] = "__main__"
    sys.modules["__main__"] = module
    before = dict(names)
    if "unittest" in task["tests"]:
        import unittest

        vars(unittest)["main"] = lambda *arguments, **options: None  # It would exit.
    exec(compile(task["tests"], "tests.py", "exec"), names)
    for call in task["calls"]:
        exec(call, names)
    if "unittest" in task["tests"]:
        _run_cases([value for name, value in names.items() if value is not before.get(name)])


def _run_cases(values: list[object]) -> None:
    import unittest

    result = unittest.TestResult()
    for value in values:
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(value).run(result)
    assert result.wasSuccessful()


def main() -> None:
    task = json.load(sys.stdin)
    token, report, write, leave = task.pop("token"), os.dup(1), os.write, os._exit
    os.dup2(2, 1)
    write(report, b"started\n")
    try:
        run(task)
    except ModuleNotFoundError as error:
        write(report, f"{token} lacks {error.name}\n".encode())
    else:
        write(report, f"{token} passed\n".encode())
    finally:
        leave(0)  # Without waiting for the answer's threads or exit handlers.


if __name__ == "__main__":
    main()
