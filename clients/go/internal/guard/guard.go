// Package guard ties messages to a database transaction, whose id it keeps in a table: whether the
// transaction has committed is whether its id is there.
package guard

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/keytable"
	"escrow.example/escrow/internal/outbox"
	"escrow.example/escrow/internal/producer"
	"escrow.example/escrow/internal/sqldb"
)

// The row that names the database. It goes if the table is emptied.
const databaseNotePrefix = "#database "

// Options have been validated.
type Options struct {
	Producer *producer.Producer
	// Own is a pool that the application does not share.
	Own                                      sqldb.Pool
	Table                                    keytable.Table
	CreateTables, AutoPrune                  bool
	LockTimeout, PrepareTimeout, ReleaseWait time.Duration
	MaxOutboxMessages, MaxOutboxBytes        int64
	Logger                                   *slog.Logger
}

// Guard is safe for concurrent use.
type Guard struct {
	Outbox *outbox.Outbox

	options    Options
	producer   *producer.Producer
	table      keytable.Table
	own        sqldb.Own
	databaseID string

	commits    atomic.Uint64
	pruneTurns chan struct{}
	closing    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Attach needs the database, but not the broker.
func Attach(ctx context.Context, options Options) (*Guard, error) {
	dialect, err := sqldb.DetectDialect(ctx, options.Own)
	if err != nil {
		return nil, err
	}
	g := &Guard{
		options: options, producer: options.Producer, table: options.Table,
		own: sqldb.Own{Pool: options.Own, Dialect: dialect, LockTimeout: options.LockTimeout},
		// What piles up while the database is slow must not come down on it all at once.
		pruneTurns: make(chan struct{}, 16),
	}
	if err := sqldb.Retry(ctx, dialect, sqldb.DefaultAttempts, func() error { return g.openTable(ctx) }); err != nil {
		return nil, err
	}
	unreachable := g.producer.Session.Connected(ctx)
	if unreachable != nil && !errs.IsAny(unreachable, errs.ErrUnavailable) {
		return nil, unreachable
	}
	g.Outbox, err = outbox.Open(ctx, outbox.Options{
		Producer: g.producer, Own: g.own, Guard: g.table, DatabaseID: g.databaseID, DatabaseNote: g.databaseNote(),
		PrepareTimeout: options.PrepareTimeout, MaxMessages: options.MaxOutboxMessages, MaxBytes: options.MaxOutboxBytes,
		Logger: options.Logger,
	}, options.CreateTables, unreachable)
	if err != nil {
		return nil, err
	}
	g.closing, g.stop = context.WithCancel(context.Background())
	if err := g.producer.AddGuard(g.databaseID, g.answerCheck); err != nil {
		g.stop()
		return nil, err
	}
	g.background.Go(func() { g.Outbox.Drain(g.closing) })
	g.background.Go(g.pruneInBackground)
	return g, nil
}

// Close stops the background work. Call it once.
func (g *Guard) Close() {
	g.producer.RemoveGuard(g.databaseID)
	g.stop()
	g.background.Wait()
}

// Dialect returns that of the guard's database.
func (g *Guard) Dialect() sqldb.Dialect { return g.own.Dialect }

func (g *Guard) databaseNote() string { return databaseNotePrefix + g.databaseID }

func (g *Guard) openTable(ctx context.Context) error {
	// Reading takes no lock, so an instance can start while another's transaction is open.
	err := g.own.Read(ctx, func(ctx context.Context, db sqldb.DB) error {
		if err := g.table.Open(ctx, db, g.options.CreateTables); err != nil {
			return err
		}
		return g.readDatabaseID(ctx, db)
	})
	if err != nil || g.databaseID != "" {
		return err
	}
	// Of the instances that start together, the one that inserts "#pruned" names the database.
	err = g.own.Write(ctx, func(ctx context.Context, db sqldb.DB) error {
		// Nobody could answer for halves that carry an id which the database has lost.
		if err := g.table.CheckDurability(ctx, db); err != nil {
			return err
		}
		_, err := db.Exec(ctx, "INSERT INTO "+g.table.Name+" (id, at_ms) VALUES ('#pruned', 0), (?, 0)", databaseNotePrefix+NewUUID())
		return err
	})
	if err != nil && g.Dialect().Classify(err) != sqldb.Duplicate {
		return err
	}
	if err := g.own.Read(ctx, g.readDatabaseID); err != nil || g.databaseID != "" {
		return err
	}
	return fmt.Errorf("escrow: the row '#database ...' has been deleted from %s; put it back, or delete '#pruned' too "+
		"for the database to get a new id", g.table.Name)
}

func (g *Guard) readDatabaseID(ctx context.Context, db sqldb.DB) error {
	notes, err := g.table.Select(ctx, db, "id > '#database ' AND id < '#database!'")
	if len(notes) > 0 {
		g.databaseID = strings.TrimPrefix(notes[0].Key, databaseNotePrefix)
	}
	return err
}

// NewUUID returns a random UUID.
func NewUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
