"""Beginning and ending a database transaction, and what each failure proves."""

import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar, get_args

from escrow._base import limits
from escrow._sql.database import Database, Fault, Isolation
from escrow._sql.durability import full_sync
from escrow.errors import InvalidArgumentError, NotDoneError, OutcomeUnknownError, RolledBackError

T = TypeVar("T")

ATTEMPTS = 10


def ended_by_work() -> OutcomeUnknownError:
    return OutcomeUnknownError(
        "the transaction ended during the work, so some of its SQL may have been committed, while "
        "nothing was sent. The work must not commit, roll back or, in MySQL, change tables"
    )


def rolled_back_during_work() -> RolledBackError:
    return RolledBackError("the transaction was rolled back during the work, as by a deadlock")


def is_refusal(db: Database, error: BaseException) -> bool:
    """Whether this error of COMMIT shows that the transaction did not commit."""
    refusals = Fault.ABORTED, Fault.DUPLICATE, Fault.REFUSED
    return isinstance(error, RolledBackError) or db.fault(error) in refusals


def require_transaction(db: Database) -> None:
    """For a transaction that a framework owns."""
    if db.autocommit and not db.in_transaction:
        raise InvalidArgumentError("the connection is in autocommit mode; begin a transaction")


async def require_idle(db: Database) -> None:
    if not await db.is_idle():
        raise InvalidArgumentError(
            "the connection is in a transaction; commit or roll back first, or use autocommit"
        )


async def roll_back(db: Database) -> None:
    with suppress(Exception):
        try:
            await db.rollback()
        finally:
            # It failed or was interrupted. Nobody may commit later what counts as not done.
            if db.in_transaction:
                db.close()


@asynccontextmanager
async def transaction(
    db: Database, isolation: Isolation | None = "read committed"
) -> AsyncIterator[None]:
    """Commits at the end of the block, or raises `OutcomeUnknownError` if that is in doubt."""
    if isolation and isolation not in get_args(Isolation):
        raise InvalidArgumentError(f"isolation must be one of {get_args(Isolation)}")
    with db.claimed():
        await require_idle(db)
        async with full_sync(db):
            committing = False
            try:
                await db.begin(isolation)
                yield
                committing = True
                await db.commit()
            except BaseException as error:
                unconfirmed = (
                    committing and isinstance(error, Exception) and not is_refusal(db, error)
                )
                await roll_back(db)
                if unconfirmed:
                    raise OutcomeUnknownError(f"COMMIT was not confirmed ({error})") from error
                raise


async def retrying(db: Database, attempts: int, attempt: Callable[[], Awaitable[T]]) -> T:
    """Tries again after a deadlock or a serialization failure."""
    limits.check_count("max_attempts", attempts, 1, 1000)
    for tried in itertools.count(1):
        try:
            return await attempt()
        except Exception as error:
            if tried == attempts or not _may_pass(db, error):
                raise
        # Up to 2 ms at first and 256 ms at most, at random so that rivals fall out of step.
        await db.runtime.sleep(random.uniform(0, 0.001 * 2 ** min(tried, 8)))
    raise AssertionError


def _may_pass(db: Database, error: Exception) -> bool:
    if isinstance(error, NotDoneError):
        return isinstance(error, RolledBackError) or error.code == "STALE_ID"
    return db.fault(error) is Fault.ABORTED


async def transact(db: Database, job: Callable[[], Awaitable[T]], attempts: int = 1) -> T:
    """Runs one of the library's own jobs in a READ COMMITTED transaction."""

    async def attempt() -> T:
        async with transaction(db):
            return await job()

    return await retrying(db, attempts, attempt)
