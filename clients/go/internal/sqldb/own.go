package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// How long a job may take beyond the lock time-out, so that a server that vanishes frees its connection.
const jobTimeout = time.Minute

// Own is a guard's own connections. They never wait long for a lock.
type Own struct {
	Pool        Pool
	Dialect     Dialect
	LockTimeout time.Duration
}

// Job runs statements under the given context.
type Job func(context.Context, DB) error

// Read runs job outside any transaction.
func (o Own) Read(ctx context.Context, job Job) error {
	return o.use(ctx, func(ctx context.Context) error {
		conn, err := o.Acquire(ctx)
		if err != nil {
			return err
		}
		err = job(ctx, DB{conn, o.Dialect})
		conn.Release(o.mayBeLost(err))
		return err
	})
}

// ReadCommitted is like Read, but sees no uncommitted row, as MySQL's default level may.
func (o Own) ReadCommitted(ctx context.Context, job Job) error {
	if o.Dialect == MySQL {
		return o.Write(ctx, job)
	}
	return o.Read(ctx, job)
}

// Write runs job in a READ COMMITTED transaction, on the primary. The job must be safe to repeat.
func (o Own) Write(ctx context.Context, job Job) error {
	return o.use(ctx, func(ctx context.Context) error {
		pool := &suspectPool{Own: o}
		return Write(ctx, pool, o.Dialect, func(db DB) error {
			err := o.enter(ctx, db)
			if err == nil {
				err = job(ctx, db)
			}
			pool.suspect = o.mayBeLost(err)
			return err
		})
	})
}

// ErrUndo makes Write roll back, where nothing has gone wrong.
var ErrUndo = errors.New("undo")

// A connection that fails may be lost, or lead to a server that is no longer the primary.
func (o Own) mayBeLost(err error) bool {
	return err != nil && !errors.Is(err, ErrUndo) && o.Dialect.Classify(err) == Other
}

// use gives a job a second try, since an idle connection may have been lost unnoticed.
func (o Own) use(ctx context.Context, try func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, o.LockTimeout+jobTimeout)
	defer stop()
	if err := try(ctx); !o.mayBeLost(err) || ctx.Err() != nil {
		return err
	}
	return try(ctx)
}

// Acquire implements Pool. It sets the lock time-out where that belongs to the connection.
func (o Own) Acquire(ctx context.Context) (Conn, error) {
	conn, err := o.Pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	switch o.Dialect {
	case MySQL:
		seconds := (o.LockTimeout + time.Second - 1) / time.Second
		_, err = conn.Exec(ctx, fmt.Sprintf("SET autocommit = 1, innodb_lock_wait_timeout = %d, lock_wait_timeout = %[1]d", seconds))
	case SQLite:
		_, err = conn.Query(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d", o.LockTimeout.Milliseconds()))
	case Postgres:
	}
	if err != nil {
		conn.Release(true)
		return nil, err
	}
	return conn, nil
}

func (o Own) enter(ctx context.Context, db DB) error {
	if o.Dialect == Postgres {
		return db.Run(ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d", o.LockTimeout.Milliseconds()))
	}
	return RefuseReplica(ctx, db)
}

// RefuseReplica is for MySQL, which lets privileged users write to a replica. The others do not.
func RefuseReplica(ctx context.Context, db DB) error {
	if db.Dialect != MySQL {
		return nil
	}
	// It is 0 or 1, and since MariaDB 12 a word.
	readOnly, err := db.QueryRow(ctx, "SELECT @@read_only")
	if err == nil && readOnly[0] != "0" && readOnly[0] != "OFF" {
		return errors.New("escrow: the server is read-only; connect the guard to the primary")
	}
	return err
}

// suspectPool lends one connection, and discards it afterwards if it has come under suspicion.
type suspectPool struct {
	Own
	Conn
	suspect bool
}

func (p *suspectPool) Acquire(ctx context.Context) (_ Conn, err error) {
	p.Conn, err = p.Own.Acquire(ctx)
	return p, err
}

func (p *suspectPool) Release(discard bool) { p.Conn.Release(discard || p.suspect) }
