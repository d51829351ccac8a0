package tests

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowtest"
)

func TestAsyncSendsKeepTheirOrderAcrossACrash(t *testing.T) {
	broker := escrowtest.Start(t)
	producer := newProducer(t, broker.Config("shop"))
	var bodies []string
	var pending []escrow.PendingSend
	for i := range 300 {
		switch i {
		case 100:
			broker.Kill()
		case 200:
			broker.Restart()
		}
		bodies = append(bodies, strconv.Itoa(i))
		pending = append(pending, producer.SendAsync(t.Context(), order(bodies[i])))
	}
	for i, send := range pending {
		equal(t, "the offset", must(send.Wait(t.Context())).Placements[0].Offset, uint64(i))
	}
	expectOrders(t, broker, bodies...)
}

func TestAContextThatEndsBeforeTheSendMeansNotDone(t *testing.T) {
	broker := escrowtest.Start(t)
	producer := newProducer(t, broker.Config("shop"))
	must(producer.Send(t.Context(), order("first")))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := producer.Send(cancelled, order("cancelled"))
	fails(t, err, context.Canceled)

	broker.Kill()
	eventually(t, "the producer misses the broker", func() bool {
		brief, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		err := producer.Ping(brief)
		return errors.Is(err, escrow.ErrUnavailable) && strings.Contains(err.Error(), "no broker answers")
	})
	brief, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	_, err = producer.Send(brief, order("timed out"))
	fails(t, err, context.DeadlineExceeded)

	broker.Restart()
	must(producer.Send(t.Context(), order("last")))
	expectOrders(t, broker, "first", "last")
}

func TestAContextThatEndsAfterTheSendMeansUnknown(t *testing.T) {
	broker := escrowtest.Start(t)
	proxy := startProxy(t, broker)
	producer := newProducer(t, escrow.Config{Brokers: []string{proxy.address}, Group: "shop", MaxBufferedBytes: 1})
	check(t, producer.Ping(t.Context()))
	proxy.mute()
	ctx, cancel := context.WithCancel(t.Context())
	pending := producer.SendAsync(ctx, order("unconfirmed"))
	expectOrders(t, broker, "unconfirmed")

	brief, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	_, err := producer.Send(brief, order("finds no room"))
	fails(t, err, context.DeadlineExceeded)

	cancel()
	_, err = pending.Wait(ctx)
	fails(t, err, escrow.ErrOutcomeUnknown, context.Canceled)
}

func TestCloseEndsWhatWaitsAndRefusesMore(t *testing.T) {
	broker := escrowtest.Start(t)
	broker.Kill()
	producer := newProducer(t, broker.Config("shop"))
	fails(t, producer.Ping(t.Context()), escrow.ErrUnavailable)
	waiting := make(chan error)
	go func() {
		_, err := producer.Send(t.Context(), order("never"))
		waiting <- err
	}()
	_ = producer.Close() // It fails only if the send had begun.
	fails(t, receive(t, waiting), escrow.ErrClosed)
	fails(t, producer.Ping(t.Context()), escrow.ErrClosed)
}

func TestSendInTransactionFollowsTheVerdictOrElseTheCheck(t *testing.T) {
	broker := escrowtest.Start(t, "--check-after", "50ms", "--check-interval", "50ms")
	var checks atomic.Int32
	config := broker.Config("shop")
	config.OnCheck = func(_ context.Context, check escrow.Check) (escrow.Verdict, error) {
		if string(check.Messages[0].Body) != "checked" {
			return escrow.Unknown, nil
		}
		if checks.Add(1) == 1 {
			panic("the first check fails")
		}
		return escrow.Commit, nil
	}
	producer := newProducer(t, config)
	send := func(body string, verdict escrow.Verdict, workErr error) error {
		_, err := producer.SendInTransaction(t.Context(), []escrow.Message{order(body)}, func(string) (escrow.Verdict, error) { return verdict, workErr })
		return err
	}
	check(t, send("committed", escrow.Commit, nil))
	fails(t, send("rolled back", escrow.Rollback, errWork), escrow.ErrRolledBack, errWork)
	fails(t, send("checked", escrow.Commit, errWork), escrow.ErrOutcomeUnknown, errWork)
	expectOrders(t, broker, "committed", "checked")
}

func TestAVerdictReachesTheBrokerAfterItsContextHasEnded(t *testing.T) {
	broker := escrowtest.Start(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := newProducer(t, broker.Config("shop")).SendInTransaction(ctx, []escrow.Message{order("done")}, func(string) (escrow.Verdict, error) {
		cancel()
		return escrow.Commit, nil
	})
	fails(t, err, escrow.ErrOutcomeUnknown, context.Canceled)
	expectOrders(t, broker, "done")
}

func TestADelayedMessageCanBeRecalled(t *testing.T) {
	producer := newProducer(t, escrowtest.Start(t).Config("shop"))
	later := must(producer.Send(t.Context(), escrow.Message{Topic: "orders", DeliverAt: time.Now().Add(time.Hour)}))
	equal(t, "held", later.Placements[0].Held, true)
	check(t, producer.Recall(t.Context(), later.ID))

	event := escrow.Message{Topic: "orders", Event: escrow.NewEvent("/shop", "placed")}
	fails(t, producer.Recall(t.Context(), must(producer.Send(t.Context(), event)).ID), escrow.ErrTooLate)
	equal(t, "duplicate", must(producer.Send(t.Context(), event)).Placements[0].Duplicate, true)
}

func TestBadInputIsRefusedWithoutABroker(t *testing.T) {
	broker := escrowtest.Start(t)
	broker.Kill()
	for _, config := range []escrow.Config{
		{Group: "shop"},
		{Brokers: []string{"localhost"}, Group: "shop"},
		{Brokers: []string{broker.Address}},
		{Brokers: []string{broker.Address}, Group: "shop", AccessKey: "shop-1"},
		{Brokers: []string{broker.Address}, Group: "shop", RequestTimeout: -1},
	} {
		_, err := escrow.NewProducer(config)
		fails(t, err, escrow.ErrInvalidArgument)
	}

	producer := newProducer(t, broker.Config("shop"))
	large := escrow.Message{Topic: "orders", Body: make([]byte, 3<<20)}
	for kind, cases := range map[error][][]escrow.Message{
		escrow.ErrInvalidArgument: {
			nil,
			{{Topic: "two words"}},
			{{Topic: "rmq_sys_x"}},
			{{Topic: "orders", Tag: "\xff"}},
			{{Topic: "orders", Event: &escrow.Event{Source: "/shop", ID: "\xff", Type: "placed"}}},
			{{Topic: "orders", Event: &escrow.Event{Source: "/shop"}}},
			{{Topic: "orders", DeliverAt: time.Now().AddDate(2, 0, 0)}},
		},
		escrow.ErrTooLarge: {
			{{Topic: "orders", Body: make([]byte, 4<<20+1)}},
			{{Topic: "orders", Tag: strings.Repeat("x", 32<<10+1)}},
			{large, large, large},
		},
	} {
		for _, messages := range cases {
			_, err := producer.Send(t.Context(), messages...)
			fails(t, err, kind)
		}
	}
}
