"""The table behind the guard and the inbox: unique keys, each with the time of its insertion."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from escrow._base import clock, limits
from escrow._base.limits import Duration
from escrow._sql import durability, transactions
from escrow._sql.database import Database, Dialect, Fault, Result, Value, placeholders
from escrow.errors import InvalidArgumentError, SetupError

# Keys compare as bytes in each.
_DEFINITIONS = {
    Dialect.POSTGRES: '(id TEXT COLLATE "C" PRIMARY KEY, at_ms BIGINT NOT NULL)',
    Dialect.MYSQL: "(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB",
    Dialect.SQLITE: "(id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID",
}

HORIZON = 30 * limits.DAY


class MissingTableError(SetupError):
    pass


class Rider(NamedTuple):
    """An expression that is evaluated in the verifying statement, to save a round trip."""

    sql: str = "NULL"
    parameters: Sequence[Value] = ()


def horizon_ms(horizon: Duration) -> int:
    return limits.millis("horizon", horizon, 1, 36_500 * limits.DAY)


class Table:
    def __init__(self, name: str, *, check_durability: bool) -> None:
        self.name = name
        self.durability = durability.Durability(name, check=check_durability)

    async def execute(self, db: Database, sql: str, *parameters: Value) -> Result:
        try:
            return await db.execute(sql, *parameters)
        except Exception as error:
            if db.fault(error) is not Fault.NO_TABLE:
                raise
            raise MissingTableError(
                f"the database lacks {self.name} or its companion ({error}); "
                "check the connection, or have it made with create_table"
            ) from error

    async def check_durability(self, db: Database) -> None:
        faults = self.durability.settings_fault(db.dialect), self.durability.table_fault(db.dialect)
        for fault in (await self.execute(db, f"SELECT {', '.join(faults)}")).rows[0]:
            durability.refuse(fault)

    async def delete(self, db: Database, ids: Sequence[str]) -> int:
        # Given several, MySQL may scan a small table, and wait for other transactions' rows.
        batches = [[id] for id in ids] if db.dialect is Dialect.MYSQL or not ids else [list(ids)]
        deleted = 0
        for batch in batches:
            sql = f"DELETE FROM {self.name} WHERE id IN ({placeholders(len(batch))})"
            deleted += (await self.execute(db, sql, *batch)).changed
        return deleted

    async def _create(self, db: Database, definition: str) -> None:
        async def create() -> None:
            await db.execute(f"CREATE TABLE IF NOT EXISTS {self.name} {definition}")

        # PostgreSQL fails one of two that make the table at the same moment.
        try:
            await transactions.transact(db, create)
        except Exception:
            await transactions.transact(db, create)


class KeyTable(Table):
    def __init__(self, name: str, *, check_durability: bool) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.]{1,127}", name):
            raise InvalidArgumentError("a table's name is 1 to 127 of A-Z a-z 0-9 _ and .")
        super().__init__(name, check_durability=check_durability)

    async def create(self, db: Database) -> None:
        await self._create(db, _DEFINITIONS[db.dialect])
        await transactions.transact(db, lambda: self.check_durability(db))

    async def insert(self, db: Database, key: str, at_least_ms: int = 0) -> bool:
        """False if the key is taken. If an open transaction has inserted it, waits for its end.

        A key can be seen before its COMMIT is on disk. So the row of a taken key is written to, and
        a durable COMMIT of this transaction makes the earlier one durable too.
        """
        insert = f"INSERT INTO {self.name} (id, at_ms) VALUES (?, ?)"
        values = key, max(at_least_ms, clock.now_ms())
        if db.dialect is Dialect.POSTGRES:
            # This only locks a taken key's row, which is a write to the WAL.
            insert += " ON CONFLICT (id) DO UPDATE SET at_ms = 0 WHERE false RETURNING "
            found = await self.execute(db, insert + self.durability.surely_logged(), *values)
            if any(logged != 1 for (logged,) in found.rows):
                await self.check_durability(db)
            return bool(found.rows)
        if db.dialect is Dialect.MYSQL:
            # An update counts as 2, and this one always changes its row. One that changed nothing
            # would count as 1 under CLIENT_FOUND_ROWS, which Django and SQLAlchemy turn on.
            insert += " ON DUPLICATE KEY UPDATE at_ms = at_ms + 1"
            return (await self.execute(db, insert, *values)).changed == 1
        try:
            await self.execute(db, insert, *values)
        except Exception as error:
            if db.fault(error) is not Fault.DUPLICATE:
                raise
            await self.touch(db, key)
            return False
        return True

    async def touch(self, db: Database, key: str) -> None:
        await self.execute(db, f"UPDATE {self.name} SET at_ms = at_ms + 1 WHERE id = ?", key)

    async def verify(
        self, db: Database, keys: Sequence[str], rider: Rider | None = None
    ) -> tuple[set[str], str | None]:
        """The keys that the open transaction lacks, and the rider's value.

        It also makes the transaction's COMMIT durable, or raises.
        """
        rider = rider or Rider()
        if db.dialect is Dialect.POSTGRES:
            # Under SERIALIZABLE a SELECT would lock index pages, and fail unrelated transactions.
            look_up = (
                f"WITH missing AS (INSERT INTO {self.name} (id, at_ms) "
                f"VALUES {', '.join(['(?, 0)'] * len(keys))} ON CONFLICT (id) DO NOTHING "
                "RETURNING id) SELECT id, NULL, NULL FROM missing"
            )
        elif db.dialect is Dialect.MYSQL:  # With IN, it may scan a small table.
            one = f"SELECT id, NULL, NULL FROM {self.name} WHERE id = ?"
            look_up = " UNION ALL ".join([one] * len(keys))
        else:  # It joins no more than 500 SELECTs.
            look_up = (
                f"SELECT id, NULL, NULL FROM {self.name} WHERE id IN ({placeholders(len(keys))})"
            )
        settings = self.durability.settings_fault(db.dialect)
        sql = f"{look_up} UNION ALL SELECT NULL, {settings}, {rider.sql}"
        rows = (await self.execute(db, sql, *keys, *rider.parameters)).rows
        listed = {key for key, _, _ in rows if key is not None}
        [(fault, value)] = [rest for key, *rest in rows if key is None]
        if db.dialect is Dialect.POSTGRES:
            await self.delete(db, sorted(listed))
        durability.refuse(fault)
        return listed if db.dialect is Dialect.POSTGRES else set(keys) - listed, value

    async def require_open(self, db: Database, key: str) -> None:
        """Raises if the work has ended the transaction in which `key` was inserted."""
        if db.in_transaction:
            return
        await db.execute("SELECT 1")  # A lost connection has its own error.
        # Only in MySQL could later statements not commit by themselves.
        if db.dialect is Dialect.MYSQL and not await self.select(db, "id = ?", key):
            raise transactions.rolled_back_during_work()
        raise transactions.ended_by_work()

    async def select(self, db: Database, where: str, *parameters: Value) -> dict[str, int]:
        """The time of each key."""
        hint = " FORCE INDEX (PRIMARY)" if db.dialect is Dialect.MYSQL else ""
        sql = f"SELECT id, at_ms FROM {self.name}{hint} WHERE {where}"
        return {key: int(at_ms) for key, at_ms in (await self.execute(db, sql, *parameters)).rows}

    async def try_lock(self, db: Database, keys: Sequence[str]) -> dict[str, int]:
        """Locks those of the keys that exist and that nobody else has locked."""
        if not keys:
            return {}
        # SQLite's transaction has the whole file locked.
        lock = "" if db.dialect is Dialect.SQLITE else " FOR UPDATE SKIP LOCKED"
        return await self.select(db, f"id IN ({placeholders(len(keys))}){lock}", *keys)
