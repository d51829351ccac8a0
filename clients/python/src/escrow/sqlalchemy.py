"""The guard and the inbox inside a SQLAlchemy session. An `AsyncSession` uses its `run_sync`."""

import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, TypeVar, Unpack

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session, SessionTransaction, scoped_session
from sqlalchemy.util import await_only

from escrow._base.runtime import ASYNCIO, BLOCKING, run_blocking
from escrow._guarding.joined import Joined
from escrow._guarding.settings import Connect, GuardOptions
from escrow._sql import transactions
from escrow._sql.admission import Admission, InboxOptions, InboxSettings
from escrow._sql.database import Database
from escrow._sql.drivers import database_of
from escrow.errors import InvalidArgumentError
from escrow.guard import BlockingGuard
from escrow.messages import Attributes, Delivery, Message
from escrow.producer import BaseProducer

__all__ = ["Guard", "Inbox"]

T = TypeVar("T")


def _run(db: Database, coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a job on SQLAlchemy's connection, with SQLAlchemy's exceptions."""
    try:
        return await_only(coroutine) if db.runtime is ASYNCIO else run_blocking(coroutine)
    except Exception as error:
        if db.fault(error):
            raise DBAPIError.instance(None, None, error, type(error)) from error
        raise


def _database_of(connection: Connection) -> Database:
    return database_of(connection.connection.driver_connection)


@contextmanager
def _borrowed(engine: Engine) -> Iterator[Database]:
    with closing(engine.raw_connection()) as pooled:
        yield database_of(pooled.driver_connection)


def _connect_apart(engine: Engine) -> object:
    """A connection with the engine's arguments and listeners, but outside its pool."""
    pooled = engine.pool.recreate().connect()
    connection = pooled.driver_connection
    pooled.detach()
    return connection


def _begin_before_savepoint(connection: Connection, name: str | None) -> None:
    # sqlite3 begins only before a write. A savepoint before that would commit when it is released,
    # without the COMMIT at which messages are sent.
    db = _database_of(connection)
    if not db.in_transaction and not db.autocommit:
        run_blocking(db.execute("BEGIN"))


def _own(session: Session | scoped_session[Session]) -> Session:
    return session() if isinstance(session, scoped_session) else session


@contextmanager
def _refusing_commit(session: Session) -> Iterator[None]:
    """A commit would record the message as handled, with the rest of its work still to do."""

    def refuse(session: Session) -> None:
        if not session.in_nested_transaction():
            raise InvalidArgumentError("the inbox commits after the work; call flush() instead")

    event.listen(session, "before_commit", refuse)
    try:
        yield
    finally:
        event.remove(session, "before_commit", refuse)


def _refuse_outer_transaction(session: Session) -> None:
    # "create_savepoint" is how a test asks for a transaction that never commits.
    bind, allowed = session.get_bind(), ("control_fully", "create_savepoint")
    is_nested = isinstance(bind, Connection) and bind.in_transaction()
    if is_nested and session.join_transaction_mode not in allowed:
        raise InvalidArgumentError(
            "the session's connection is in a transaction, so the inbox could not commit; "
            "end that first"
        )


class _Hooks:
    """Ties the sends on one connection to its COMMIT, which follows the session's last flush."""

    _all: ClassVar[weakref.WeakKeyDictionary[Connection, "_Hooks"]] = weakref.WeakKeyDictionary()

    def __init__(self, connection: Connection) -> None:
        self._joined: Joined | None = None
        self._committing: Joined | None = None
        event.listen(connection, "commit", self._before_commit)
        event.listen(connection, "rollback", self._on_rollback)

    @classmethod
    def join(cls, session: Session, connection: Connection) -> Joined:
        hooks = cls._all.get(connection) or cls._all.setdefault(connection, cls(connection))
        if cls not in session.info:
            event.listen(session, "after_transaction_end", cls._after_transaction)
        session.info.setdefault(cls, set()).add(hooks)
        hooks._joined = hooks._joined or Joined(_database_of(connection))
        return hooks._joined

    def _before_commit(self, connection: Connection) -> None:
        joined, self._joined = self._joined, None
        if joined:
            self._committing = joined
            _run(joined.db, joined.before_commit())

    def _on_rollback(self, connection: Connection) -> None:
        joined, self._joined = self._joined, None
        if joined:
            _run(joined.db, joined.after_end())

    @classmethod
    def _after_transaction(cls, session: Session, transaction: SessionTransaction) -> None:
        joined_hooks: set[_Hooks] = session.info.get(cls, set())
        while transaction.parent is None and joined_hooks:
            hooks = joined_hooks.pop()
            joined, hooks._committing = hooks._committing, None
            if joined:
                _run(joined.db, joined.after_end())


class Guard(BlockingGuard):
    """Sends that take effect if the session commits."""

    def __init__(
        self,
        producer: BaseProducer,
        engine: Engine,
        *,
        connect: Connect | None = None,
        **options: Unpack[GuardOptions],
    ) -> None:
        """For an `AsyncEngine`, give its `sync_engine`, and a `connect` that blocks."""
        if engine.dialect.is_async and not connect:
            raise InvalidArgumentError("the engine is asynchronous; give a blocking connect= too")
        super().__init__(producer, connect or (lambda: _connect_apart(engine)), **options)
        self._engine = engine
        if engine.dialect.name == "sqlite":
            event.listen(engine, "savepoint", _begin_before_savepoint)
        self.start()

    def send(
        self,
        session: Session | scoped_session[Session],
        topic: str,
        body: bytes | str,
        **attributes: Unpack[Attributes],
    ) -> None:
        """Adds a message to the session's transaction. A savepoint's rollback takes it back."""
        session = _own(session)
        if session.twophase:
            raise InvalidArgumentError("the guard cannot join a two-phase session")
        message = Message(topic, body, **attributes)
        joined = _Hooks.join(session, session.connection({"bind": self._bind_of(session)}))

        async def send() -> None:
            await joined.send(await self._attachment(joined.db.runtime), message)

        _run(joined.db, send())

    def _bind_of(self, session: Session) -> Engine | Connection:
        """It may be a connection, or a copy of the engine, which has a transaction of its own."""
        # SQLAlchemy 2.0 keeps the mapping private.
        mapped = vars(session).get("binds") or vars(session).get("_Session__binds") or {}
        binds: set[Engine | Connection] = {
            bind
            for bind in (session.bind, *mapped.values())
            if bind and bind.engine.url == self._engine.url
        }
        if len(binds) > 1:
            raise InvalidArgumentError(
                "the session has several binds to the guard's database, which commit separately; "
                "give it one"
            )
        return binds.pop() if binds else session.bind or self._engine


class Inbox:
    """Handlers whose SQL takes effect once, however often their message is delivered."""

    def __init__(self, group: str, **options: Unpack[InboxOptions]) -> None:
        self._settings = InboxSettings(group, **options)

    def create_table(self, session: Session) -> None:
        """Makes the table unless it exists, apart from the session's transaction."""
        with _borrowed(session.get_bind().engine) as db:
            _run(db, self._settings.table.keys.create(db))

    def prune(self, session: Session) -> int:
        """Deletes at once the group's keys that are older than the horizon, and counts them."""
        with _borrowed(session.get_bind().engine) as db:
            return _run(db, self._settings.table.prune(db, self._settings.group))

    def run(
        self,
        session: Session | scoped_session[Session],
        delivery: Delivery,
        work: Callable[[Session], object],
    ) -> bool:
        """Calls `work` inside `session.begin()`, or returns False if that was done before.

        The session may not be in a transaction yet, so that the message is acknowledged only after
        the COMMIT.
        """
        session = _own(session)
        _refuse_outer_transaction(session)
        admission, bind = Admission(self._settings, delivery), session.get_bind()
        try:
            with session.begin(), _refusing_commit(session):
                db = _database_of(session.connection())
                transactions.require_transaction(db)
                if _run(db, admission.admit(db)):
                    run_blocking(BLOCKING.call(work, session))
                session.flush()
                # This raises if the work has ended the transaction.
                _run(db, admission.verify(_database_of(session.connection())))
        except Exception:
            if admission.admitted and isinstance(bind, Engine):
                with suppress(Exception), _borrowed(bind) as db:
                    _run(db, admission.after_failure(db))
            raise
        # A session on a connection is part of an outer transaction, as in a test.
        if isinstance(bind, Engine) and admission.has_work_after_foreign_commit(db.dialect):
            with _borrowed(bind) as db:
                _run(db, admission.after_foreign_commit(db))
        return admission.admitted
