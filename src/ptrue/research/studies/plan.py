"""The plan of a run, made and shown before any study starts."""

import hashlib
import json
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ptrue.data.suite import Suite
from ptrue.errors import InputError, PtrueError
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.planning import LEAST_ROWS, Limit, Step, sizes, steps_of
from ptrue.research.studies.protocol import Study
from ptrue.research.studies.rehearsal import speed


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Step]
    notes: Sequence[tuple[str, str]]
    """What is left out of which study, and why."""
    speeds: Mapping[str, float] = field(default_factory=dict)
    """Tokens a second."""

    @classmethod
    def of(
        cls,
        studies: Sequence[Study],
        lab: Lab,
        given: Sequence[Suite],
        open_suite: Callable[[str], Suite],
        limit: Limit,
    ) -> "Plan":
        """Of several studies, one that cannot run is only noted."""
        steps, notes, failures = list[Step](), list[tuple[str, str]](), []
        for study in studies:
            try:
                found, remarks = steps_of(study, lab, given, open_suite, limit)
            except PtrueError as failure:
                failures.append(failure)
                found, remarks = [], [str(failure)]
            steps += found
            notes += [(study.name, remark) for remark in remarks]
        if not steps:
            raise failures[0]
        return cls(steps, notes)

    def costed(self, lab: Lab) -> "Plan":
        return replace(self, steps=[step.costed(lab) for step in self.steps])

    def timed(self, lab: Lab) -> "Plan":
        """A server may charge for the requests that would time it, so it is asked nothing."""
        if lab.base_url is None:
            return replace(self, speeds=_speeds(lab))
        note = "The time is not estimated, as that needs requests to the server. --budget does it."
        return replace(self, notes=[*self.notes, ("", note)])

    def within(self, hours: float, lab: Lab, earlier: MutableMapping[str, Any]) -> "Plan":
        """Sizes are kept in `earlier`, since speeds vary and a resumed run must not."""
        asked = [[step.study.name, step.share.suite.name, step.share.rows] for step in self.steps]
        settings = [asked, hours, lab.models, lab.bases, lab.samples, lab.shots]
        settings += [str(saved.folder) for heads in lab.heads.values() for saved in heads]
        key = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
        if key not in earlier:
            speeds = _speeds(lab)
            earlier[key] = {"speeds": speeds, "rows": sizes(self.steps, speeds, hours * 3600)}
        steps = list(map(Step.with_rows, self.steps, earlier[key]["rows"]))
        if not (kept := [step for step in steps if step.share.rows]):
            raise InputError(
                f"{hours:g} hours are too few for {LEAST_ROWS} rows of any benchmark. "
                "Raise the budget, or lower --samples or --shots."
            )
        dropped = [
            (name, f"{name}: the budget is too small for {step.share.suite.name}.")
            for step in steps
            if not step.share.rows and (name := step.study.name)
        ]
        return Plan(kept, [*self.notes, *dropped], earlier[key]["speeds"])

    def to_list(self) -> list[dict[str, Any]]:
        lines = []
        for step in self.steps:
            rows, costs = step.share.rows, step.costs
            lines.append(
                {
                    "study": step.study.name,
                    "benchmark": step.share.suite.name,
                    "rows": rows,
                    "tokens": costs and round(sum(costs.tokens(rows).values())),
                    "minutes": costs.seconds(rows, self.speeds) / 60
                    if costs and self.speeds
                    else None,
                }
            )
        return lines

    def __str__(self) -> str:
        lines = ["Plan"]
        for line in self.to_list():
            text = f"  {line['study']:<22}{line['benchmark']:<19}{line['rows']:>7,} rows"
            if line["tokens"] is not None:
                text += f"{line['tokens']:>15,} tokens"
            if line["minutes"] is not None:
                text += f"{line['minutes']:>8,.1f} min"
            lines.append(text)
        if self.speeds:
            minutes = sum(line["minutes"] for line in self.to_list())
            lines.append(f"  About {minutes:,.0f} min in all, less for replies that are stored.")
        lines += [f"  {name}: {rate:,.0f} tokens a second" for name, rate in self.speeds.items()]
        if self.notes:
            lines += ["Left out", *(f"  {note}" for _, note in self.notes)]
        return "\n".join(lines)


def _speeds(lab: Lab) -> dict[str, float]:
    speeds = {}
    for name in (*lab.models, *lab.bases):
        lab.release(keep=name)
        speeds[name] = speed(lab.model(name))
    return speeds
