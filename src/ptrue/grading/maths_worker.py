"""The process in which math-verify runs: one JSON request a line in, one JSON reply a line out."""

import json
import re
import sys
from typing import Any

from math_verify import parse, verify

_DELIMITED = re.compile(r"\$.+\$|\\boxed|\\\(|\\\[", re.DOTALL)
_WORD = re.compile(r"(?<![\\A-Za-z{])(?!(?:sin|cos|tan|log|exp|sqrt)\b)[A-Za-z]{3,}")


def read(text: str) -> list[Any]:
    """The expression that `text` ends on. Text without words is a formula as a whole."""
    text = text.rpartition("####")[2].strip()
    if not _DELIMITED.search(text) and not _WORD.search(text):
        formula = re.sub(r"(?<!\\)sqrt\(([^()]*)\)", r"\\sqrt{\1}", text.removesuffix("."))
        formula = re.sub(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b", r"\\\1", formula)
        text = "$" + " ".join(formula.replace("**", "^").replace("$", "").split()) + "$"
    # The parent keeps the time. math-verify's own limit would turn a timeout into "not equal".
    return list(parse(text, fallback_mode="no_fallback", parsing_timeout=None))


def reply(references: list[str], answer: str | None) -> dict[str, Any]:
    wanted = list(map(read, references))
    if not all(wanted):
        return {"unreadable": references[wanted.index([])]}
    given = read(answer) if answer else []
    failure = None
    for reference in wanted:
        try:
            if given and verify(reference, given, timeout_seconds=None, raise_on_error=True):
                return {"equal": True}
        except Exception as error:  # SymPy's errors share no narrower base.
            failure = type(error).__name__
    return {"failed": failure} if failure else {"equal": False}


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    reply(["x + 1"], "1 + x")  # The parser's first use is slow, and is no answer's fault.
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(reply(*json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
