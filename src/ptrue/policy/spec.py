"""A policy: the steps to try, in order, until an answer is confident enough."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import TypeAdapter, ValidationError

from ptrue.data.cells import at, show
from ptrue.errors import InputError
from ptrue.files import expanded

Search: TypeAlias = Callable[[str], str | Iterable[str] | None]
PolicySource: TypeAlias = str | os.PathLike[str] | Sequence[str | Mapping[str, Any]]
Ending: TypeAlias = Literal["abstain", "review"]

_SETTINGS = {
    "accept": ("min_p_ik", "skip_from_gain"),
    "resample": ("samples",),
    "retrieve": ("documents", "passages", "search"),
    "escalate": ("model", "base_url", "api_key_env", "profile"),
    "review": (),
    "abstain": (),
}
_MOST_STEPS = 10
_MOST_COUNT = 64  # Of samples or passages.


@dataclass(frozen=True)
class Rule:
    """One step that gives an answer, as a profile records it."""

    action: Literal["accept", "resample", "retrieve", "escalate"] = "accept"
    min_p_ik: float = 0.0
    samples: int = 4
    documents: str | None = None
    passages: int = 3
    source: str | None = None
    """The digest of the documents, or the name of the function that searches."""
    model: str | None = None
    base_url: str | None = None
    skip_from_gain: float | None = None

    @property
    def routes(self) -> bool:
        """Whether some questions go straight to the second step."""
        return bool(self.min_p_ik) or self.skip_from_gain is not None

    @property
    def label(self) -> str:
        """Its name in a trail, where "accept" would read as a decision."""
        return "answer" if self.action == "accept" else self.action

    def same_as(self, other: "Rule") -> bool:
        """Whether both do the same, wherever their files and servers are."""
        places: dict[str, Any] = {"documents": None, "model": None, "base_url": None}
        return replace(self, **places) == replace(other, **places)


@dataclass(frozen=True)
class Order:
    """A rule, with what only its user may supply: a profile never names code or secrets."""

    rule: Rule = field(default_factory=Rule)
    search: Search | None = None
    api_key_env: str | None = None
    profile: Path | None = None


@dataclass(frozen=True)
class Policy:
    orders: tuple[Order, ...] = (Order(),)
    ending: Ending = "abstain"

    @property
    def writes(self) -> bool:
        """Whether it has a say in which answer is given."""
        return len(self.orders) > 1 or self.orders[0].rule.routes


def read_policy(source: PolicySource) -> Policy:
    """From a TOML file, whose paths are relative to it, or from a list of steps."""
    if not isinstance(source, str | os.PathLike):
        return _policy(source, Path())
    path = expanded(source)
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the policy in {path}: {getattr(error, 'strerror', None) or error}. "
            "Give a TOML file in UTF-8, with a [[step]] table for each step."
        ) from error
    with at(str(path)):
        if [key.lower() for key in content] not in (["step"], ["steps"]):
            raise InputError("a policy holds only steps. Begin each with the line [[step]].")
        return _policy(next(iter(content.values())), path.parent)


def _policy(steps: object, folder: Path) -> Policy:
    if not isinstance(steps, Sequence) or isinstance(steps, str) or not steps:
        raise InputError('The policy lists no steps. Give some, such as action = "resample".')
    if len(steps) > _MOST_STEPS:
        raise InputError(f"The policy has {len(steps):,} steps. Keep at most {_MOST_STEPS}.")
    orders, ending = [Order()], "abstain"
    for number, step in enumerate(steps, 1):
        with at(f"Step {number}"):
            action, settings = _checked(step)
            if action in ("abstain", "review"):
                if number < len(steps):
                    raise InputError(f"no step can follow {action}. Move it to the end.")
                ending = action
            elif action != "accept":
                orders.append(_order(action, settings, folder))
            elif number == 1:
                orders[0] = _order(action, settings, folder)
            else:
                raise InputError("accept can only come first. Any step's answer can be accepted.")
    if orders[0].rule.min_p_ik and [order.rule.action for order in orders[1:2]] == ["resample"]:
        raise InputError(
            "min_p_ik skips a model that is unlikely to know, and resample would ask it anyway. "
            "Put retrieve or escalate second."
        )
    second = orders[1].rule.action if orders[1:] else None
    if orders[0].rule.skip_from_gain is not None and second not in ("retrieve", "escalate"):
        raise InputError(
            "skip_from_gain sends questions straight to the second step. "
            "Put retrieve or escalate second."
        )
    return Policy(tuple(orders), "review" if ending == "review" else "abstain")


def _checked(step: object) -> tuple[str, dict[str, Any]]:
    given = step if isinstance(step, Mapping) else {"action": step}
    settings = {str(key).strip().lower().replace("-", "_"): value for key, value in given.items()}
    action = str(written := settings.pop("action", None)).strip().lower()
    if action not in _SETTINGS:
        cause = "it has no action" if written is None else f"the action {show(written)} is unknown"
        raise InputError(f"{cause}. Choose from {', '.join(_SETTINGS)}.")
    if unknown := [name for name in settings if name not in _SETTINGS[action]]:
        takes = ", ".join(_SETTINGS[action]) or "none"
        raise InputError(f"{action} has no setting {unknown[0]!r}. Its settings: {takes}.")
    return action, settings


def _order(action: str, settings: dict[str, Any], folder: Path) -> Order:
    for name in settings.keys() & {"documents", "profile", "model", "api_key_env"}:
        if not isinstance(settings[name], str | os.PathLike) or not os.fspath(settings[name]):
            raise InputError(f"{name} is {show(settings[name])}. Give it as text.")
        settings[name] = os.fspath(settings[name])
        place = folder / expanded(settings[name])
        if name in ("documents", "profile") or (name == "model" and os.path.isdir(place)):  # noqa: PTH112
            settings[name] = str(place.resolve())
    search, key_env, profile = (settings.pop(k, None) for k in ("search", "api_key_env", "profile"))
    try:
        rule = TypeAdapter(Rule).validate_python({"action": action, **settings})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} is {show(first['input'])}. {first['msg']}.") from error
    if not 0 <= rule.min_p_ik < 1:
        raise InputError(f"min_p_ik is {rule.min_p_ik}. Give a probability below 1.")
    if not 0 <= (rule.skip_from_gain or 0) < 1:
        raise InputError(
            f"skip_from_gain is {rule.skip_from_gain}. Give a rise in the chance of a right "
            "answer, from 0 to below 1."
        )
    if not (0 < rule.samples <= _MOST_COUNT and 0 < rule.passages <= _MOST_COUNT):
        name = "samples" if action == "resample" else "passages"
        raise InputError(f"{name} is {settings[name]}. Give a number from 1 to {_MOST_COUNT}.")
    if action == "retrieve" and (
        callable(search) == bool(rule.documents) or isinstance(search, str)
    ):
        raise InputError("give either a folder as documents or, in Python, a function as search.")
    if action == "escalate" and not (rule.model or profile):
        raise InputError("escalate does not say to what. Give a model or a profile.")
    return Order(rule, search, key_env, Path(profile) if profile else None)
