package escrow

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"escrow.example/escrow/internal/inbox"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/sqldb"
)

// IfPruned says what to do with a message so old that the inbox may have handled it and pruned its key.
type IfPruned int

const (
	// RefuseIfPruned fails with ErrTooLate, so that the message ends as a dead letter.
	RefuseIfPruned IfPruned = iota
	// RunIfPruned runs the work, perhaps for the second time.
	RunIfPruned
	// SkipIfPruned takes the message for a repeat.
	SkipIfPruned
)

// InboxOptions are for NewInbox.
type InboxOptions struct {
	// Group is the consumer group, and is required. Groups that share the table each handle every message.
	Group string
	// CreateTables makes the inbox's table if it is missing.
	CreateTables bool
	// Table is "escrow_inbox" by default.
	Table string
	// Horizon is how long a message's key is kept. The default is 30 days.
	Horizon  time.Duration
	IfPruned IfPruned
	// NoAutoPrune and NoDurabilityCheck are as in GuardOptions.
	NoAutoPrune, NoDurabilityCheck bool
}

// Inbox makes a handler's SQL take effect once, however often its message comes. It knows an event by
// its source and id, a RocketMQ client's message by that client's id and the content, and any other by
// its message id. It holds nothing that needs closing.
type Inbox[Tx any] struct {
	db   Database[Tx]
	core *inbox.Inbox
}

// NewInbox fails unless the database can be reached, has the table and commits durably.
func NewInbox[Tx any](ctx context.Context, db Database[Tx], o InboxOptions) (*Inbox[Tx], error) {
	table, err := keytable.New(o.Table, "escrow_inbox", o.Horizon, o.NoDurabilityCheck)
	if err = cmp.Or(err, limits.Name("consumer group", o.Group)); err != nil {
		return nil, err
	}
	core := &inbox.Inbox{
		Pool: db, Table: table, Group: o.Group, AutoPrune: !o.NoAutoPrune,
		RunIfPruned: o.IfPruned == RunIfPruned, SkipIfPruned: o.IfPruned == SkipIfPruned,
	}
	if err := core.Open(ctx, o.CreateTables); err != nil {
		return nil, err
	}
	return &Inbox[Tx]{db, core}, nil
}

// Handler makes a subscription's handler that calls Run.
func (in *Inbox[Tx]) Handler(work func(context.Context, Tx, *Delivery) error, options ...TxOption) Handler {
	return func(ctx context.Context, d *Delivery) error {
		_, err := in.Run(ctx, d, func(tx Tx) error { return work(ctx, tx, d) }, options...)
		return err
	}
}

// Run commits the message's key together with the SQL of work, which follows the rules of a guard's. If
// the key is there already, work does not run, and `repeated` is true. Acknowledge the message after
// nil. Handling it again is safe after any error.
func (in *Inbox[Tx]) Run(ctx context.Context, d *Delivery, work func(Tx) error, options ...TxOption) (repeated bool, err error) {
	a := in.Admit(d)
	return a.Settle(ctx, retry(ctx, in.core.Dialect, options, func(isolation sql.IsolationLevel) error {
		return sqldb.Transact(ctx, in.db, in.core.Dialect, isolation, func(tx sqldb.Work) error {
			return a.core.TryAndVerify(ctx, tx, func() error { return work(tx.Native.(Tx)) })
		})
	}))
}

// RunGuarded is Run in a transaction of a guard on the same database, so that work can send too.
func (in *Inbox[Tx]) RunGuarded(ctx context.Context, guard *Guard[Tx], d *Delivery, work Work[Tx], options ...TxOption) (repeated bool, err error) {
	a := in.Admit(d)
	_, err = guard.run(ctx, in.db, options, func(tx sqldb.Work, out *Sender) error {
		return a.core.Try(ctx, tx.DB, func() error { return work(tx.Native.(Tx), out) })
	})
	return a.Settle(ctx, err)
}

// Prune does at once what the inbox does over time. It deletes the group's keys that are older than the
// horizon, and counts them.
func (in *Inbox[Tx]) Prune(ctx context.Context) (int, error) { return in.core.Prune(ctx) }

// Admit begins to handle a message in a transaction that the caller owns, as through an ORM. Call Join
// inside the transaction, and Settle after it.
func (in *Inbox[Tx]) Admit(d *Delivery) Admission[Tx] {
	identity := d.ID()
	if d.Event != nil {
		identity = inbox.EventIdentity(d.Event.Source, d.Event.ID, d.Event.Fingerprint)
	} else if d.Origin != nil && d.Origin.MessageID != "" {
		identity = inbox.OriginIdentity(d.Origin.MessageID, d.Tag, d.Body, d.Keys)
	}
	return Admission[Tx]{in, in.core.Admit(d.Topic, identity, d.ReleasedAt)}
}

// Admission is the inbox's part in handling one message. It is for one goroutine.
type Admission[Tx any] struct {
	inbox *Inbox[Tx]
	core  *inbox.Admission
}

// Join records the message in tx, and runs work unless it is a repeat. After an error, roll back.
// Otherwise commit, for a repeat too. If the transaction is tried again, call it again.
func (a Admission[Tx]) Join(ctx context.Context, tx Tx, work func() error) error {
	db := sqldb.DB{Executor: a.inbox.db.Adopt(tx), Dialect: a.inbox.core.Dialect}
	return a.core.TryAndVerify(ctx, sqldb.Work{DB: db}, work)
}

// Settle takes the error with which the transaction has ended, or nil after a commit, and returns as Run
// does. It may use a connection of the pool, to prune or to note the failure.
func (a Admission[Tx]) Settle(ctx context.Context, ending error) (repeated bool, err error) {
	a.core.Conclude(ctx, ending)
	return ending == nil && a.core.Repeated, ending
}
