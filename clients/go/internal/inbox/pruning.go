package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/sqldb"
)

// Prune deletes the group's keys that are older than the horizon, on all topics.
func (in *Inbox) Prune(ctx context.Context) (int, error) {
	return in.pruner(in.Group, in.Table.CutoffMs(time.Now()), sqldb.DefaultAttempts).All(ctx)
}

func (in *Inbox) write(attempts int) func(context.Context, sqldb.Job) error {
	return func(ctx context.Context, job sqldb.Job) error {
		return sqldb.Retry(ctx, in.Dialect, attempts, func() error {
			return sqldb.Write(ctx, in.Pool, in.Dialect, func(db sqldb.DB) error { return job(ctx, db) })
		})
	}
}

func (in *Inbox) pruner(prefix string, cutoffMs int64, attempts int) keytable.Pruner {
	p := keytable.Pruner{
		Table: in.Table,
		Keys:  keytable.OldKeys{After: prefix + " ", Before: prefix + "!", CutoffMs: cutoffMs},
		Write: in.write(attempts),
	}
	p.Forget = func(ctx context.Context, old []keytable.Entry) (int, error) { return in.forget(ctx, p, old) }
	return p
}

func (in *Inbox) forget(ctx context.Context, p keytable.Pruner, old []keytable.Entry) (int, error) {
	var expired []string
	notes := map[string]int64{}
	for _, entry := range old {
		k := key(entry.Key)
		if !k.isTry() {
			expired = append(expired, entry.Key)
		}
		if !k.isTCC() {
			notes[k.prunedNote()] = max(notes[k.prunedNote()], in.Table.DoubtfulMs(entry.AtMs))
		}
	}
	// In a transaction of their own, so that a handler that misses a key has the note in its snapshot.
	err := p.Write(ctx, func(ctx context.Context, db sqldb.DB) error {
		for _, note := range slices.Sorted(maps.Keys(notes)) {
			if err := in.raiseNote(ctx, db, note, notes[note]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	var deleted []string
	err = p.Write(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		if deleted, err = in.Table.DeleteOld(ctx, db, expired, p.Keys.CutoffMs); err != nil {
			return err
		}
		companions := make([]string, len(deleted))
		for i, k := range deleted {
			companions[i] = key(k).prunedTogetherWith()
		}
		_, err = in.Table.Delete(ctx, db, companions...)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(deleted), nil
}

func (in *Inbox) raiseNote(ctx context.Context, db sqldb.DB, note string, atMs int64) error {
	found, err := in.Table.Select(ctx, db, "id = ?", note)
	if err != nil || len(found) > 0 && found[0].AtMs >= atMs {
		return err
	}
	var ours bool
	if len(found) == 0 {
		ours, err = in.Table.Insert(ctx, db, note, 0)
	} else {
		found, err = in.Table.TryLock(ctx, db, note)
		ours = len(found) > 0 && found[0].AtMs < atMs
	}
	if err != nil {
		return err
	}
	if !ours {
		return fmt.Errorf("%w: another instance is pruning the same keys", sqldb.ErrAborted)
	}
	_, err = db.Exec(ctx, "UPDATE "+in.Table.Name+" SET at_ms = ? WHERE id = ?", atMs, note)
	return err
}
