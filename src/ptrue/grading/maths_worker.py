"""The process in which math-verify runs: one JSON request a line in, one JSON reply a line out."""

import json
import re
import sys
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import Any

from math_verify import grader, parse, verify
from sympy import Expr, Float, Rational, UnevaluatedExpr

_DELIMITED = re.compile(r"\$.+\$|\\boxed|\\\(|\\\[", re.DOTALL)
_WORD = re.compile(r"(?<![\\A-Za-z{])(?!(?:sin|cos|tan|log|exp|sqrt)\b)[A-Za-z]{3,}|\bis ")
_ALONE = r"(?<![\w.^/}])"  # A number that is no exponent, denominator or part of a name.
_DECIMAL = r"(\d{1,40}(?:\.\d{1,40})?)"
_E_NOTATION = re.compile(rf"{_ALONE}{_DECIMAL}[eE]([-+]?\d{{1,3}})(?!\.?\d)")
_OR_EULER = re.compile(rf"{_ALONE}[2-9]e[-+]\d(?!\.?\d)")  # 2e-1 may be twice e, less 1.
_TIMES_TEN = re.compile(
    rf"{_ALONE}{_DECIMAL} ?(?:[x*\u00d7\u00b7]|\\times|\\cdot) ?10\^\{{([-+]?\d{{1,3}})\}}"
)
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_UNIT = re.compile(r"\d[ ~]?(?:\\,|\\ )?(?:\\(?:text|mathrm)\{ ?)?([kcmM]?[mgsLJWVAN])\}?\$?\.?$")
_LEAST_DIGITS = 5  # Significant ones, for a decimal to count as a rounding.
_numeric_equality, _symbolic_equality = grader.sympy_numeric_eq, grader.sympy_symbolic_eq


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, repeated = match.groups()
    tail = Fraction(int(repeated), (10 ** len(repeated) - 1) * 10 ** len(fixed))
    return str(Fraction(f"{whole}.{fixed}0") + tail)


def _plainly(number: str, power: str | int) -> str:
    return f"{Decimal(f'{number}e{power}'):f}"


# What math-verify's parser drops or misreads, in forms that it reads.
_REWRITES: tuple[tuple[str | re.Pattern[str], Any], ...] = (
    ("\u2212", "-"),
    ("[⁺⁻]?[⁰¹²³⁴-⁹]+", lambda m: f"^{{{_ascii(m[0])}}}"),
    ("[¼-¾⅐-⅞]", lambda m: f" {_ascii(m[0])}"),
    (r"(?:\^|\*\*)(?:\(([-+]?\d+)\)|([-+]?\d+(?:\.\d+)?))", lambda m: f"^{{{m[1] or m[2]}}}"),
    (rf"{_ALONE}\d{{1,3}}(?:[ \u00a0\u202f]\d{{3}})+(?![\d/])", lambda m: "".join(m[0].split())),
    (rf"{_ALONE}(\d{{1,9}})\.(\d{{0,9}})\\overline\{{(\d{{1,9}})\}}", _repeating),
    (
        rf"{_ALONE}(\d{{1,9}}) +(\d{{1,9}})/([1-9]\d{{0,9}})(?![\d^]|\.\d)",
        lambda m: f"{int(m[1]) * int(m[3]) + int(m[2])}/{m[3]}",
    ),
    (_TIMES_TEN, lambda m: _plainly(m[1], m[2])),
    (_E_NOTATION, lambda m: _plainly(m[1], m[2])),
    (rf"{_ALONE}{_DECIMAL} ({'|'.join(_SCALES)})\b", lambda m: _plainly(m[1], _SCALES[m[2]])),
    (r"^(\d+) (\d+)$", r"\1, \2"),  # It would add them.
)


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2044", "/").replace("\u2212", "-")


