"""A guard's options."""

from collections.abc import Callable
from typing import TypedDict

from escrow._base import limits
from escrow._base.limits import Duration
from escrow._sql.drivers import Connection
from escrow._sql.key_table import HORIZON, KeyTable, horizon_ms
from escrow.errors import InvalidArgumentError

Connect = Callable[[], Connection]
"""Opens a new, blocking connection to the primary. It is called on any thread."""


class GuardOptions(TypedDict, total=False):
    """The keyword arguments of every guard."""

    create_table: bool
    """Makes the guard's table and its outbox if they are missing."""
    table: str
    prepare_timeout: Duration
    """How long a transaction waits for the broker before it uses the outbox."""
    max_outbox_messages: int
    max_outbox_bytes: int
    release_wait: Duration
    """How long a committed transaction waits for the broker to confirm the release."""
    lock_timeout: Duration
    """How long a check waits for an open transaction before it answers "unknown"."""
    max_connections: int
    horizon: Duration
    """How long ids are kept."""
    auto_prune: bool
    check_durability: bool


class GuardSettings:
    def __init__(
        self,
        connect: Connect,
        *,
        create_table: bool = False,
        table: str = "escrow_guard",
        prepare_timeout: Duration = 1,
        max_outbox_messages: int = 1_000_000,
        max_outbox_bytes: int = 1 << 30,
        release_wait: Duration = 2,
        lock_timeout: Duration = 1,
        max_connections: int = 4,
        horizon: Duration = HORIZON,
        auto_prune: bool = True,
        check_durability: bool = True,
    ) -> None:
        if not callable(connect) or hasattr(connect, "cursor"):
            raise InvalidArgumentError(
                "the guard opens connections of its own; give it a function that opens one"
            )
        self.connect = connect
        self.create_table = create_table
        self.keys = KeyTable(table, check_durability=check_durability)
        self.prepare_timeout = limits.seconds(
            "prepare_timeout", prepare_timeout, 0.001, limits.HOUR
        )
        self.max_messages = limits.check_count("max_outbox_messages", max_outbox_messages, 0, 2**63)
        self.max_bytes = limits.check_count("max_outbox_bytes", max_outbox_bytes, 0, 2**63)
        self.release_wait = limits.seconds("release_wait", release_wait, 0, limits.HOUR)
        self.lock_timeout_ms = limits.millis("lock_timeout", lock_timeout, 0.001, limits.MINUTE)
        self.max_connections = limits.check_count("max_connections", max_connections, 1, 64)
        self.horizon_ms = horizon_ms(horizon)
        self.auto_prune = auto_prune
        self.check_durability = check_durability
