"""Progress bars and the time left, on stderr."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import timedelta
from threading import Lock
from time import monotonic
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task
from rich.text import Text

T = TypeVar("T")

_LOG_SECONDS = 60


class TimeLeft(ProgressColumn):
    """For one bar after another. Its pace is that of the later half of the bar's time so far.

    That evens out the bursts in which rows finish, and soon forgets the loading of a model and the
    stored replies with which a resumed run begins.
    """

    def __init__(self) -> None:
        super().__init__()
        self._ahead = self._ends = 0.0
        self._marks: list[tuple[float, float]] = []
        self._lock = Lock()  # Bars are drawn by a thread of their own.

    def anew(self, ahead: float = 0) -> Self:
        """`ahead` is the work that is expected after the next bar's, as a multiple of it."""
        self._ahead, self._marks = ahead, []
        return self

    def render(self, task: Task) -> Text:
        with self._lock:
            words = self._words(task.completed, task.total or 0)
        if task.finished:
            return Text(_clock(task.finished_time or 0), style="progress.elapsed")
        return Text(words, style="progress.remaining")

    def _words(self, done: float, total: float) -> str:
        now, marks, words = monotonic(), self._marks, []
        if marks and now - marks[-1][0] < 1:  # Counts that come within a second make one mark.
            marks[-1] = marks[-1][0], done
        elif not marks or done > marks[-1][1]:
            marks.append((now, done))
        if len(marks) > 1:
            last, done = marks[-1]
            then, before = marks[bisect_right(marks, ((marks[0][0] + last) / 2,)) - 1]
            each = (last - then) / (done - before)
            words.append(f"{_clock(each * (total - done))} left")
            if self._ahead:
                self._ends = last + each * (total * (1 + self._ahead) - done)
        # Until this bar has a pace of its own, the last one's forecast stands.
        if self._ahead and self._ends > now:
            words.append(f"about {_clock(self._ends - now)} in all")
        return ", ".join(words)


def in_order(
    results: Iterable[tuple[int, T]],
    total: int,
    label: str,
    show: bool,
    left: TimeLeft | None = None,
) -> list[T]:
    """Collect results that arrive by index, with a bar and the time left if `show` is set."""
    return list(one_by_one(results, total, label, show, left))


def one_by_one(
    results: Iterable[tuple[int, T]],
    total: int,
    label: str,
    show: bool,
    left: TimeLeft | None = None,
) -> Iterator[T]:
    """Like `in_order`, but each result is passed on as soon as those before it have been."""
    early: dict[int, T] = {}
    due = 0
    if show and total:
        results = _tracked(results, total, label, left or TimeLeft())
    for index, result in results:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


def announce(text: str) -> None:
    plain_console(stderr=True).print(text, soft_wrap=True)


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def progress_bars(left: TimeLeft, *further: str, refreshes: float, show: bool = True) -> Progress:
    """`refreshes` is for each second."""
    return Progress(
        "{task.description}",
        *(BarColumn(), MofNCompleteColumn(), left),
        *further,
        console=Console(stderr=True),
        refresh_per_second=refreshes,
        redirect_stdout=False,
        disable=not show,
    )


def _tracked(results: Iterable[T], total: int, label: str, left: TimeLeft) -> Iterator[T]:
    """A log shows a bar only once it is full, so it gets a line every minute."""
    logged = monotonic()
    with progress_bars(left, refreshes=2) as bars:
        bar = bars.add_task(f"{label:<28}", total=total)
        for done, result in enumerate(results, 1):
            bars.advance(bar)
            due = monotonic() - logged >= _LOG_SECONDS and done < total
            if due and not bars.console.is_interactive:
                announce(f"{label}: {done}/{total} {left.render(bars.tasks[0])}".rstrip())
                logged = monotonic()
            yield result


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
