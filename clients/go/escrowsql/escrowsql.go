// Package escrowsql lets the guard and the inbox work on database/sql, with any driver for
// PostgreSQL, MySQL, MariaDB or SQLite. It imports no driver.
package escrowsql

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"escrow.example/escrow"
	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/sqldb"
)

// Database is for a db that was opened with dsn. A guard opens a few connections of its own with
// that, since it must answer check-backs even while the application holds all of db's. An inbox
// needs none, so for it dsn may be empty.
func Database(db *sql.DB, dsn string) escrow.Database[*sql.Tx] {
	return database{pool{db}, func() (driver.Connector, error) {
		if dsn == "" {
			return nil, errs.New(errs.ErrInvalidArgument, "a guard needs the data source name, for connections of its own")
		}
		if d, ok := db.Driver().(driver.DriverContext); ok {
			return d.OpenConnector(dsn)
		}
		return dsnConnector{db.Driver(), dsn}, nil
	}}
}

// DatabaseWithConnector is like Database, for a db that was opened with sql.OpenDB.
func DatabaseWithConnector(db *sql.DB, connector driver.Connector) escrow.Database[*sql.Tx] {
	// The wrapper hides any Close method, since the connector stays the caller's.
	return database{pool{db}, func() (driver.Connector, error) { return struct{ driver.Connector }{connector}, nil }}
}

type database struct {
	pool
	connector func() (driver.Connector, error)
}

func (d database) OpenOwn(size int) (sqldb.Pool, func(), error) {
	connector, err := d.connector()
	if err != nil {
		return nil, nil, err
	}
	own := sql.OpenDB(connector)
	own.SetMaxOpenConns(size)
	own.SetMaxIdleConns(size)
	return pool{own}, func() { _ = own.Close() }, nil
}

func (database) Adopt(tx *sql.Tx) sqldb.Executor { return executor{tx} }

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }

func (c dsnConnector) Driver() driver.Driver { return c.driver }

type pool struct{ db *sql.DB }

func (p pool) Acquire(ctx context.Context) (sqldb.Conn, error) {
	c, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return conn{executor{c}, c}, nil
}

type conn struct {
	executor
	conn *sql.Conn
}

func (c conn) Begin(ctx context.Context, isolation sql.IsolationLevel) (sqldb.Tx, error) {
	tx, err := c.conn.BeginTx(ctx, &sql.TxOptions{Isolation: isolation})
	if err != nil {
		return nil, err
	}
	return transaction{executor{tx}, tx}, nil
}

func (c conn) Release(discard bool) {
	if discard {
		_ = c.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = c.conn.Close()
}

type transaction struct {
	executor
	tx *sql.Tx
}

func (t transaction) Native() any { return t.tx }

// The context of Begin covers these two.

func (t transaction) Commit(context.Context) error { return t.tx.Commit() }

func (t transaction) Rollback(context.Context) error { return t.tx.Rollback() }

type executor struct {
	target interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (e executor) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := e.target.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	changed, _ := result.RowsAffected() // Some drivers have none for statements such as SET.
	return changed, nil
}

func (e executor) Query(ctx context.Context, query string, args ...any) (all []sqldb.Row, err error) {
	rows, err := e.target.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make(sqldb.Row, len(values))
		for i, value := range values {
			row[i] = value.String
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
