// Package sqldb runs statements and transactions on PostgreSQL, MySQL and SQLite, through any driver.
package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// Database is what an adapter such as escrowsql provides. T is the driver's type of transaction.
type Database[T any] interface {
	// Pool is the application's.
	Pool
	// OpenOwn opens a pool of at most size connections that the application cannot hold.
	OpenOwn(size int) (pool Pool, closePool func(), err error)
	// Adopt wraps a transaction that the caller has begun, and will end.
	Adopt(T) Executor
}

// Pool lends connections.
type Pool interface {
	Acquire(context.Context) (Conn, error)
}

// Executor runs statements as the driver takes them.
type Executor interface {
	Exec(ctx context.Context, query string, args ...any) (changed int64, err error)
	Query(ctx context.Context, query string, args ...any) ([]Row, error)
}

// Conn is one connection of a pool.
type Conn interface {
	Executor
	Begin(context.Context, sql.IsolationLevel) (Tx, error)
	// Release gives it back, or closes it if its state is in doubt.
	Release(discard bool)
}

// Tx is a transaction of the driver's. Once it has ended, its methods return sql.ErrTxDone.
type Tx interface {
	Executor
	// Native returns what the application works with.
	Native() any
	Commit(context.Context) error
	Rollback(context.Context) error
}

// Row has each value as text. NULL is empty.
type Row []string

// Int returns a column's number. NULL, as from a sum of no rows, is 0.
func (r Row) Int(column int) int64 {
	number, _ := strconv.ParseInt(r[column], 10, 64)
	return number
}

// Dialect is a database's kind of SQL.
type Dialect int

// MySQL stands for MariaDB too.
const (
	Postgres Dialect = iota
	MySQL
	SQLite
)

// DetectDialect asks the server, so that any driver will do, even a wrapped one.
func DetectDialect(ctx context.Context, pool Pool) (Dialect, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Release(false)
	rows, err := conn.Query(ctx, "SELECT version()")
	switch {
	case err != nil && strings.Contains(err.Error(), "no such function"):
		return SQLite, nil
	case err != nil:
		return 0, err
	case len(rows) == 1 && strings.HasPrefix(rows[0][0], "PostgreSQL"):
		return Postgres, nil
	case len(rows) == 1 && strings.IndexAny(rows[0][0], "0123456789") == 0:
		return MySQL, nil
	}
	return 0, fmt.Errorf("escrow: the database is %q; use PostgreSQL, MySQL, MariaDB or SQLite", rows)
}

// DB runs statements that have a `?` for each argument, and none elsewhere.
type DB struct {
	Executor Executor
	Dialect  Dialect
}

// Exec returns the number of changed rows.
func (db DB) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return db.Executor.Exec(ctx, db.bind(query), args...)
}

// Query returns all rows.
func (db DB) Query(ctx context.Context, query string, args ...any) ([]Row, error) {
	return db.Executor.Query(ctx, db.bind(query), args...)
}

// QueryRow is for a query that always gives a row.
func (db DB) QueryRow(ctx context.Context, query string, args ...any) (Row, error) {
	rows, err := db.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, sql.ErrNoRows
	}
	return rows[0], nil
}

// Run runs statements without arguments, up to the first that fails.
func (db DB) Run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := db.Executor.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (db DB) bind(query string) string {
	if db.Dialect != Postgres {
		return query
	}
	pieces := strings.Split(query, "?")
	for i := 1; i < len(pieces); i++ {
		pieces[i] = "$" + strconv.Itoa(i) + pieces[i]
	}
	return strings.Join(pieces, "")
}

// Repeat joins count copies of text.
func Repeat(text string, count int, separator string) string {
	return strings.TrimSuffix(strings.Repeat(text+separator, count), separator)
}

// OneOf returns the condition that a column has one of the values, and its arguments.
func OneOf(column string, values []string) (condition string, args []any) {
	return column + " IN (" + Repeat("?", len(values), ", ") + ")", Args(values)
}

// Args makes arguments of strings.
func Args(values []string) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}
