"""SQLite, through the standard library."""

import sqlite3
from contextlib import closing

from escrow._sql.database import Database, Dialect, Fault, Isolation, Result, Value, result_of

_PRIMARY_CODE = 0xFF
_FAULTS = {
    sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY: Fault.DUPLICATE,
    sqlite3.SQLITE_CONSTRAINT_UNIQUE: Fault.DUPLICATE,
    sqlite3.SQLITE_CONSTRAINT: Fault.REFUSED,
    sqlite3.SQLITE_BUSY: Fault.ABORTED,
    sqlite3.SQLITE_CANTOPEN: Fault.DISCONNECTED,
}


class Sqlite(Database):
    dialect = Dialect.SQLITE
    _connection: sqlite3.Connection

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def execute(self, sql: str, *parameters: Value) -> Result:
        with closing(sqlite3.Cursor(self._connection)) as cursor:
            cursor.execute(sql, parameters)
            return result_of(cursor.fetchall(), cursor.rowcount)

    async def begin(self, isolation: Isolation | None) -> None:
        # It takes the write lock at once: a transaction that has read cannot wait for it.
        await self.execute("BEGIN IMMEDIATE")

    async def commit(self) -> None:
        await self.execute("COMMIT")

    async def rollback(self) -> None:
        if self.in_transaction:
            await self.execute("ROLLBACK")

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    @property
    def autocommit(self) -> bool:
        # From Python 3.12, this attribute overrides `isolation_level` if it is a bool.
        chosen = getattr(self._connection, "autocommit", None)
        return chosen if isinstance(chosen, bool) else self._connection.isolation_level is None

    def fault(self, error: BaseException) -> Fault | None:
        if not isinstance(error, sqlite3.Error):
            return None
        if str(error).startswith("no such table"):
            return Fault.NO_TABLE
        code = getattr(error, "sqlite_errorcode", 0)
        return _FAULTS.get(code) or _FAULTS.get(code & _PRIMARY_CODE, Fault.OTHER)

    async def adopt(self, lock_timeout_ms: int) -> None:
        if self.in_transaction:
            await self.commit()
        self._connection.isolation_level = None
        await self.execute(f"PRAGMA busy_timeout = {lock_timeout_ms}")

    def close(self) -> None:
        self._connection.close()
