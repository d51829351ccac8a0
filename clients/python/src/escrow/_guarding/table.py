"""The guard's table, on the guard's own connections: the database's id, and probes."""

import uuid
from collections.abc import Sequence

from escrow._base import clock
from escrow._guarding.outbox_table import OutboxTable
from escrow._guarding.pool import Pool, refuse_replica
from escrow._guarding.settings import GuardSettings
from escrow._producing.checks import Verdict
from escrow._sql import durability
from escrow._sql.database import Database, Dialect, Fault
from escrow._sql.key_table import MissingTableError
from escrow._sql.transactions import ATTEMPTS, transact, transaction
from escrow.errors import SetupError

_DATABASE = "#database "


class _NotCommittedError(Exception):
    """Rolls a probe back."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class GuardTable:
    """Its methods block."""

    def __init__(self, settings: GuardSettings, pool: Pool) -> None:
        self.keys = settings.keys
        self.outbox = OutboxTable(self.keys, check_durability=settings.check_durability)
        self.pool = pool
        self._settings = settings
        self.dialect, self.database_row = pool.use(self._open)
        self.database_id = self.database_row.removeprefix(_DATABASE)

    def horizon_ms(self) -> int:
        return clock.now_ms() - self._settings.horizon_ms

    def probe(self, id: str, entered_by_ms: int, *, clears_outbox: bool = False) -> Verdict:
        """Finds out how a transaction ended.

        A probe that finds the id commits, which puts the id on disk. Any other rolls back. It need
        leave nothing behind, since an id is inserted once, before anyone can ask about it.
        """

        async def run(db: Database) -> Verdict:
            try:
                async with transaction(db):
                    await self._probe(db, id, entered_by_ms, clears_outbox=clears_outbox)
            except _NotCommittedError as found:
                return found.verdict
            except Exception as error:
                if db.fault(error) not in (Fault.LOCK_TIMEOUT, Fault.ABORTED):
                    raise
                return Verdict(None, f"the database transaction may still be open ({error})")
            return Verdict(True)

        try:
            return self.pool.use(run)
        except Exception as error:
            return Verdict(None, str(error))

    def take_out_of_outbox(self, ids: Sequence[str]) -> int:
        """Durably, once the broker has the halves. Counts the rows."""
        ids = sorted(ids)  # So that two drainers lock in the same order.

        async def take_out(db: Database) -> int:
            # Pruning may have taken the ids, and a check must find them.
            renew = (
                "ON DUPLICATE KEY UPDATE at_ms = ?"
                if db.dialect is Dialect.MYSQL
                else "ON CONFLICT (id) DO UPDATE SET at_ms = ?"
            )
            now_ms = clock.now_ms()
            rows = ", ".join([f"(?, {now_ms})"] * len(ids))
            sql = f"INSERT INTO {self.keys.name} (id, at_ms) VALUES {rows} {renew}"
            await self.keys.execute(db, sql, *ids, now_ms)
            deleted = await self.outbox.delete(db, ids)
            if (await self.keys.verify(db, [self.database_row]))[0]:
                raise self._wrong_database()
            return deleted

        return self.pool.write(take_out, ATTEMPTS)

    async def _probe(
        self, db: Database, id: str, entered_by_ms: int, *, clears_outbox: bool
    ) -> None:
        await refuse_replica(db)
        committed = not await self.keys.insert(db, id)
        if clears_outbox and await self.outbox.delete(db, [id]):
            committed = True
        # After the insert, since pruning commits its note together with its deletions.
        sql = (
            f"SELECT at_ms, {self.keys.durability.settings_fault(db.dialect)} "
            f"FROM {self.keys.name} WHERE id IN (?, '#pruned') ORDER BY id"
        )
        notes = (await self.keys.execute(db, sql, self.database_row)).rows
        if len(notes) != 2:
            raise self._wrong_database()
        pruned_ms, fault = notes[1]
        if committed:
            durability.refuse(fault)
        elif entered_by_ms >= max(pruned_ms, self.horizon_ms()):
            raise _NotCommittedError(Verdict(False))
        else:
            why = "it is older than the guard's horizon, so its id may have been pruned"
            raise _NotCommittedError(Verdict(None, why))

    def _wrong_database(self) -> SetupError:
        return SetupError(f"wrong database: `connect` no longer leads to {self.database_id}")

    async def _open(self, db: Database) -> tuple[Dialect, str]:
        try:
            # Reading takes no lock, so an instance can start while another's transaction is open.
            row = await self._read_database_row(db)
            await self.keys.check_durability(db)
        except MissingTableError:
            if not self._settings.create_table:
                raise
            await refuse_replica(db)
            await self.keys.create(db)
            row = None
        return db.dialect, row or await self._name_database(db)

    async def _read_database_row(self, db: Database) -> str | None:
        return next(
            iter(await self.keys.select(db, "id > '#database ' AND id < '#database!'")), None
        )

    async def _name_database(self, db: Database) -> str:
        async def name() -> None:
            await refuse_replica(db)
            # Of the instances that start together, the one that inserts "#pruned" names it.
            sql = f"INSERT INTO {self.keys.name} (id, at_ms) VALUES ('#pruned', 0), (?, 0)"
            await self.keys.execute(db, sql, f"{_DATABASE}{uuid.uuid4()}")
            # Nobody could answer for halves that carry an id which the database has lost.
            await self.keys.check_durability(db)

        try:
            await transact(db, name, ATTEMPTS)
        except Exception as error:
            if db.fault(error) is not Fault.DUPLICATE:
                raise
        if row := await self._read_database_row(db):
            return row
        raise SetupError(
            f"the row '#database ...' has been deleted from {self.keys.name}; "
            "put it back, or delete '#pruned' too for the database to get a new id"
        )
