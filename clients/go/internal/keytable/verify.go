package keytable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"escrow.example/escrow/internal/sqldb"
)

var errRolledBack = fmt.Errorf("%w: it was rolled back during the work, as by a deadlock", sqldb.ErrAborted)

// Expression is a piece of SQL that gives text.
type Expression struct {
	SQL  string
	Args []any
}

// Verified is what Verify has found.
type Verified struct {
	// Missing lists the notes that the table lacks.
	Missing []string
	// Extra is the value of the extra expression.
	Extra string
}

// Verify is the last statement before COMMIT. It fails unless the transaction that inserted key is
// still open, and will commit durably. It also looks for notes, and evaluates extra if that is set.
func (t Table) Verify(ctx context.Context, work sqldb.Work, key string, notes []string, extra Expression) (Verified, error) {
	ended, err := work.Ended(ctx)
	if ended {
		return Verified{}, t.explainEnding(ctx, work.DB, key)
	}
	var found Verified
	if err == nil {
		found, err = t.lookUp(ctx, work.DB, append([]string{key}, notes...), extra)
	}
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return found, sqldb.ErrEndedByWork
	case err == nil && slices.Contains(found.Missing, key):
		return found, errRolledBack
	}
	return found, err
}

// Only in MySQL could later statements not commit by themselves, since autocommit is off.
func (t Table) explainEnding(ctx context.Context, db sqldb.DB, key string) error {
	if db.Dialect == sqldb.MySQL {
		if committed, err := t.Select(ctx, db, "id = ?", key); err == nil && len(committed) == 0 {
			return errRolledBack
		}
	}
	return sqldb.ErrEndedByWork
}

func (t Table) lookUp(ctx context.Context, db sqldb.DB, keys []string, extra Expression) (Verified, error) {
	status := "SELECT NULL, " + t.SettingsFault(db.Dialect) + ", " + cmp.Or(extra.SQL, "NULL")
	// With IN, MySQL may scan a small table.
	query := sqldb.Repeat("SELECT id, NULL, NULL, NULL FROM "+t.Name+" WHERE id = ?", len(keys), " UNION ALL ") +
		" UNION ALL " + status + ", NULL"
	if db.Dialect == sqldb.Postgres {
		// Under SERIALIZABLE a SELECT would lock index pages, and so fail unrelated transactions. A
		// transaction that has written nothing before this statement is not the one that inserted the key.
		query = "WITH missing AS (INSERT INTO " + t.Name + " (id, at_ms) VALUES " + sqldb.Repeat("(?, 0)", len(keys), ", ") +
			" ON CONFLICT (id) DO NOTHING RETURNING id) " + status + ", CASE WHEN txid_current_if_assigned() IS NULL THEN 'ended' END" +
			" UNION ALL SELECT id, NULL, NULL, NULL FROM missing"
	}
	rows, err := db.Query(ctx, query, append(sqldb.Args(keys), extra.Args...)...)
	if err != nil {
		return Verified{}, err
	}

	var found Verified
	var listed []string
	var fault, ended string
	for _, row := range rows {
		if row[0] != "" {
			listed = append(listed, row[0])
		} else {
			fault, found.Extra, ended = row[1], row[2], row[3]
		}
	}
	if db.Dialect == sqldb.Postgres {
		found.Missing = listed
		_, err = t.Delete(ctx, db, listed...)
	} else {
		found.Missing = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(listed, key) })
	}
	if ended != "" {
		return found, sqldb.ErrEndedByWork
	}
	return found, cmp.Or(err, Fault(fault))
}
