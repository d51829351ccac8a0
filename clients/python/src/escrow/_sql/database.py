"""The one interface through which the guard and the inbox speak to a database."""

import enum
import os
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Literal, NamedTuple

from escrow._base.runtime import BLOCKING, Runtime
from escrow.errors import InvalidArgumentError

Isolation = Literal["read uncommitted", "read committed", "repeatable read", "serializable"]
Value = str | int | None
Row = tuple[Any, ...]

# By the id of the driver's connection, which the value keeps alive.
_claims: dict[int, tuple["Database"]] = {}


class Dialect(enum.Enum):
    POSTGRES = enum.auto()
    MYSQL = enum.auto()
    SQLITE = enum.auto()


class Fault(enum.Enum):
    """What a driver's exception means."""

    ABORTED = enum.auto()
    """A deadlock or a serialization failure: run the transaction again."""
    DUPLICATE = enum.auto()
    REFUSED = enum.auto()
    """Another constraint, or a transaction that had failed before."""
    LOCK_TIMEOUT = enum.auto()
    NO_TABLE = enum.auto()
    DENIED = enum.auto()
    DISCONNECTED = enum.auto()
    OTHER = enum.auto()


class Result(NamedTuple):
    rows: list[Row]
    changed: int


def result_of(rows: Iterable[Sequence[Any]], changed: int) -> Result:
    # MySQL's keys are binary columns, and any driver can be told to give text as bytes.
    return Result([tuple(_text(value) for value in row) for row in rows], changed)


def _text(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


class Database(ABC):
    """One connection, for one thread or task at a time. Errors are the driver's own."""

    dialect: ClassVar[Dialect]
    runtime: Runtime = BLOCKING
    _connection: object

    @abstractmethod
    async def execute(self, sql: str, *parameters: Value) -> Result:
        """Runs one statement, in which each `?` stands for the next parameter."""

    @abstractmethod
    async def begin(self, isolation: Isolation | None) -> None: ...

    @abstractmethod
    async def commit(self) -> None:
        """Returns only if the transaction has committed."""

    @abstractmethod
    async def rollback(self) -> None:
        """Does nothing if no transaction is open."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """As of the server's last word, without asking it."""

    @property
    @abstractmethod
    def autocommit(self) -> bool:
        """Whether a statement outside a transaction commits by itself."""

    @abstractmethod
    def fault(self, error: BaseException) -> Fault | None:
        """None unless the error is the driver's."""

    @abstractmethod
    async def adopt(self, lock_timeout_ms: int) -> None:
        """Makes a blocking connection one of the guard's own, with autocommit."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def in_driver_savepoint(self) -> bool:
        """Whether the driver has opened a savepoint that it may roll back to."""
        return False

    async def is_idle(self) -> bool:
        return not self.in_transaction

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuses a second user, whose rollback would make the first one's COMMIT an empty one."""
        key, claim = id(self._connection), (self,)
        if _claims.setdefault(key, claim) is not claim:
            raise InvalidArgumentError(
                "the connection is in a transaction; work that runs at the same time needs its own"
            )
        try:
            yield
        finally:
            del _claims[key]


def notice_silence(descriptor: int) -> None:
    """Makes a TCP connection fail once the server's host has been silent for 30 s."""
    settings = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
    with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as copy:
        copy.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in settings.items():
            if hasattr(socket, name):
                copy.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        option = getattr(socket, "TCP_USER_TIMEOUT", None)
        if option and not copy.getsockopt(socket.IPPROTO_TCP, option):
            copy.setsockopt(socket.IPPROTO_TCP, option, 30_000)
