"""Which signals a model and its judge can give."""

from collections.abc import Sequence

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.guard.scorer import RawScorer
from ptrue.models.protocol import Choose, Inspect, Likelihood
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.p_true import P_TRUE
from ptrue.signals.signal import PaidSignal, ProbeSignal, Setup, Signal

NO_LOGPROBS = "the server gives no log-probabilities"


def obstacle(signal: Signal, setup: Setup, given: bool = False) -> str | None:
    """Why the signal cannot be had. `given`: for answers that the model does not write now."""
    if isinstance(signal, PaidSignal):
        return None if signal.needs in setup.judge.operations else NO_LOGPROBS
    operations = setup.model.operations
    if isinstance(signal, ProbeSignal):
        return None if Inspect in operations else "a server gives no hidden states"
    if given and Likelihood not in operations:
        return "a chat API gives no log-probabilities for a logged answer"
    return None if Choose in operations else NO_LOGPROBS


def default_signals(rows: Sequence[Row]) -> list[Signal]:
    wanted = ("always", "with_context") if all(row.context for row in rows) else ("always",)
    return [s for s in SIGNALS.values() if not isinstance(s, PaidSignal) or s.applies in wanted]


def available(signals: Sequence[Signal], setup: Setup, given: bool) -> tuple[list[Signal], str]:
    """Those that can be had both now and live, and a sentence on any others."""
    barred: dict[str, list[str]] = {}
    usable = []
    for signal in signals:
        if cause := obstacle(signal, setup, given):
            barred.setdefault(cause, []).append(signal.name)
        else:
            usable.append(signal)
    causes = "; ".join(f"{', '.join(names)}, as {cause}" for cause, names in barred.items())
    note = f"Not available from {setup.model.name}: {causes}." if barred else ""
    if not usable:
        raise InputError(f"{note} Allow other signals, such as verbalised and agreement.")
    return usable, note


def raw_scorer(setup: Setup, chosen: Signal | None, cause: str) -> RawScorer:
    """The confidence to give with no calibration, for this `cause`."""
    if chosen is None and obstacle(P_TRUE, setup):
        explanation = f"this is the mean of verbalised and agreement, as {NO_LOGPROBS} and {cause}"
        return RawScorer(("verbalised", "agreement"), explanation)
    signal = chosen or P_TRUE
    available([signal], setup, given=False)
    return RawScorer((signal.name,), f"this is plain {signal.name}, as {cause}")
