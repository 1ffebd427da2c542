"""Finding the code in a question, an answer and its tests. Nothing here runs it."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass

from ptrue.data.cells import show
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.references import texts

_FENCE = re.compile(r"^([ \t]*)```(\w*)[^\n]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
_CODE_START = re.compile(r"^(?:from \S+ import |import |def |class |@)", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:async def|def|class|import|from) ", re.MULTILINE)
_FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Exercise:
    starter: str
    """The question's code, whose imports and helpers the answer and the tests may use."""
    entry: str
    """The last function in `starter`, which the answer is to complete. Empty if there is none."""
    tests: str
    calls: tuple[str, ...]
    """Statements that run the test functions which `tests` only defines."""


def exercise(row: Row) -> Exercise:
    starter = _starter(row.question)
    entry = next(reversed(_FUNCTION.findall(starter)), "")
    tests = "\n".join(texts(row))
    tree = _parsed(tests)
    if tree is None:
        raise InputError(
            f"The reference {show(tests)} is not Python. For this grader, give the tests' code."
        )
    if not any(map(_can_fail, ast.walk(tree))):
        raise InputError(
            f"The reference {show(tests)} tests nothing. Give code with assert statements."
        )
    return Exercise(starter, entry, tests, _calls(tree, entry))


def code_in(answer: str) -> str:
    """The reply's fenced Python, without blocks that only show its use. Unfenced, all of it."""
    blocks = _blocks(answer)
    defining = [block for block in blocks if _DEFINITION.search(block)]
    return "\n".join(defining or blocks[:1]) if blocks else answer


def _blocks(text: str) -> list[str]:
    return [
        textwrap.dedent(code) if indent else code
        for indent, language, code in _FENCE.findall(text)
        if language.lower() in ("", "py", "python", "python3") and code.strip()
    ]


def _starter(question: str) -> str:
    start = _CODE_START.search(question)
    for code in (question, *_blocks(question), question[start.start() :] if start else ""):
        if _DEFINITION.search(code) and (_parsed(code) or _parsed(code.rstrip() + "\n    pass")):
            return code.rstrip()
    return ""


def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _can_fail(node: ast.AST) -> bool:
    asserts = isinstance(node, ast.Attribute) and node.attr.startswith(("assert", "fail", "raises"))
    return asserts or isinstance(node, ast.Assert | ast.Raise)


def _calls(tree: ast.Module, entry: str) -> tuple[str, ...]:
    """Raises rather than leave a test unrun, which would pass every answer."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    calls = []
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        if node.name in used or not any(map(_can_fail, ast.walk(node))):
            if node.name not in used and node.name.startswith("test"):
                calls.append(_call(node, entry))  # It may assert through a helper.
        elif not (isinstance(node, ast.ClassDef) and node.bases):  # unittest finds its own.
            calls.append(_call(node, entry))
    return tuple(calls)


def _call(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, entry: str) -> str:
    if isinstance(node, ast.FunctionDef):
        needed = len(node.args.posonlyargs + node.args.args) - len(node.args.defaults)
        if needed == 0:
            return f"{node.name}()"
        if needed == 1 and node.name == "check" and entry:
            return f"check({entry})"
    raise InputError(
        f"The tests define {node.name} and never run it. End them with a line that does, "
        "such as check(my_function)."
    )
