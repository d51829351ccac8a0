"""What could let a power cut undo a COMMIT, and what is done about it.

The checks are SQL expressions, so that they can ride on a statement that is sent anyway. Each gives
the cause for a refusal, or else NULL or ''.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from escrow._sql.database import Database, Dialect
from escrow.errors import SetupError

# Every other value waits for the local disk, and is kept.
_POSTGRES_RAISE = (
    "left(set_config('synchronous_commit', "
    "replace(current_setting('synchronous_commit'), 'off', 'on'), true), 0)"
)
_POSTGRES_SETTINGS = (
    "CASE current_setting('fsync') WHEN 'off' THEN 'the server has fsync = off; turn it on' END"
)
# With a binary log, recovery rolls back what that log lacks, unless MariaDB's mode 3 is set.
_MYSQL_SETTINGS = (
    "CASE WHEN @@innodb_flush_log_at_trx_commit NOT IN (1, 3) "
    "THEN 'the server does not sync its log; set innodb_flush_log_at_trx_commit = 1' "
    "WHEN @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3 "
    "THEN 'the server does not sync its binary log; set sync_binlog = 1' END"
)
# Raising OFF would not help: the connection's next write could ruin the file. A database in memory
# has no file, and nobody expects it to last.
_SQLITE_SETTINGS = (
    "CASE WHEN (SELECT file FROM pragma_database_list WHERE name = '{0}' COLLATE NOCASE) = '' "
    "THEN NULL WHEN (SELECT synchronous FROM pragma_synchronous('{0}')) = 0 "
    "THEN 'the connection has synchronous = OFF; set it to NORMAL or more' "
    "WHEN (SELECT journal_mode FROM pragma_journal_mode('{0}')) IN ('off', 'memory') "
    "THEN 'the journal is not on disk; set journal_mode to WAL or DELETE' END"
)
_POSTGRES_TABLE = (
    "(SELECT 'the table {0} is unlogged or temporary; run ALTER TABLE {0} SET LOGGED' "
    "FROM pg_catalog.pg_class WHERE oid = '{0}'::regclass AND relpersistence <> 'p')"
)
_MYSQL_TABLE = (
    "(SELECT 'the table {0} is not InnoDB; run ALTER TABLE {0} ENGINE = InnoDB' "
    "FROM information_schema.TABLES "
    "WHERE TABLE_SCHEMA = {1} AND TABLE_NAME = '{2}' AND ENGINE <> 'InnoDB')"
)


class Durability:
    """The expressions for one table. Without `check`, they raise settings and refuse nothing."""

    def __init__(self, table: str, *, check: bool) -> None:
        self._table = table
        self._schema, _, self._name = table.rpartition(".")
        self._check = check

    def settings_fault(self, dialect: Dialect) -> str:
        """Also raises PostgreSQL's setting, until the transaction ends."""
        if dialect is Dialect.POSTGRES:
            return f"concat({_POSTGRES_RAISE}, {_POSTGRES_SETTINGS if self._check else 'NULL'})"
        if not self._check:
            return "NULL"
        if dialect is Dialect.MYSQL:
            return _MYSQL_SETTINGS
        return _SQLITE_SETTINGS.format(self._schema or "main")

    def table_fault(self, dialect: Dialect) -> str:
        """Slow, since it queries the catalog."""
        if not self._check or dialect is Dialect.SQLITE:
            return "NULL"
        if dialect is Dialect.POSTGRES:
            return _POSTGRES_TABLE.format(self._table)
        schema = f"'{self._schema}'" if self._schema else "DATABASE()"
        return _MYSQL_TABLE.format(self._table, schema, self._name)

    def surely_logged(self) -> str:
        """For PostgreSQL: 1 only if `table_fault` would find nothing.

        Only a table that is written to the WAL can be published. This needs no plan.
        """
        return f"pg_relation_is_publishable('{self._table}')::int" if self._check else "1"


def refuse(fault: str | None) -> None:
    if fault:
        raise SetupError(f"a power cut could undo this database's commits: {fault}")


@asynccontextmanager
async def full_sync(db: Database) -> AsyncIterator[None]:
    """Holds SQLite's `synchronous` at EXTRA. It allows that only outside a transaction.

    Below that, COMMIT does not sync the WAL (NORMAL) or the removal of the journal (FULL).
    """
    restoring = []
    try:
        if db.dialect is Dialect.SQLITE:
            for _, schema, _ in (await db.execute("PRAGMA database_list")).rows:
                pragma = 'PRAGMA "{}".synchronous'.format(schema.replace('"', '""'))
                [(level,)] = (await db.execute(pragma)).rows
                if level in (1, 2):
                    restoring.append(f"{pragma} = {level}")
                    await db.execute(f"{pragma} = EXTRA")
        yield
    finally:
        for sql in restoring:
            with suppress(Exception):
                await db.execute(sql)
