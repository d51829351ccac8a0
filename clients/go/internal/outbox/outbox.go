// Package outbox hands a guarded transaction's messages to the broker or, while that is away, keeps
// them in the database and sends them later.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/producer"
	"escrow.example/escrow/internal/sqldb"
)

// Options have been validated.
type Options struct {
	Producer                 *producer.Producer
	Own                      sqldb.Own
	Guard                    keytable.Table
	DatabaseID, DatabaseNote string
	PrepareTimeout           time.Duration
	MaxMessages, MaxBytes    int64
	Logger                   *slog.Logger
}

// Backlog is what waits in the outbox.
type Backlog struct {
	Messages, Bytes, Refused int64
	Oldest                   time.Time
}

// Outbox is safe for concurrent use.
type Outbox struct {
	Options
	table  table
	exists atomic.Bool
	away   atomic.Bool
	woken  chan struct{}

	mu sync.Mutex
	// What was last read, plus what has been written since and less what has been sent.
	backlog Backlog
}

// Open looks for the table, and makes it if asked. A guard works without it too. `outage` is why the
// producer has no stream, or nil.
func Open(ctx context.Context, options Options, create bool, outage error) (*Outbox, error) {
	o := &Outbox{Options: options, woken: make(chan struct{}, 1)}
	o.table = table{Table: options.Guard, guard: options.Guard, databaseNote: options.DatabaseNote}
	o.table.Name += "_outbox"
	o.setAway(outage)

	err := errors.New("the guard table's name is over 56 characters")
	if o.hasLegalName() {
		retry := func(job sqldb.Job) error {
			return sqldb.Retry(ctx, o.Own.Dialect, sqldb.DefaultAttempts, func() error { return o.Own.Read(ctx, job) })
		}
		err = retry(o.find)
		if create && o.Own.Dialect.Classify(err) == sqldb.NoTable && retry(o.table.create) == nil {
			err = retry(o.find)
		}
		if err == nil {
			_, _ = o.count(ctx) // The drainer reports a count that keeps failing.
			return o, nil
		}
		// Any other error may pass, and hide rows that later messages must not overtake.
		if !o.isMissing(err) {
			return nil, fmt.Errorf("escrow: the guard cannot use its outbox %s: %w", o.table.Name, err)
		}
	}
	o.Logger.Warn("escrow: the guard has no outbox, so its transactions fail while the broker is away", "table", o.table.Name, "error", err)
	return o, nil
}

// find looks for the table. Once found it counts for good, since it may hold rows even while it cannot be read.
func (o *Outbox) find(ctx context.Context, db sqldb.DB) error {
	err := o.table.check(ctx, db)
	if err == nil {
		o.exists.Store(true)
	}
	return err
}

func (o *Outbox) hasLegalName() bool {
	const maxIdentifier = 63
	_, name := o.table.SplitName()
	return len(name) <= maxIdentifier
}

func (o *Outbox) isMissing(err error) bool {
	class := o.Own.Dialect.Classify(err)
	return class == sqldb.NoTable || class == sqldb.NoAccess
}

// Exists reports whether the guard has the table.
func (o *Outbox) Exists() bool { return o.exists.Load() }

// Away reports whether transactions go to the outbox without trying the broker.
func (o *Outbox) Away() bool { return o.Exists() && o.away.Load() }

// setAway takes the reason, or nil if the broker is there.
func (o *Outbox) setAway(outage error) {
	switch away := outage != nil; {
	case o.away.Swap(away) == away:
	case away:
		o.Logger.Warn("escrow: the broker is away", "group", o.Producer.Group(), "error", outage)
	default:
		o.Logger.Info("escrow: the broker is back", "group", o.Producer.Group())
	}
}

// Backlog needs no query. The drainer reads it about once a second.
func (o *Outbox) Backlog() Backlog {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.backlog
}

func (o *Outbox) count(ctx context.Context) (lastSeq int64, err error) {
	var backlog Backlog
	err = o.Own.Read(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		backlog, lastSeq, err = o.table.count(ctx, db)
		return err
	})
	if err == nil {
		o.mu.Lock()
		o.backlog = backlog
		o.mu.Unlock()
	}
	return lastSeq, err
}

// Discard deletes a transaction that the broker is known to have, and reports whether it was there.
func (o *Outbox) Discard(ctx context.Context, db sqldb.DB, id string) (bool, error) {
	if !o.Exists() {
		return false, nil
	}
	rows, err := o.table.Delete(ctx, db, id)
	return rows > 0, err
}

