"""How likely is a language model's answer to be right?

The names below load on first use, which keeps `import ptrue` instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ptrue.errors import InputError, PtrueError

if TYPE_CHECKING:
    from ptrue import metrics
    from ptrue.grading.match import grade
    from ptrue.guard.calibration import calibrate
    from ptrue.guard.guard import Guard
    from ptrue.guard.loading import load
    from ptrue.guard.profile import Profile
    from ptrue.guard.result import Result
    from ptrue.reporting.report import Report, report

__version__ = "0.1.0"
__all__ = [
    "Guard",
    "InputError",
    "Profile",
    "PtrueError",
    "Report",
    "Result",
    "calibrate",
    "grade",
    "load",
    "metrics",
    "report",
]

_HOMES = {
    "Guard": "guard.guard",
    "Profile": "guard.profile",
    "Report": "reporting.report",
    "Result": "guard.result",
    "calibrate": "guard.calibration",
    "grade": "grading.match",
    "load": "guard.loading",
    "report": "reporting.report",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("ptrue.metrics")
    if name in _HOMES:
        return getattr(import_module(f"ptrue.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ptrue' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
