"""Progress bars and the time left, on stderr."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import timedelta
from time import monotonic
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task
from rich.text import Text

T = TypeVar("T")

_LOG_SECONDS = 60


def in_order(
    results: Iterable[tuple[int, T]], total: int, label: str, show: bool, ahead: float = 0
) -> list[T]:
    """Collect results that arrive by index, with a bar and the time left if `show` is set.

    `ahead` is the work that is expected to follow, as a multiple of this.
    """
    return list(one_by_one(results, total, label, show, ahead))


def one_by_one(
    results: Iterable[tuple[int, T]], total: int, label: str, show: bool, ahead: float = 0
) -> Iterator[T]:
    """Like `in_order`, but each result is passed on as soon as those before it have been."""
    early: dict[int, T] = {}
    due = 0
    for index, result in _tracked(results, total, label, ahead) if show and total else results:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1


def announce(text: str) -> None:
    plain_console(stderr=True).print(text, soft_wrap=True)


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


class TimeLeft(ProgressColumn):
    """It goes by the later half of the time so far.

    That evens out the bursts in which rows finish, and soon forgets the loading of a model and the
    stored replies with which a resumed run begins.
    """

    def __init__(self, ahead: float = 0) -> None:
        super().__init__()
        self._ahead = ahead
        self._marks: list[tuple[float, float]] = []

    def _note(self, done: float) -> None:
        """Counts that come within a second make one mark."""
        now, marks = monotonic(), self._marks
        if marks and now - marks[-1][0] < 1:
            marks[-1] = marks[-1][0], done
        elif not marks or done > marks[-1][1]:
            marks.append((now, done))

    def words(self, total: float) -> str:
        if len(marks := self._marks[:]) < 2:
            return ""
        now, done = marks[-1]
        then, before = marks[bisect_right(marks, ((marks[0][0] + now) / 2,)) - 1]
        each = (now - then) / (done - before)
        left = f"{_clock(each * (total - done))} left"
        whole = each * (total * (1 + self._ahead) - done)
        return f"{left}, about {_clock(whole)} in all" if self._ahead else left

    def render(self, task: Task) -> Text:
        self._note(task.completed)
        if task.finished:
            return Text(_clock(task.finished_time or 0), style="progress.elapsed")
        return Text(self.words(task.total or 0), style="progress.remaining")


def progress_bars(left: TimeLeft, *further: str, refreshes: float, show: bool = True) -> Progress:
    """`refreshes` is for each second."""
    return Progress(
        *("{task.description}", BarColumn(), MofNCompleteColumn(), left, *further),
        console=Console(stderr=True),
        refresh_per_second=refreshes,
        redirect_stdout=False,
        disable=not show,
    )


def _tracked(results: Iterable[T], total: int, label: str, ahead: float) -> Iterator[T]:
    """A log shows a bar only once it is full, so it gets a line every minute."""
    left, logged = TimeLeft(ahead), monotonic()
    with progress_bars(left, refreshes=2) as bars:
        bar = bars.add_task(f"{label:<28}", total=total)
        for done, result in enumerate(results, 1):
            bars.advance(bar)
            if monotonic() - logged >= _LOG_SECONDS and not bars.console.is_interactive:
                announce(", ".join(filter(None, [f"{label}: {done}/{total}", left.words(total)])))
                logged = monotonic()
            yield result


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
