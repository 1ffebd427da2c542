"""What a report's reader should do next, the most pressing first. Commands are in backticks."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from ptrue.profiles.profile import StoredProfile
from ptrue.reporting.analysis import Analysis
from ptrue.reporting.brief import Brief
from ptrue.reporting.gating import advice
from ptrue.reporting.verdict import percent, way_to_certify


def next_steps(found: Analysis | Brief, on_page: bool = False) -> list[str]:
    failed = [check.metric for check in found.checks if not check.passed]
    steps = [
        f"Find what moved {', '.join(dict.fromkeys(failed))} before you release this run. "
        "Change a limit only if the new figure is one that you accept."
    ] * bool(failed)
    steps += found.steps if isinstance(found, Brief) else _steps(found)
    if found.quotes.shown if isinstance(found, Brief) else found.evidence.results.mistakes:
        where = "above" if on_page else "on the page that `-o PAGE.html` writes"
        steps.append(f"Read the worst answers {where}, and look for a cause that they share.")
    return steps


def word(path: str | None, placeholder: str) -> str:
    """A path as one word of a command."""
    if not path or "`" in path or not path.isprintable():
        return placeholder
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _steps(found: Analysis) -> Iterator[str]:
    evidence, comparison = found.evidence, found.comparison
    if comparison and comparison.warning:
        yield "Run both on the same questions, and compare them again."
    elif comparison and comparison.reading == "worse":
        yield f"Stay with {comparison.other.name} until you know why this run is worse."
    elif comparison and comparison.reading == "mixed":
        yield "Choose between the two runs by the metric that matters most to you."
    yield from (f"{one.title}: {one.remedy}" for one in found.diagnoses)
    if found.summary.too_few:
        yield "Label more rows, until at least 10 are right and 10 are wrong."
    if evidence.profile:
        yield from _for_profile(found, evidence.profile)
        return
    over = found.gating and found.risk and found.gating.exceeds(found.risk)
    if over and not found.diagnoses:
        hint = advice(found.tally, found.risk or 0, evidence.rows)
        yield f"Raise the threshold, or label more rows to see if the excess is chance. {hint}"
    elif found.gating is None and found.risk is None:
        yield "To find a threshold, add `--risk 0.1`: the share that may be wrong."
    elif found.gating and found.gating.source in ("hand", "suggested") and not found.diagnoses:
        risk = f" --risk {found.risk:g}" if found.risk else ""
        command = f"ptrue certify {word(evidence.path, 'FILE')}{risk} -o mine.ptrue"
        yield f"For a threshold with a guarantee, run `{command}`."
    elif found.gating and not found.diagnoses:
        yield "Label fresh answers from time to time, and report on them in the same way."


def _for_profile(found: Analysis, profile: StoredProfile) -> Iterator[str]:
    spec, stats, name = profile.spec, profile.stats, word(found.evidence.path, "PROFILE")
    if found.gating and found.gating.source == "suggested" and found.risk != spec.risk:
        yield (
            f"The profile is unchanged. To certify a risk of {percent(found.risk or 0)}, run "
            f"`ptrue calibrate` again with `--risk {found.risk:g}`."
        )
    if spec.population == "training_data":
        yield f"For a guarantee, run `ptrue certify LOG -p {name} -o mine.ptrue`."
        return
    if any(group.threshold is None for group in stats.groups.values()):
        yield (
            "For the groups with no threshold, add questions or merge them, and calibrate again. "
            "Without `--by`, all questions share one threshold."
        )
    elif not stats.accepts:
        yield way_to_certify(spec, stats)
    if stats.accepts:
        yield f"Score new answers with `ptrue score LOG -p {name} -o scored.csv`."
        if spec.model.base_url:
            yield f"Gate live traffic with `ptrue serve -p {name}`."
    if found.evidence.origin is None:
        folder = Path(found.evidence.path or "NAME").with_suffix(".run")
        run = word(str(folder) if folder.is_dir() else None, "FOLDER")
        yield f"For its mistakes, report on its run folder: `ptrue report {run} -o run.html`."
