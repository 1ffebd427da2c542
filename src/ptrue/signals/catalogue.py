"""Every signal, by name."""

from collections.abc import Iterable

from ptrue.errors import InputError
from ptrue.signals import (
    agreement,
    entropy,
    likelihood,
    p_true,
    probes,
    support,
    tool_call,
    verbalised,
)
from ptrue.signals.signal import Signal

SIGNALS: dict[str, Signal] = {
    signal.name: signal
    for module in (likelihood, entropy, probes, agreement, p_true, verbalised, support, tool_call)
    for signal in module.SIGNALS
}


def find_signals(names: str | Iterable[str]) -> list[Signal]:
    """The signals in a list of names, or in one text with commas between them."""
    listed = names.split(",") if isinstance(names, str) else names
    wanted = dict.fromkeys(name.strip().lower() for name in listed if name.strip())
    unknown = [name for name in wanted if name not in SIGNALS]
    if unknown or not wanted:
        cause = f"Unknown signal {unknown[0]!r}" if unknown else "No signal is named"
        raise InputError(f"{cause}. Choose from {', '.join(SIGNALS)}.")
    return [SIGNALS[name] for name in wanted]