def read(text: str) -> list[Any]:
    """The readings of the expression that `text` ends on."""
    plain = text = text.rpartition("####")[2].strip()
    for pattern, replacement in _REWRITES:
        plain = re.sub(pattern, replacement, plain)
    return _parsed(plain.strip()) + (_parsed(text) if _OR_EULER.search(text) else [])


def _parsed(text: str) -> list[Any]:
    """Text without words is a formula as a whole."""
    if not _DELIMITED.search(text) and not _WORD.search(text):
        formula = re.sub(r"(?<!\\)sqrt\(([^()]*)\)", r"\\sqrt{\1}", text.removesuffix("."))
        formula = re.sub(r"(?<![\\A-Za-z])(pi|sin|cos|tan|log|ln|exp)\b", r"\\\1", formula)
        text = "$" + " ".join(formula.replace("**", "^").replace("$", "").split()) + "$"
    # The parent keeps the time. math-verify's own limit would turn a timeout into "not equal".
    return list(parse(text, fallback_mode="no_fallback", parsing_timeout=None))


def numerically_equal(one: Any, other: Any, *precision: int) -> bool:
    """math-verify rounds to six decimals, to which all small numbers are equal. This does not."""
    rounded = bool(_numeric_equality(one, other, *precision))
    if not all(isinstance(x, Expr) and not x.is_Matrix for x in (one, other)):
        return rounded
    a, b = (x.xreplace({f: Rational(str(f)) for f in x.atoms(Float)}).doit() for x in (one, other))
    if not (a.is_number and b.is_number):
        return bool((a - b).expand() == 0)
    if not (a.is_finite and b.is_finite):
        return rounded
    percent = one.has(UnevaluatedExpr) != other.has(UnevaluatedExpr)
    scales = (1, 100, Rational(1, 100)) if percent and rounded else (1,)
    slack = max(_slack(one), _slack(other)) if rounded else 0
    return any(abs((a * k - b).evalf(40)) <= max(slack, abs(b.evalf(40)) / 10**30) for k in scales)


def symbolically_equal(one: Any, other: Any) -> bool:
    """Numbers that plainly differ are not simplified, which for 10^7 ln 3 would take minutes."""
    if all(isinstance(x, Expr) and x.is_number and x.is_finite for x in (one, other)):
        a, b = one.doit().evalf(30), other.doit().evalf(30)
        if a != 0 and b != 0 and abs(a - b) > abs(b) / 10**20:
            return False
    return bool(_symbolic_equality(one, other))


def _slack(number: Any) -> Any:
    """Half of a long decimal's last place."""
    written = Decimal(str(next(iter(number.atoms(Float)), 0))).normalize().as_tuple()
    return Rational(10) ** int(written.exponent) / 2 if len(written.digits) >= _LEAST_DIGITS else 0


def _in_other_units(reference: str, answer: str) -> bool:
    """The parser drops units, so 5 m would pass for 5 km."""
    wanted, given = _UNIT.search(reference.strip()), _UNIT.search(answer.strip())
    return bool(wanted and given and wanted[1] != given[1])


def reply(references: list[str], answer: str | None) -> dict[str, Any]:
    wanted = list(map(read, references))
    if not all(wanted):
        return {"unreadable": references[wanted.index([])]}
    given = read(answer) if answer else []
    failure = None
    for text, reference in zip(references, wanted, strict=True):
        if _in_other_units(text, answer or ""):
            continue
        try:
            if given and verify(reference, given, timeout_seconds=None, raise_on_error=True):
                return {"equal": True}
        except Exception as error:  # SymPy's errors share no narrower base.
            failure = type(error).__name__
    return {"failed": failure} if failure else {"equal": False}


def main() -> None:
    grader.sympy_numeric_eq = numerically_equal  # It offers no relative tolerance.
    grader.sympy_symbolic_eq = symbolically_equal
    replies, sys.stdout = sys.stdout, sys.stderr
    reply(["x + 1"], "1 + x")  # The parser's first use is slow, and is no answer's fault.
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(reply(*json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
