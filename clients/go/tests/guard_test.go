package tests

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowsql"
	"escrow.example/escrow/escrowtest"
)

// shop is a service with a guard, a broker of its own, and an empty table `orders`.
type shop[Tx any] struct {
	driver[Tx]
	observer *sql.DB
	broker   *escrowtest.Broker
	guard    *escrow.Guard[Tx]
}

func runCases[Tx any](t *testing.T, url string, newDriver func(*testing.T, string) driver[Tx]) {
	t.Parallel()
	observer := open(t, url)
	must(observer.Exec("CREATE TABLE orders (item VARCHAR(20))"))
	for name, run := range map[string]func(*shop[Tx], *testing.T){
		"only a work that succeeds sends":        (*shop[Tx]).onlySuccessSends,
		"a work that commits is unknown":         (*shop[Tx]).workThatCommits,
		"a joined transaction decides":           (*shop[Tx]).joinedTransactionDecides,
		"a check needs none of the pool":         (*shop[Tx]).checkNeedsNoneOfThePool,
		"the outbox follows savepoints":          (*shop[Tx]).outboxFollowsSavepoints,
		"a hasty guard prunes too":               (*shop[Tx]).hastyGuardPrunes,
		"the inbox runs a work once":             (*shop[Tx]).inboxRunsOnce,
		"the inbox joins a caller's transaction": (*shop[Tx]).inboxJoins,
	} {
		t.Run(name, func(t *testing.T) {
			must(observer.Exec("DELETE FROM orders"))
			s := &shop[Tx]{driver: newDriver(t, url), observer: observer}
			checkAfter := "1h"
			if strings.Contains(name, "check") {
				checkAfter = "200ms"
			}
			s.broker = escrowtest.Start(t, "--check-after", checkAfter, "--check-interval", "100ms")
			options := escrow.GuardOptions{CreateTables: true, PrepareTimeout: patience, ReleaseWait: patience}
			if strings.Contains(name, "hasty") {
				options.ReleaseWait = time.Nanosecond
			}
			if strings.Contains(name, "outbox") {
				s.broker.Kill()
			}
			s.guard = must(escrow.NewGuard(t.Context(), newProducer(t, s.broker.Config("shop")), s.database, options))
			run(s, t)
		})
	}
}

func (s *shop[Tx]) insert(tx Tx) error { return s.exec(tx, "INSERT INTO orders VALUES ('teapot')") }

func (s *shop[Tx]) expectRows(t *testing.T, want int) {
	t.Helper()
	equal(t, "the rows", number(s.observer, "SELECT count(*) FROM orders"), want)
}

// place inserts a row, sends a message, and then does the rest.
func (s *shop[Tx]) place(ctx context.Context, body string, rest escrow.Work[Tx]) (escrow.Result, error) {
	return s.guard.Run(ctx, func(tx Tx, out *escrow.Sender) error {
		message := order(body)
		if err := errors.Join(s.insert(tx), out.Send(ctx, message)); err != nil {
			return err
		}
		clear(message.Body) // The guard has its own copy.
		return rest(tx, out)
	})
}

func (s *shop[Tx]) hastyGuardPrunes(t *testing.T) {
	must(s.observer.Exec("INSERT INTO escrow_guard VALUES ('0000000000000001-1', 0)"))
	must(s.place(t.Context(), "is not awaited", func(Tx, *escrow.Sender) error { return nil }))
	eventually(t, "the old id is gone", func() bool {
		return number(s.observer, "SELECT count(*) FROM escrow_guard WHERE id = '0000000000000001-1'") == 0
	})
}

func (s *shop[Tx]) onlySuccessSends(t *testing.T) {
	_, err := s.place(t.Context(), "fails", func(Tx, *escrow.Sender) error { return errWork })
	fails(t, err, errWork)

	_, err = s.place(t.Context(), "ignores an error", func(_ Tx, out *escrow.Sender) error {
		_ = out.Send(t.Context(), escrow.Message{})
		return nil
	})
	fails(t, err, escrow.ErrInvalidArgument)

	ctx, cancel := context.WithCancel(t.Context())
	_, err = s.place(ctx, "is cancelled", func(Tx, *escrow.Sender) error { cancel(); return nil })
	fails(t, err, context.Canceled)

	func() {
		defer func() { equal[any](t, "the panic", recover(), errWork) }()
		_, _ = s.place(t.Context(), "panics", func(Tx, *escrow.Sender) error { panic(errWork) })
	}()

	var kept *escrow.Sender
	result := must(s.place(t.Context(), "succeeds", func(_ Tx, out *escrow.Sender) error { kept = out; return nil }))
	equal(t, "the id", result.ID, kept.ID())
	equal(t, "the placement", result.Placements[0], escrow.Placement{Topic: "orders"})
	fails(t, kept.Send(t.Context(), order("is too late")), escrow.ErrClosed)

	check(t, s.guard.Close())
	_, err = s.place(t.Context(), "has no guard", func(Tx, *escrow.Sender) error { return nil })
	fails(t, err, escrow.ErrClosed)
	s.expectRows(t, 1)
	expectOrders(t, s.broker, "succeeds")
}

