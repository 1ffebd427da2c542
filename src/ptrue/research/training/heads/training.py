"""From questions to a trained head. Whatever can be refused is refused before the long work."""

import math
import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any, get_args

from ptrue.calibration.sufficiency import LEAST_QUESTIONS
from ptrue.data.cells import at, show
from ptrue.errors import InputError, needing
from ptrue.files import expanded
from ptrue.grading.catalogue import JUDGE
from ptrue.grading.grader import GradingFunction
from ptrue.models.opening import DEFAULT_MODEL, open_embedder
from ptrue.models.pool import JUDGE_KEY, ModelOptions, ModelPool, model_name
from ptrue.models.protocol import Model
from ptrue.models.server import CONCURRENCY, TIMEOUT
from ptrue.profiles.head_folder import read_head
from ptrue.research.training import processes
from ptrue.research.training.checkpoints import training_run
from ptrue.research.training.heads.lesson import Lesson
from ptrue.research.training.questions import Data, QuestionOptions, Questions, load_questions
from ptrue.runs.progress import announce
from ptrue.runs.store import Store
from ptrue.signals.head_features import EMBEDDER, TUNED, FeatureExtractor, Kind, Mode
from ptrue.signals.task_options import PromptOptions
from ptrue.stats.arrays import require_count

_SAMPLES = {"ik": 30, "true": 4}


