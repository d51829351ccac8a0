"""Sends within a transaction that a framework begins and ends, and that may have savepoints."""

from escrow._base import limits
from escrow._guarding.attachment import Attachment, Entry
from escrow._sql import transactions
from escrow._sql.database import Database
from escrow.messages import Batch, Message


class Joined:
    """Each send inserts an id of its own, so a rollback to a savepoint takes the message along."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._unsent: dict[Attachment, list[Entry]] = {}
        self._handed_over: list[tuple[Attachment, Entry]] = []

    async def send(self, guard: Attachment, message: Message) -> None:
        transactions.require_transaction(self.db)
        batch, earlier = Batch([message]), self._unsent.get(guard, [])
        limits.check_batch(len(earlier) + 1, sum(each.batch.size for each in earlier) + batch.size)
        entry = await guard.new_entry(self.db.runtime)
        entry.batch = batch
        try:
            await guard.enter(self.db, entry)
        except BaseException:
            guard.abandon(entry)
            raise
        self._unsent.setdefault(guard, []).append(entry)

    async def before_commit(self) -> None:
        """If this raises, it has rolled the transaction back."""
        try:
            for guard, entries in self._unsent.items():
                if first := await guard.hand_over(self.db, entries):
                    entries.remove(first)
                    self._handed_over.append((guard, first))
        except BaseException:
            await transactions.roll_back(self.db)
            raise
        finally:
            self._abandon_unsent()

    async def after_end(self) -> None:
        """Tells the broker what the database has done, whatever the framework believes."""
        self._abandon_unsent()
        handed_over, self._handed_over = self._handed_over, []
        for guard, entry in handed_over:
            await guard.settle(self.db.runtime, entry)

    def _abandon_unsent(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for guard, entries in unsent.items():
            for entry in entries:
                guard.abandon(entry)
