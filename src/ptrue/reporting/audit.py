"""An audit of a log: what is flagged, and with a few labels, how much is wrong."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from ptrue.certifying.labels import Labels
from ptrue.certifying.scoring import Scores
from ptrue.data.answer_log import AnswerLog
from ptrue.data.cells import as_text
from ptrue.observer.tool_use import written
from ptrue.reporting.audit_groups import group_columns, group_names, worst_groups
from ptrue.reporting.brief import Brief, Excerpt, Tile
from ptrue.reporting.quotes import Quote, Quotes, fitting, flagged_in, in_turns
from ptrue.reporting.rounding import beside
from ptrue.stats.arrays import Draws, Floats
from ptrue.stats.bootstrap import Interval
from ptrue.stats.prevalence import Flags, Prevalence

_EXCERPTS = 20
_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class Audit:
    log: AnswerLog
    scores: Scores
    threshold: float | None = None
    """Without one, the log's own decisions stand, if it has any."""
    labels: Labels | None = None
    judged: Floats | None = None
    """A judge's verdicts, as `Prevalence` takes them."""
    notes: Sequence[str] = ()

    @cached_property
    def scored(self) -> Flags:
        return ~np.isnan(self.scores.confidence)

    @cached_property
    def decided(self) -> Flags | None:
        said = np.array([as_text(one.get("decision")).strip().lower() for one in self.log.records])
        own = self.threshold is None and np.isin(said, ("accept", "abstain")).any()
        return said == "accept" if own else None

    @cached_property
    def passed(self) -> Flags:
        if self.decided is not None:
            return self.decided & self.scored
        return self.scores.confidence >= (_THRESHOLD if self.threshold is None else self.threshold)

    @cached_property
    def flagged(self) -> Flags:
        return self.scored & ~self.passed

    def share(self, rows: Flags, among: Flags | None = None) -> float:
        weights = self._draws.weights * (1 if among is None else among)
        return float(weights @ rows / weights.sum())

    def error_rate(self, rows: Flags) -> Interval | None:
        """The bounds allow for skipped answers being all right, or all wrong."""
        found = [one.among(rows) for one in self._estimators]
        if not found or not (usual := found[0]):
            return None
        bounds = [bound for one in filter(None, found) for bound in (one.low, one.high)]
        return Interval(usual.value, min(bounds), max(bounds))

    @cached_property
    def _draws(self) -> Draws:
        return Draws.of(self.log.conversations, [row.weight for row in self.log.rows])

    @cached_property
    def _estimators(self) -> list[Prevalence]:
        if (labels := self.labels) is None or np.isnan(labels.judged).all():
            return []
        extremes = [
            np.where(labels.skipped, x, labels.wrong) for x in (0, 1) * bool(labels.skipped.any())
        ]
        return [
            Prevalence.of(self.scores.confidence, wrong, self._draws, self.judged)
            for wrong in (labels.judged, *extremes)
        ]


def audit_brief(audit: Audit, by: str | None) -> Brief:
    log, everything = audit.log, np.ones(len(audit.log.rows), dtype=bool)
    rate, scored = audit.error_rate(everything), bool(audit.scored.any())
    labelled = np.count_nonzero(~np.isnan(audit.labels.judged)) if audit.labels else 0
    groups = {name: worst_groups(audit, name) for name in group_columns(log, by)}
    excerpts = _worst_sentences(audit)
    figures = {
        "n": len(log.rows),
        "unscored": int((~audit.scored).sum()),
        "flagged": audit.share(audit.flagged) if scored else None,
        "passed": audit.share(audit.passed) if scored else None,
        "labels": int(labelled),
        "error_rate": rate and rate.value,
        "accuracy": rate and 1 - rate.value,
        "intervals": {"error_rate": [rate.low, rate.high]} if rate else {},
        "groups": {name: found for name, (found, _) in groups.items()},
        "worst_sentences": list(map(asdict, excerpts)),
    }
    tiles = [Tile("Answers", f"{len(log.rows):,}", "in the log")]
    if scored:
        flagged = f"{audit.flagged.sum():,} answers"
        tiles.append(Tile("Flagged", f"{audit.share(audit.flagged):.0%}", flagged))
    headline = f"{audit.share(audit.flagged):.0%} of the {len(log.rows):,} answers are flagged."
    if rate:
        tiles.append(Tile("Wrong", f"{rate.value:.0%}", f"95% interval {_bounds(rate)}"))
        headline = f"About {rate.value:.0%} of the answers are wrong ({_bounds(rate)})."
    sentences = [*_flags(audit), *_errors(audit, rate, int(labelled)), *audit.notes, *log.notes]
    grids = {f"The worst groups by {name}": grid for name, (_, grid) in groups.items()}
    quotes = _quotes(audit, list(groups))
    steps = list(_steps(audit, rate))
    title = f"Audit of {log.table.name}"
    return Brief(title, headline, sentences, figures, tiles, grids, excerpts, quotes, steps)


