package keytable

import (
	"cmp"
	"context"
	"fmt"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/sqldb"
)

// These SQL expressions give a text that names a fault, or else nothing.
const (
	// Every other value waits for the local disk, and is kept.
	postgresRaise = `left(set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), 0)`

	postgresSettings = `CASE current_setting('fsync') WHEN 'off' THEN 'the server has fsync = off; turn it on' END`

	// With a binary log, recovery rolls back what that log lacks, unless MariaDB's mode 3 is set.
	mysqlSettings = `CASE WHEN @@innodb_flush_log_at_trx_commit NOT IN (1, 3)
		THEN 'the server does not sync its log; set innodb_flush_log_at_trx_commit = 1'
		WHEN @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3
		THEN 'the server does not sync its binary log; set sync_binlog = 1' END`

	// Raising OFF would not help: the connection's next write could ruin the file. A database in memory
	// has no file, and nobody expects it to last.
	sqliteSettings = `CASE WHEN (SELECT file FROM pragma_database_list WHERE name = '%[1]s' COLLATE NOCASE) = '' THEN NULL
		WHEN (SELECT synchronous FROM pragma_synchronous('%[1]s')) = 0
		THEN 'the connection has synchronous = OFF; set it to NORMAL or more'
		WHEN (SELECT journal_mode FROM pragma_journal_mode('%[1]s')) IN ('off', 'memory')
		THEN 'the journal is not on disk; set journal_mode to WAL or DELETE' END`

	postgresTable = `(SELECT 'the table %[1]s is unlogged or temporary; run ALTER TABLE %[1]s SET LOGGED'
		FROM pg_catalog.pg_class WHERE oid = '%[1]s'::regclass AND relpersistence <> 'p')`

	mysqlTable = `(SELECT 'the table %[1]s is not InnoDB; run ALTER TABLE %[1]s ENGINE = InnoDB' FROM information_schema.TABLES
		WHERE TABLE_SCHEMA = COALESCE(NULLIF('%[2]s', ''), DATABASE()) AND TABLE_NAME = '%[3]s' AND ENGINE <> 'InnoDB')`
)

// SettingsFault returns an expression that raises the transaction's settings where it can, and
// whose value is for Fault.
func (t Table) SettingsFault(dialect sqldb.Dialect) string {
	switch schema, _ := t.SplitName(); {
	case dialect == sqldb.Postgres && t.TrustStorage:
		return postgresRaise
	case dialect == sqldb.Postgres:
		return "concat(" + postgresRaise + ", " + postgresSettings + ")"
	case t.TrustStorage:
		return "NULL"
	case dialect == sqldb.MySQL:
		return mysqlSettings
	default:
		return fmt.Sprintf(sqliteSettings, cmp.Or(schema, "main"))
	}
}

func (t Table) tableFault(dialect sqldb.Dialect) string {
	switch schema, name := t.SplitName(); {
	case t.TrustStorage || dialect == sqldb.SQLite:
		return "NULL"
	case dialect == sqldb.Postgres:
		return fmt.Sprintf(postgresTable, t.Name)
	default:
		return fmt.Sprintf(mysqlTable, t.Name, schema, name)
	}
}

// surelyLogged returns a number for PostgreSQL that is 1 only if tableFault would find nothing. Only a
// table that is written to the WAL can be published. This needs no plan, unlike a subquery.
func (t Table) surelyLogged() string {
	if t.TrustStorage {
		return "1"
	}
	return "pg_relation_is_publishable('" + t.Name + "')::int"
}

// CheckDurability raises the transaction's settings, and fails if a power cut could still undo a
// commit to the table.
func (t Table) CheckDurability(ctx context.Context, db sqldb.DB) error {
	faults, err := db.QueryRow(ctx, "SELECT "+t.SettingsFault(db.Dialect)+", "+t.tableFault(db.Dialect))
	if err != nil {
		return err
	}
	return Fault(cmp.Or(faults...))
}

// Fault makes an error of a fault's text, unless that is empty.
func Fault(text string) error {
	if text == "" {
		return nil
	}
	return errs.New(errs.ErrNotDurable, "a power cut could undo this database's commits: %s", text)
}
