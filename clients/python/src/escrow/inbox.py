"""Handlers whose SQL takes effect once, however often their message is delivered."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from escrow._base.runtime import ASYNCIO, BLOCKING, Runtime, blocking, run_blocking
from escrow._sql.admission import Admission, InboxOptions, InboxSettings
from escrow._sql.database import Isolation
from escrow._sql.drivers import Connection, database_of
from escrow._sql.transactions import ATTEMPTS, retrying, transaction
from escrow.errors import OutcomeUnknownError
from escrow.guard import AsyncGuard, AsyncTransaction, ConnectionGuard, Guard, Transaction
from escrow.messages import Delivery


class BaseInbox:
    _runtime: Runtime

    def __init__(self, group: str, **options: Unpack[InboxOptions]) -> None:
        """`group` is the consumer group. Groups that share a table each handle every message."""
        self._settings = InboxSettings(group, **options)

    async def _create_table(self, connection: Connection) -> None:
        """Makes the table unless it exists. Raises if the database cannot commit durably."""
        await self._settings.table.keys.create(database_of(connection, self._runtime))

    async def _prune(self, connection: Connection) -> int:
        """Deletes at once the group's keys that are older than the horizon, and counts them."""
        db = database_of(connection, self._runtime)
        return await self._settings.table.prune(db, self._settings.group)

    async def _run(
        self,
        guard: ConnectionGuard[Any] | None,
        connection: Connection,
        delivery: Delivery,
        work: Callable[..., object],
        isolation: Isolation | None,
    ) -> bool:
        db = database_of(connection, self._runtime)
        admission = Admission(self._settings, delivery)

        async def attempt() -> None:
            if guard:
                # The guard verifies its own key, which stands or falls with the inbox's.
                async with guard._transaction(db, isolation) as sends:
                    if await admission.admit(db):
                        await self._runtime.call(work, sends)
                return
            async with transaction(db, isolation):
                if await admission.admit(db):
                    await self._runtime.call(work)
                await admission.verify(db)

        try:
            await retrying(db, ATTEMPTS, attempt)
        except Exception as error:
            if not isinstance(error, OutcomeUnknownError):
                await admission.after_failure(db)
            raise
        await admission.after_commit(db)
        return admission.admitted


class Inbox(BaseInbox):
    """Records each message in a table, together with the SQL that it causes.

    Handlers that run at the same time can share an inbox, but need a connection each.
    """

    _runtime = BLOCKING
    create_table = blocking(BaseInbox._create_table)
    prune = blocking(BaseInbox._prune)

    def run(
        self,
        connection: Connection,
        delivery: Delivery,
        work: Callable[[], object],
        *,
        isolation: Isolation | None = None,
    ) -> bool:
        """Calls `work` in a new transaction and commits, or returns False if that was done before.

        The work runs again after a deadlock. After any exception it is safe to retry the message.
        """
        return run_blocking(self._run(None, connection, delivery, work, isolation))

    def run_guarded(
        self,
        guard: Guard,
        connection: Connection,
        delivery: Delivery,
        work: Callable[[Transaction], object],
        *,
        isolation: Isolation | None = None,
    ) -> bool:
        """As `run`, in one of the guard's transactions, so that the work can send too."""
        return run_blocking(self._run(guard, connection, delivery, work, isolation))


class AsyncInbox(BaseInbox):
    """`Inbox` for psycopg's `AsyncConnection`."""

    _runtime = ASYNCIO
    create_table = BaseInbox._create_table
    prune = BaseInbox._prune

    async def run(
        self,
        connection: Connection,
        delivery: Delivery,
        work: Callable[[], Awaitable[object]],
        *,
        isolation: Isolation | None = None,
    ) -> bool:
        """As `Inbox.run`."""
        return await self._run(None, connection, delivery, work, isolation)

    async def run_guarded(
        self,
        guard: AsyncGuard,
        connection: Connection,
        delivery: Delivery,
        work: Callable[[AsyncTransaction], Awaitable[object]],
        *,
        isolation: Isolation | None = None,
    ) -> bool:
        """As `Inbox.run_guarded`."""
        return await self._run(guard, connection, delivery, work, isolation)
