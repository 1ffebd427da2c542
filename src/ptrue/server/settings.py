"""The gateway's settings. This file imports little, so that they are checked before any wait."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from ptrue.errors import InputError

AUDIT_RATE = 0.05
RETENTION_DAYS = 30.0
MAX_QUEUE = 512
ABSTAIN_MESSAGE = "I am not confident enough to answer that."

Mode = Literal["hold", "flag", "checked"]
OnFail = Literal["drop", "hedge", "stop"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: Path | str = field(repr=False)
    """A file, or the URL of a PostgreSQL database."""
    api_keys: Sequence[str] = field(repr=False)
    review_key: str | None = field(repr=False)
    allow_hosts: Sequence[str]
    audit_rate: float
    retention_days: float
    max_queue: int

    def __post_init__(self) -> None:
        from ptrue.server.access import check_keys, host_name
        from ptrue.server.ledger.database import check_database

        check_keys(self.api_keys, self.review_key)
        if isinstance(self.allow_hosts, str):
            raise InputError("The allowed hosts are one string. Give a list of names.")
        for host in self.allow_hosts:
            host_name(host)
        _check_share("audit rate", self.audit_rate)
        if not 0 <= self.retention_days < math.inf:
            raise InputError(f"The retention is {self.retention_days} days. Give 0 or more.")
        if self.max_queue < 1:
            raise InputError(f"The queue's length is {self.max_queue}. Give 1 or more.")
        check_database(self.db)


@dataclass(frozen=True, kw_only=True)
class Gating:
    """How one route releases answers."""

    mode: Mode = "hold"
    on_fail: OnFail | None = None
    """None takes the profile's, or else drops."""
    score_share: float = 1.0
    tool_threshold: float | None = None
    abstain_message: str = ABSTAIN_MESSAGE

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise InputError(f"The mode is {self.mode!r}. Give hold, flag or checked.")
        if self.on_fail not in (None, *get_args(OnFail)):
            raise InputError(f"{self.on_fail!r} is no way to fail. Give drop, hedge or stop.")
        if self.on_fail and self.mode != "checked":
            raise InputError("--on-fail is for single sentences. Add --mode checked.")
        _check_share("tool threshold", self.tool_threshold)
        _check_share("share to score", self.score_share)
        if self.score_share < 1 and self.mode != "flag":
            raise InputError("A gateway that gates must score every answer. Add --mode flag.")
        if not self.abstain_message.strip():
            raise InputError("The abstain message is blank. Give the text that clients will show.")


def _check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 <= share <= 1:
        raise InputError(f"The {name} is {share}. Give a probability from 0 to 1.")
