"""Recognizes a driver's connection. No driver is imported until the application has done so."""

import sys
from typing import Any

from escrow._base.runtime import ASYNCIO, Runtime
from escrow._sql.database import Database
from escrow.errors import InvalidArgumentError

Connection = object
"""One of psycopg 3, PyMySQL or sqlite3. They are optional, so the type cannot name them."""


def _is_of(connection: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(connection, getattr(sys.modules[module], name, ()))


def database_of(connection: Connection, runtime: Runtime | None = None) -> Database:
    db = _wrap(connection)
    if runtime and db.runtime is not runtime:
        raise InvalidArgumentError(
            "the connection blocks; give the Async classes a psycopg.AsyncConnection"
            if runtime is ASYNCIO
            else "the connection is asynchronous, and a blocking one is needed here"
        )
    return db


def _wrap(connection: Any) -> Database:
    if _is_of(connection, "psycopg", "BaseConnection"):
        from escrow._sql.postgres import Postgres

        return Postgres(connection)
    if _is_of(connection, "pymysql.connections", "Connection"):
        from escrow._sql.mysql import MySql

        return MySql(connection)
    if _is_of(connection, "sqlite3", "Connection"):
        from escrow._sql.sqlite import Sqlite

        return Sqlite(connection)
    kind = type(connection)
    raise InvalidArgumentError(
        f"{kind.__module__}.{kind.__qualname__} is no connection of psycopg 3, PyMySQL or sqlite3"
    )
