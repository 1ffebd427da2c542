"""Opening the models of one guard or calibration, and deciding which key may go where."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any
from urllib.parse import urlsplit

from ptrue.data.cells import show
from ptrue.errors import InputError
from ptrue.models.fields import for_the_server
from ptrue.models.opening import open_model
from ptrue.models.protocol import Identity, Model, Price, is_served
from ptrue.models.server import CONCURRENCY, TIMEOUT

LOCAL = "local"
"""As an address: run the model here, though the main one is served."""
MAIN_KEY = "OPENAI_API_KEY"
JUDGE_KEY = "PTRUE_JUDGE_API_KEY"

_OPENAI = "api.openai.com"
_TRUSTED = ("localhost", "127.0.0.1", "::1", _OPENAI)


@dataclass(frozen=True)
class ModelOptions:
    """How the user wants every model reached or run."""

    api_key: str | None = field(default=None, repr=False)
    concurrency: int = CONCURRENCY
    timeout: float = TIMEOUT
    device: str | None = None
    precision: str | None = None
    low_memory: bool = False
    ray: str | None = None


@dataclass
class ModelPool:
    """A key goes only to an address that its user gave or trusts, since profiles get shared."""

    options: ModelOptions = ModelOptions()
    prices: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    extra_body: Mapping[str, Any] | None = None
    """The user's request fields, which are for the main model's server."""
    main_url: str | None = None
    _opened: dict[tuple[str, str | None], Model] = field(default_factory=dict)
    _keys: dict[str, str] = field(default_factory=dict, repr=False)

    def main(
        self,
        name: str,
        base_url: str | None,
        known: Identity | None = None,
        precision: str | None = None,
    ) -> Model:
        if base_url is not None and not base_url.strip():
            raise InputError("The base URL is empty. Give one like http://localhost:8000/v1.")
        self.main_url = base_url or (known.base_url if known else None)
        return self._open(name, self.main_url, known, precision, MAIN_KEY, bool(base_url))

    def other(
        self,
        name: str,
        base_url: str | None,
        key_variable: str | None,
        known: Identity | None = None,
        precision: str | None = None,
        beside_main: bool = True,
        extra_body: Mapping[str, Any] | None = None,
    ) -> Model:
        """With no address, it is where a profile knew it, or else beside the main model.

        `extra_body` is from a profile of the model's own.
        """
        address = base_url or (self.main_url if beside_main or not known else known.base_url)
        address = None if address == LOCAL else address
        return self._open(name, address, known, precision, key_variable, bool(base_url), extra_body)

    def _open(
        self,
        name: str,
        address: str | None,
        known: Identity | None,
        precision: str | None,
        key_variable: str | None,
        given: bool,
        extra_body: Mapping[str, Any] | None = None,
    ) -> Model:
        if known and bool(known.base_url) != bool(address):
            known = precision = None
        if (name, address) not in self._opened:
            key, advice = self._key(address, key_variable, given) if address else (None, None)
            own: dict[str, Any] = {"api_key": key, "precision": self.options.precision or precision}
            self._opened[name, address] = open_model(
                name,
                known=known if known and (known.name == name or not address) else None,
                base_url=address,
                key_advice=advice,
                price=price_of(name, self.prices),
                **vars(self.options) | own | self._fields(address, extra_body or {}),
            )
        return self._opened[name, address]

    @property
    def models(self) -> list[Model]:
        return list(self._opened.values())

    def check_prices(self) -> None:
        served = [model.name for model in self.models if is_served(model)]
        if stray := [name for name in self.prices if name not in served]:
            raise InputError(
                f"A price is given for {stray[0]!r}, which is not a served model in use. "
                f"Those are: {', '.join(served) or 'none'}."
            )

    def _fields(self, address: str | None, own: Mapping[str, Any]) -> dict[str, Any]:
        if (address or "").rstrip("/") == (self.main_url or "").rstrip("/"):
            return {"fields": for_the_server({**(self.extra_body or {}), **own})}
        return {"fields": for_the_server(own), "foreign": for_the_server(self.extra_body)}

    def _key(self, address: str, variable: str | None, given: bool) -> tuple[str, str]:
        try:
            host = urlsplit(address).hostname
        except ValueError:
            host = None  # The back end says what is wrong with it.
        if variable == MAIN_KEY and self.options.api_key is not None:
            key, advice = self.options.api_key, "Pass a valid api_key."
        elif not (given or host in _TRUSTED or address == os.environ.get("OPENAI_BASE_URL")):
            key = self._keys.get(address, "")
            advice = "A key goes only to an address that you give: repeat its option or policy."
        elif variable and variable in os.environ:
            key, advice = os.environ[variable], f"Check {variable}."
        elif address in self._keys or host == _OPENAI:
            key, advice = self._keys.get(address, os.environ.get(MAIN_KEY, "")), f"Set {MAIN_KEY}."
        else:
            key, advice = "", f"Set {variable}." if variable else "Pass a policy with api_key_env."
        self._keys.setdefault(address, key)
        return key, advice


def price_of(name: str, prices: Mapping[str, tuple[float, float]]) -> Price | None:
    if name not in prices:
        return None
    try:
        price = Price(*map(float, prices[name]))
        if all(isfinite(amount) and amount >= 0 for amount in (price.input, price.output)):
            return price
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The price of {name} is {show(prices[name])}. "
        "Give two amounts from 0 up, for a million tokens in and a million out."
    )


def model_name(name: str | os.PathLike[str] | None, base_url: str | None, default: str) -> str:
    if not name and base_url is not None:
        raise InputError("A server is given, but no model. Name the served model with -m.")
    return os.fspath(name or default)


def is_same(model: Model, known: Identity) -> bool:
    """Weights are known by their fingerprint, and a served model only by its name."""
    if is_served(model):
        return bool(known.base_url) and model.name == known.name
    return model.identity.fingerprint == known.fingerprint