func (s *shop[Tx]) workThatCommits(t *testing.T) {
	for _, rest := range []escrow.Work[Tx]{
		func(tx Tx, _ *escrow.Sender) error { return s.commit(tx) },
		func(tx Tx, _ *escrow.Sender) error { return s.exec(tx, "COMMIT") },
		func(tx Tx, _ *escrow.Sender) error { return errors.Join(s.commit(tx), errWork) },
	} {
		_, err := s.place(t.Context(), "unsent", rest)
		fails(t, err, escrow.ErrOutcomeUnknown)
	}
	must(s.place(t.Context(), "sent", func(Tx, *escrow.Sender) error { return nil }))
	s.expectRows(t, 4)
	expectOrders(t, s.broker, "sent")
}

// joinAroundASavepoint commits "before" and "after", and rolls "undone" back.
func (s *shop[Tx]) joinAroundASavepoint(t *testing.T) escrow.Result {
	tx := s.begin()
	join := func(body string) *escrow.Joined {
		return must(s.guard.Join(t.Context(), tx, escrow.Message{Topic: "orders", Body: []byte(body), OrderingKey: "one key"}))
	}
	before := join("before")
	check(t, s.exec(tx, "SAVEPOINT inner_work"))
	undone := join("undone")
	check(t, s.exec(tx, "ROLLBACK TO SAVEPOINT inner_work"))
	after := join("after")
	check(t, s.commit(tx))

	must(after.Settle(t.Context()))
	_, err := undone.Settle(t.Context())
	fails(t, err, escrow.ErrRolledBack)
	return must(before.Settle(t.Context()))
}

func (s *shop[Tx]) joinedTransactionDecides(t *testing.T) {
	tx := s.begin()
	joined := must(s.guard.Join(t.Context(), tx, order("rolled back")))
	_, err := joined.Settle(t.Context())
	fails(t, err, escrow.ErrOutcomeUnknown) // It is still open.
	check(t, s.rollback(tx))
	_, err = joined.Settle(t.Context())
	fails(t, err, escrow.ErrRolledBack)

	equal(t, "in the outbox", s.joinAroundASavepoint(t).InOutbox, false)
	expectOrders(t, s.broker, "before", "after")
}

func (s *shop[Tx]) checkNeedsNoneOfThePool(t *testing.T) {
	tx := s.begin()
	must(s.guard.Join(t.Context(), tx, order("never settled")))
	check(t, s.commit(tx))
	holder := s.begin()
	expectOrders(t, s.broker, "never settled")
	check(t, s.rollback(holder))
}

func (s *shop[Tx]) outboxFollowsSavepoints(t *testing.T) {
	equal(t, "in the outbox", s.joinAroundASavepoint(t).InOutbox, true)
	eventually(t, "the backlog is counted", func() bool { return s.guard.Backlog().Messages == 2 && s.guard.Backlog().BrokerAway })
	s.broker.Restart()
	expectOrders(t, s.broker, "before", "after")
	eventually(t, "the backlog is gone", func() bool { return s.guard.Backlog() == escrow.Backlog{} })
}

func (s *shop[Tx]) newInbox(t *testing.T) (*escrow.Inbox[Tx], *escrow.Delivery) {
	d := &escrow.Delivery{ReleasedAt: time.Now()}
	d.Topic, d.Event = "payments", escrow.NewEvent("/bank", "paid")
	return must(escrow.NewInbox(t.Context(), s.database, escrow.InboxOptions{Group: "shop", CreateTables: true})), d
}

func (s *shop[Tx]) inboxRunsOnce(t *testing.T) {
	inbox, d := s.newInbox(t)
	_, err := inbox.Run(t.Context(), d, func(tx Tx) error { return errors.Join(s.insert(tx), errWork) })
	fails(t, err, errWork)
	for _, wantRepeated := range []bool{false, true} {
		repeated := must(inbox.RunGuarded(t.Context(), s.guard, d, func(tx Tx, out *escrow.Sender) error {
			return errors.Join(s.insert(tx), out.Send(t.Context(), order("paid")))
		}))
		equal(t, "repeated", repeated, wantRepeated)
	}
	equal(t, "repeated", must(inbox.Run(t.Context(), d, s.insert)), true)
	s.expectRows(t, 1)
	expectOrders(t, s.broker, "paid")

	_, err = inbox.Run(t.Context(), &escrow.Delivery{}, s.insert)
	fails(t, err, escrow.ErrInvalidArgument)
}

