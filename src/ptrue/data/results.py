"""Confidences and labels from a table, for a report that needs no model."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ptrue.data.cells import MISSING, as_label, as_text, at, show
from ptrue.data.columns import find_columns, missing_column
from ptrue.data.tables import Source, as_table
from ptrue.errors import InputError

ROLES = ("confidence", "correct")

_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d{1,4}))?\s*(%?)")


@dataclass(frozen=True)
class Results:
    confidence: NDArray[np.float64]
    correct: NDArray[np.bool_]
    skipped: int
    """How many rows were left out for a blank confidence or label."""


def read_results(
    source: Source, *, columns: Mapping[str, str] | None = None, limit: int | None = None
) -> Results:
    """The rows, among the first `limit`, that have both a confidence and a label."""
    table = as_table(source).head(limit)
    with at(table.name):
        found = find_columns(table.columns, ROLES, columns)
        for role in ROLES:
            if role not in found:
                raise missing_column(table.columns, role)
    confidences, labels = [], []
    for record, place in zip(table.records, table.places, strict=True):
        with at(f"{place}, column {found['confidence']!r}"):
            confidence = _probability(record[found["confidence"]])
        with at(f"{place}, column {found['correct']!r}"):
            label = as_label(record[found["correct"]])
        if confidence is not None and label is not None:
            confidences.append(confidence)
            labels.append(label)
    if not labels:
        raise InputError(
            f"{table.name}: no row has both a confidence and a label. "
            f"Fill in the columns {found['confidence']!r} and {found['correct']!r}."
        )
    return Results(np.array(confidences), np.array(labels), len(table.records) - len(labels))


def _probability(value: object) -> float | None:
    text = repr(value) if isinstance(value, float) else as_text(value)
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if text in MISSING:
        return None
    if match := _NUMBER.fullmatch(text.replace(",", ".")):
        digits, exponent, percent = match.groups()
        # Moving the exponent, unlike dividing by 100, makes 8.2% exactly 0.082.
        number = float(f"{digits}e{int(exponent or 0) - (2 if percent else 0)}")
        if 0 <= number <= 1:
            return abs(number)
    raise InputError(
        f"{show(value)} is not a probability. Give a number from 0 to 1, "
        "a percentage with its sign (85%), or a blank cell to skip the row."
    )
