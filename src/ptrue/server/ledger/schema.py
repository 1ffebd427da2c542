"""The ledger's tables, which are the same in every database but for the names of types.

- `exchanges`: A row for each answer, without its text.
- `items`: The text of queued answers, and corrections.
- `turns`: What each reply in the Responses API added to its conversation.
- `feedback`: Users' opinions and comments.
- `audits`: The labels of audits, in the order that they were given.
- `promises`, `uncertified`, `alarms`: The monitor's counts, state and alarms, for each route,
  profile and threshold.
- `leases`: Which item each open review page is showing.
- `checks`: When a gateway last tested that it could write.

A file keeps its version in SQLite's `user_version`, and PostgreSQL in the table `ptrue_ledger`.
"""

import re
from collections.abc import Mapping

# Only `items`, `turns` and `feedback.comment` hold the text of users and models.
# Each step makes the next version. A {lasting} number is never given out twice.
_STEPS = (
    """
    CREATE TABLE exchanges (
        seq {serial}, id TEXT NOT NULL UNIQUE, time {real} NOT NULL, promise TEXT NOT NULL,
        decision TEXT NOT NULL, confidence {real}, certified {flag} NOT NULL,
        queued {flag} NOT NULL, correct {flag}
    );
    CREATE TABLE items (
        seq {int} PRIMARY KEY, time {real} NOT NULL, audit {flag} NOT NULL,
        waiting {flag} NOT NULL, exportable {flag} NOT NULL, correction TEXT, body TEXT NOT NULL
    );
    CREATE INDEX items_by_time ON items (time);
    CREATE INDEX items_waiting ON items (seq, time, audit) WHERE waiting;
    CREATE TABLE feedback (
        seq {int} PRIMARY KEY, time {real} NOT NULL, correct {flag} NOT NULL, comment TEXT
    );
    CREATE INDEX comments_by_time ON feedback (time) WHERE comment IS NOT NULL;
    CREATE TABLE audits (
        position {lasting}, seq {int} NOT NULL UNIQUE, promise TEXT NOT NULL, confidence {real},
        promised {flag} NOT NULL, correct {flag} NOT NULL, statistic {real}
    );
    CREATE TABLE promises (
        key TEXT PRIMARY KEY, model TEXT NOT NULL, last_seq {int} NOT NULL DEFAULT 0,
        accept {int} NOT NULL DEFAULT 0, abstain {int} NOT NULL DEFAULT 0,
        review {int} NOT NULL DEFAULT 0, risk_after {int} NOT NULL DEFAULT 0,
        unscored {real} NOT NULL DEFAULT 0, bets {bytes} NOT NULL, seen {bytes} NOT NULL,
        served TEXT NOT NULL
    );
    CREATE TABLE alarms (
        promise TEXT NOT NULL, test TEXT NOT NULL, time {real} NOT NULL, message TEXT NOT NULL,
        cause TEXT, PRIMARY KEY (promise, test)
    )
    """,
    # `seen` is 1 once an item has been shown, and 2 once it has been skipped.
    "ALTER TABLE items ADD COLUMN seen {int} NOT NULL DEFAULT 0",
    # In `uncertified`, the code "" counts the answers, and the others count their caveats.
    """
    ALTER TABLE items ADD COLUMN labelled {real} NOT NULL DEFAULT 0;
    CREATE INDEX items_labelled ON items (labelled, seq) WHERE NOT waiting;
    ALTER TABLE promises ADD COLUMN risk_from {int} NOT NULL DEFAULT 0;
    UPDATE promises SET risk_from = (SELECT coalesce(max(position), 0) FROM audits
        WHERE promise = key AND seq <= risk_after);
    CREATE TABLE uncertified (
        promise TEXT NOT NULL, code TEXT NOT NULL, count {int} NOT NULL,
        PRIMARY KEY (promise, code)
    );
    INSERT INTO uncertified SELECT promise, '', count(*) FROM exchanges
        WHERE decision = 'accept' AND NOT certified GROUP BY promise
    """,
    # An older promise gets its risk and question when a gateway next makes it.
    """
    ALTER TABLE exchanges ADD COLUMN alias TEXT;
    CREATE INDEX exchanges_by_alias ON exchanges (alias, seq) WHERE alias IS NOT NULL;
    ALTER TABLE promises ADD COLUMN route TEXT NOT NULL DEFAULT '';
    ALTER TABLE promises ADD COLUMN risk {real};
    ALTER TABLE promises ADD COLUMN question TEXT;
    ALTER TABLE promises ADD COLUMN left_unscored {int} NOT NULL DEFAULT 0;
    CREATE TABLE turns (
        seq {serial}, id TEXT NOT NULL UNIQUE, previous TEXT, time {real} NOT NULL,
        size {int} NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX turns_by_time ON turns (time);
    CREATE TABLE leases (reviewer TEXT PRIMARY KEY, seq {int} NOT NULL, until {real} NOT NULL);
    CREATE TABLE checks (time {real} NOT NULL);
    INSERT INTO checks VALUES (0)
    """,
)

VERSION = len(_STEPS)
TABLES: list[str] = re.findall(r"CREATE TABLE (\w+)", "".join(_STEPS))
INDEXES: list[str] = re.findall(r"CREATE INDEX (\w+)", "".join(_STEPS))


def upgrade_from(version: int, types: Mapping[str, str]) -> list[str]:
    """The statements that bring a ledger up to date. An empty database has version 0."""
    return [one.format_map(types) for step in _STEPS[version:] for one in step.split(";")]
