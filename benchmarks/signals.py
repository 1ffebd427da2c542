"""Every signal, alone and combined, beside LM-Polygraph and UQLM, on four tasks.

The combination is what `calibrate` makes of the labelled rows, half of which it fits on. A signal
alone is ranked by its raw value, and gets its Brier score and ECE from a calibrator that is fitted
on that half too. A costly signal, one that calls a model again, is fitted on the rows that
`calibrate` tries it on, and reported on fewer rows.

The other tools score the same answers and samples, and fit on the same labels, in environments of
their own, which `make peers` makes. On TriviaQA, their estimators that learn also get the questions
that a shipped head was trained on.

Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.options import positive
from benchmarks.processes import python_of
from benchmarks.signal_answers import write_answers
from benchmarks.signal_peers import PAIR_MODELS, PEERS, run_peers
from benchmarks.signal_report import Judged, report_all, report_best, report_draws, report_peers
from benchmarks.signal_study import SEED, Example, Line, Study, answered, labels
from benchmarks.signal_tasks import TASKS, Rows
from benchmarks.splits import by_question
from ptrue import InputError, PtrueError
from ptrue.calibration.collect import Collector
from ptrue.data.own_file import open_suite
from ptrue.data.records import Row
from ptrue.data.split import group_ids, question_digest
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.models.pool import ModelPool
from ptrue.profiles.heads import open_heads, shipped_head
from ptrue.runs.store import Store
from ptrue.signals.availability import available, default_signals
from ptrue.signals.catalogue import SIGNALS, find_signals
from ptrue.signals.signal import PaidSignal, Setup, Signal
from ptrue.signals.task import SHORT_ANSWERS

COMBINATION = "combination"


def run_task(task: str, rows: Rows, collector: Collector, options: argparse.Namespace) -> None:
    rng = np.random.default_rng(SEED)
    half = [rows.fit[index] for index in by_question(group_ids(rows.fit), rng).fit]
    fitting = answered(collector, half, "Answering, to fit")
    taught = training_rows(collector.setup) if task == "triviaqa" and options.peers else []
    trained = answered(collector, taught, "Answering, to train the peers")
    reported = answered(collector, rows.report, "Answering, to report")
    study = Study(collector, fitting, reported, options.costly_rows, rng, bool(options.signals))
    model = Path(collector.setup.model.name).name
    path = options.output / f"{task}-{model}.jsonl"

    defaults = default_signals(rows.fit, collector.setup)
    further = [s for s in SIGNALS.values() if getattr(s, "applies", "") == "on_request"]
    every = [*defaults, *(signal for signal in further if signal.name != "tool_call")]
    named = options.signals and find_signals(options.signals)
    signals, note = available(named or every, collector.setup, given=False)
    offered = [signal for signal in signals if named or signal in defaults]
    notes, alone = [note], []
    study.prepare(signals)
    whole = study.combined(COMBINATION, offered, fitting)
    for signal in signals:
        try:
            alone.append(study.alone(signal))
        except InputError as error:
            notes.append(f"Left out: {signal.name}, {error}")

    def combined(name: str, among: list[Signal], draws: list[list[Example]]) -> list[Line]:
        try:
            return [study.combined(name, among, draw) for draw in draws if among]
        except InputError as error:
            notes.append(f"Left out: {name}. {error}")
            return []

    # `calibrate` fits on half of its labelled rows, and keeps the others to certify.
    name, count = f"{COMBINATION}, {options.few_rows} labels", max(1, options.few_rows // 2)
    few = combined(name, offered, [study.shuffled(count)])
    free = [signal for signal in offered if not isinstance(signal, PaidSignal)]
    draws = combined(f"{name}, free signals", free, study.draws(count))

    with_nli = bool(options.peers) and "nli" not in options.without
    write_answers(path, study, [whole, *few, *alone], with_nli, trained)
    peers, caveats = run_peers(options.peers, study, path, options.without)

    judged = Judged(labels(reported), np.array([one.group for one in reported]), options.resamples)
    tokens = collector.answer_tokens([one.attempt for one in reported])
    print(
        f"\n## {task}\n\n{collector.setup.model.name}, {collector.setup.model.precision}. "
        f"{len(fitting)} of {len(half)} fitting rows and {len(reported)} of {len(rows.report)} "
        f"reported rows have a whole answer; {judged.correct.mean():.1%} of the latter are right. "
        f"An answer takes {tokens:.0f} tokens. The answers are in {path}."
    )
    report_all(judged, whole, [*alone, *peers])
    if peers:
        report_peers(judged, whole, peers)
    for best in sorted(alone, key=lambda line: -(line.fitting_auroc or 0))[:1]:
        report_best(judged, best, [whole, *few])
        if draws:
            report_draws(judged, best, draws)
    print("", *filter(None, [*notes, *caveats]), sep="\n", flush=True)


def training_rows(setup: Setup) -> list[Row]:
    """The TriviaQA questions that taught a shipped head, if the model has one."""
    if not setup.heads:
        return []
    seen = shipped_head(setup.model).trained_on
    return [
        one.row for one in open_suite("triviaqa").items("train") if question_digest(one.row) in seen
    ]


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL)
    add("--precision", default="int8")
    add("--max-tokens", type=positive, default=SHORT_ANSWERS.max_tokens, help="of an answer")
    add("--panel", nargs="+", default=[], help="further local judges, for the panel signal")
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--signals", help="names with commas between; the combination then chooses among these")
    add("--fit-rows", type=positive, help="by default 1,000, but 500 for SciQ and 300 for SQuAD")
    add("--rows", type=positive, help="reported rows, with the same defaults")
    add("--costly-rows", type=positive, default=200, help="to fit a costly signal, and to report")
    add("--few-rows", type=positive, default=200, help="labelled rows for the small combination")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="name none for ptrue alone")
    add(
        "--without",
        nargs="+",
        choices=PAIR_MODELS,
        default=[],
        help="leave out the peers' estimators that need this slow model",
    )
    add("--resamples", type=positive, default=1000)
    add("--output", type=Path, default=Path("build/signals"), help="the folder for the answers")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    if options.signals is not None:
        find_signals(options.signals)
    for peer in options.peers:
        python_of(peer)
    counts = {"fit": options.fit_rows, "report": options.rows}
    tasks = {task: TASKS[task](**{k: n for k, n in counts.items() if n}) for task in options.tasks}
    names = (options.model, *options.panel)
    model, *panel = (open_model(name, precision=options.precision) for name in names)
    setup = Setup(replace(SHORT_ANSWERS, max_tokens=options.max_tokens), model, model, tuple(panel))
    if head := shipped_head(model):
        setup = replace(setup, heads=open_heads([head], model, ModelPool()))
        tasks = {task: rows.without(head.trained_on) for task, rows in tasks.items()}
    failures = []
    with closing(Store()) as store:
        for task, rows in tasks.items():
            try:
                run_task(task, rows, Collector(setup, store, progress=True), options)
            except InputError as error:  # Too few right answers on one task spoil no other.
                failures.append(f"{task}: {error}")
    if failures:
        raise InputError("\n".join(failures))


if __name__ == "__main__":
    try:
        main()
    except PtrueError as error:
        raise SystemExit(str(error)) from error
