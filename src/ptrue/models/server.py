"""How to reach a served model."""

from dataclasses import dataclass, field

from ptrue.models.protocol import Price

CONCURRENCY = 16
TIMEOUT = 120.0


@dataclass(frozen=True)
class Server:
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    """None sends no key. The back end never reads one from the environment."""
    key_advice: str = "Set OPENAI_API_KEY."
    """The remedy to give when the server refuses the key."""
    price: Price | None = None
    concurrency: int = CONCURRENCY
    timeout: float = TIMEOUT
    retries: int = 4
