"""The way that a transaction's messages take: to the broker if possible, or else to the outbox."""

import enum
import threading
import time
from contextlib import suppress
from dataclasses import replace

from escrow._base.process import in_thread, log
from escrow._base.runtime import Runtime
from escrow._guarding.outbox_table import Backlog
from escrow._guarding.pool import refuse_replica
from escrow._guarding.settings import GuardSettings
from escrow._guarding.table import GuardTable
from escrow._producing.link import Link
from escrow._session.requests import AtClose
from escrow._sql.database import Database, Fault
from escrow._sql.key_table import MissingTableError, Rider
from escrow.errors import NotDoneError, OutboxFullError, OutcomeUnknownError, UnavailableError
from escrow.messages import Batch
from escrow.v1.broker_pb2 import Command

SILENCE = OutcomeUnknownError, UnavailableError, TimeoutError
"""What shows that the broker is away."""

_PASSING_REFUSALS = "STORAGE_FULL", "LIMIT_REACHED", "STALE_ID"


class Route(enum.Enum):
    NOWHERE = enum.auto()
    BROKER = enum.auto()
    OUTBOX = enum.auto()


class Outbox:
    def __init__(self, link: Link, table: GuardTable, settings: GuardSettings) -> None:
        self.exists = False
        self.away = not link.session.established
        self._link = link
        self._table = table
        self._settings = settings
        self._counting = threading.Lock()
        self._lock = threading.Lock()
        self._backlog = Backlog()
        self._why_missing = "its name would be over 63 characters"
        if not self.look() and settings.create_table and table.outbox.has_legal_name:
            with suppress(Exception):
                table.pool.use(self._create)
            self.look()
        if not self.exists:
            self._warn_of_absence()
            return
        with suppress(Exception):  # The drainer counts again, and reports a failure.
            self.count()

    def look(self) -> bool:
        """Whether the table can be used. It blocks, and raises if it cannot tell."""
        if not self.exists and self._table.outbox.has_legal_name:
            try:
                self._table.pool.read(self._look)
            except MissingTableError as error:
                self._why_missing = str(error)
            else:
                self.exists = True
        return self.exists

    def count(self) -> tuple[Backlog, int]:
        """Reads the backlog and its last `seq`. It blocks."""
        if not self.look():
            return Backlog(), 0
        with self._counting:  # Or an older count might replace a newer one.
            try:
                backlog, last_seq = self._table.pool.read(self._table.outbox.count)
            except MissingTableError as error:
                self.exists, self._why_missing = False, str(error)
                self._warn_of_absence()
                return Backlog(), 0
            with self._lock:
                self._backlog = backlog
        return backlog, last_seq

    def add(self, messages: int, size: int) -> None:
        with self._lock:
            self._add(messages, size)

    async def hand_over(
        self, db: Database, id: str, batch: Batch, look_up: Rider | None, found: str | None
    ) -> Route:
        """`found` is the value of `look_up`, which is None if no ordering key was looked for."""
        if look_up and await self._is_behind(db.runtime, look_up, found):
            return await self.write(db, id, batch, may_stay=True)
        if self._link.is_provisional(id):
            return await self.write(db, id, batch)
        try:
            await self._prepare(db.runtime, id, batch, self._settings.prepare_timeout)
        except SILENCE:
            self.away = True
        except NotDoneError as error:
            if error.code not in _PASSING_REFUSALS:
                raise
            return await self.write(db, id, batch, may_stay=error.code == "LIMIT_REACHED")
        else:
            return Route.BROKER
        return await self.write(db, id, batch)

    async def hand_over_to_broker(self, db: Database, id: str, batch: Batch) -> Route:
        """For a guard without an outbox."""
        try:
            await self._prepare(db.runtime, id, batch, self._link.session.settings.request_timeout)
        except (OutcomeUnknownError, TimeoutError) as error:
            # Whether the halves arrived makes no difference, since the database will not commit.
            raise UnavailableError(
                "the broker did not confirm the messages in time; it is safe to try again"
            ) from error
        return Route.BROKER

    async def write(self, db: Database, id: str, batch: Batch, *, may_stay: bool = False) -> Route:
        """`may_stay` is for a cause that can last while the broker is there."""
        messages, size = len(batch.wires), sum(wire.ByteSize() for wire in batch.wires)
        with self._lock:
            backlog = self._backlog
            # What is blocked for good must leave room for an outage.
            share = 2 if may_stay and backlog.refused else 1
            if (
                backlog.messages + messages > self._settings.max_messages // share
                or backlog.bytes + size > self._settings.max_bytes // share
            ):
                remedy = "see its column `refusal`" if share == 2 else "bring the broker back"
                raise OutboxFullError(
                    f"the outbox {self._table.outbox.name} is full, with {backlog.messages} "
                    f"messages of {backlog.bytes} bytes; {remedy}, "
                    "or raise max_outbox_messages and max_outbox_bytes"
                )
            self._add(messages, size)
        await self._table.outbox.insert(db, id, self._link.group, batch.wires)
        return Route.OUTBOX

    def _add(self, messages: int, size: int) -> None:
        self._backlog = replace(
            self._backlog,
            messages=max(self._backlog.messages + messages, 0),
            bytes=max(self._backlog.bytes + size, 0),
        )

    async def _create(self, db: Database) -> None:
        await refuse_replica(db)
        await self._table.outbox.create(db)

    async def _look(self, db: Database) -> None:
        try:
            await self._table.outbox.look(db)
        except Exception as error:
            # Any other error may pass, and so may hide rows that later messages would overtake.
            if db.fault(error) is Fault.DENIED:
                raise MissingTableError(str(error)) from error
            raise

    def _warn_of_absence(self) -> None:
        log.warning(
            "the guard has no outbox %s, so its transactions fail while the broker is away: %r",
            self._table.outbox.name,
            self._why_missing,
        )

    async def _is_behind(self, runtime: Runtime, look_up: Rider, found: str | None) -> bool:
        if found != "maybe":
            return found == "yes"

        # A snapshot may lack the rows of a transaction whose locks this one has waited for.
        async def ask_again(db: Database) -> bool:
            return (await db.execute(f"SELECT {look_up.sql}", *look_up.parameters)).rows == [
                ("yes",)
            ]

        # Behind a pooler, the transactions that wait here may hold all of the server's connections.
        timeout = self._settings.prepare_timeout
        try:
            answer = in_thread("look-up", lambda: self._table.pool.read(ask_again, timeout))
            return await runtime.wait(answer, timeout)
        except Exception:
            return True

    async def _prepare(self, runtime: Runtime, id: str, batch: Batch, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        command = Command()
        command.prepare.id = id
        command.prepare.guard = self._table.database_id
        command.prepare.messages.extend(batch.wires)
        await self._link.buffer.reserve(runtime, batch.size, deadline)
        reply = self._link.submit_reserved(command, batch.size, AtClose.DROP)
        await runtime.wait(reply, deadline - time.monotonic())
