"""How to reach a served model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `ptrue --help` reads this module, and imports nothing heavy.
    from ptrue.data.records import Fields

CONCURRENCY = 16
TIMEOUT = 120.0


@dataclass(frozen=True)
class Price:
    """Per million tokens, in any currency."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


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
    fields: "Fields | None" = None
    """Sent with every request, unless it sets them itself."""
    foreign: "Fields | None" = None
    """Those meant for another server, which are taken out of any request that comes here."""
