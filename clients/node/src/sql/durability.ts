// SQL expressions that give a reason why a power cut could undo a COMMIT, or else nothing.
import type { Dialect } from './database';
import { databaseError } from './faults';

// Every other value waits for the local disk, and is kept.
const POSTGRES_RAISE =
  "left(set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), 0)";
const POSTGRES_SETTINGS = "CASE current_setting('fsync') WHEN 'off' THEN 'the server has fsync = off; turn it on' END";

// With a binary log, recovery rolls back what that log lacks, unless MariaDB's mode 3 is set.
const MYSQL_SETTINGS = `CASE WHEN @@innodb_flush_log_at_trx_commit NOT IN (1, 3)
  THEN 'the server does not sync its log; set innodb_flush_log_at_trx_commit = 1'
  WHEN @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3
  THEN 'the server does not sync its binary log; set sync_binlog = 1' END`;

/** In PostgreSQL it also raises `synchronous_commit` for the transaction, checked or not. */
export function settingsFault(dialect: Dialect, check: boolean): string {
  if (dialect === 'postgres') return `concat(${POSTGRES_RAISE}, ${check ? POSTGRES_SETTINGS : 'NULL'})`;
  return check ? MYSQL_SETTINGS : 'NULL';
}

export function tableFault(dialect: Dialect, check: boolean, table: string): string {
  if (!check) return 'NULL';
  if (dialect === 'postgres') {
    return `(SELECT 'the table ${table} is unlogged or temporary; run ALTER TABLE ${table} SET LOGGED'
      FROM pg_catalog.pg_class WHERE oid = '${table}'::regclass AND relpersistence <> 'p')`;
  }
  const dot = table.indexOf('.');
  return `(SELECT 'the table ${table} is not InnoDB; run ALTER TABLE ${table} ENGINE = InnoDB'
    FROM information_schema.TABLES WHERE TABLE_SCHEMA = ${dot < 0 ? 'DATABASE()' : `'${table.slice(0, dot)}'`}
    AND TABLE_NAME = '${table.slice(dot + 1)}' AND ENGINE <> 'InnoDB')`;
}

/**
 * For PostgreSQL: 1 only if `tableFault` would find nothing. Only a table that is written to the WAL can be published.
 * This needs no plan, unlike a subquery.
 */
export function surelyLogged(check: boolean, table: string): string {
  return check ? `pg_relation_is_publishable('${table}')::int` : '1';
}

export function throwIfNotDurable(fault: string | null | undefined): void {
  if (fault) throw databaseError(`a power cut could undo this database's commits: ${fault}`);
}
