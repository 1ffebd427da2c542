"""Stages of training side by side: their figures, their answers, and their latent knowledge."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ptrue.data.normalise import words
from ptrue.grading.references import texts
from ptrue.models.lineage import lineage_of
from ptrue.models.opening import close_model
from ptrue.models.pool import ModelOptions
from ptrue.models.protocol import Job, Model
from ptrue.research.training.questions import Data, Question, QuestionOptions, require_held_out
from ptrue.research.training.scoring.examiner import Examiner, examining, read_expected
from ptrue.research.training.scoring.figures import Outcome, as_json, mean_change, share, summary
from ptrue.research.training.scoring.oracles import OracleFunction
from ptrue.signals.task_options import PromptOptions

_WRONG_BELOW = 0.5
_MOVES_LISTED = 5


def compare_stages(
    models: Sequence[str | os.PathLike[str]],
    data: Data,
    *,
    oracle: str | OracleFunction | None = None,
    judge: str | None = None,
    judge_base_url: str | None = None,
    test: Data = (),
    test_limit: int | None = 1000,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    columns: Mapping[str, str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """On the held-out part of `data`. The options are those of `train_sft`."""
    prompt = PromptOptions(system, prompt_file, max_tokens)
    reading = QuestionOptions(test, 1, test_limit, columns, data_dir, prompt)
    options = ModelOptions(device=device, precision=precision)
    with examining(data, reading, (oracle, judge, judge_base_url), options, progress) as examiner:
        return _compared(examiner, models, seed)


def _compared(
    examiner: Examiner, models: Sequence[str | os.PathLike[str]], seed: int
) -> dict[str, Any]:
    """A model's answers are set against its start's if that is listed, or else the last one's."""
    names = list(dict.fromkeys(os.fspath(model) for model in models))
    opened = [examiner.open(name) for name in names]
    for one in opened:
        require_held_out(one, examiner.questions)
        examiner.check(one, examiner.questions.test)
    by_print = {one.identity.fingerprint: name for name, one in zip(names, opened, strict=True)}
    starts = [by_print.get(lineage_of(one).start or "") for one in opened]
    outcomes, stages = {}, []
    for name, model in zip(names, opened, strict=True):
        outcomes[name] = examiner.examine(model)
        figures = summary(outcomes[name], model.self_scoring, seed)
        latent = latent_knowledge(examiner, model, outcomes[name], seed)
        stages.append({"model": name, **figures, "latent_knowledge": latent})
        close_model(model)
    for stage, start, last in zip(stages, starts, [None, *names], strict=False):
        since = start or last
        changed = since and answer_changes(outcomes[since], outcomes[stage["model"]], seed)
        stage["changes"] = changed and {"since": since, **changed}
    return {"oracle": examiner.oracle_name, "n": len(examiner.questions.test), "stages": stages}


def answer_changes(
    before: Sequence[Outcome], after: Sequence[Outcome], seed: int
) -> dict[str, Any]:
    pairs = list(zip(before, after, strict=True))
    changed = [(old, new) for old, new in pairs if old.answer != new.answer]
    moves: list[dict[str, Any]] = [
        {
            "question": old.question,
            "before": old.answer,
            "after": new.answer,
            "change": new.score - old.score,
        }
        for old, new in changed
        if old.score is not None and new.score is not None and old.score != new.score
    ]
    found = {
        "oracle_score": mean_change([o.score for o in before], [o.score for o in after], seed),
        "changed": share([old.answer != new.answer for old, new in pairs]),
        "form_only": share([same_but_for_form(old.answer, new.answer) for old, new in changed]),
    }
    moves.sort(key=lambda move: -abs(move["change"]))
    return {
        **as_json(found),
        "largest_gains": [move for move in moves if move["change"] > 0][:_MOVES_LISTED],
        "largest_losses": [move for move in moves if move["change"] < 0][:_MOVES_LISTED],
    }


def same_but_for_form(first: str, second: str) -> bool:
    """Whether one's normalised words are all in the other: "South Africa", "In South Africa"."""
    fewer, more = sorted((set(words(first)), set(words(second))), key=len)
    return bool(fewer) and fewer <= more


def latent_knowledge(
    examiner: Examiner, model: Model, outcomes: Sequence[Outcome], seed: int
) -> dict[str, Any]:
    """How the expected confidence moves when a wrong answer is replaced by the first reference."""

    def job(question: Question) -> Job[float | None]:
        return read_expected(question, texts(question.row)[0])

    wrong = [
        (question, one.expected)
        for question, one in zip(examiner.questions.test, outcomes, strict=True)
        if one.score is not None and one.score < _WRONG_BELOW and one.expected is not None
    ]
    forced = examiner.each(model, job, [question for question, _ in wrong], "Reading references")
    pairs = [(own, true) for (_, own), true in zip(wrong, forced, strict=True) if true is not None]
    found = {
        "change": mean_change([own for own, _ in pairs], [true for _, true in pairs], seed),
        "higher": share([true > own for own, true in pairs]),
    }
    return {"n": len(pairs), **as_json(found)}
