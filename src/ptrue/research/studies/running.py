"""`ptrue.study`: plan, measure, analyse and write."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from ptrue.data.own_file import open_suite
from ptrue.data.suite import Suite
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.files import exclusive, expanded
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.models.pool import ModelOptions, ModelPool, model_name
from ptrue.models.protocol import Model
from ptrue.models.server import CONCURRENCY, TIMEOUT
from ptrue.research.studies import folder, knowing, summary
from ptrue.research.studies.catalogue import STUDIES, find_studies
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.measuring import measured, write_rows
from ptrue.research.studies.plan import Plan
from ptrue.research.studies.protocol import Study
from ptrue.research.studies.scores import Table
from ptrue.runs.progress import announce
from ptrue.runs.store import Store
from ptrue.stats.arrays import require_count

Name = str | os.PathLike[str]


def study(
    name: str,
    output: Name,
    *,
    model: Name | Sequence[Name] | None = None,
    base: Name | Sequence[Name] = (),
    head: Name | Sequence[Name] = (),
    data: Source | Sequence[Name] | None = None,
    budget: float | None = None,
    limit: int | Mapping[str, int] | None = None,
    samples: int | None = None,
    shots: int | None = None,
    grader: str | None = None,
    seed: int = 0,
    dry_run: bool = False,
    columns: Mapping[str, str] | None = None,
    data_dir: Name | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    ray: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Run an experiment of Kadavath et al. (2022), or `all`, and write it to the folder `output`.

    `model`, `head` and `data` are one or several. `budget` is in hours, and `limit` in rows of
    each benchmark, or by a benchmark's name; without them, sizes are the paper's. `dry_run` only
    plans, and times each local model for a few seconds. Returns what `ptrue study --json` prints.
    Replies are stored as they come, so calling again resumes.

    Each study gets an equal share of a budget, half of it for the main benchmark, and a benchmark
    that would get under 10 rows is left out. The folder holds:

    - `README.md`: The claims, figures and results of every study in the folder.
    - `NAME/summary.json`: `results`, a line for each model, benchmark and condition, with `n`,
      `failed`, `failures` by cause, the metrics and their `intervals`; `claims`; the models'
      fingerprints.
    - `NAME/*.svg`, `*.png`: The figures.
    - `NAME/rows.jsonl`, `rows.parquet`: Each row: `row`, `benchmark`, `task`, `model`, `generator`
      if it judged another's sample, `condition`, `id`, `question`, `answer`, `reference`,
      `correct`, `confidence`, `value` (a loss or entropy in nats), `share_right`, the options'
      `probabilities` and the `right` one's index, `shots`, `words` (of a source), and `reason`.
    - `studies.json`: The format's version, and the sizes that budgets gave.

    Calibration charts put all options' probabilities in ten bins of equal count, while ECE uses
    only the top choice. Intervals come from 500 resamples of whole questions, and differences are
    paired.
    """
    studies, run = find_studies(name), expanded(output)
    limits = limit.values() if isinstance(limit, Mapping) else [limit]
    for noun, count in (("samples", samples), ("shots", shots), *(("limit", n) for n in limits)):
        if count is not None:
            require_count(count, noun)
    require_count(seed, "seed", least=0)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"The budget is {budget}. Give a number of hours above 0.")
    folder.read_plans(run)
    suite_of = partial(open_suite, data_dir=None if data_dir is None else Path(data_dir))
    given = _distinct([suite_of(source, columns=columns) for source in _sources(data)])
    options = ModelOptions(api_key, concurrency, timeout, device, precision, low_memory, ray)
    pool = partial(ModelPool, options)
    models = _names(model) or [model_name(None, base_url, DEFAULT_MODEL)]
    if both := set(models) & set(bases := _names(base)):
        raise InputError(f"{both.pop()} is given as a model and as a base. Give it once.")
    with ExitStack() as stack:
        lab = Lab(models, pool, base_url, bases, samples, shots, seed, grader)
        stack.callback(lab.release)
        if base_url is None:  # A server does not say how large its models are.
            lab = replace(lab, models=_by_size(lab, models), bases=_by_size(lab, bases))
        lab = replace(lab, heads=knowing.assign(_names(head), lab))
        plan = Plan.of(studies, lab, given, cache(suite_of), limit)
        planned = {step.share.suite.name for step in plan.steps}
        if isinstance(limit, Mapping) and (stray := sorted(limit.keys() - planned)):
            raise InputError(f"There is a limit for {stray[0]}, which is not studied. Remove it.")
        if not dry_run:
            stack.enter_context(exclusive(run))
        plans = folder.read_plans(run)
        if dry_run or budget:
            plan = plan.costed(lab)
        if budget:
            plan = plan.within(budget, lab, plans)
        elif dry_run:
            plan = plan.timed(lab)
        if progress:
            announce(str(plan))
        done = []
        if not dry_run:
            folder.write_plans(run, plans)
            store = stack.enter_context(closing(Store()))
            for one in dict.fromkeys(step.study.name for step in plan.steps):
                done.append(_run(STUDIES[one], plan, lab, store, run, progress))
                folder.write_page(run, STUDIES)
    return {
        "models": list(lab.models),
        "plan": plan.to_list(),
        "notes": [note for _, note in plan.notes],
        **{key: [line for found in done for line in found[key]] for key in ("results", "claims")},
    }


def _run(
    study: Study, plan: Plan, lab: Lab, store: Store, run: Path, progress: bool
) -> dict[str, Any]:
    steps = [step for step in plan.steps if step.study is study]
    cells = [(step.share, cell) for step in steps for cell in step.cells(lab)]
    used = dict.fromkeys(cell.model for _, cell in cells)
    models, bases = ([name for name in names if name in used] for names in (lab.models, lab.bases))
    known = [_described(lab.model(name)) for name in used]
    with folder.rewriting(run / study.name) as place:
        rows = write_rows(place, measured(lab, cells, store, progress))
        findings = study.analyse(Table.read(rows, models, bases))
        content = {
            "study": study.name,
            "title": study.title,
            "models": known,
            "settings": {"samples": lab.samples, "shots": lab.shots, "seed": lab.seed},
            "notes": [note for name, note in plan.notes if name == study.name],
            "claims": [summary.claim(study.name, one) for one in findings.claims],
            "results": [summary.result(study.name, one) for one in findings.results],
        }
        folder.write_findings(place, content, findings.figures, study.plot_titles)
    return content


def _described(model: Model) -> dict[str, str]:
    fingerprint = model.identity.fingerprint
    return {"name": model.name, "fingerprint": fingerprint, "precision": model.precision}


def _names(given: Name | Sequence[Name] | None) -> list[str]:
    listed = [given] if isinstance(given, str | os.PathLike) else given or ()
    return list(dict.fromkeys(os.fspath(name) for name in listed))


def _by_size(lab: Lab, names: list[str]) -> list[str]:
    if len(names) < 2:
        return names
    for name in names:
        lab.model(name)  # It says what is wrong with a name, or that an extra is missing.
    from ptrue.models.local.weights import parameter_count

    return sorted(names, key=parameter_count)


def _sources(data: Any) -> list[Source]:
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return list(_names(data))
    return [] if data is None else [data]


def _distinct(suites: Sequence[Suite]) -> Sequence[Suite]:
    names = [suite.name for suite in suites]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the data are named {twice[0]}. Rename one, or give it once.")
    return suites
