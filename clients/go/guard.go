package escrow

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/guard"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/outbox"
	"escrow.example/escrow/internal/sqldb"
)

// Database comes from package escrowsql or escrowpgx. Tx is its type of transaction.
type Database[Tx any] interface{ sqldb.Database[Tx] }

// GuardOptions are for NewGuard.
type GuardOptions struct {
	// CreateTables makes the guard's table and its outbox if they are missing.
	CreateTables bool
	// Table is "escrow_guard" by default. The outbox's name has "_outbox" added.
	Table string
	// PrepareTimeout is how long a transaction waits for the broker before its messages go to the outbox.
	// The default is 1 s.
	PrepareTimeout time.Duration
	// MaxOutboxMessages and MaxOutboxBytes bound the outbox. The defaults are 1,000,000 and 1 GiB.
	MaxOutboxMessages, MaxOutboxBytes int64
	// MaxConnections bounds the guard's own connections, up to 64. The default is 4.
	MaxConnections int
	// LockTimeout is how long a check-back waits for an open transaction, up to a minute. The default is 1 s.
	LockTimeout time.Duration
	// ReleaseWait is how long a committed transaction waits for the broker to confirm. The default is 2 s.
	ReleaseWait time.Duration
	// Horizon is how long ids are kept. The default is 30 days.
	Horizon time.Duration
	// NoAutoPrune leaves pruning to calls of Prune.
	NoAutoPrune bool
	// NoDurabilityCheck accepts a database whose commits a power cut could undo. Set it if the storage is
	// durable by other means, or the data does not matter.
	NoDurabilityCheck bool
}

// Guard commits SQL and messages together. It answers the check-backs for all instances of its
// producer's group from the database. While the broker is away, it keeps messages in an outbox table,
// and sends them later.
type Guard[Tx any] struct {
	producer *Producer
	db       Database[Tx]
	core     *guard.Guard
	close    func()
}

