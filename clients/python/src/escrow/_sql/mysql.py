"""MySQL and MariaDB, through PyMySQL."""

import math
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import SERVER_STATUS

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

_FAULTS = {
    1020: Fault.ABORTED,  # The row has changed since the snapshot.
    1213: Fault.ABORTED,
    1062: Fault.DUPLICATE,
    1205: Fault.LOCK_TIMEOUT,
    1146: Fault.NO_TABLE,
    1044: Fault.DENIED,
    1142: Fault.DENIED,
    1143: Fault.DENIED,
    1053: Fault.DISCONNECTED,  # The server is shutting down.
    1927: Fault.DISCONNECTED,  # The connection was killed.
}


class MySql(Database):
    dialect = Dialect.MYSQL
    _connection: "pymysql.Connection[Any]"

    def __init__(self, connection: "pymysql.Connection[Any]") -> None:
        self._connection = connection
        self._suspended_autocommit = False

    async def execute(self, sql: str, *parameters: Value) -> Result:
        with self._connection.cursor(pymysql.cursors.Cursor) as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters or None)
            return result_of(cursor.fetchall(), cursor.rowcount)

    async def begin(self, isolation: Isolation | None) -> None:
        # A deadlock ends the transaction. With autocommit on, each statement of a caller that
        # overlooks the error would then commit by itself.
        if self.autocommit:
            self._suspended_autocommit = True
            await self.execute("SET autocommit = 0")
        if isolation:
            await self.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation.upper()}")
        await self.execute("START TRANSACTION")

    async def commit(self) -> None:
        await self._end("COMMIT")

    async def rollback(self) -> None:
        await self._end("ROLLBACK")

    async def _end(self, verb: str) -> None:
        await self.execute(f"{verb} AND NO CHAIN NO RELEASE")
        if self._suspended_autocommit:
            self._suspended_autocommit = False
            # Only a lost connection fails this, which changes nothing about the transaction.
            with suppress(pymysql.Error):
                await self.execute("SET autocommit = 1")

    @property
    def in_transaction(self) -> bool:
        status: int = getattr(self._connection, "server_status")  # noqa: B009  # No stub has it.
        return self._connection.open and bool(status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    async def is_idle(self) -> bool:
        if self.in_transaction:  # An error reply carries no flags, so they may be out of date.
            await self.execute("DO 0")
        return not self.in_transaction

    @property
    def autocommit(self) -> bool:
        return self._connection.get_autocommit()

    def fault(self, error: BaseException) -> Fault | None:
        if not isinstance(error, pymysql.Error):
            return None
        if not self._connection.open:
            return Fault.DISCONNECTED
        other = Fault.REFUSED if isinstance(error, pymysql.IntegrityError) else Fault.OTHER
        return _FAULTS.get(error.args[0] if error.args else 0, other)

    async def adopt(self, lock_timeout_ms: int) -> None:
        seconds = math.ceil(lock_timeout_ms / 1000)
        await self.execute(
            f"SET autocommit = 1, innodb_lock_wait_timeout = {seconds}, "
            f"lock_wait_timeout = {seconds}"
        )
        # Under a default of READ UNCOMMITTED, the drainer would send rows that are rolled back.
        await self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        if sock := getattr(self._connection, "_sock", None):
            notice_silence(sock.fileno())

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()
