package tests

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowpgx"
	"escrow.example/escrow/escrowsql"
	"escrow.example/escrow/internal/dburl"
)

var errWork = errors.New("the work failed")

// newDatabase returns the URL of an empty database on the server that the variable names.
func newDatabase(t *testing.T, variable string) string {
	if os.Getenv(variable) == "" {
		t.Fatalf("%s is not set; run the tests under with-databases", variable)
	}
	address := must(url.Parse(os.Getenv(variable)))
	name := "go_" + strings.ToLower(rand.Text())
	must(open(t, address.String()).Exec("CREATE DATABASE " + name))
	address.Path = "/" + name
	return address.String()
}

func open(t *testing.T, url string) *sql.DB {
	db := must(must(dburl.Parse(url)).Open())
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func number(db *sql.DB, query string) (n int) {
	must(0, db.QueryRow(query).Scan(&n))
	return n
}

// driver is an application's pool of one connection, so that any need for a second shows.
type driver[Tx any] struct {
	database escrow.Database[Tx]
	begin    func() Tx
	exec     func(Tx, string) error
	commit   func(Tx) error
	rollback func(Tx) error
}

func sqlDriver(t *testing.T, url string) driver[*sql.Tx] {
	db := open(t, url)
	db.SetMaxOpenConns(1)
	return driver[*sql.Tx]{
		database: escrowsql.Database(db, must(dburl.Parse(url)).DSN),
		begin:    func() *sql.Tx { return must(db.Begin()) },
		exec: func(tx *sql.Tx, statement string) error {
			_, err := tx.Exec(statement)
			return err
		},
		commit:   (*sql.Tx).Commit,
		rollback: (*sql.Tx).Rollback,
	}
}

func pgxDriver(t *testing.T, url string) driver[pgx.Tx] {
	ctx := context.Background()
	pool := must(pgxpool.New(ctx, url+"&pool_max_conns=1"))
	t.Cleanup(pool.Close)
	return driver[pgx.Tx]{
		database: escrowpgx.Database(pool),
		begin:    func() pgx.Tx { return must(pool.Begin(ctx)) },
		exec: func(tx pgx.Tx, statement string) error {
			_, err := tx.Exec(ctx, statement)
			return err
		},
		commit:   func(tx pgx.Tx) error { return tx.Commit(ctx) },
		rollback: func(tx pgx.Tx) error { return tx.Rollback(ctx) },
	}
}

func TestOnEachDriver(t *testing.T) {
	t.Run("pgx", func(t *testing.T) { runCases(t, newDatabase(t, "TEST_POSTGRES_URL"), pgxDriver) })
	t.Run("postgres", func(t *testing.T) { runCases(t, newDatabase(t, "TEST_POSTGRES_URL"), sqlDriver) })
	t.Run("mysql", func(t *testing.T) { runCases(t, newDatabase(t, "TEST_MYSQL_URL"), sqlDriver) })
	t.Run("sqlite", func(t *testing.T) { runCases(t, "sqlite:"+filepath.Join(t.TempDir(), "a shop?.db"), sqlDriver) })
}
