"""Which signals a model and its judge can give."""

from collections.abc import Sequence

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.models import classifier
from ptrue.models.protocol import Choose, Inspect, Likelihood
from ptrue.signals import heads
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.p_true import P_TRUE
from ptrue.signals.panel import NO_PANEL
from ptrue.signals.scorer import RawScorer
from ptrue.signals.signal import FreeSignal, PaidSignal, ProbeSignal, Resource, Setup, Signal
from ptrue.signals.stated import STATED

NO_LOGPROBS = "the server gives no log-probabilities"


def obstacle(signal: Signal, setup: Setup, given: bool = False) -> str | None:
    """Why the signal cannot be had. `given`: for answers that the model does not write now."""
    if signal in heads.SIGNALS:
        return None if signal.name in setup.heads else heads.NO_HEAD
    if isinstance(signal, PaidSignal):
        if signal.judged and signal.needs not in setup.judge.operations:
            return NO_LOGPROBS
        return next(filter(None, (_lack(used, setup, given) for used in signal.uses)), None)
    if isinstance(signal, ProbeSignal):
        return None if Inspect in setup.model.operations else "a server gives no hidden states"
    return _lack("answer_logprobs", setup, given) if isinstance(signal, FreeSignal) else None


def _lack(resource: Resource, setup: Setup, given: bool) -> str | None:
    if resource == "nli":
        return None if classifier.is_installed() else "the NLI model needs the `local` extra"
    if resource == "observer":
        return None if classifier.is_installed() else "the observer needs the `local` extra"
    if resource == "judge_head":
        return None if setup.judge_head else "the judge has no head from `ptrue train true`"
    if resource == "panel":
        return None if set(setup.panel) - {setup.judge} else NO_PANEL
    operations = setup.model.operations
    if Likelihood in operations:
        return None
    if resource == "sample_logprobs":
        return "a server's samples are drawn without log-probabilities"
    if resource == "text_likelihood":
        return "a chat API gives no likelihood of a text that it did not write"
    if given:
        return "a chat API gives no log-probabilities for a logged answer"
    return None if Choose in operations else NO_LOGPROBS


def default_signals(rows: Sequence[Row], setup: Setup | None = None) -> list[Signal]:
    wanted = {
        "always": True,
        "with_context": all(row.context for row in rows),
        "with_sources": bool(setup and setup.observer),
        "with_panel": bool(setup and setup.panel),
        "with_second": bool(setup and _has_second_model(rows, setup)),
        "on_request": False,
    }
    offered = (s for s in SIGNALS.values() if _has_its_head(s, setup))
    usual = [s for s in offered if not isinstance(s, PaidSignal) or wanted[s.applies]]
    return [*usual, STATED] if setup and setup.judge.self_scoring else usual


def _has_second_model(rows: Sequence[Row], setup: Setup) -> bool:
    """Another judge, or a local model that reads given answers."""
    given = all(row.answer is not None for row in rows) and not setup.model.remote
    return setup.judge is not setup.model or given


def _has_its_head(signal: Signal, setup: Setup | None) -> bool:
    if isinstance(signal, PaidSignal) and "judge_head" in signal.uses:
        return bool(setup and setup.judge_head)
    return signal not in heads.SIGNALS or bool(setup and signal.name in setup.heads)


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
    signal = chosen or (STATED if setup.judge.self_scoring else P_TRUE)
    available([signal], setup, given=False)
    return RawScorer((signal.name,), f"this is plain {signal.name}, as {cause}")
