"""The guard and the inbox inside Django's `transaction.atomic()`."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, Unpack

from django.core.signals import request_started
from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from escrow._base.process import log
from escrow._base.runtime import BLOCKING, run_blocking
from escrow._guarding.joined import Joined
from escrow._guarding.settings import GuardOptions
from escrow._sql.admission import Admission, InboxOptions, InboxSettings
from escrow._sql.database import Database
from escrow._sql.drivers import Connection, database_of
from escrow.errors import InvalidArgumentError, RolledBackError
from escrow.guard import BlockingGuard
from escrow.messages import Attributes, Delivery, Message
from escrow.producer import BaseProducer

__all__ = ["Guard", "Inbox"]

T = TypeVar("T")


def _run(wrapper: BaseDatabaseWrapper, job: Callable[[Database], Coroutine[Any, Any, T]]) -> T:
    """Runs a job on Django's connection, with Django's exceptions."""
    wrapper.ensure_connection()
    with wrapper.wrap_database_errors:
        return run_blocking(job(database_of(wrapper.connection, BLOCKING)))


def _connect_apart(alias: str) -> Connection:
    """A connection with Django's settings, but outside its pool and its threads."""
    shared = connections[alias]
    options = {
        name: value for name, value in shared.settings_dict["OPTIONS"].items() if name != "pool"
    }
    own = type(shared)({**shared.settings_dict, "OPTIONS": options}, alias)
    own.connect()
    return own.connection


def _is_under_test_case(wrapper: BaseDatabaseWrapper) -> bool:
    """Its transaction never commits, and in SQLite it locks the guard's own connections out."""
    return any(getattr(block, "_from_testcase", False) for block in wrapper.atomic_blocks)


class _Hooks:
    """Django has no hook before a COMMIT or after a ROLLBACK, so this wraps the two methods.

    It does so only on the connection objects that have sent a message.
    """

    def __init__(self, wrapper: BaseDatabaseWrapper) -> None:
        self._wrapper = wrapper
        self._commit, self._rollback = wrapper.commit, wrapper.rollback
        self._joined: Joined | None = None
        self._connection: Connection = None
        vars(wrapper).update(commit=self.commit, rollback=self.rollback, escrow_hooks=self)

    @classmethod
    def of(cls, wrapper: BaseDatabaseWrapper) -> "_Hooks":
        return vars(wrapper).get("escrow_hooks") or cls(wrapper)

    def join(self, db: Database) -> Joined:
        self._forget_closed()
        if not self._joined:
            self._joined, self._connection = Joined(db), self._wrapper.connection
        return self._joined

    def commit(self) -> None:
        self._forget_closed()
        joined = self._joined
        if not joined or self._wrapper.in_atomic_block:  # Django refuses the latter.
            self._commit()
            return
        try:
            _run(self._wrapper, lambda _: joined.before_commit())
            self._commit()
        except BaseException:
            # atomic() does this only after a DatabaseError. It also drops on_commit's callbacks.
            with suppress(Error):
                self._rollback()
            raise
        finally:
            self._end()

    def rollback(self) -> None:
        try:
            self._rollback()
        finally:
            if not self._wrapper.in_atomic_block:
                self._end()

    def _forget_closed(self) -> None:
        if self._connection is not self._wrapper.connection:
            self._end()

    def _end(self) -> None:
        joined, self._joined, self._connection = self._joined, None, None
        if joined:
            run_blocking(joined.after_end())


class Guard(BlockingGuard):
    """Sends that take effect if the surrounding `atomic()` block commits.

    Making one touches no database, so a module can do it when it is imported. It starts with the
    process's next request, its first send, or `start`.
    """

    def __init__(
        self, producer: BaseProducer, using: str = DEFAULT_DB_ALIAS, **options: Unpack[GuardOptions]
    ) -> None:
        super().__init__(producer, lambda: _connect_apart(using), **options)
        self._using = using
        request_started.connect(self._on_request)
        self._close_with_test_database()

    def send(self, topic: str, body: bytes | str, **attributes: Unpack[Attributes]) -> None:
        """Adds a message to the open transaction. An inner block that fails takes it back."""
        wrapper = connections[self._using]
        if wrapper.get_autocommit():
            raise InvalidArgumentError("there is no transaction; send inside transaction.atomic()")
        wrapper.validate_no_broken_transaction()
        message = Message(topic, body, **attributes)
        if not _is_under_test_case(wrapper):
            guard = run_blocking(self._attachment())
            _run(wrapper, lambda db: _Hooks.of(wrapper).join(db).send(guard, message))

    def _close_with_test_database(self) -> None:
        """PostgreSQL drops no database that is in use, and Django has no signal for this."""
        creation = connections[self._using].creation
        destroy = creation.destroy_test_db

        def close_and_destroy(*arguments: Any, **options: Any) -> None:
            self.close()
            destroy(*arguments, **options)

        vars(creation)["destroy_test_db"] = close_and_destroy

    def _on_request(self, **signal: object) -> None:
        has_started = self._closed or self._attachments.peek()
        if has_started or _is_under_test_case(connections[self._using]):
            return
        try:
            self.start()
        except Exception as error:  # A request that sends will get the error itself.
            log.warning("the guard could not start: %r", error)


class Inbox:
    """Handlers whose SQL takes effect once, however often their message is delivered."""

    def __init__(
        self, group: str, using: str = DEFAULT_DB_ALIAS, **options: Unpack[InboxOptions]
    ) -> None:
        self._settings = InboxSettings(group, **options)
        self._using = using

    def create_table(self) -> None:
        """Makes the table unless it exists. A migration that calls this needs `atomic = False`."""
        _run(connections[self._using], self._settings.table.keys.create)

    def prune(self) -> int:
        """Deletes at once the group's keys that are older than the horizon, and counts them."""
        settings = self._settings
        return _run(connections[self._using], lambda db: settings.table.prune(db, settings.group))

    def once(self, handler: Callable[[Delivery], object]) -> Callable[[Delivery], bool]:
        """Decorates a handler, to run in an `atomic()` block unless it has done so for the message.

        The result says whether it ran. That block must be the outermost, so that the message is
        acknowledged only after the COMMIT.
        """

        def handle(delivery: Delivery) -> bool:
            wrapper, admission = connections[self._using], Admission(self._settings, delivery)
            if not wrapper.in_atomic_block and not wrapper.get_autocommit():
                raise InvalidArgumentError("the inbox commits by itself; turn autocommit on")
            try:
                with transaction.atomic(self._using, durable=True):
                    if _run(wrapper, admission.admit):
                        run_blocking(BLOCKING.call(handler, delivery))
                    if wrapper.needs_rollback:  # atomic() would roll back without a word.
                        raise RolledBackError("the handler has left its transaction to roll back")
                    _run(wrapper, admission.verify)
            except Exception:
                if not wrapper.in_atomic_block:
                    # As at the end of a request, or a lost connection would fail every message.
                    wrapper.close_if_unusable_or_obsolete()
                    with suppress(Error):
                        _run(wrapper, admission.after_failure)
                raise
            if not wrapper.in_atomic_block:  # TestCase has a block around it all.
                _run(wrapper, admission.after_foreign_commit)
            return admission.admitted

        return handle
