package guard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
	"escrow.example/escrow/internal/sqldb"
)

const (
	stepTimeout  = 10 * time.Second
	backlogPause = 100 * time.Millisecond
)

// Prune deletes all ids that are older than the horizon, and that the broker no longer waits on.
func (g *Guard) Prune(ctx context.Context) (int, error) {
	p := g.pruner(sqldb.DefaultAttempts)
	if err := p.Write(ctx, func(ctx context.Context, db sqldb.DB) error { return g.notePruned(ctx, db, p.Keys.CutoffMs) }); err != nil {
		return 0, err
	}
	return p.All(ctx)
}

// The first commit has a turn, so that short-lived processes prune too.
func (g *Guard) pruneInTurn(ctx context.Context) {
	if !g.options.AutoPrune || g.Outbox.Away() || g.commits.Add(1)%keytable.KeysPerStep != 1 {
		return
	}
	if g.Dialect() == sqldb.SQLite {
		// In the background it would take the one lock, and could fail the application's statements.
		g.pruneStep(ctx)
		return
	}
	select {
	case g.pruneTurns <- struct{}{}:
	default:
	}
}

func (g *Guard) pruneInBackground() {
	var again <-chan time.Time
	for {
		select {
		case <-g.closing.Done():
			return
		case <-g.pruneTurns:
		case <-again:
		}
		if again = nil; g.pruneStep(g.closing) >= keytable.PageRows/2 {
			again = time.After(backlogPause)
		}
	}
}

// After an error, the page's ids stay until the next round.
func (g *Guard) pruneStep(ctx context.Context) (deleted int) {
	ctx, stop := context.WithTimeout(ctx, stepTimeout)
	defer stop()
	deleted, _ = g.pruner(1).Step(ctx)
	return deleted
}

func (g *Guard) pruner(attempts int) keytable.Pruner {
	p := keytable.Pruner{Table: g.table, Keys: keytable.OldKeys{After: "$", Before: "~", CutoffMs: g.table.CutoffMs(time.Now())}}
	p.Write = func(ctx context.Context, job sqldb.Job) error {
		return sqldb.Retry(ctx, g.Dialect(), attempts, func() error { return g.own.Write(ctx, job) })
	}
	p.Forget = func(ctx context.Context, old []keytable.Entry) (int, error) {
		// An id with a space is an inbox's, in the same table.
		old = slices.DeleteFunc(old, func(e keytable.Entry) bool { return strings.Contains(e.Key, " ") })
		decided, err := g.findDecided(ctx, old)
		if err != nil || len(decided) == 0 {
			return 0, err
		}
		// The note follows the rows and not this host's clock, which may have jumped by years.
		var newestMs int64
		for _, e := range old {
			newestMs = max(newestMs, e.AtMs)
		}
		var deleted []string
		err = p.Write(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
			if err = g.notePruned(ctx, db, newestMs); err == nil {
				deleted, err = g.table.DeleteOld(ctx, db, decided, p.Keys.CutoffMs)
			}
			return err
		})
		if err != nil {
			return 0, err
		}
		return len(deleted), nil
	}
	return p
}

func (g *Guard) notePruned(ctx context.Context, db sqldb.DB, upToMs int64) error {
	doubtfulMs := g.table.DoubtfulMs(upToMs)
	_, err := db.Exec(ctx, "UPDATE "+g.table.Name+" SET at_ms = ? WHERE id = '#pruned' AND at_ms < ?", doubtfulMs, doubtfulMs)
	return err
}

// findDecided returns the ids that the broker no longer waits on.
func (g *Guard) findDecided(ctx context.Context, entries []keytable.Entry) (decided []string, err error) {
	// One id that the access key may not ask about has a whole request refused.
	byProducer := map[string][]string{}
	for _, e := range entries {
		producerID, _, _ := strings.Cut(e.Key, "-")
		byProducer[producerID] = append(byProducer[producerID], e.Key)
	}
	calls := map[string]*session.Call{}
	for producerID, ids := range byProducer {
		calls[producerID] = g.producer.Session.Start(session.Request{Kind: session.FindUndecided, Body: &pb.FindUndecidedRequest{Ids: ids}, Optional: true})
	}
	for producerID, call := range calls {
		var undecided pb.FindUndecidedResponse
		if err := call.Wait(ctx, &undecided); errors.Is(err, errs.ErrPermissionDenied) {
			continue
		} else if err != nil {
			return nil, err
		}
		decided = append(decided, slices.DeleteFunc(byProducer[producerID], func(id string) bool {
			return slices.Contains(undecided.GetIds(), id)
		})...)
	}
	return decided, nil
}
