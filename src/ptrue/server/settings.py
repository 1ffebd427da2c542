"""The gateway's settings. This file imports little, so that they are checked before any wait."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ptrue.errors import InputError
from ptrue.files import check_writable

AUDIT_RATE = 0.05
RETENTION_DAYS = 30.0
MAX_QUEUE = 512
ABSTAIN_MESSAGE = "I am not confident enough to answer that."


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: Path
    api_keys: Sequence[str] = field(repr=False)
    review_key: str | None = field(repr=False)
    allow_hosts: Sequence[str]
    audit_rate: float
    retention_days: float
    tool_threshold: float | None
    max_queue: int
    abstain_message: str

    def __post_init__(self) -> None:
        from ptrue.server.access import check_keys, host_name

        check_writable(self.db)
        check_keys(self.api_keys, self.review_key)
        if isinstance(self.allow_hosts, str):
            raise InputError("The allowed hosts are one string. Give a list of names.")
        for host in self.allow_hosts:
            host_name(host)
        shares = {"audit rate": self.audit_rate, "tool threshold": self.tool_threshold}
        for name, share in shares.items():
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"The {name} is {share}. Give a probability from 0 to 1.")
        if not 0 <= self.retention_days < math.inf:
            raise InputError(f"The retention is {self.retention_days} days. Give 0 or more.")
        if self.max_queue < 1:
            raise InputError(f"The queue's length is {self.max_queue}. Give 1 or more.")
        if not self.abstain_message.strip():
            raise InputError("The abstain message is blank. Give the text that clients will show.")