// Route is where a transaction's messages have gone.
type Route int

// The routes.
const (
	Nowhere Route = iota
	ToBroker
	ToOutbox
)

// HandOver calls verify, which runs the transaction's last statement and evaluates an expression in
// it. It then prepares the messages at the broker, or writes them to the outbox.
func (o *Outbox) HandOver(ctx context.Context, db sqldb.DB, id string, batch limits.Batch, verify func(keytable.Expression) (string, error)) (Route, error) {
	exists, away := o.Exists(), o.Away()
	var lookUp keytable.Expression
	if exists && !away {
		lookUp = o.table.lookUpKeys(db.Dialect, batch.Messages)
	}
	found, err := verify(lookUp)
	switch {
	case err != nil || len(batch.Messages) == 0:
		return Nowhere, err
	case !exists:
		return ToBroker, errs.WorkNotDone(o.prepare(ctx, id, batch))
	case away:
		return ToOutbox, o.write(ctx, db, id, batch, false)
	case found == behind || found == maybeBehind && o.isBehind(ctx, lookUp):
		return ToOutbox, o.write(ctx, db, id, batch, true)
	}

	patience, stop := context.WithTimeout(ctx, o.PrepareTimeout)
	defer stop()
	switch err = o.prepare(patience, id, batch); {
	case err == nil:
		return ToBroker, nil
	case ctx.Err() != nil:
		return Nowhere, ctx.Err()
	case isOutage(err) || errors.Is(err, context.DeadlineExceeded):
		o.setAway(err)
	case !errs.IsAny(err, errs.ErrStorageFull, errs.ErrLimitReached, errs.ErrStaleID):
		return Nowhere, err
	}
	return ToOutbox, o.write(ctx, db, id, batch, errors.Is(err, errs.ErrLimitReached))
}

func isOutage(err error) bool { return errs.IsAny(err, errs.ErrOutcomeUnknown, errs.ErrUnavailable) }

func (o *Outbox) prepare(ctx context.Context, id string, batch limits.Batch) error {
	request := &pb.PrepareRequest{Id: id, Guard: o.DatabaseID, Messages: batch.Messages}
	return o.Producer.StartPrepare(ctx, request, batch.Bytes).Wait(ctx, nil)
}

// isBehind asks outside the transaction's snapshot. In doubt, it says yes.
func (o *Outbox) isBehind(ctx context.Context, lookUp keytable.Expression) bool {
	// Behind a pooler, the transactions that wait here may hold all of the server's connections.
	ctx, stop := context.WithTimeout(ctx, o.PrepareTimeout)
	defer stop()
	answer := make(chan bool, 1)
	go func() { // Some drivers heed a context only once the server answers.
		var row sqldb.Row
		err := o.Own.Read(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
			row, err = db.QueryRow(ctx, "SELECT "+lookUp.SQL, lookUp.Args...)
			return err
		})
		answer <- err != nil || row[0] == behind
	}()
	select {
	case isBehind := <-answer:
		return isBehind
	case <-ctx.Done():
		return true
	}
}

func (o *Outbox) write(ctx context.Context, db sqldb.DB, id string, batch limits.Batch, mayBeStuck bool) error {
	var bytes int64
	for _, m := range batch.Messages {
		bytes += int64(proto.Size(m))
	}
	if err := o.admit(int64(len(batch.Messages)), bytes, mayBeStuck); err != nil {
		return err
	}
	return o.table.insert(ctx, db, o.Producer.Group(), id, batch.Messages)
}

func (o *Outbox) admit(messages, bytes int64, mayBeStuck bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	share, remedy := int64(1), "bring the broker back"
	if mayBeStuck && o.backlog.Refused > 0 {
		// What is stuck for good must leave room for an outage.
		share, remedy = 2, "see its column `refusal`"
	}
	if o.backlog.Messages+messages > o.MaxMessages/share || o.backlog.Bytes+bytes > o.MaxBytes/share {
		return errs.New(errs.ErrOutboxFull, "the outbox %s is full, with %d messages of %d bytes; %s, or raise MaxOutboxMessages and MaxOutboxBytes",
			o.table.Name, o.backlog.Messages, o.backlog.Bytes, remedy)
	}
	o.backlog.Messages += messages
	o.backlog.Bytes += bytes
	return nil
}

func (o *Outbox) subtract(messages, bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog.Messages = max(o.backlog.Messages-messages, 0)
	o.backlog.Bytes = max(o.backlog.Bytes-bytes, 0)
}
