package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/sqldb"
)

// A check ends with the guard, which closes before its producer and waits for its own connections.
func (g *Guard) answerCheck(_ context.Context, check *pb.Check) (pb.Outcome, error) {
	return g.probe(g.closing, check.GetId(), time.UnixMilli(check.GetPreparedAtMs()), true)
}

// probe finds out how the transaction has ended that had inserted id by the given time. It tries to
// insert the same id, which waits while that transaction is open.
//
// A probe that finds the id commits, which puts the id on disk. Any other rolls back. It need leave
// nothing behind, since an id is inserted once, and that was before anyone could ask about it.
func (g *Guard) probe(ctx context.Context, id string, insertedBy time.Time, brokerHasIt bool) (pb.Outcome, error) {
	var prunedMs int64
	err := g.own.Write(ctx, func(ctx context.Context, db sqldb.DB) error {
		absent, err := g.table.Insert(ctx, db, id, 0)
		if err != nil {
			return err
		}
		inOutbox := false
		if brokerHasIt {
			if inOutbox, err = g.Outbox.Discard(ctx, db, id); err != nil {
				return err
			}
		}
		// After the insert, since pruning commits its note together with its deletions.
		notes, err := db.Query(ctx, "SELECT at_ms, "+g.table.SettingsFault(db.Dialect)+" FROM "+g.table.Name+
			" WHERE id IN (?, '#pruned') ORDER BY id", g.databaseNote())
		switch {
		case err != nil:
			return err
		case len(notes) != 2:
			return fmt.Errorf("wrong database: the guard's connections no longer lead to %s", g.databaseID)
		case absent && !inOutbox:
			prunedMs = notes[1].Int(0)
			return sqldb.ErrUndo
		}
		return keytable.Fault(notes[1][1])
	})

	const unknown = pb.Outcome_OUTCOME_UNSPECIFIED
	switch class := g.Dialect().Classify(err); {
	case err == nil:
		return pb.Outcome_OUTCOME_COMMIT, nil
	case class == sqldb.LockTimeout || class == sqldb.Aborted:
		return unknown, fmt.Errorf("the database transaction may still be open: %w", err)
	case !errors.Is(err, sqldb.ErrUndo):
		return unknown, err
	case insertedBy.UnixMilli() < max(prunedMs, g.table.CutoffMs(time.Now())):
		return unknown, errors.New("it is older than the guard's horizon, so its id may have been pruned")
	}
	return pb.Outcome_OUTCOME_ROLLBACK, nil
}
