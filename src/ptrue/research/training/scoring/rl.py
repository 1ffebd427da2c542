"""`train_rl`: rewarding a self-scoring model for right answers and honest scores."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from ptrue.data.cells import show
from ptrue.errors import InputError, needing
from ptrue.files import expanded
from ptrue.models.opening import close_model
from ptrue.models.pool import ModelOptions
from ptrue.research.training.checkpoints import training_run
from ptrue.research.training.questions import Data, QuestionOptions
from ptrue.research.training.scoring.examiner import examining
from ptrue.research.training.scoring.history import History, training_warnings
from ptrue.research.training.scoring.oracles import OracleFunction
from ptrue.research.training.scoring.reward import RewardFunction, find_reward
from ptrue.signals.task_options import PromptOptions
from ptrue.stats.arrays import require_count


def train_rl(
    data: Data,
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str],
    lambda_: float | None = None,
    reward: RewardFunction | None = None,
    algorithm: Literal["grpo", "rloo"] = "grpo",
    oracle: str | OracleFunction | None = None,
    judge: str | None = None,
    judge_base_url: str | None = None,
    steps: int = 200,
    samples: int = 4,
    mode: Literal["lora", "full"] = "lora",
    four_bit: bool = False,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    test: Data = (),
    limit: int | None = None,
    test_limit: int | None = None,
    max_tokens: int | None = None,
    columns: Mapping[str, str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Go on from a model that `train_sft` made, and report on held-out questions.

    For oracle score S and written confidence C, the reward is `lambda_` * S - (1 - `lambda_`) *
    (C - S)², with `lambda_` 0.5 by default, or else `reward(S, C)`. Each step draws `samples`
    outputs for each of `batch_size` questions. Calling again resumes.

    The defaults are 200 steps, 4 samples, 4 questions a batch on a CPU and otherwise 16, and a
    learning rate of 5e-5 for an adapter or 2e-6 in full. Unreadable output gets less than any
    readable output can. Reward scaling is off, because dividing by the samples' deviation makes a
    model overconfident, and there is no KL penalty.

    A warning comes if 95% of readable outputs give one confidence, or if the oracle's score has
    clearly fallen. The report and the folder are as for `train_sft`.
    """
    rewarding = find_reward(reward, lambda_)
    if algorithm not in ("grpo", "rloo"):
        raise InputError(f"Unknown algorithm {show(algorithm)}. Choose grpo or rloo.")
    require_count(steps, "steps")
    require_count(samples, "samples", least=2)
    require_count(seed, "seed", least=0)
    require_count(1 if batch_size is None else batch_size, "batch_size")
    with needing("train", "Training a model's weights"):
        from ptrue.research.training.network import plan_training
        from ptrue.research.training.scoring import stage
        from ptrue.research.training.scoring.rl_trainer import questions_at_once, reinforce
    name = os.fspath(model)
    plan = plan_training(name, mode, four_bit=four_bit, device=device, precision=precision)
    batch_size = batch_size or (4 if plan.device.type == "cpu" else 16)
    own = {
        "reward": rewarding.name,
        "algorithm": algorithm,
        "steps": steps,
        "samples": samples,
        "batch-size": batch_size,
        "learning-rate": stage.choose_rate(learning_rate, plan, lora=5e-5, full=2e-6),
        "seed": seed,
    }
    prompt = PromptOptions(max_tokens=max_tokens)
    reading = QuestionOptions(test, limit, test_limit, columns, data_dir, prompt)
    options = ModelOptions(device=str(plan.device), precision=plan.precision)
    with examining(data, reading, (oracle, judge, judge_base_url), options, progress) as examiner:
        if not (start := examiner.open(name)).self_scoring:
            raise InputError(
                f"{name} has not been taught to write a score, so no output would earn a reward. "
                "Run `ptrue train sft` first, and give its folder with -m."
            )
        stage.check_start(examiner, plan, start, questions_at_once(plan, batch_size) * samples)
        with training_run(expanded(output), "rl", stage.settings_of(examiner, plan, own)) as run:
            before = examiner.examine(start)
            close_model(start)
            if not run.finished:
                stage.save(
                    run, reinforce(run, plan, examiner, start, rewarding), plan, start, examiner
                )
            warnings = training_warnings(History(run.folder).steps)
            return stage.report(run, plan, examiner, before, list(warnings.values()))
