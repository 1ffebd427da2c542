"""Who may call: the Host and Origin of a request, and keys."""

import hashlib
import hmac
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from ptrue.errors import InputError
from ptrue.server.errors import Refusal

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::[0-9]{1,5})?")
_KEY = re.compile(r"[!-~]+")


class SameOrigin:
    """Keeps other sites' pages out, whether they call across origins or rebind a DNS name.

    The Host must be a loopback name, one of `hosts`, or the address on which the request arrived.
    An Origin must be that same host and port, or, for the sake of proxies, one of `hosts`.
    """

    def __init__(self, app: ASGIApp, hosts: Sequence[str] = ()) -> None:
        self._app = app
        self._hosts = {name for name in map(host_name, hosts) if not is_loopback(name)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await refusal(scope, receive, send)
        else:
            await send({"type": "websocket.close", "code": 1008})

    def _refusal(self, scope: Scope) -> Refusal | None:
        hosts = _header(scope, b"host")
        if len(hosts) != 1 or not self._serves(_name(hosts[0]), scope):
            return Refusal(
                403,
                "foreign_host",
                "The Host header names another server. If this one is known by that name, "
                "start it with --allow-host NAME.",
            )
        for origin in _header(scope, b"origin"):
            scheme, _, authority = origin.partition("://")
            ours = authority == hosts[0] or _name(authority) in self._hosts
            if scheme not in ("http", "https") or not ours:
                return Refusal(
                    403,
                    "foreign_origin",
                    "Pages from another origin may not call this server. Call it from your own "
                    "server instead.",
                )
        return None

    def _serves(self, name: str | None, scope: Scope) -> bool:
        if name is None:
            return False
        if name in self._hosts or is_loopback(name):
            return True
        address = _address(name)
        return address is not None and address == _arrived_on(scope)


class LoopbackOnly:
    """For an application without keys, which must not answer a network by accident."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        address = _arrived_on(scope) if scope["type"] == "http" else None
        if address is None or address.is_loopback:
            return await self._app(scope, receive, send)
        message = "This gateway has no client keys, so it serves only loopback. Give it keys."
        await Refusal(403, "loopback_only", message)(scope, receive, send)


class Keys:
    """The keys that open a route. With none, it is open to all."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._digests = [_digest(key) for key in keys]

    def admit(self, headers: Mapping[str, str]) -> None:
        """Anthropic's clients and Azure's each send the key in a header of their own."""
        bare = headers.get("x-api-key") or headers.get("api-key")
        if not (bare and self._opens(bare)):
            self.check(headers.get("authorization"))

    def check(self, authorization: str | None) -> None:
        scheme, _, key = (authorization or "").partition(" ")
        if self._digests and not (self._opens(key) and scheme.lower() == "bearer"):
            raise Refusal(
                401,
                "invalid_api_key",
                "The API key is missing or wrong. Send one of the gateway's client keys as "
                "'Authorization: Bearer KEY'.",
                headers={"www-authenticate": "Bearer"},
            )

    def _opens(self, key: str) -> bool:
        given = _digest(key.strip())
        return bool(sum(hmac.compare_digest(given, known) for known in self._digests))


def check_keys(api_keys: Sequence[str], review_key: str | None) -> None:
    if isinstance(api_keys, str):
        raise InputError("The client keys are one string. Give a list of keys.")
    if not all(_KEY.fullmatch(key) for key in (*api_keys, review_key) if key is not None):
        raise InputError(
            "A key is empty, or has a character that a header cannot carry. "
            "Use printable ASCII without spaces."
        )
    if review_key in api_keys:
        raise InputError(
            "The review key is also a client key, so clients could read held answers. "
            "Give review a key of its own."
        )


def host_name(host: str) -> str:
    """A host as the user gave it, without port or brackets."""
    name = _name(host.lower()) or _name(f"[{host.lower()}]")
    if name is None:
        raise InputError(f"{host!r} is not a host name. Write it like gateway.example.com.")
    return name


def is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" if address is None else address.is_loopback


@lru_cache(maxsize=64)
def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _arrived_on(scope: Scope) -> IPv4Address | IPv6Address | None:
    return _address(scope["server"][0]) if scope.get("server") else None


def _name(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return (match[1] or match[2].removesuffix(".")) if match else None


def _header(scope: Scope, name: bytes) -> list[str]:
    return [value.decode("latin-1").lower() for key, value in scope["headers"] if key == name]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()  # Equal lengths, so a length cannot be timed.