def labels_in(log: AnswerLog, order: Sequence[int], most: int | None) -> tuple[Labels, list[str]]:
    """From the log's own column, and what must be said of them."""
    filled = [bool(as_text(record[log.found["correct"]]).strip()) for record in log.records]
    few = 2 * sum(filled) < len(filled)
    labels, notes = Labels.none(len(filled)), []
    for row in [row for row in order if filled[row] or not few][:most]:
        labels.note(row, log.label(row))
    if few:
        notes.append(
            f"Only {sum(filled):,} rows have a label. The error rate holds only if they were "
            "picked at random, and not from complaints or thumbs."
        )
    if any(as_text(record.get("labelled_by")).startswith("model:") for record in log.records):
        notes.append("The rows are model-labelled, so wrong means wrong by that judge.")
    return labels, notes


def _flags(audit: Audit) -> Iterator[str]:
    if not audit.scored.any():
        yield "No row has a confidence."
        return
    bar = _THRESHOLD if audit.threshold is None else audit.threshold
    cause = (
        f"their confidence is under {bar!r}" if audit.decided is None else "they were not accepted"
    )
    yield f"Of {len(audit.scored):,} answers, {audit.flagged.sum():,} are flagged, as {cause}."
    if unscored := (~audit.scored).sum():
        reason = (audit.scores.reason or "").rstrip(".")
        yield f"Answers with no confidence: {unscored:,}. In the first, {reason}."


def _errors(audit: Audit, rate: Interval | None, labelled: int) -> Iterator[str]:
    if not (rate and audit.labels):
        yield "A flag is a suspicion, and not an error."
        return
    helped = " and the scores of all" * (labelled < len(audit.scored) and bool(audit.scored.any()))
    interval = f"95% interval {_bounds(rate)}"
    yield f"By {labelled:,} labels{helped}, {rate.value:.1%} are wrong ({interval})."
    for name, rows in (("flagged", audit.flagged), ("passed", audit.passed)):
        if own := audit.error_rate(rows):
            yield f"Of the {name} answers, {own.value:.0%} are wrong ({_bounds(own)})."
    if skipped := audit.labels.skipped.sum():
        yield f"The intervals allow for either verdict on the {skipped:,} that were skipped."


def _steps(audit: Audit, rate: Interval | None) -> Iterator[str]:
    if not audit.scored.any():
        yield "Add a confidence with `ptrue score`, or name one with `--column confidence=NAME`."
    elif rate is None:
        yield (
            "For an error rate, run `ptrue audit` with `--labels 150`, or name a column of labels "
            "with `--column correct=NAME`."
        )
    else:
        yield "For a threshold with a guarantee, run `ptrue certify LOG --risk 0.1 -o mine.ptrue`."


def _quotes(audit: Audit, columns: Sequence[str]) -> Quotes:
    """Wrong answers that pass come first, and then the least confident."""
    log, confidence = audit.log, audit.scores.confidence
    if not log.has_text:
        return Quotes()
    label = audit.labels.judged if audit.labels else np.full(len(log.rows), np.nan)
    rows = np.flatnonzero((label == 1) | (audit.flagged & (label != 0)))
    worst = rows[np.lexsort((confidence[rows], ~audit.passed[rows]))]
    names = {column: group_names(log, column) for column in columns}
    bar = _THRESHOLD if audit.threshold is None else audit.threshold

    def quote(i: int) -> Quote:
        row = log.rows[i]
        said = {"wrong": label[i] == 1, "flagged": audit.flagged[i], "passed": audit.passed[i]}
        return Quote(
            row.where,
            beside(float(confidence[i]), bar) if audit.scored[i] else "",
            row.question,
            answer := written(row.answer or "", row.calls),
            standing=", ".join(word for word, true in said.items() if true),
            id=row.id or "",
            reference=" | ".join(row.references),
            sources=row.passages or ([row.context] if row.context else []),
            spans=flagged_in(answer, audit.scores.spans[i]),
            groups={column: own[i] for column, own in names.items()},
        )

    cells = np.unique(list(map(repr, zip(*names.values(), strict=True))), return_inverse=True)[1]
    chosen = in_turns(worst, cells if names else None)
    advice = "These are flagged or labelled wrong. Any wrong ones that passed come first."
    return Quotes(
        "The worst answers", advice, fitting(((i, quote(i)) for i in chosen), worst), len(rows)
    )


def _bounds(rate: Interval) -> str:
    return f"{math.floor(100 * rate.low)}% to {math.ceil(100 * rate.high)}%"


def _worst_sentences(audit: Audit) -> list[Excerpt]:
    found: dict[str, Excerpt] = {}
    for row, spans in zip(audit.log.rows, audit.scores.spans, strict=True):
        for span in (one for one in spans if one.unsupported or one.reason):
            marks = tuple((start - span.start, end - span.start) for start, end in span.unsupported)
            new = Excerpt(
                row.where,
                row.question,
                span.text,
                span.confidence,
                marks,
                span.passage,
                span.reason,
            )
            old = found.get(span.text)
            found[span.text] = (
                replace(min(old, new, key=lambda x: x.confidence), times=old.times + 1)
                if old
                else new
            )
    return sorted(found.values(), key=lambda one: one.confidence)[:_EXCERPTS]
