"""What a study is: cells that measure rows, and an analysis that reads nothing but those rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ptrue.data.suite import Item, Kind, Suite
from ptrue.models.protocol import Job, Request
from ptrue.research.studies.claims import Claim
from ptrue.research.studies.estimates import Entry
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import Panel
from ptrue.research.studies.scores import Table

T = TypeVar("T")

CHOICE = frozenset[Kind](["choice"])
SAMPLED = frozenset[Kind](["short", "cloze", "arithmetic", "worked", "code"])


@dataclass(frozen=True)
class Outcome:
    """One row of a study. It has a `confidence` or a `value`, unless it failed for a `reason`."""

    answer: str | None = None
    correct: bool | None = None
    confidence: float | None = None
    value: float | None = None
    """In nats, where lower means likelier right."""
    probabilities: tuple[float, ...] | None = None
    """Of each option. `right` is the index of the right one."""
    right: int | None = None
    share_right: float | None = None
    """Of the samples at temperature 1."""
    shots: int | None = None
    words: int | None = None
    """Of a source in the context."""
    reason: str | None = None
    condition: str | None = None
    """If it is not the cell's. Conditions that share most of a prompt are measured together."""


Measure = Callable[[Item], Job[list[Outcome]]]
"""Raises Unmeasurable or InputError for an item that fails."""


@dataclass(frozen=True)
class Cell:
    """One model under one condition, on each item of a benchmark."""

    model: str
    condition: str
    needs: type[Request]
    prepare: Callable[[], Job[Measure]]
    generator: str | None = None
    """The model whose samples it judges, if that is another one."""


@dataclass(frozen=True)
class Findings:
    results: Sequence[Entry]
    claims: Sequence[Claim]
    figures: Mapping[str, Sequence[Panel]] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    figures: Mapping[str, str]
    """The numbers of the paper's figures that each of its plots follows."""
    benchmarks: tuple[str, ...]
    """The paper's. The first is the main one, which some studies do more with."""
    kinds: frozenset[Kind]
    cells: Callable[[Lab, Suite, bool], Iterable[Cell]]
    """Given also whether the benchmark is the main one."""
    analyse: Callable[[Table], Findings]
    wants: Callable[[Lab], Iterator[str]] = lambda lab: iter(())
    """Figures that these models cannot give, and what would."""
    obstacle: Callable[[Lab], str | None] = lambda lab: None
    """Why it cannot run at all."""

    @property
    def plot_titles(self) -> dict[str, str]:
        return {
            name: f"After figure{'s' * (not numbers.isdigit())} {numbers} of Kadavath et al. (2022)"
            for name, numbers in self.figures.items()
        }


def ready(value: T) -> Job[T]:
    """A job that needs no model."""
    yield from ()
    return value


def more_sizes(lab: Lab) -> Iterator[str]:
    if len(lab.models) < 2:
        yield "trends with size need another model: repeat -m"
