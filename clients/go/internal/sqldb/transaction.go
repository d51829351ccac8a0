package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
)

// DefaultAttempts is how often a transaction may run.
const DefaultAttempts = 10

// A transaction has this long to end after its context has. To cut a COMMIT short at once would
// turn a known outcome into an unknown one.
const grace = 5 * time.Second

// ErrEndedByWork is for a transaction that the application's own statements have ended.
var ErrEndedByWork = errs.New(errs.ErrOutcomeUnknown, "the transaction ended during the work, so some of its SQL "+
	"may have been committed, while nothing was sent. The work must return its errors, and must not commit, "+
	"roll back or, in MySQL, change tables")

// ErrUnconfirmed is for a COMMIT that may or may not have taken effect.
var ErrUnconfirmed = errs.New(errs.ErrOutcomeUnknown, "COMMIT was not confirmed")

// Work is the application's transaction, while it is open.
type Work struct {
	DB
	// Native is the driver's own value for it.
	Native any
	// Whether the savepoint marks its beginning.
	marked bool
}

// Shows in MySQL and SQLite whether a transaction is still the same one. Drivers do not tell.
const savepoint = "SAVEPOINT escrow_began"

// Ended reports, once, whether the transaction has ended since it began. If it cannot know, as in
// PostgreSQL or after Adopt, it says no.
func (w Work) Ended(ctx context.Context) (bool, error) {
	if !w.marked {
		return false, nil
	}
	err := w.Run(ctx, "RELEASE "+savepoint)
	if w.Dialect.Classify(err) == NoSavepoint {
		return true, nil
	}
	return false, err
}

// Transact runs work in a transaction of the driver's, and commits unless it fails or panics.
func Transact(ctx context.Context, pool Pool, dialect Dialect, isolation sql.IsolationLevel, work func(Work) error) error {
	return withDurableConn(ctx, pool, dialect, func(lasting context.Context, conn *preparedConn) error {
		if err := conn.suspendAutocommit(ctx); err != nil {
			return err
		}
		tx, err := conn.Begin(lasting, isolation)
		if err != nil {
			return err
		}
		// A connection that cannot even roll back is lost, and its transaction with it.
		defer func() { _ = tx.Rollback(lasting) }()
		open := Work{DB: DB{tx, dialect}, Native: tx.Native(), marked: dialect != Postgres}
		if open.marked {
			if err := open.Run(ctx, savepoint); err != nil {
				return err
			}
		}
		if err := work(open); err != nil {
			return err
		}
		return conn.committed(lasting, tx.Commit(lasting))
	})
}

// Write runs the library's own statements in a READ COMMITTED transaction.
func Write(ctx context.Context, pool Pool, dialect Dialect, job func(DB) error) error {
	begin := map[Dialect][]string{
		Postgres: {"BEGIN ISOLATION LEVEL READ COMMITTED"},
		MySQL:    {"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "START TRANSACTION"},
		SQLite:   {"BEGIN IMMEDIATE"}, // A transaction that has read cannot wait for the write lock.
	}[dialect]
	return withDurableConn(ctx, pool, dialect, func(lasting context.Context, conn *preparedConn) error {
		if err := conn.db.Run(ctx, begin...); err != nil {
			conn.discard = dialect.Classify(err) != Aborted
			return err
		}
		if err := job(conn.db); err != nil {
			conn.discard = conn.db.Run(lasting, "ROLLBACK") != nil
			return err
		}
		return conn.committed(lasting, conn.db.Run(lasting, "COMMIT"))
	})
}

// Retry runs attempt again, after a pause, while it fails in a way that may pass.
func Retry(ctx context.Context, dialect Dialect, maxAttempts int, attempt func() error) error {
	for attempts := 1; ; attempts++ {
		err := attempt()
		mayPass := dialect.Classify(err) == Aborted || errors.Is(err, errs.ErrStaleID)
		if !mayPass || attempts >= maxAttempts || errors.Is(err, errs.ErrOutcomeUnknown) {
			return err
		}
		// Up to 2 ms at first and 256 ms at most, at random so that rivals fall out of step.
		select {
		case <-time.After(rand.N(time.Millisecond << min(attempts, 8))):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// WithGrace returns a context that ends a few seconds after ctx.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-lasting.Done():
		}
	})
	return lasting, func() { stop(); cancel() }
}

// preparedConn is a connection whose settings are put back before its pool gets it again.
type preparedConn struct {
	Conn
	db      DB
	restore []string
	discard bool
}

func withDurableConn(ctx context.Context, pool Pool, dialect Dialect, use func(lasting context.Context, conn *preparedConn) error) error {
	acquired, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := &preparedConn{Conn: acquired, db: DB{acquired, dialect}}
	lasting, stop := WithGrace(ctx)
	defer stop()
	defer func() { conn.Release(conn.discard || conn.db.Run(lasting, conn.restore...) != nil) }()
	if err := conn.raiseSQLiteSync(ctx); err != nil {
		return err
	}
	return use(lasting, conn)
}

// A deadlock ends MySQL's transaction. With autocommit on, each statement of a work that overlooks
// the error would then commit by itself.
func (c *preparedConn) suspendAutocommit(ctx context.Context) error {
	if c.db.Dialect != MySQL {
		return nil
	}
	c.restore = append(c.restore, "SET autocommit = @escrow_autocommit")
	return c.db.Run(ctx, "SET @escrow_autocommit = @@autocommit, autocommit = 0")
}

// Below EXTRA, a power cut can undo SQLite's last commit.
func (c *preparedConn) raiseSQLiteSync(ctx context.Context) error {
	if c.db.Dialect != SQLite {
		return nil
	}
	schemas, err := c.db.Query(ctx, "PRAGMA database_list")
	if err != nil {
		return err
	}
	for _, schema := range schemas {
		pragma := `PRAGMA "` + strings.ReplaceAll(schema[1], `"`, `""`) + `".synchronous`
		level, err := c.db.QueryRow(ctx, pragma)
		if err == nil && (level[0] == "1" || level[0] == "2") {
			c.restore = append(c.restore, pragma+" = "+level[0])
			err = c.db.Run(ctx, pragma+" = EXTRA")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// committed says what the result of a COMMIT means.
func (c *preparedConn) committed(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if class := c.db.Dialect.Classify(err); class != Aborted && class != Duplicate && class != Constraint {
		c.discard = true
		return unconfirmed{err}
	}
	if c.db.Dialect == SQLite {
		_ = c.db.Run(ctx, "ROLLBACK") // A refused COMMIT leaves it open, unless the driver has ended it.
	}
	return err
}

type unconfirmed struct{ cause error }

func (u unconfirmed) Error() string { return ErrUnconfirmed.Error() + ": " + u.cause.Error() }

func (u unconfirmed) Unwrap() []error { return []error{ErrUnconfirmed, u.cause} }