// NewGuard fails unless the database can be reached, has the table and commits durably, or if the
// broker refuses the producer's key. It succeeds while the broker is away. A producer may have a guard
// for each of several databases.
func NewGuard[Tx any](ctx context.Context, producer *Producer, db Database[Tx], o GuardOptions) (*Guard[Tx], error) {
	table, err := keytable.New(o.Table, "escrow_guard", o.Horizon, o.NoDurabilityCheck)
	err = cmp.Or(err,
		limits.Option("PrepareTimeout", &o.PrepareTimeout, time.Second, time.Millisecond, time.Hour),
		limits.Option("MaxOutboxMessages", &o.MaxOutboxMessages, 1_000_000, 1, math.MaxInt64),
		limits.Option("MaxOutboxBytes", &o.MaxOutboxBytes, 1<<30, 1, math.MaxInt64),
		limits.Option("MaxConnections", &o.MaxConnections, 4, 1, 64),
		limits.Option("LockTimeout", &o.LockTimeout, time.Second, time.Millisecond, time.Minute),
		limits.Option("ReleaseWait", &o.ReleaseWait, 2*time.Second, 1, time.Hour))
	if err != nil {
		return nil, err
	}
	own, closeOwn, err := db.OpenOwn(o.MaxConnections)
	if err != nil {
		return nil, err
	}
	core, err := guard.Attach(ctx, guard.Options{
		Producer: producer.core, Own: own, Table: table, CreateTables: o.CreateTables, AutoPrune: !o.NoAutoPrune,
		LockTimeout: o.LockTimeout, PrepareTimeout: o.PrepareTimeout, ReleaseWait: o.ReleaseWait,
		MaxOutboxMessages: o.MaxOutboxMessages, MaxOutboxBytes: o.MaxOutboxBytes, Logger: producer.config.Logger,
	})
	if err != nil {
		closeOwn()
		return nil, err
	}
	g := &Guard[Tx]{producer: producer, db: db, core: core}
	g.close = sync.OnceFunc(func() {
		core.Close()
		closeOwn()
		producer.lifetime.forget(g)
	})
	if err := producer.lifetime.adopt(g); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// Close stops the guard and closes its own connections. Closing its producer does that too. What is left
// in the outbox waits for another instance.
func (g *Guard[Tx]) Close() error {
	g.close()
	return nil
}

// Work runs SQL on tx and sends through out. It returns the first error that it meets, and neither
// commits nor rolls back. It changes nothing but the database, since it may run again.
type Work[Tx any] func(tx Tx, out *Sender) error

// Sender gathers the messages of one transaction: up to 1,024, of 8 MiB together.
type Sender struct {
	id     string
	config *Config

	mu    sync.Mutex
	batch limits.Batch
	err   error
}

// ID returns the transaction's id, which is also its first message's.
func (s *Sender) ID() string { return s.id }

// Send checks and copies messages, which are delivered if the transaction commits. It never blocks: ctx
// gives the trace context. An error fails the transaction, even if the work ignores it.
func (s *Sender) Send(ctx context.Context, messages ...Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	first := len(s.batch.Messages)
	s.err = s.config.addTo(ctx, &s.batch, messages)
	for i := first; i < len(s.batch.Messages); i++ {
		s.batch.Messages[i] = proto.CloneOf(s.batch.Messages[i])
	}
	return s.err
}

var errWorkOver = errs.New(ErrClosed, "the transaction's work has returned; send inside it")

// gather makes what the core runs of a function that takes a Sender.
func (g *Guard[Tx]) gather(work func(sqldb.Work, *Sender) error) guard.Work {
	return func(tx sqldb.Work, id string) (limits.Batch, error) {
		out := &Sender{id: id, config: &g.producer.config}
		err := work(tx, out)
		out.mu.Lock()
		defer out.mu.Unlock()
		err, out.err = cmp.Or(err, out.err), errWorkOver
		return out.batch, err
	}
}

// TxOption changes how a guard or an inbox runs a transaction.
type TxOption func(*txOptions)

type txOptions struct {
	isolation   sql.IsolationLevel
	maxAttempts int
}

// Isolation sets the isolation level. The default is the database's.
func Isolation(level sql.IsolationLevel) TxOption { return func(o *txOptions) { o.isolation = level } }

// MaxAttempts sets how often a transaction may run, from 1 to 1,000. The default is 10.
func MaxAttempts(count int) TxOption { return func(o *txOptions) { o.maxAttempts = count } }

// retry runs attempt again after a deadlock or a serialization failure.
func retry(ctx context.Context, dialect sqldb.Dialect, options []TxOption, attempt func(sql.IsolationLevel) error) error {
	o := txOptions{maxAttempts: sqldb.DefaultAttempts}
	for _, apply := range options {
		apply(&o)
	}
	if err := limits.Range("MaxAttempts", o.maxAttempts, 1, 1000); err != nil {
		return err
	}
	return sqldb.Retry(ctx, dialect, o.maxAttempts, func() error { return attempt(o.isolation) })
}

// Result describes a guarded transaction.
type Result struct {
	// ID is the transaction's. It is set beside ErrOutcomeUnknown too.
	ID string
	// InOutbox says that the messages have gone to the outbox, from which the guard will send them.
	InOutbox bool
	// Placements has one for each message, if the broker has confirmed their release in time.
	Placements []Placement
}

func resultOf(t *guard.Transaction) Result {
	if t == nil {
		return Result{}
	}
	return Result{ID: t.ID, InOutbox: t.Route == outbox.ToOutbox, Placements: convert(t.Placements, placementFromWire)}
}

// Run runs work in a new transaction, and commits unless it fails or panics. After a deadlock or a
// serialization failure it tries again.
//
// Nil means that the database has committed, and the messages will be delivered. ErrOutcomeUnknown
// means that the reply to COMMIT was lost and the database could not be asked: the messages will follow
// the database, so do not simply run the work again. After any other error, such as the work's own,
// nothing has taken effect.
func (g *Guard[Tx]) Run(ctx context.Context, work Work[Tx], options ...TxOption) (Result, error) {
	return g.run(ctx, g.db, options, func(tx sqldb.Work, out *Sender) error { return work(tx.Native.(Tx), out) })
}

func (g *Guard[Tx]) run(ctx context.Context, pool sqldb.Pool, options []TxOption, work func(sqldb.Work, *Sender) error) (Result, error) {
	var last *guard.Transaction
	err := retry(ctx, g.core.Dialect(), options, func(isolation sql.IsolationLevel) (err error) {
		last, err = g.core.Run(ctx, pool, isolation, g.gather(work))
		return err
	})
	return resultOf(last), err
}

// Join sends messages in a transaction that the caller has begun, as through an ORM. Call it after the
// transaction's other writes, so that messages with an ordering key keep the order of its row locks.
// After an error, roll back. Otherwise end the transaction either way, and then call Settle.
//
// Each call has an id of its own, so a rollback to a savepoint discards the messages joined since.
func (g *Guard[Tx]) Join(ctx context.Context, tx Tx, messages ...Message) (*Joined, error) {
	joined := sqldb.Work{DB: sqldb.DB{Executor: g.db.Adopt(tx), Dialect: g.core.Dialect()}}
	t, err := g.core.Join(ctx, joined, g.gather(func(_ sqldb.Work, out *Sender) error { return out.Send(ctx, messages...) }))
	if err != nil {
		return nil, err
	}
	return &Joined{g.core, *t}, nil
}

// Joined is the guard's part in a transaction that the caller ends.
type Joined struct {
	core        *guard.Guard
	transaction guard.Transaction
}

// ID returns the id under which the messages were sent.
func (j *Joined) ID() string { return j.transaction.ID }

// Settle asks the database how the transaction has ended, and tells the broker. It returns nil,
// ErrRolledBack or ErrOutcomeUnknown. Without this call, the check-back does the same a few seconds later.
func (j *Joined) Settle(ctx context.Context) (Result, error) {
	t := j.transaction
	err := j.core.Settle(ctx, &t)
	return resultOf(&t), err
}

// Backlog is what waits in a guard's outbox, from all instances.
type Backlog struct {
	Messages, Bytes int64
	// Refused counts the messages that the broker will not take. The table's column `refusal` says why.
	Refused int64
	// Oldest is when the oldest was written, or zero.
	Oldest time.Time
	// BrokerAway says that this guard's transactions go to the outbox without trying the broker.
	BrokerAway bool
}

// Backlog answers from memory, so it suits metrics. The guard reads the table about once a second.
func (g *Guard[Tx]) Backlog() Backlog {
	b := g.core.Outbox.Backlog()
	return Backlog{Messages: b.Messages, Bytes: b.Bytes, Refused: b.Refused, Oldest: b.Oldest, BrokerAway: g.core.Outbox.Away()}
}

// Prune does at once what the guard does over time. It deletes the ids that are older than the horizon
// and that the broker no longer waits on, and counts them.
func (g *Guard[Tx]) Prune(ctx context.Context) (int, error) { return g.core.Prune(ctx) }
