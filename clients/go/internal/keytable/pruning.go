package keytable

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"escrow.example/escrow/internal/sqldb"
)

// Old keys are deleted in steps. A step reads one page of the primary key, so it needs no index on
// the time, and costs the same in a table of any size. All of this runs in READ COMMITTED
// transactions, and passes over what others have locked.

const (
	// PageRows is how many rows a step reads.
	PageRows = 256
	// KeysPerStep is for how many new keys one step is taken.
	KeysPerStep = 64

	cursorNote = "#cursor "
)

// OldKeys are the keys between two bounds that were inserted before a time.
type OldKeys struct {
	After, Before string
	CutoffMs      int64
}

// Page has the old ones among some rows.
type Page struct {
	Old []Entry
	// Next is where the following page begins. It is empty after the last.
	Next string
}

// CutoffMs returns the time before which keys are old, as seen from the given one.
func (t Table) CutoffMs(from time.Time) int64 { return from.Add(-t.Horizon).UnixMilli() }

// DoubtfulMs returns the time before which a missing key proves nothing, once keys up to prunedMs
// have been deleted. The margin allows for slow work, and for another machine's clock.
func (t Table) DoubtfulMs(prunedMs int64) int64 { return prunedMs + t.Horizon.Milliseconds()/10 }

// FirstPage reads the first page of the range.
func (t Table) FirstPage(ctx context.Context, db sqldb.DB, keys OldKeys) (page Page, err error) {
	// With the time in the WHERE clause, a table without old keys would be read to its end.
	rows, err := t.Select(ctx, db, "id > ? AND id < ? ORDER BY id LIMIT "+strconv.Itoa(PageRows), keys.After, keys.Before)
	if len(rows) == PageRows {
		page.Next = rows[PageRows-1].Key
	}
	page.Old = slices.DeleteFunc(rows, func(row Entry) bool { return row.AtMs >= keys.CutoffMs })
	return page, err
}

// NextPage reads the page after the one that the last caller got, or the first again. The place is
// kept in the table, so that instances share the work and a restart loses none of it.
func (t Table) NextPage(ctx context.Context, db sqldb.DB, keys OldKeys) (Page, error) {
	cursors, err := t.Select(ctx, db, "id >= ? AND id < ? ORDER BY id LIMIT 1", cursorNote+keys.After, cursorNote+keys.Before)
	if err != nil {
		return Page{}, err
	}
	rest := keys
	if len(cursors) > 0 {
		if locked, err := t.TryLock(ctx, db, cursors[0].Key); len(locked) == 0 {
			return Page{}, err
		}
		rest.After = strings.TrimPrefix(cursors[0].Key, cursorNote)
	}
	page, err := t.FirstPage(ctx, db, rest)
	// The note stays between rounds, since only a row that exists can be passed over when locked.
	next := cmp.Or(page.Next, keys.After)
	if err != nil || next == rest.After {
		return page, err
	}
	if _, err := t.Delete(ctx, db, cursorNote+rest.After); err != nil {
		return page, err
	}
	_, err = t.Insert(ctx, db, cursorNote+next, 0)
	return page, err
}

// DeleteOld deletes those of the keys that are still from before the cutoff, and returns them.
func (t Table) DeleteOld(ctx context.Context, db sqldb.DB, keys []string, cutoffMs int64) (old []string, err error) {
	locked, err := t.TryLock(ctx, db, keys...)
	if err != nil {
		return nil, err
	}
	for _, row := range locked {
		if row.AtMs < cutoffMs {
			old = append(old, row.Key)
		}
	}
	_, err = t.Delete(ctx, db, old...)
	return old, err
}

// Pruner deletes a range's old keys.
type Pruner struct {
	Table Table
	Keys  OldKeys
	// Write runs a job in a transaction.
	Write func(context.Context, sqldb.Job) error
	// Forget deletes what it may of a page's old keys, and counts them.
	Forget func(context.Context, []Entry) (int, error)
}

// Step prunes the next page.
func (p Pruner) Step(ctx context.Context) (count int, err error) {
	count, _, err = p.prune(ctx, p.Table.NextPage)
	return count, err
}

// All prunes every page.
func (p Pruner) All(ctx context.Context) (total int, err error) {
	for p.Keys.After != "" && err == nil {
		var count int
		count, p.Keys.After, err = p.prune(ctx, p.Table.FirstPage)
		total += count
	}
	return total, err
}

func (p Pruner) prune(ctx context.Context, read func(context.Context, sqldb.DB, OldKeys) (Page, error)) (count int, next string, err error) {
	var page Page
	err = p.Write(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		page, err = read(ctx, db, p.Keys)
		return err
	})
	if err == nil && len(page.Old) > 0 {
		count, err = p.Forget(ctx, page.Old)
	}
	return count, page.Next, err
}
