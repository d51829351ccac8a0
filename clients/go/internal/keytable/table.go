// Package keytable works on the table of ids and times that the guard and the inbox each have.
// Ids that begin with `#` are notes.
package keytable

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/sqldb"
)

// Keys compare as bytes in each.
var definitions = map[sqldb.Dialect]string{
	sqldb.Postgres: `(id TEXT COLLATE "C" PRIMARY KEY, at_ms BIGINT NOT NULL)`,
	sqldb.MySQL:    "(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB",
	sqldb.SQLite:   "(id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID",
}

// Table names a table, and says how to treat it.
type Table struct {
	Name string
	// Horizon is how long keys are kept.
	Horizon time.Duration
	// TrustStorage refuses no setting that would let a power cut undo a commit.
	TrustStorage bool
}

// New checks the options, and fills in the defaults.
func New(name, defaultName string, horizon time.Duration, trustStorage bool) (Table, error) {
	const day = 24 * time.Hour
	t := Table{Name: cmp.Or(name, defaultName), Horizon: horizon, TrustStorage: trustStorage}
	if len(t.Name) > limits.MaxName || !limits.IsWord(t.Name, "_.") {
		return t, errs.New(errs.ErrInvalidArgument, "the table's name must be 1 to 127 characters of A-Z a-z 0-9 _ and '.'")
	}
	err := limits.Option("Horizon", &t.Horizon, 30*day, time.Second, 36500*day)
	return t, err
}

// Entry is a row.
type Entry struct {
	Key  string
	AtMs int64
}

// Create makes the table unless it exists. With nil, it gets the columns of a key table.
func (t Table) Create(ctx context.Context, db sqldb.DB, columns map[sqldb.Dialect]string) error {
	if columns == nil {
		columns = definitions
	}
	if err := sqldb.RefuseReplica(ctx, db); err != nil {
		return err
	}
	create := "CREATE TABLE IF NOT EXISTS " + t.Name + " " + columns[db.Dialect]
	if db.Run(ctx, create) == nil {
		return nil
	}
	// PostgreSQL fails one of two that make the table at the same moment.
	return db.Run(ctx, create)
}

// Open checks that the table exists, or makes it, and that commits to it are durable.
func (t Table) Open(ctx context.Context, db sqldb.DB, create bool) error {
	_, err := t.Select(ctx, db, "id = '#'")
	if db.Dialect.Classify(err) == sqldb.NoTable {
		if !create {
			return fmt.Errorf("escrow: this database has no table %s; check the connection, or set CreateTables: %w", t.Name, err)
		}
		err = t.Create(ctx, db, nil)
	}
	if err != nil {
		return err
	}
	return t.CheckDurability(ctx, db)
}

// Insert adds a key, dated now or at notBeforeMs, and reports whether it was new. It waits for an open
// transaction that has the same key. If the key is taken it writes to the row, so that a durable
// COMMIT of this transaction makes the earlier one durable too.
func (t Table) Insert(ctx context.Context, db sqldb.DB, key string, notBeforeMs int64) (bool, error) {
	insert := "INSERT INTO " + t.Name + " (id, at_ms) VALUES (?, ?) "
	atMs := max(notBeforeMs, time.Now().UnixMilli())
	switch db.Dialect {
	case sqldb.Postgres:
		// This only locks a taken key's row, which is a write to the WAL.
		rows, err := db.Query(ctx, insert+"ON CONFLICT (id) DO UPDATE SET at_ms = 0 WHERE false RETURNING "+t.surelyLogged(), key, atMs)
		if err != nil || len(rows) == 0 {
			return false, err
		}
		if rows[0].Int(0) != 1 {
			return true, t.CheckDurability(ctx, db)
		}
		return true, nil
	case sqldb.MySQL:
		changed, err := db.Exec(ctx, insert+"ON DUPLICATE KEY UPDATE at_ms = at_ms + 1", key, atMs)
		return changed == 1, err // An update counts as 2.
	default:
		_, err := db.Exec(ctx, insert, key, atMs)
		if db.Dialect.Classify(err) != sqldb.Duplicate {
			return true, err
		}
		_, err = db.Exec(ctx, "UPDATE "+t.Name+" SET at_ms = at_ms + 1 WHERE id = ?", key)
		return false, err
	}
}

// Select reads rows by primary key.
func (t Table) Select(ctx context.Context, db sqldb.DB, where string, args ...any) ([]Entry, error) {
	from := t.Name
	if db.Dialect == sqldb.MySQL {
		from += " FORCE INDEX (PRIMARY)"
	}
	rows, err := db.Query(ctx, "SELECT id, at_ms FROM "+from+" WHERE "+where, args...)
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = Entry{row[0], row.Int(1)}
	}
	return entries, err
}

// TryLock locks and returns those of the keys' rows that nobody else has locked.
func (t Table) TryLock(ctx context.Context, db sqldb.DB, keys ...string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	where, args := sqldb.OneOf("id", keys)
	if db.Dialect != sqldb.SQLite { // Its transaction has the whole file locked.
		where += " FOR UPDATE SKIP LOCKED"
	}
	return t.Select(ctx, db, where, args...)
}

// Delete removes the rows with these ids, and counts them.
func (t Table) Delete(ctx context.Context, db sqldb.DB, keys ...string) (count int64, err error) {
	atOnce := max(len(keys), 1)
	if db.Dialect == sqldb.MySQL {
		// Given several keys, it may scan a small table, and wait for the keys of other transactions.
		atOnce = 1
	}
	for batch := range slices.Chunk(keys, atOnce) {
		where, args := sqldb.OneOf("id", batch)
		deleted, err := db.Exec(ctx, "DELETE FROM "+t.Name+" WHERE "+where, args...)
		if err != nil {
			return 0, err
		}
		count += deleted
	}
	return count, nil
}

// SplitName returns the table's schema, which may be empty, and its own name.
func (t Table) SplitName() (schema, name string) {
	dot := strings.LastIndexByte(t.Name, '.')
	return t.Name[:max(dot, 0)], t.Name[dot+1:]
}