func (s *shop[Tx]) inboxJoins(t *testing.T) {
	inbox, d := s.newInbox(t)
	handle := func(end func(Tx) error) (bool, error) {
		admission, tx := inbox.Admit(d), s.begin()
		check(t, admission.Join(t.Context(), tx, func() error { return s.insert(tx) }))
		return admission.Settle(t.Context(), end(tx))
	}
	const failures = "SELECT count(*) FROM escrow_inbox WHERE id LIKE '#failed %'"
	before := number(s.observer, failures)
	_, err := handle(func(tx Tx) error { return errors.Join(s.rollback(tx), errWork) })
	fails(t, err, errWork)
	equal(t, "the notes of failures", number(s.observer, failures), before+1)
	equal(t, "repeated", must(handle(s.commit)), false)
	equal(t, "repeated", must(handle(s.commit)), true)
	s.expectRows(t, 1)
}

func TestPgxRunsAgainAfterASerializationFailure(t *testing.T) {
	url, broker, ctx := newDatabase(t, "TEST_POSTGRES_URL"), escrowtest.Start(t), t.Context()
	rival, pool := open(t, url), pgxDriver(t, url)
	must(rival.Exec("CREATE TABLE stock AS SELECT 10 AS count"))
	guard := must(escrow.NewGuard(ctx, newProducer(t, broker.Config("shop")), pool.database, escrow.GuardOptions{CreateTables: true}))
	attempts := 0
	must(guard.Run(ctx, func(tx pgx.Tx, out *escrow.Sender) error {
		if attempts++; attempts == 1 {
			must(rival.Exec("UPDATE stock SET count = count - 1"))
		}
		return errors.Join(out.Send(ctx, order("sold")), pool.exec(tx, "UPDATE stock SET count = count - 1"))
	}, escrow.Isolation(sql.LevelRepeatableRead)))
	equal(t, "the attempts", attempts, 2)
	equal(t, "the stock", number(rival, "SELECT count FROM stock"), 8)
	expectOrders(t, broker, "sold")
}

func TestClosingDoesNotWaitForABrokerThatIsAway(t *testing.T) {
	broker, ctx := escrowtest.Start(t), t.Context()
	config := broker.Config("shop")
	config.RequestTimeout, config.CloseTimeout = time.Hour, time.Hour
	producer := must(escrow.NewProducer(config))
	database := sqlDriver(t, "sqlite:"+t.TempDir()+"/shop.db").database
	guard := must(escrow.NewGuard(ctx, producer, database, escrow.GuardOptions{CreateTables: true}))
	broker.Kill()
	_, err := guard.Run(ctx, func(*sql.Tx, *escrow.Sender) error { return errWork })
	fails(t, err, errWork)
	result := must(guard.Run(ctx, func(_ *sql.Tx, out *escrow.Sender) error { return out.Send(ctx, order("kept")) }))
	equal(t, "in the outbox", result.InOutbox, true)
	check(t, within(t, producer.Close))
}

func TestClosingDoesNotWaitForACheck(t *testing.T) {
	url, broker := newDatabase(t, "TEST_POSTGRES_URL"), escrowtest.Start(t, "--check-after", "50ms", "--check-interval", "50ms")
	observer, pool := open(t, url), pgxDriver(t, url)
	options := escrow.GuardOptions{CreateTables: true, PrepareTimeout: patience, LockTimeout: time.Minute}
	guard := must(escrow.NewGuard(t.Context(), newProducer(t, broker.Config("shop")), pool.database, options))
	tx, began := pool.begin(), time.Now()
	defer func() { check(t, pool.rollback(tx)) }()
	must(guard.Join(t.Context(), tx, order("open")))
	eventually(t, "a check waits for the transaction", func() bool {
		return number(observer, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") > 0
	})
	check(t, guard.Close())
	equal(t, "the check was cut short", time.Since(began) < options.LockTimeout, true)
}

func TestThePoolGetsItsSettingsBack(t *testing.T) {
	for url, setting := range map[string]string{
		newDatabase(t, "TEST_MYSQL_URL"):     "SELECT @@autocommit",
		"sqlite:" + t.TempDir() + "/shop.db": "PRAGMA synchronous",
	} {
		db := open(t, url)
		db.SetMaxOpenConns(1)
		inbox := must(escrow.NewInbox(t.Context(), escrowsql.Database(db, ""), escrow.InboxOptions{Group: "shop", CreateTables: true}))
		d := new(escrow.Delivery)
		d.Topic, d.TransactionID = "orders", "1-1"
		before, during := number(db, setting), 0
		must(inbox.Run(t.Context(), d, func(tx *sql.Tx) error { return tx.QueryRow(setting).Scan(&during) }))
		equal(t, setting+" is changed for the work", during != before, true)
		equal(t, setting, number(db, setting), before)
	}
}
