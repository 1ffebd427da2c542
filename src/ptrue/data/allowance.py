"""A limit on the processor time of work whose size a stranger decides."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ptrue.errors import InputError

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class TooCostly(InputError):
    """The work was given up, so nothing is known of its outcome."""


@contextmanager
def allowing(seconds: float, complaint: str) -> Iterator[None]:
    """Only this thread's own time counts, so a busy machine does not use it up."""
    token = _deadline.set(min(_deadline.get(), time.thread_time() + seconds))
    try:
        yield
    except TimeoutError:
        raise TooCostly(complaint) from None
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    """Work calls this at every step. It raises when the time is up."""
    if (left := _deadline.get() - time.thread_time()) <= 0:
        raise TimeoutError
    return left
