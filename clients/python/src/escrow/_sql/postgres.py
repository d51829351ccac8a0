"""PostgreSQL, through psycopg 3's blocking and asynchronous connections."""

from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from escrow._base.runtime import ASYNCIO
from escrow._sql.database import (
    Database,
    Dialect,
    Fault,
    Isolation,
    Result,
    Value,
    notice_silence,
    result_of,
)
from escrow.errors import InvalidArgumentError, RolledBackError

_FAULTS = {
    "40001": Fault.ABORTED,
    "40P01": Fault.ABORTED,
    "23505": Fault.DUPLICATE,
    "25P02": Fault.REFUSED,
    "55P03": Fault.LOCK_TIMEOUT,
    "42P01": Fault.NO_TABLE,
    "42501": Fault.DENIED,
}


class Postgres(Database):
    dialect = Dialect.POSTGRES
    _connection: psycopg.Connection[Any] | psycopg.AsyncConnection[Any]

    def __init__(self, connection: psycopg.Connection[Any] | psycopg.AsyncConnection[Any]) -> None:
        if connection.pgconn.pipeline_status:
            raise InvalidArgumentError("the connection is in pipeline mode; leave that first")
        self._connection = connection
        self._set_lock_timeout = ""
        if isinstance(connection, psycopg.AsyncConnection):
            self.runtime = ASYNCIO

    async def execute(self, sql: str, *parameters: Value) -> Result:
        return (await self._execute(sql, *parameters))[0]

    async def _execute(self, sql: str, *parameters: Value) -> tuple[Result, str | None]:
        # With cursors of its own, since the application may have changed the factories. Nothing is
        # prepared, since a pooler may share the session with others.
        query, values = sql.replace("?", "%s").encode(), parameters or None
        if isinstance(self._connection, psycopg.AsyncConnection):
            async with psycopg.AsyncCursor(self._connection, row_factory=tuple_row) as waiting:
                await waiting.execute(query, values, prepare=False)
                rows = await waiting.fetchall() if waiting.description else []
                return result_of(rows, waiting.rowcount), waiting.statusmessage
        with psycopg.Cursor(self._connection, row_factory=tuple_row) as cursor:
            cursor.execute(query, values, prepare=False)
            rows = cursor.fetchall() if cursor.description else []
            return result_of(rows, cursor.rowcount), cursor.statusmessage

    async def begin(self, isolation: Isolation | None) -> None:
        if not self.autocommit:  # psycopg sends BEGIN before the first statement.
            if isolation:
                await self.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation.upper()}")
            return
        default = self._connection.isolation_level
        level = isolation.upper() if isolation else default and default.name.replace("_", " ")
        begin = f"BEGIN ISOLATION LEVEL {level}" if level else "BEGIN"
        await self.execute(begin + self._set_lock_timeout)

    async def commit(self) -> None:
        # psycopg's own commit() does not look at the tag.
        _, tag = await self._execute("COMMIT")
        if tag == "ROLLBACK":
            raise RolledBackError("COMMIT rolled back, since a statement had failed")

    async def rollback(self) -> None:
        await self.runtime.call(self._connection.rollback)

    @property
    def in_transaction(self) -> bool:
        status = self._connection.info.transaction_status
        return status not in (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)

    @property
    def autocommit(self) -> bool:
        return self._connection.autocommit

    @property
    def in_driver_savepoint(self) -> bool:
        return getattr(self._connection, "_num_transactions", 0) > 0

    def fault(self, error: BaseException) -> Fault | None:
        if not isinstance(error, psycopg.Error):
            return None
        state = error.sqlstate or ""
        if self._connection.closed or state.startswith(("08", "57P")):
            return Fault.DISCONNECTED
        return _FAULTS.get(state, Fault.REFUSED if state.startswith("23") else Fault.OTHER)

    async def adopt(self, lock_timeout_ms: int) -> None:
        assert isinstance(self._connection, psycopg.Connection)
        self._connection.commit()  # It keeps what `connect` has set.
        self._connection.autocommit = True
        self._set_lock_timeout = f"; SET LOCAL lock_timeout = {lock_timeout_ms}"
        notice_silence(self._connection.fileno())

    def close(self) -> None:
        if isinstance(self._connection, psycopg.AsyncConnection):
            self._connection.pgconn.finish()
        else:
            self._connection.close()
