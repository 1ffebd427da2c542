"""`train_sft`: teaching a model to follow each answer with the score that it expects."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from ptrue.errors import InputError, needing
from ptrue.files import expanded
from ptrue.models.opening import DEFAULT_MODEL, close_model
from ptrue.models.pool import ModelOptions
from ptrue.models.protocol import Model
from ptrue.research.training import processes
from ptrue.research.training.checkpoints import training_run
from ptrue.research.training.questions import Data, Question, QuestionOptions
from ptrue.research.training.scoring.examiner import Examiner, examining, require_scores
from ptrue.research.training.scoring.figures import Outcome
from ptrue.research.training.scoring.oracles import OracleFunction
from ptrue.runs.progress import announce
from ptrue.signals.task_options import PromptOptions
from ptrue.stats.arrays import require_count


def train_sft(
    data: Data,
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    oracle: str | OracleFunction | None = None,
    judge: str | None = None,
    judge_base_url: str | None = None,
    samples: int = 0,
    mode: Literal["lora", "full"] = "lora",
    four_bit: bool = False,
    epochs: int = 2,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    test: Data = (),
    limit: int | None = None,
    test_limit: int | None = None,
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
    """Fine-tune a model on its own answers and an oracle's scores, and report on held-out ones.

    `oracle` is a grader's name, `token-f1`, `cosine`, `bleurt`, `bleurt:MODEL`, or a function of
    (answer, references, question) that gives 0 to 1. Each question brings its greedy answer and
    `samples` more. The folder `output` then loads as a model. Calling again resumes.

    The defaults are 2 epochs, 8 answers a batch on a CPU and otherwise 32, and a learning rate of
    5e-4 for an adapter or 2e-5 in full. Answers that run past `max_tokens` are left out, so a lower
    limit teaches shorter answers. A held-out question that any earlier stage was trained on is
    refused.

    The report has `n`, `unscored`, `parse_rate`, `oracle_score` and `accuracy`. For each confidence
    it has `pearson` and `brier` against the oracle, `auroc` and `ece` against the grader, and the
    mean (`confidence`) and standard deviation (`spread`). `constant_brier` is the Brier score of
    always stating the mean oracle score. `intervals` holds their 95% intervals, `before` the same
    figures for the model that RL started from, and `warnings` any warnings. A figure that is
    undefined is null. The first line of an unreadable output is still graded as its answer.

    Beside the model, the folder holds:

    - `report.json`: What `--json` prints.
    - `held_out.jsonl`: Each held-out question, with its answer, confidences and score.
    - `history.jsonl`: For each step of RL: reward, parse rate, oracle score, accuracy, Pearson,
      Brier, and the confidences' mean, spread and counts.
    - `training.json`, `lineage.json`: The settings, the starting model, and digests of the training
      questions.
    """
    require_count(samples, "samples", least=0)
    require_count(epochs, "epochs")
    require_count(seed, "seed", least=0)
    require_count(1 if batch_size is None else batch_size, "batch_size")
    with needing("train", "Training a model's weights"):
        from ptrue.research.training.network import plan_training
        from ptrue.research.training.scoring import stage
        from ptrue.research.training.scoring.sft_trainer import teach
    name = os.fspath(model or DEFAULT_MODEL)
    plan = plan_training(name, mode, four_bit=four_bit, device=device, precision=precision)
    batch_size = batch_size or (8 if plan.device.type == "cpu" else 32)
    rate = stage.choose_rate(learning_rate, plan, lora=5e-4, full=2e-5)
    own = {"samples": samples, "epochs": epochs, "batch-size": batch_size, "seed": seed}
    prompt = PromptOptions(system, prompt_file, max_tokens)
    reading = QuestionOptions(test, limit, test_limit, columns, data_dir, prompt)
    options = ModelOptions(device=str(plan.device), precision=plan.precision)
    with examining(data, reading, (oracle, judge, judge_base_url), options, progress) as examiner:
        start = examiner.open(name)
        stage.check_start(examiner, plan, start, batch_size)
        settings = stage.settings_of(examiner, plan, own | {"learning-rate": rate})
        with training_run(expanded(output), "sft", settings) as run:
            if not run.finished:
                scored = _scored_answers(examiner, start, samples, seed)
                close_model(start)
                stage.save(run, teach(run, plan, scored, progress), plan, start, examiner)
            return stage.report(run, plan, examiner)


def _scored_answers(
    examiner: Examiner, model: Model, samples: int, seed: int
) -> list[tuple[Question, Outcome]]:
    answered = examiner.collect(model, samples, seed)
    if not answered:
        raise InputError("Every answer was empty or cut off. Raise --max-tokens.")
    require_scores([outcome for _, outcome in answered])
    scored = [(question, one) for question, one in answered if one.score is not None]
    if len({one.score for _, one in scored}) == 1:
        raise InputError(
            f"All {len(scored):,} answers have the score {scored[0][1].score}, so there is nothing "
            "to learn. Check the references, or add questions, --samples or a graded --oracle."
        )
    drawn = len(examiner.questions.train) * (1 + samples)
    if examiner.progress and processes.is_first() and len(scored) < drawn:
        announce(
            f"Of {drawn:,} answers, {drawn - len(answered):,} were empty or cut off and "
            f"{len(answered) - len(scored):,} could not be scored. They are left out."
        )
    return scored
