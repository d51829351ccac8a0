package guard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/outbox"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/sqldb"
)

// Work runs the application's SQL, and returns its messages. They reach the broker while it holds all
// its row locks, and so in the database's order.
type Work func(tx sqldb.Work, id string) (limits.Batch, error)

// Transaction is the guard's part in one database transaction.
type Transaction struct {
	ID    string
	Route outbox.Route
	// Placements are set once the broker has confirmed the release.
	Placements []*pb.Placement
	began      time.Time
}

func (g *Guard) begin(ctx context.Context) (*Transaction, error) {
	if g.closing.Err() != nil {
		return nil, errs.New(errs.ErrClosed, "the guard has been closed")
	}
	if !g.Outbox.Exists() {
		if err := g.producer.AwaitRegistration(ctx); err != nil {
			return nil, err
		}
	}
	return &Transaction{ID: g.producer.NextID(), began: time.Now()}, nil
}

// Run makes one attempt at a transaction on the application's pool.
func (g *Guard) Run(ctx context.Context, pool sqldb.Pool, isolation sql.IsolationLevel, work Work) (*Transaction, error) {
	t, err := g.begin(ctx)
	if err != nil {
		return nil, err
	}
	staged, workFailed := false, false
	defer func() {
		if !staged { // Also after a panic.
			g.producer.Abandon(t.ID)
		}
	}()
	err = sqldb.Transact(ctx, pool, g.Dialect(), isolation, func(tx sqldb.Work) error {
		err := g.stage(ctx, t, tx, func(tx sqldb.Work, id string) (limits.Batch, error) {
			batch, err := work(tx, id)
			workFailed = err != nil
			return batch, err
		})
		staged = err == nil
		return err
	})
	switch {
	case workFailed && g.wasCommitted(ctx, t.ID):
		return t, errors.Join(sqldb.ErrEndedByWork, err)
	case !staged:
		return t, err
	case errors.Is(err, sqldb.ErrUnconfirmed):
		err = g.askDatabase(ctx, t, "COMMIT was not confirmed, and ")
	}
	g.tellBroker(ctx, t, err)
	return t, err
}

// Join runs work in a transaction that the caller will end. Settle must follow.
func (g *Guard) Join(ctx context.Context, tx sqldb.Work, work Work) (*Transaction, error) {
	t, err := g.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if t.Route == outbox.Nowhere { // Also after a panic.
			g.producer.Abandon(t.ID)
		}
	}()
	return t, g.stage(ctx, t, tx, work)
}

// Settle finds out from the database how a joined transaction has ended, and tells the broker.
func (g *Guard) Settle(ctx context.Context, t *Transaction) error {
	err := g.askDatabase(ctx, t, "")
	g.tellBroker(ctx, t, err)
	return err
}

// The id is inserted before the prepare, so no check can come too early.
func (g *Guard) stage(ctx context.Context, t *Transaction, tx sqldb.Work, work Work) error {
	inserted, err := g.table.Insert(ctx, tx.DB, t.ID, 0)
	if err != nil {
		return err
	}
	if !inserted {
		return fmt.Errorf("%w: the id %s is in %s already", sqldb.ErrAborted, t.ID, g.table.Name)
	}
	batch, err := work(tx, t.ID)
	if err != nil {
		return err
	}
	route, err := g.Outbox.HandOver(ctx, tx.DB, t.ID, batch, func(extra keytable.Expression) (string, error) {
		found, err := g.table.Verify(ctx, tx, t.ID, []string{g.databaseNote()}, extra)
		if err == nil && len(found.Missing) > 0 {
			err = errs.New(errs.ErrInvalidArgument, "the connection leads to another database than the guard's own, "+
				"or the guard's table has been emptied; make a guard for this database")
		}
		return found.Extra, err
	})
	if err == nil {
		t.Route = route
	}
	return err
}

// wasCommitted reports whether a work that has failed had committed the transaction first.
func (g *Guard) wasCommitted(ctx context.Context, id string) bool {
	ctx, stop := sqldb.WithGrace(ctx)
	defer stop()
	var found []keytable.Entry
	_ = g.own.Read(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		found, err = g.table.Select(ctx, db, "id = ?", id)
		return err
	})
	return len(found) > 0
}

func (g *Guard) askDatabase(ctx context.Context, t *Transaction, occasion string) error {
	ctx, stop := sqldb.WithGrace(ctx)
	defer stop()
	switch outcome, err := g.probe(ctx, t.ID, t.began, false); {
	case err != nil:
		return errs.New(errs.ErrOutcomeUnknown, "%s%w. The check-back will settle transaction %s", occasion, err, t.ID)
	case outcome == pb.Outcome_OUTCOME_ROLLBACK:
		return errs.New(errs.ErrRolledBack, "%sthe database has rolled back", occasion)
	}
	return nil
}

// tellBroker passes on how the transaction has ended. If that is lost, the check-back makes it good.
func (g *Guard) tellBroker(ctx context.Context, t *Transaction, ending error) {
	unknown := errors.Is(ending, errs.ErrOutcomeUnknown)
	switch {
	case t.Route == outbox.Nowhere || ending != nil && !unknown:
		g.producer.Abandon(t.ID)
	case t.Route == outbox.ToOutbox:
		g.Outbox.Wake()
		return
	case !unknown:
		g.release(ctx, t)
	}
	if ending == nil {
		g.pruneInTurn(ctx)
	}
}

// release commits the halves, and waits a while for the broker to confirm that.
func (g *Guard) release(ctx context.Context, t *Transaction) {
	call := g.producer.Tell(t.ID, pb.Outcome_OUTCOME_COMMIT)
	select {
	case <-call.Done():
	case <-time.After(g.options.ReleaseWait):
		return
	case <-ctx.Done():
		return
	}
	var decided pb.DecideResponse
	err := call.Result(&decided)
	if errors.Is(err, errs.ErrConflict) {
		g.options.Logger.Error("escrow: the database has committed, but its messages had been rolled back", "id", t.ID, "error", err)
	}
	t.Placements = decided.GetPlacements()
}
