"""SQL and sends that both happen or neither."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import Any, Generic, TypeVar, Unpack

from escrow._base.closing import AsyncResource, BlockingResource, Resource
from escrow._base.process import PerProcess
from escrow._base.runtime import BlockingContext, Runtime, blocking, run_blocking
from escrow._guarding.attachment import Attachment, Entry
from escrow._guarding.outbox_table import Backlog
from escrow._guarding.settings import Connect, GuardOptions, GuardSettings
from escrow._sql.database import Database, Isolation
from escrow._sql.drivers import Connection, database_of
from escrow._sql.transactions import ATTEMPTS, retrying
from escrow.errors import ClosedError, InvalidArgumentError
from escrow.messages import Attributes, Message
from escrow.producer import BaseProducer

T = TypeVar("T")


class BaseTransaction:
    def __init__(self, db: Database, entry: Entry) -> None:
        self.id = entry.id
        """Also the first message's id. The later ones add ".1", ".2" and so on."""
        self._db = db
        self._batch = entry.batch
        self._savepoints = 0
        self._is_over = False

    def send(self, topic: str, body: bytes | str, **attributes: Unpack[Attributes]) -> None:
        """Adds a message, which is delivered if the transaction commits. It does not wait."""
        if self._is_over:
            raise ClosedError("the transaction has ended; send inside its block")
        if self._db.in_driver_savepoint:
            raise InvalidArgumentError(
                "a rollback of the connection's transaction() block would not take the message "
                "back; use this transaction's savepoint()"
            )
        self._batch.add(Message(topic, body, **attributes))

    @asynccontextmanager
    async def _savepoint(self) -> AsyncIterator[None]:
        self._savepoints += 1
        savepoint = f"SAVEPOINT escrow_{self._savepoints}"
        count, size = len(self._batch.wires), self._batch.size
        await self._db.execute(savepoint)
        try:
            yield
        except BaseException as error:  # The caller may catch a cancellation, as a time-out does.
            del self._batch.wires[count:]
            self._batch.size = size
            try:
                await self._db.execute(f"ROLLBACK TO {savepoint}")
            except Exception:  # The whole transaction is gone, and the first error says why.
                raise error from None
            except BaseException:  # Or the block's SQL might commit without its messages.
                self._db.close()
                raise
            await self._db.execute(f"RELEASE {savepoint}")
            raise
        await self._db.execute(f"RELEASE {savepoint}")


class Transaction(BaseTransaction):
    """The sending side of a database transaction."""

    def savepoint(self) -> AbstractContextManager[None]:
        """An exception in its block undoes the block's SQL and sends, and is raised on."""
        return BlockingContext(self._savepoint())


class AsyncTransaction(BaseTransaction):
    """The sending side of a database transaction."""

    def savepoint(self) -> AbstractAsyncContextManager[None]:
        """An exception in its block undoes the block's SQL and sends, and is raised on."""
        return self._savepoint()


class BaseGuard(Resource):
    """What the guards for plain connections and for frameworks share."""

    def __init__(
        self, producer: BaseProducer, connect: Connect, **options: Unpack[GuardOptions]
    ) -> None:
        settings = GuardSettings(connect, **options)
        self._attachments = PerProcess(lambda: Attachment(producer._link(), settings))
        self._closed = False

    @property
    def broker_away(self) -> bool:
        """Whether this process's transactions now go straight to the outbox."""
        attachment = self._attachments.peek()
        return attachment is not None and attachment.outbox.exists and attachment.outbox.away

    async def _attachment(self, runtime: Runtime | None = None) -> Attachment:
        if self._closed:
            raise ClosedError("the guard has been closed")
        attachments = self._attachments
        return attachments.peek() or await (runtime or self._runtime).offload(attachments.get)

    async def _open(self) -> None:
        """Has this process answer check-backs and drain the outbox, as its first send would."""
        await self._attachment()

    async def _backlog(self) -> Backlog:
        """Reads from the database what waits in the outbox."""
        return (await self._runtime.offload((await self._attachment()).outbox.count))[0]

    async def _prune(self) -> int:
        """Deletes at once the ids that are older than the horizon and decided, and counts them."""
        return await self._runtime.offload((await self._attachment()).pruner.prune)

    async def _close(self) -> None:
        """Stops its threads, and closes its own connections. Closing the producer does this too."""
        self._closed = True
        if attachment := self._attachments.peek():
            await self._runtime.offload(attachment.close)


