"""A server's base URL, checked and taken apart."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx2

from ptrue.errors import InputError

_SECRET = re.compile(r"key$|token$|secret|password|^sig(nature)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    root: str
    """Without its query or a closing slash."""
    query: tuple[tuple[str, str], ...]
    loopback: bool


def parse_address(base_url: str) -> Address:
    """Profiles store the URL, so it may hold no credentials. Errors never repeat it."""
    try:
        parts = urlsplit(base_url)
        host, port = httpx2.URL(base_url).host, parts.port
    except (ValueError, httpx2.InvalidURL):
        raise _not_a_url() from None
    query = tuple(parse_qsl(parts.query, keep_blank_values=True))
    if "@" in parts.netloc or any(_SECRET.search(name) for name, _ in query):
        raise InputError(
            "The base URL holds a credential, which profiles and logs would then store. "
            "Take it out, and give the key in an environment variable such as OPENAI_API_KEY."
        )
    plain = base_url.isprintable() and " " not in base_url and not parts.fragment
    if parts.scheme not in ("http", "https") or not host or port == 0 or not plain:
        raise _not_a_url()
    root = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    if root.endswith("/completions"):
        raise InputError(
            "The base URL names a single route. End it before /chat/completions, usually at /v1."
        )
    return Address(root, query, bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", host)))


def _not_a_url() -> InputError:
    return InputError(
        "The base URL is not an http or https URL. Give one such as http://localhost:8000/v1."
    )
