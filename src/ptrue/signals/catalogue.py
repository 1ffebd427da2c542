"""Every signal, by name."""

import inspect
import re
from collections.abc import Callable, Iterable
from importlib import import_module

from ptrue.data.cells import show
from ptrue.errors import InputError
from ptrue.signals.custom import PREFIX, Case, CustomSignal
from ptrue.signals.signal import PaidSignal, Signal

_FILES = (
    *("tokens", "knowing", "samples", "p_true", "verbalised", "support", "tool_call"),
    *("panel", "meaning", "claims", "heads", "stated", "observed", "second_opinion"),
)
_MODULES = [import_module(f"{__package__}.{name}") for name in _FILES]
SIGNALS: dict[str, Signal] = {one.name: one for module in _MODULES for one in module.SIGNALS}


def add_signal(
    name: str, function: Callable[[Case], float | None], *, about: str = "your own signal"
) -> None:
    """Offer a signal of your own to every later `calibrate` and `load` in this process.

    `name` starts with `custom_`. `function` is given a record with `question`, `messages`,
    `context` and `answer`, and returns a number, higher meaning more likely right. If it raises
    or returns anything else, the signal is missing for that answer. Threads may call it at once.
    Adding a name again replaces its function.

    After `custom_` come up to 40 small letters, digits or underscores. Any range of numbers will
    do, but give a probability as log-odds. The function may block, and cannot be `async`. It counts
    as free, so it runs on every fitting row. The `ptrue` logger has the traceback of a failure at
    level INFO.
    """
    if not isinstance(name, str) or not re.fullmatch(f"{PREFIX}[a-z0-9_]{{1,40}}", name):
        raise InputError(
            f"A signal cannot be named {show(name)}. Start with {PREFIX}, which no built-in signal "
            f"does, and add up to 40 small letters, digits or underscores: {PREFIX}length."
        )
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise InputError(
            f"{name} is given {show(function)}. Give a plain function, not an async one, "
            "that takes one argument and returns a number."
        )
    if not isinstance(about, str):
        raise InputError(f"about is {show(about)}. Describe {name} in a few words.")
    SIGNALS[name] = CustomSignal(name, about, "score", function)


def require_added(names: Iterable[str]) -> None:
    """Refuse names of users' signals that this process has not been given."""
    for name in names:
        if name.startswith(PREFIX) and name not in SIGNALS:
            raise InputError(
                f"The signal {name!r} has not been added, and a profile holds no code. "
                f"In Python, call ptrue.add_signal({name!r}, function) first."
            )


def find_signals(names: str | Iterable[str]) -> list[Signal]:
    """The signals in a list of names, or in one text with commas between them, and any factors."""
    listed = names.split(",") if isinstance(names, str) else names
    wanted = dict.fromkeys(name.strip().lower() for name in listed if name.strip())
    require_added(wanted)
    unknown = [name for name in wanted if name not in SIGNALS]
    if unknown or not wanted:
        cause = f"Unknown signal {unknown[0]!r}" if unknown else "No signal is named"
        raise InputError(f"{cause}. Choose from {', '.join(SIGNALS)}.")
    paid = [signal for name in wanted if isinstance(signal := SIGNALS[name], PaidSignal)]
    wanted |= dict.fromkeys(factor for signal in paid for factor in signal.factors)
    return [SIGNALS[name] for name in wanted]
