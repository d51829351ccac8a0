"""The guard's own connections. They block, so asyncio code reaches them through a thread."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from escrow._base.process import delaying_fork
from escrow._base.runtime import BLOCKING, run_blocking
from escrow._guarding.settings import GuardSettings
from escrow._sql.database import Database, Dialect, Fault
from escrow._sql.drivers import database_of
from escrow._sql.transactions import transact
from escrow.errors import ClosedError, NotDoneError, SetupError

T = TypeVar("T")
Job = Callable[[Database], Awaitable[T]]

_GRACE = 10


async def refuse_replica(db: Database) -> None:
    # The other two refuse a replica's writes by themselves. MySQL lets privileged users through.
    if db.dialect is Dialect.MYSQL:
        [(read_only,)] = (await db.execute("SELECT @@read_only")).rows
        if read_only not in (0, "OFF"):  # It is a word since MariaDB 12.
            raise SetupError("the server is read-only; connect the guard to the primary")


class Pool:
    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._slots = threading.Semaphore(settings.max_connections)
        self._lock = threading.Lock()
        self._idle: list[Database] = []
        self._closed = False

    def read(self, job: Job[T], patience: float | None = None) -> T:
        """Runs statements that each see all that has been committed, and lock nothing."""

        async def with_lock_timeout(db: Database) -> T:
            if db.dialect is Dialect.POSTGRES:  # There it lasts for one transaction.
                return await transact(db, lambda: job(db))
            return await job(db)

        return self.use(with_lock_timeout, patience)

    def write(self, job: Job[T], attempts: int = 1) -> T:
        async def on_primary(db: Database) -> T:
            await refuse_replica(db)
            return await job(db)

        return self.use(lambda db: transact(db, lambda: on_primary(db), attempts))

    def use(self, job: Job[T], patience: float | None = None) -> T:
        """Waits up to `patience` for a free connection.

        The job runs again if the server has meanwhile closed an idle connection.
        """
        patience = patience or self._settings.lock_timeout_ms / 1000 + _GRACE
        if not self._slots.acquire(timeout=patience):
            raise NotDoneError("the guard's connections are busy; raise max_connections")
        try:
            with delaying_fork():
                return run_blocking(self._use(job))
        finally:
            self._slots.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for db in idle:
            _discard(db)

    async def _use(self, job: Job[T]) -> T:
        with self._lock:
            if self._closed:
                raise ClosedError("the guard has been closed")
            idle = self._idle.pop() if self._idle else None
        if idle:
            try:
                return await self._run(idle, job, is_new=False)
            except _StaleError:
                pass
        return await self._run(database_of(self._settings.connect(), BLOCKING), job, is_new=True)

    async def _run(self, db: Database, job: Job[T], *, is_new: bool) -> T:
        try:
            if is_new:
                await db.adopt(self._settings.lock_timeout_ms)
            result = await job(db)
        except BaseException as error:
            is_stale = not is_new and db.fault(error) is Fault.DISCONNECTED
            # A connection that fails may lead to a server that is no longer the primary.
            _discard(db)
            if is_stale:
                raise _StaleError from error
            raise
        with self._lock:
            # SQLite's are cheap to open, and may cross neither threads nor a fork.
            if not self._closed and db.dialect is not Dialect.SQLITE:
                self._idle.append(db)
                return result
        _discard(db)
        return result


class _StaleError(Exception):
    pass


def _discard(db: Database) -> None:
    with suppress(Exception):
        db.close()