def train_head(
    kind: Kind,
    data: Data,
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    mode: Mode | None = None,
    samples: int | None = None,
    greedy: bool = False,
    test: Data = (),
    limit: int | Mapping[str, int] | None = None,
    test_limit: int | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    grader: str | GradingFunction | None = None,
    judge: str | os.PathLike[str] | None = None,
    judge_base_url: str | None = None,
    columns: Mapping[str, str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    epochs: float = 2,
    batch_size: int = 8,
    learning_rate: float | None = None,
    four_bit: bool = False,
    seed: int = 0,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    ray: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Train a head on `model`'s graded answers, save it in `output`, and return its test report.

    An `ik` head predicts from the question alone the share of `samples` (30) that are right, and
    `greedy` counts the greedy answer among them. A `true` head judges an answer, and learns from
    the greedy one and `samples` (4) more. With no samples, both learn from the greedy answer.
    `data` and `test` are files or benchmarks, one or several, and `limit` is for each of them, or
    by name. Calling again resumes.

    It needs at least 40 questions. `epochs` (2), `batch_size` (8) and `learning_rate` (2e-4 for an
    adapter of rank 16, and 1e-5 in full) are for the modes that tune. Those keep a tenth of the
    questions, at least 12, to calibrate the result. A folder with a checkpoint or a finished head
    refuses other settings.

    The report has AUROC, Brier score and ECE against the greedy answer, with intervals. It has them
    against each sample under `samples`, for `ik` against most samples under `majority`, and for
    each of several data sets under `sources`.

    The folder holds:

    - `head.json`: `version` (1); `terms`: the kind, mode, model, precision and prompt; `report`.
    - `head.safetensors`: `readout`: the weights, and the bias last. `trained_on`: a 64-bit digest
      of each training question.
    - `model/`: In the modes that tune, a standard PEFT adapter or transformers model, which `-m`
      also loads.
    - `held_out.jsonl`: Each test question's `source`, `id`, `confidence`, greedy grade as
      `correct`, and `share` of right samples.
    - `training.json`, `checkpoints/`: What a run needs to resume. The checkpoints go when it ends.
    """
    mode = mode or ("frozen" if base_url is None else "embedding")
    _check_mode(kind, mode, served=base_url is not None, four_bit=four_bit)
    samples = _SAMPLES[kind] if samples is None else samples
    _check_numbers(samples, seed, batch_size, epochs=epochs, learning_rate=learning_rate)
    if (judge or judge_base_url) and grader != JUDGE:
        raise InputError("A judge is named, but it would grade nothing. Add --grader judge.")
    name = model_name(model, base_url, DEFAULT_MODEL)
    if mode in TUNED:
        with needing("train", "Training a model's weights"):
            from ptrue.models.local.model import LocalModel
            from ptrue.research.training.heads.tuning import Tuner
            from ptrue.research.training.network import plan_training
        way: Any = "full" if mode == "full" else "lora"
        plan = plan_training(name, way, four_bit=four_bit, device=device, precision=precision)
        device = str(plan.device)
    options = ModelOptions(api_key, concurrency, timeout, device, precision, low_memory, ray)
    backend = (first := ModelPool(options, extra_body=extra_body)).main(name, base_url)
    marker = first.other(os.fspath(judge), judge_base_url, JUDGE_KEY) if judge else None
    prompt = PromptOptions(system, prompt_file, max_tokens, extra_body)
    reading = QuestionOptions(test, limit, test_limit, columns, data_dir, prompt)
    questions = load_questions(data, reading, grader, marker or backend)
    _check_questions(questions, backend)
    settings: dict[str, Any] = {
        "mode": mode,
        "model": backend.identity.fingerprint[:12],
        "precision": backend.precision,
        **questions.settings,
        "judge": marker.name if marker else None,
        "samples": int(samples),
        "greedy": bool(greedy),
        "seed": int(seed),
    }
    tuner = None
    if mode in TUNED:
        reader = LocalModel(name, device=device)
        tuner = Tuner(kind, mode, plan, reader, epochs, int(batch_size), learning_rate, int(seed))
        settings |= {"epochs": epochs, "batch size": tuner.batch_size}
        settings |= {"learning rate": learning_rate, "four bit": four_bit}

    def open_model(folder: str | None) -> Model:
        """A tuner needs the memory, so it gets models that nothing else keeps alive."""
        return ModelPool(options).main(folder or name, None) if tuner else backend

    progress = progress and processes.is_first()
    with training_run(folder := expanded(output), kind, settings) as run:
        if not run.finished:
            if tuner:
                tuner.check_memory(questions.train)
            embedder = open_embedder(EMBEDDER, device=device) if mode == "embedding" else None
            if progress:
                answers = (samples + 1) * len([*questions.train, *questions.test])
                announce(
                    f"{len(questions.train):,} training and {len(questions.test):,} test questions "
                    f"need {answers:,} answers. Those in the store are reused."
                )
            with closing(Store()) as store:
                extractor = FeatureExtractor(kind, mode, embedder=embedder)
                lesson = Lesson(
                    extractor, questions, samples, greedy, seed, open_model, store, progress
                )
                lesson.teach(run, tuner)
            run.finish()
        processes.wait()
        return read_head(folder).report


def _check_mode(kind: str, mode: str, served: bool, four_bit: bool) -> None:
    for noun, given, known in (("kind", kind, get_args(Kind)), ("mode", mode, get_args(Mode))):
        if given not in known:
            raise InputError(f"Unknown {noun} {show(given)}. Choose from {', '.join(known)}.")
    if served and mode != "embedding":
        raise InputError(f"Mode {mode} needs a local model's weights. Use --mode embedding.")
    if four_bit and mode not in TUNED:
        raise InputError(f"Mode {mode} trains none of the model. Leave out --four-bit.")
    if processes.count() > 1 and mode not in TUNED:
        raise InputError(f"Mode {mode} runs in one process. Use --ray to spread its sampling.")


def _check_numbers(samples: int, seed: int, batch_size: int, **positive: float | None) -> None:
    require_count(samples, "samples", least=0)
    require_count(seed, "seed", least=0)
    require_count(batch_size, "batch_size")
    for name, value in positive.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name} is {show(value)}. Give a number above 0.")


def _check_questions(questions: Questions, model: Model) -> None:
    if len(questions.train) < LEAST_QUESTIONS:
        raise InputError(
            f"Too few training questions: there are {len(questions.train)}, and a head needs "
            f"{LEAST_QUESTIONS}. Add more. A file gives only half of its rows to training, "
            "unless it has a split column or --test names other questions."
        )
    for one in (*questions.train, *questions.test):
        with at(one.row.where):
            model.check(one.task.sample(one.row, 0))
