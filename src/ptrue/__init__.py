"""How likely is a language model's answer to be right?

The names below load on first use, which keeps `import ptrue` instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ptrue.errors import InputError as InputError
from ptrue.errors import PtrueError as PtrueError
from ptrue.version import __version__ as __version__

if TYPE_CHECKING:
    from ptrue import metrics as metrics
    from ptrue.calibration.answers import calibrate as calibrate
    from ptrue.grading.catalogue import grade as grade
    from ptrue.guard.guard import Guard as Guard
    from ptrue.guard.guard import calibrate_claims as calibrate_claims
    from ptrue.guard.load import load as load
    from ptrue.guard.result import Claim as Claim
    from ptrue.guard.result import Claims as Claims
    from ptrue.guard.result import Result as Result
    from ptrue.labelling.certify import certify as certify
    from ptrue.profiles.claims import ClaimCalibration as ClaimCalibration
    from ptrue.profiles.profile import Profile as Profile
    from ptrue.reporting.report import Report as Report
    from ptrue.reporting.report import report as report
    from ptrue.research.studies.running import study as study
    from ptrue.research.training.heads import train_head as train_head
    from ptrue.research.training.observer import train_observer as train_observer
    from ptrue.research.training.scoring.rl import train_rl as train_rl
    from ptrue.research.training.scoring.sft import train_sft as train_sft
    from ptrue.signals.catalogue import add_signal as add_signal

_HOMES = {
    "Claim": "guard.result",
    "ClaimCalibration": "profiles.claims",
    "Claims": "guard.result",
    "Guard": "guard.guard",
    "Profile": "profiles.profile",
    "Report": "reporting.report",
    "Result": "guard.result",
    "add_signal": "signals.catalogue",
    "calibrate": "calibration.answers",
    "calibrate_claims": "guard.guard",
    "certify": "labelling.certify",
    "grade": "grading.catalogue",
    "load": "guard.load",
    "report": "reporting.report",
    "study": "research.studies.running",
    "train_head": "research.training.heads",
    "train_observer": "research.training.observer",
    "train_rl": "research.training.scoring.rl",
    "train_sft": "research.training.scoring.sft",
}
__all__ = sorted(["InputError", "PtrueError", "metrics", *_HOMES])


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("ptrue.metrics")
    if name in _HOMES:
        return getattr(import_module(f"ptrue.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ptrue' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
