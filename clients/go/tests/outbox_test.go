package tests

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowtest"
)

// warnings is a log that a test can read.
type warnings struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *warnings) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(line)
}

func (w *warnings) count(words string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.text.String(), words)
}

// outage is a broker that is away, and a PostgreSQL database that has the guard's tables.
type outage struct {
	broker *escrowtest.Broker
	url    string
	admin  *sql.DB
	log    warnings
}

func startOutage(t *testing.T) *outage {
	o := &outage{broker: escrowtest.Start(t), url: newDatabase(t, "TEST_POSTGRES_URL")}
	o.admin = open(t, o.url)
	o.broker.Kill()
	check(t, must(o.newGuard(t, true)).Close())
	return o
}

func (o *outage) newGuard(t *testing.T, createTables bool) (*escrow.Guard[*sql.Tx], error) {
	config := o.broker.Config("shop")
	config.Logger = slog.New(slog.NewTextHandler(&o.log, nil))
	options := escrow.GuardOptions{CreateTables: createTables, PrepareTimeout: patience}
	return escrow.NewGuard(t.Context(), newProducer(t, config), sqlDriver(t, o.url).database, options)
}

func sendInOrder(ctx context.Context, guard *escrow.Guard[*sql.Tx], body string) (escrow.Result, error) {
	return guard.Run(ctx, func(_ *sql.Tx, out *escrow.Sender) error {
		return out.Send(ctx, escrow.Message{Topic: "orders", Body: []byte(body), OrderingKey: "one key"})
	})
}

func TestAnOutboxThatCannotBeTrustedFailsTheStart(t *testing.T) {
	o := startOutage(t)
	must(o.admin.Exec("ALTER TABLE escrow_guard_outbox SET UNLOGGED"))
	_, err := o.newGuard(t, false)
	fails(t, err, escrow.ErrNotDurable)

	must(o.admin.Exec("ALTER TABLE escrow_guard_outbox SET LOGGED, DROP COLUMN message"))
	if _, err := o.newGuard(t, false); err == nil || !strings.Contains(err.Error(), "escrow_guard_outbox") {
		t.Fatalf("got the error %v, want one that names the table", err)
	}
}

func TestNothingOvertakesAnOutboxThatCannotBeRead(t *testing.T) {
	o := startOutage(t)
	guard := must(o.newGuard(t, false))
	must(sendInOrder(t.Context(), guard, "placed"))
	must(o.admin.Exec("ALTER TABLE escrow_guard_outbox RENAME TO hidden"))
	eventually(t, "the guard warns", func() bool { return o.log.count("cannot send what waits") > 0 })
	o.broker.Restart()
	if _, err := sendInOrder(t.Context(), guard, "too early"); err == nil {
		t.Fatal("a message has overtaken the outbox")
	}

	must(o.admin.Exec("ALTER TABLE hidden RENAME TO escrow_guard_outbox"))
	must(sendInOrder(t.Context(), guard, "cancelled"))
	expectOrders(t, o.broker, "placed", "cancelled")
	equal(t, "the warnings", o.log.count("cannot send what waits"), 1)
}

func TestAnOldBacklogIsReportedOnceWithItsCause(t *testing.T) {
	o := startOutage(t)
	guard := must(o.newGuard(t, false))
	must(sendInOrder(t.Context(), guard, "placed"))
	for range 2 { // The second time shows that another round has run.
		var atMs int64
		check(t, o.admin.QueryRow("UPDATE escrow_guard_outbox SET at_ms = at_ms - 61000 RETURNING at_ms").Scan(&atMs))
		eventually(t, "the drainer has seen the row", func() bool { return guard.Backlog().Oldest.UnixMilli() == atMs })
	}
	check(t, guard.Close())
	equal(t, "the warnings", o.log.count(`over a minute" table=escrow_guard_outbox cause="`+o.broker.Address), 1)
}

func TestAGuardWithoutAnOutboxPrunesThoughItBeganWithoutABroker(t *testing.T) {
	o := startOutage(t)
	must(o.admin.Exec("DROP TABLE escrow_guard_outbox"))
	guard := must(o.newGuard(t, false))
	o.broker.Restart()
	must(o.admin.Exec("INSERT INTO escrow_guard VALUES ('0123456789abcdef-1', 1)"))
	eventually(t, "the old id is pruned", func() bool {
		must(sendInOrder(t.Context(), guard, "placed"))
		return number(o.admin, "SELECT count(*) FROM escrow_guard WHERE at_ms = 1") == 0
	})
	equal(t, "the backlog", guard.Backlog(), escrow.Backlog{})
}