class BlockingGuard(BaseGuard, BlockingResource):
    start = blocking(BaseGuard._open)
    backlog = blocking(BaseGuard._backlog)
    prune = blocking(BaseGuard._prune)
    close = blocking(BaseGuard._close)


X = TypeVar("X", bound=BaseTransaction)


class ConnectionGuard(BaseGuard, Generic[X]):
    _transaction_type: type[X]

    @asynccontextmanager
    async def _transaction(self, db: Database, isolation: Isolation | None) -> AsyncIterator[X]:
        async with (await self._attachment()).transaction(db, isolation) as entry:
            transaction = self._transaction_type(db, entry)
            try:
                yield transaction
            finally:
                transaction._is_over = True

    async def _run(
        self, db: Database, work: Callable[[X], object], isolation: Isolation | None, attempts: int
    ) -> Any:
        async def attempt() -> Any:
            async with self._transaction(db, isolation) as transaction:
                return await self._runtime.call(work, transaction)

        return await retrying(db, attempts, attempt)


class Guard(ConnectionGuard[Transaction], BlockingGuard):
    """Commits SQL and messages together. Make one and share it among threads. It survives fork().

    While it is open, it answers the broker's check-backs for every instance of the service, and
    sends what waits in the outbox.
    """

    _transaction_type = Transaction

    def __init__(
        self, producer: BaseProducer, connect: Connect, **options: Unpack[GuardOptions]
    ) -> None:
        """`connect` opens the guard's own connections. It must not take them from your pool."""
        super().__init__(producer, connect, **options)
        self.start()

    def transaction(
        self, connection: Connection, *, isolation: Isolation | None = None
    ) -> AbstractContextManager[Transaction]:
        """Begins a transaction on your connection, and commits at the end of the block.

        After any exception but `OutcomeUnknownError`, no SQL has taken effect and nothing is sent.
        """
        return BlockingContext(self._transaction(database_of(connection, self._runtime), isolation))

    def run(
        self,
        connection: Connection,
        work: Callable[[Transaction], T],
        *,
        isolation: Isolation | None = None,
        max_attempts: int = ATTEMPTS,
    ) -> T:
        """Calls `work` in a `transaction`, and again after a deadlock or serialization failure."""
        db = database_of(connection, self._runtime)
        result: T = run_blocking(self._run(db, work, isolation, max_attempts))
        return result


class AsyncGuard(ConnectionGuard[AsyncTransaction], AsyncResource):
    """`Guard` for psycopg's `AsyncConnection`. It starts in `async with`, or when first used.

    Its `connect` still opens blocking connections, which it uses on threads of its own.
    """

    _transaction_type = AsyncTransaction
    start = BaseGuard._open
    backlog = BaseGuard._backlog
    prune = BaseGuard._prune
    close = BaseGuard._close

    def transaction(
        self, connection: Connection, *, isolation: Isolation | None = None
    ) -> AbstractAsyncContextManager[AsyncTransaction]:
        """As `Guard.transaction`. If the task is cancelled, the messages follow the database."""
        return self._transaction(database_of(connection, self._runtime), isolation)

    async def run(
        self,
        connection: Connection,
        work: Callable[[AsyncTransaction], Awaitable[T]],
        *,
        isolation: Isolation | None = None,
        max_attempts: int = ATTEMPTS,
    ) -> T:
        """As `Guard.run`."""
        db = database_of(connection, self._runtime)
        result: T = await self._run(db, work, isolation, max_attempts)
        return result
