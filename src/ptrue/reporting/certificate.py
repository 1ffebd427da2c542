"""What `certify` found, in plain sentences."""

from collections.abc import Iterator

from ptrue.profiles.profile import ProfileSpec, StoredProfile
from ptrue.profiles.stats import InquiryStats, Reached
from ptrue.reporting.brief import Brief, Tile
from ptrue.reporting.next_steps import word
from ptrue.reporting.verdict import UNGATED, left_out, percent


def certificate(profile: StoredProfile, found: InquiryStats, path: str | None) -> Brief:
    spec, reached = profile.spec, found.reached
    figures = {
        "n": found.rows,
        "labels": found.labels,
        "skipped": found.skipped,
        "population": spec.population,
        "models": list(spec.authors if spec.logged else [spec.model.name]),
        "threshold": spec.threshold,
        "coverage": reached.coverage if reached else 0.0,
        "target_risk": spec.risk,
        "observed_risk": reached and reached.wrong / reached.tested,
        "delta": spec.delta,
        "withheld_right": reached and reached.withheld_right,
        "more_labels": found.more_labels,
        "fallback": found.fallback and vars(found.fallback),
    }
    headline = f"No threshold qualifies for a risk of {percent(spec.risk)}."
    tiles = [Tile("Labels", f"{found.labels:,}", f"from a log of {found.rows:,} answers")]
    if reached:
        headline = (
            f"Certified: {reached.coverage:.0%} of answers can be accepted, with at most "
            f"{percent(spec.risk)} of them wrong."
        )
        tiles += [
            Tile("Accepted", f"{reached.coverage:.0%}", "of answers like the log's"),
            Tile("Withheld", f"{reached.withheld_right:.0%}", "of the right answers, roughly"),
        ]
    sentences = [*_outcome(spec, found), *_scope(spec), *left_out(profile.stats)]
    sentences += profile.stats.notes
    steps = list(_steps(spec, found, word(path, "PROFILE")))
    return Brief("Certification", headline, sentences, figures, tiles, steps=steps)


def _steps(spec: ProfileSpec, found: InquiryStats, name: str) -> Iterator[str]:
    if found.reached:
        yield f"Apply it to new answers with `ptrue score LOG -p {name} -o scored.csv`."
        if not spec.column:
            yield f"Gate live traffic with `ptrue serve -p {name} --base-url URL`."
    elif found.more_labels:
        yield "Run `ptrue certify` again with a higher `--labels`. The labels so far are kept."
    elif found.short:
        yield "Collect a longer log, and run `ptrue certify` on it."
    else:
        yield "Allow a higher `--risk`, or improve the answers: `ptrue audit` shows the worst."


def _outcome(spec: ProfileSpec, found: InquiryStats) -> Iterator[str]:
    yield f"This rests on the labels of {found.labels:,} of {found.rows:,} answers."
    if found.skipped:
        yield f"Skipped answers count as wrong: {found.skipped:,}."
    if found.reached:
        yield _promise(found.reached, spec.delta)
        yield f"It withholds about {found.reached.withheld_right:.0%} of the right answers."
    else:
        ungated = "" if spec.column else f" {UNGATED}"
        yield f"The profile has no threshold, so every decision is 'review'.{ungated}"
    if other := found.fallback:
        yield f"The least risk that holds is {percent(other.risk)}. {_promise(other, spec.delta)}"
    aim = "a looser threshold" if found.reached else "a threshold"
    if found.more_labels:
        more = -(-found.more_labels // 10) * 10
        yield f"If these error rates hold, about {more:,} more labels would certify {aim}."
    elif found.short:
        yield f"The log has too few confident answers to test {aim}. A longer one would help."
    elif not found.reached or found.reached.threshold:
        yield f"More labels are unlikely to certify {aim}, as too many of the answers are wrong."


def _promise(reached: Reached, delta: float) -> str:
    return (
        f"A threshold of {reached.threshold!r} accepts {reached.coverage:.0%} of answers. With "
        f"{percent(1 - delta)} probability, at most {percent(reached.risk)} of those are wrong in "
        f"traffic like this; {reached.wrong} of the {reached.tested} that tested it were."
    )


def _scope(spec: ProfileSpec) -> Iterator[str]:
    if spec.column:
        yield (
            f"The profile gates only rows that bring the column {spec.column!r}. For the gateway, "
            "certify a profile that scores, such as `-p grounded`."
        )
    if spec.authors:
        yield f"It covers answers by {', '.join(spec.authors)}. Others are scored, not certified."
    elif spec.logged:
        yield "The log names no model, so a change of model would go unseen. Name it with -m."
