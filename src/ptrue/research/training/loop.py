"""Running a transformers Trainer, in a fixed order and with ptrue's progress bar and errors."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress
from safetensors import SafetensorError
from transformers import PrinterCallback, TrainerCallback

from ptrue.errors import PtrueError
from ptrue.models.local.hardware import out_of_memory
from ptrue.runs.progress import TimeLeft, progress_bars


class _Watcher(TrainerCallback):
    def __init__(self, bars: Progress, saved: Callable[[int], None]) -> None:
        self._bars = bars
        self._saved = saved

    def on_train_begin(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        label = f"{'Training':<28}"
        self._bar = self._bars.add_task(
            label, total=state.max_steps, completed=state.global_step, loss=""
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        self._bars.update(self._bar, completed=state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        if "loss" in (logs := rest.get("logs") or {}):
            self._bars.update(self._bar, loss=f"loss {float(logs['loss']):.3f}")

    def on_save(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        self._saved(state.global_step)


def train(trainer: Any, start: Path | None, saved: Callable[[int], None], show: bool) -> None:
    """`saved` is told the step of each checkpoint, once this process has written its part."""
    bars = progress_bars(TimeLeft(), "{task.fields[loss]}", refreshes=1, show=show)
    trainer.remove_callback(PrinterCallback)  # It writes to stdout, which is for results.
    trainer.add_callback(_Watcher(bars, saved))
    try:
        with bars:
            trainer.train(resume_from_checkpoint=str(start) if start else None)
    except (OSError, SafetensorError) as error:
        raise PtrueError(
            f"Cannot use the checkpoints in {trainer.args.output_dir}: {error}. "
            "Free some disk space, and run the same command to resume."
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        raise PtrueError(
            "Training ran out of memory. Use a smaller --batch-size, --mode lora or --four-bit."
        ) from error


_BATCHES_SORTED_TOGETHER = 16


def schedule(lengths: Sequence[int], batch: int, steps: int, seed: int) -> list[int]:
    """Indices for all the steps, fixed so that a resumed run meets them. Batches are by length."""
    rng, total = np.random.default_rng(seed), batch * steps
    passes = [rng.permutation(len(lengths)) for _ in range(-(-total // len(lengths)))]
    drawn, sizes = np.concatenate(passes)[:total], np.asarray(lengths)
    # Sorting several passes together would fill a batch with copies of one example.
    span = batch * max(1, min(_BATCHES_SORTED_TOGETHER, len(lengths) // batch // 4))
    order: list[int] = []
    for part in np.split(drawn, range(span, total, span)):
        batches = part[np.argsort(sizes[part], kind="stable")].reshape(-1, batch)
        order += rng.permutation(batches).ravel().tolist()
    return order
