"""A guard at work in one process, and the steps of a guarded transaction."""

import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

from escrow._base import clock
from escrow._base.process import log
from escrow._base.runtime import Runtime
from escrow._guarding.drainer import Drainer
from escrow._guarding.outbox import Outbox, Route
from escrow._guarding.pool import Pool
from escrow._guarding.pruner import Pruner
from escrow._guarding.settings import GuardSettings
from escrow._guarding.table import GuardTable
from escrow._producing.checks import Verdict
from escrow._producing.link import Link
from escrow._sql import transactions
from escrow._sql.database import Database, Dialect, Isolation
from escrow.errors import (
    ClosedError,
    ConflictError,
    EscrowError,
    NotDoneError,
    OutcomeUnknownError,
    RolledBackError,
    SetupError,
)
from escrow.messages import Batch


@dataclass(eq=False)
class Entry:
    """An id in the guard's table, and the messages that stand or fall with it."""

    id: str
    began_ms: int = field(default_factory=clock.now_ms)
    batch: Batch = field(default_factory=Batch)
    route: Route = Route.NOWHERE


class Attachment:
    def __init__(self, link: Link, settings: GuardSettings) -> None:
        """Blocks, and raises unless the database has the table and can commit durably."""
        self._link = link
        self._settings = settings
        self._closing = threading.Lock()
        self._closed = False
        pool = Pool(settings)
        try:
            self._table = GuardTable(settings, pool)
            with suppress(TimeoutError):
                link.session.first_round.result(settings.prepare_timeout)
            self.outbox = Outbox(link, self._table, settings)
            link.add_guard(self._table.database_id, self)
        except BaseException:
            pool.close()
            raise
        self.pruner = Pruner(link, self._table, settings.horizon_ms)
        self._drainer = Drainer(link, self._table, self.outbox, settings.prepare_timeout)

    def close(self) -> None:
        with self._closing:
            if not self._closed:
                self._closed = True
                self._link.remove_guard(self._table.database_id)
                self._drainer.close()
                self._table.pool.close()

    def answer(self, id: str, prepared_at_ms: int) -> Verdict:
        # A check shows that the broker has the messages, so the outbox must let go of its copy.
        # Another instance may have made that table since the last look.
        return self._table.probe(id, prepared_at_ms, clears_outbox=self.outbox.look())

    @asynccontextmanager
    async def transaction(self, db: Database, isolation: Isolation | None) -> AsyncIterator[Entry]:
        """A transaction that the guard begins and commits."""
        entry = await self.new_entry(db.runtime)
        entered = working = committing = False
        try:
            async with transactions.transaction(db, isolation):
                await self.enter(db, entry)
                entered = working = True
                yield entry
                working = False
                await self._table.keys.require_open(db, entry.id)
                if not await self.hand_over(db, [entry]):
                    raise transactions.rolled_back_during_work()
                committing = True
        except BaseException as error:
            if isinstance(error, EscrowError) and not working:
                error.id = entry.id
            if not committing or transactions.is_refusal(db, error):
                self.abandon(entry)
                if (
                    entered
                    and isinstance(error, Exception)
                    and await self._was_committed(db, entry)
                ):
                    raise transactions.ended_by_work() from error
                raise
            if not isinstance(error, Exception):
                raise  # The check-back settles it.
            with _in_doubt(entry):
                verdict = await self.settle(db.runtime, entry)
            if not verdict.committed:
                raise _unconfirmed(entry, verdict) from error
        else:
            with _in_doubt(entry):
                await self._release(db.runtime, entry)

    async def new_entry(self, runtime: Runtime) -> Entry:
        if self._closed:
            raise ClosedError("the guard, or its producer, has been closed")
        if not self.outbox.exists:
            await self._link.await_registration(runtime, self._link.deadline())
        return Entry(self._link.next_id())

    async def enter(self, db: Database, entry: Entry) -> None:
        if not await self._table.keys.insert(db, entry.id):
            raise RolledBackError(f"the id {entry.id} is in {self._table.keys.name} already")

    async def hand_over(self, db: Database, entries: Sequence[Entry]) -> Entry | None:
        """The last step before COMMIT.

        The first entry that the transaction still has takes the messages of all such, and is
        returned. By now the work holds its row locks, so transactions that touch the same row reach
        the broker in the database's order.
        """
        table, outbox = self._table, self.outbox
        has_outbox, away = outbox.exists, outbox.away
        look_up = None
        if has_outbox and not away:
            wires = (wire for entry in entries for wire in entry.batch.wires)
            look_up = table.outbox.look_up(db.dialect, wires)
        keys = [table.database_row, *(entry.id for entry in entries)]
        missing, found = await table.keys.verify(db, keys, look_up)
        survivors = [entry for entry in entries if entry.id not in missing]
        if not survivors:
            return None
        if table.database_row in missing:
            raise SetupError(
                "the connection leads to another database than the guard's own connections, or the "
                "guard's table has been emptied"
            )
        first, *others = survivors
        for other in others:
            first.batch.wires += other.batch.wires
            first.batch.size += other.batch.size
        if not first.batch.wires:
            return first
        if not has_outbox:
            first.route = await outbox.hand_over_to_broker(db, first.id, first.batch)
        elif away:
            first.route = await outbox.write(db, first.id, first.batch)
        else:
            first.route = await outbox.hand_over(db, first.id, first.batch, look_up, found)
        return first

    async def settle(self, runtime: Runtime, entry: Entry) -> Verdict:
        """Finds out from the database how the transaction ended, and tells the broker."""
        verdict = await runtime.offload(lambda: self._table.probe(entry.id, entry.began_ms))
        if verdict.committed:
            await self._release(runtime, entry)
        elif verdict.committed is False or entry.route is Route.NOWHERE:
            self.abandon(entry)
        return verdict

    def abandon(self, entry: Entry) -> None:
        self._link.abandon(entry.id)

    async def _release(self, runtime: Runtime, entry: Entry) -> None:
        """After a commit, which nothing here may make look like a failure."""
        if entry.route is Route.OUTBOX:
            self._drainer.wake()
            return
        if entry.route is Route.NOWHERE:
            self.abandon(entry)
        else:
            released = self._link.decide(entry.id, commit=True)
            try:
                await runtime.wait(released, self._settings.release_wait)
            except ConflictError as error:
                log.error("transaction %s has committed without its messages: %r", entry.id, error)
                return
            except (EscrowError, TimeoutError):
                pass  # The request is still on its way, or the check-back makes up for it.
        if self._settings.auto_prune and self.pruner.is_turn():
            # In SQLite another thread would take the one lock, and could fail the application.
            if self._table.dialect is Dialect.SQLITE:
                await runtime.offload(self.pruner.step)
            else:
                self.pruner.step_in_background()

    async def _was_committed(self, db: Database, entry: Entry) -> bool:
        """After a rollback: whether the work had made a COMMIT of its own."""
        with suppress(Exception), db.claimed():
            try:
                return bool(await self._table.keys.select(db, "id = ?", entry.id))
            finally:
                if not db.autocommit:
                    await transactions.roll_back(db)
        return False


@contextmanager
def _in_doubt(entry: Entry) -> Iterator[None]:
    """After COMMIT, no exception may pass for "not done", not even a signal handler's."""
    try:
        yield
    except Exception as error:
        unknown = OutcomeUnknownError(
            f"transaction {entry.id} was interrupted after its COMMIT was sent ({error!r}). "
            "Its messages will follow the database"
        )
        unknown.id = entry.id
        raise unknown from error


def _unconfirmed(entry: Entry, verdict: Verdict) -> EscrowError:
    error: EscrowError = NotDoneError("COMMIT was not confirmed, and the database has rolled back")
    if verdict.committed is None:
        error = OutcomeUnknownError(
            f"COMMIT was not confirmed, and the guard could not find out: {verdict.why_unknown}. "
            f"The messages of transaction {entry.id} will follow the database"
        )
    error.id = entry.id
    return error
