// Package inbox records each handled message in a table, in the transaction of its handler's SQL.
package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/sqldb"
)

// Inbox is safe for concurrent use. Its fields have been validated.
type Inbox struct {
	Pool      sqldb.Pool
	Dialect   sqldb.Dialect
	Table     keytable.Table
	Group     string
	AutoPrune bool
	// What to do with a message that may have been handled and pruned. With neither, it is refused.
	RunIfPruned, SkipIfPruned bool
}

// Open checks the table, or makes it.
func (in *Inbox) Open(ctx context.Context, create bool) (err error) {
	if in.Dialect, err = sqldb.DetectDialect(ctx, in.Pool); err != nil {
		return err
	}
	conn, err := in.Pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release(false)
	return in.Table.Open(ctx, sqldb.DB{Executor: conn, Dialect: in.Dialect}, create)
}

// Admission is the inbox's part in a transaction, which may be tried several times.
type Admission struct {
	// Repeated is set if the last try did not run the work.
	Repeated bool

	inbox    *Inbox
	key      key
	released time.Time
	knownNew bool
}

// Admit begins with a message. Its time of release may be zero.
func (in *Inbox) Admit(topic, identity string, released time.Time) *Admission {
	a := &Admission{inbox: in, released: released}
	if fitsKey(topic) && fitsKey(identity) {
		a.key = key(in.Group + " " + topic + " " + identity)
	}
	return a
}

// Try runs work unless the message is a repeat. A repeat must commit too, since its ack must not
// overtake the first COMMIT on the way to the disk.
func (a *Admission) Try(ctx context.Context, db sqldb.DB, work func() error) error {
	if a.key == "" {
		return errs.New(errs.ErrInvalidArgument, "the delivery lacks a topic or an id; pass one that the broker made")
	}
	a.knownNew = false
	inserted, err := a.inbox.Table.Insert(ctx, db, string(a.key), a.released.UnixMilli())
	if a.Repeated = !inserted; err != nil || a.Repeated {
		return err
	}
	doubtful, err := a.mayHaveBeenPruned(ctx, db)
	switch {
	case err != nil:
		return err
	case !doubtful || a.inbox.RunIfPruned:
		a.knownNew = !doubtful
		return work()
	case a.inbox.SkipIfPruned:
		a.Repeated = true
		return nil
	}
	return errs.New(errs.ErrTooLate, "the message is older than keys that the inbox has pruned, so it may have been handled; "+
		"set IfPruned to run or to skip such messages")
}

// TryAndVerify is Try for a transaction without a guard, whose own key would stand or fall with this one.
func (a *Admission) TryAndVerify(ctx context.Context, tx sqldb.Work, work func() error) error {
	if err := a.Try(ctx, tx.DB, work); err != nil {
		return err
	}
	_, err := a.inbox.Table.Verify(ctx, tx, string(a.key), nil, keytable.Expression{})
	return err
}

func (a *Admission) mayHaveBeenPruned(ctx context.Context, db sqldb.DB) (bool, error) {
	table := a.inbox.Table
	// A young message costs no statement. The day allows for instances with a shorter horizon.
	if a.released.IsZero() || time.Since(a.released) < min(table.Horizon/2, 24*time.Hour) {
		return false, nil
	}
	notes, err := table.Select(ctx, db, "id = ?", a.key.prunedNote())
	if err != nil || len(notes) == 0 || a.released.UnixMilli() >= notes[0].AtMs {
		return false, err
	}
	// Unlike a SELECT, this cannot find a note that was pruned after the transaction's snapshot.
	failures, err := table.Delete(ctx, db, a.key.failedNote())
	return failures == 0, err
}

// Conclude follows the last try, whose error it takes. What fails here changes nothing about that.
func (a *Admission) Conclude(ctx context.Context, ending error) {
	in := a.inbox
	switch {
	case a.key == "" || a.released.IsZero() || errors.Is(ending, errs.ErrOutcomeUnknown):
	case ending != nil && a.knownNew:
		_ = in.write(1)(ctx, func(ctx context.Context, db sqldb.DB) error {
			_, err := in.Table.Insert(ctx, db, a.key.failedNote(), 0)
			return err
		})
	case ending == nil && !a.Repeated && in.AutoPrune && a.hasTurn():
		// From the message in hand, so that a group that lags puts none of its backlog in doubt.
		cutoffMs := min(in.Table.CutoffMs(a.released), in.Table.CutoffMs(time.Now()))
		_, _ = in.pruner(a.key.groupAndTopic(), cutoffMs, 1).Step(ctx)
	}
}

// By a hash, not a count, so that short-lived inboxes and processes take their turns too.
func (a *Admission) hasTurn() bool {
	return xxh3.HashString(string(a.key))%keytable.KeysPerStep == 0
}
