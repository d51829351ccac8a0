"""The inbox's part in one message's transaction, whoever begins and commits that."""

from contextlib import suppress
from typing import Literal, TypedDict, get_args

from escrow._base import clock, limits
from escrow._base.limits import Duration
from escrow._sql import transactions
from escrow._sql.database import Database, Dialect
from escrow._sql.inbox_table import InboxTable, has_pruning_turn, identity_of
from escrow._sql.key_table import HORIZON, KeyTable, horizon_ms
from escrow.errors import InvalidArgumentError, TooLateError
from escrow.messages import Delivery

IfPruned = Literal["refuse", "run", "skip"]


class InboxOptions(TypedDict, total=False):
    """The keyword arguments of every inbox."""

    table: str
    horizon: Duration
    """How long a message's key is kept."""
    if_pruned: IfPruned
    """What to do with a message so old that its key may have been pruned."""
    auto_prune: bool
    check_durability: bool


class InboxSettings:
    def __init__(
        self,
        group: str,
        *,
        table: str = "escrow_inbox",
        horizon: Duration = HORIZON,
        if_pruned: IfPruned = "refuse",
        auto_prune: bool = True,
        check_durability: bool = True,
    ) -> None:
        if if_pruned not in get_args(IfPruned):
            raise InvalidArgumentError(f"if_pruned must be one of {get_args(IfPruned)}")
        self.group = limits.check_name("consumer group", group)
        keys = KeyTable(table, check_durability=check_durability)
        self.table = InboxTable(keys, horizon_ms(horizon))
        self.if_pruned = if_pruned
        self.auto_prune = auto_prune


class Admission:
    def __init__(self, settings: InboxSettings, delivery: Delivery) -> None:
        self._settings = settings
        self._table = settings.table
        self._key = f"{settings.group} {delivery.topic} {identity_of(delivery)}"
        self._released_ms = clock.to_ms("released_at", delivery.released_at)
        self._known_new = False
        self.admitted = False

    async def admit(self, db: Database) -> bool:
        """Inserts the key, and says whether to run the work.

        A repeat must commit too, since its ack must not overtake the first COMMIT to the disk.
        """
        self.admitted = self._known_new = False
        if await self._table.keys.insert(db, self._key, self._released_ms):
            doubtful = await self._table.may_have_been_pruned(db, self._key, self._released_ms)
            if doubtful and self._settings.if_pruned == "refuse":
                raise TooLateError(
                    "the message is older than keys that the inbox has pruned, so it may have been "
                    "handled; set if_pruned to run or to skip such messages"
                )
            self._known_new = not doubtful
            self.admitted = not doubtful or self._settings.if_pruned == "run"
        return self.admitted

    async def verify(self, db: Database) -> None:
        await self._table.keys.require_open(db, self._key)
        missing, _ = await self._table.keys.verify(db, [self._key])
        if missing:
            raise transactions.rolled_back_during_work()

    async def after_failure(self, db: Database) -> None:
        if self._known_new:
            with suppress(Exception):
                await self._table.note_failure(db, self._key)

    async def after_commit(self, db: Database) -> None:
        if self._prunes:
            with suppress(Exception):  # The page is left for a later round.
                await self._table.prune_step(db, self._key, self._released_ms)

    def has_work_after_foreign_commit(self, dialect: Dialect) -> bool:
        return self._prunes or dialect is Dialect.SQLITE

    async def after_foreign_commit(self, db: Database) -> None:
        # SQLite's `synchronous` could not be raised for that COMMIT, but this one carries it along.
        if db.dialect is Dialect.SQLITE:
            await transactions.transact(
                db, lambda: self._table.keys.touch(db, self._key), transactions.ATTEMPTS
            )
        await self.after_commit(db)

    @property
    def _prunes(self) -> bool:
        return self.admitted and self._settings.auto_prune and has_pruning_turn(self._key)
