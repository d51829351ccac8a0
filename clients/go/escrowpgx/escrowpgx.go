// Package escrowpgx lets the guard and the inbox work on a pgx pool.
package escrowpgx

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"escrow.example/escrow"
	"escrow.example/escrow/internal/sqldb"
)

// Database is for a pool that leads to the primary. A guard opens a few connections of its own with
// the pool's configuration, since it must answer check-backs even while the application holds all of
// the pool's.
func Database(p *pgxpool.Pool) escrow.Database[pgx.Tx] { return pool{p} }

type pool struct{ pool *pgxpool.Pool }

func (p pool) OpenOwn(size int) (sqldb.Pool, func(), error) {
	config := p.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = int32(size), 0, 0
	own, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, nil, err
	}
	return pool{own}, own.Close, nil
}

func (pool) Adopt(tx pgx.Tx) sqldb.Executor { return executor{tx} }

func (p pool) Acquire(ctx context.Context) (sqldb.Conn, error) {
	c, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn{executor{c}, c}, nil
}

type conn struct {
	executor
	conn *pgxpool.Conn
}

func (c conn) Begin(ctx context.Context, isolation sql.IsolationLevel) (sqldb.Tx, error) {
	var options pgx.TxOptions
	if isolation != sql.LevelDefault {
		options.IsoLevel = pgx.TxIsoLevel(strings.ToLower(isolation.String()))
	}
	tx, err := c.conn.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return transaction{executor{tx}, tx}, nil
}

func (c conn) Release(discard bool) {
	if discard {
		ended, end := context.WithCancel(context.Background())
		end() // So that it does not wait for a server that has vanished.
		_ = c.conn.Conn().Close(ended)
	}
	c.conn.Release()
}

type transaction struct {
	executor
	tx pgx.Tx
}

func (t transaction) Native() any { return t.tx }

func (t transaction) Commit(ctx context.Context) error { return translate(t.tx.Commit(ctx)) }

func (t transaction) Rollback(ctx context.Context) error { return translate(t.tx.Rollback(ctx)) }

func translate(err error) error {
	if errors.Is(err, pgx.ErrTxClosed) {
		return sql.ErrTxDone
	}
	return err
}

type executor struct {
	target interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

// This mode takes one round trip, gives results as text, and leaves no prepared statement behind, so
// it suits PgBouncer too.
func unprepared(args []any) []any { return append([]any{pgx.QueryExecModeExec}, args...) }

func (e executor) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := e.target.Exec(ctx, query, unprepared(args)...)
	return tag.RowsAffected(), translate(err)
}

func (e executor) Query(ctx context.Context, query string, args ...any) ([]sqldb.Row, error) {
	rows, err := e.target.Query(ctx, query, unprepared(args)...)
	if err != nil {
		return nil, translate(err)
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (texts sqldb.Row, _ error) {
		for _, value := range row.RawValues() {
			texts = append(texts, string(value))
		}
		return texts, nil
	})
}
