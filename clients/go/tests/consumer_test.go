package tests

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowotel"
	"escrow.example/escrow/escrowtest"
)

func TestPullsByHand(t *testing.T) {
	broker, ctx := escrowtest.Start(t), t.Context()
	must(newProducer(t, broker.Config("shop")).Send(ctx, order("a"), order("b")))
	consumer := newConsumer(t, broker.Config("billing"))
	pull := func(topic string) *escrow.Delivery {
		return must(consumer.Pull(ctx, topic, escrow.PullOptions{MaxMessages: 1, Wait: patience, Lease: time.Hour})).Deliveries[0]
	}
	a, b := pull("orders"), pull("orders")
	equal(t, "the second id", b.ID(), a.ID()+".1")
	check(t, consumer.Ack(ctx, a.Receipt))
	check(t, consumer.Extend(ctx, time.Hour, b.Receipt))
	check(t, consumer.Nack(ctx, time.Millisecond, b.Receipt))

	again := pull("orders")
	equal(t, "the attempt", again.Attempt, 2)
	fails(t, consumer.Ack(ctx, b.Receipt), escrow.ErrLeaseLost)
	check(t, consumer.Fail(ctx, escrow.Reject(errors.New("no \xffink")), again.Receipt))
	death := must(consumer.Read(ctx, "%DLQ%billing", escrow.ReadOptions{})).Deliveries[0].Death
	equal(t, "the death", *death, escrow.Death{Cause: "rejected", Attempts: 2, Reason: "no ink"})
	equal(t, "the dead letter's origin", *pull("%DLQ%billing").DeadLetterOf, escrow.Placement{Topic: "orders", Offset: 1})
	equal(t, "the replay", string(must(consumer.Read(ctx, "orders", escrow.ReadOptions{Start: escrow.AtOffset(1)})).Deliveries[0].Body), "b")
	equal(t, "a filtered replay", len(must(consumer.Read(ctx, "orders", escrow.ReadOptions{Filter: escrow.JMS("JMSType = 'x'")})).Deliveries), 0)

	must(newProducer(t, broker.Config("shop")).Send(ctx, order("c")))
	check(t, consumer.Reject(ctx, pull("orders").Receipt))
	equal(t, "the next dead letter", string(pull("%DLQ%billing").Body), "c")
}

func TestTheLossOfAGroupHasAKindOfItsOwn(t *testing.T) {
	broker, ctx := escrowtest.Start(t), t.Context()
	ack := func(context.Context, *escrow.Delivery) error { return nil }
	consumer, exclusive := newConsumer(t, broker.Config("billing")), escrow.SubscribeOptions{Exclusive: true, Linger: time.Hour}
	first := must(consumer.Subscribe(ctx, "orders", exclusive, ack))
	_, err := consumer.Subscribe(ctx, "orders", exclusive, ack)
	fails(t, err, escrow.ErrInUse)
	check(t, first.Close())
	must(consumer.Subscribe(ctx, "orders", exclusive, ack))

	proxy, topic := startProxy(t, broker), escrow.TemporaryTopic()
	asker := newConsumer(t, escrow.Config{Brokers: []string{proxy.address}, Group: "asker"})
	replies := must(asker.Subscribe(ctx, topic, escrow.SubscribeOptions{Linger: time.Millisecond}, ack))
	producer := newProducer(t, broker.Config("shop"))
	eventually(t, "a break outlasts the linger", func() bool {
		proxy.cut()
		_, err := producer.Send(ctx, escrow.Message{Topic: topic})
		return errors.Is(err, escrow.ErrNotFound)
	})
	fails(t, within(t, replies.Wait), escrow.ErrNotFound)
}

func TestAPullWhoseContextHasEndedTakesNoLaterMessage(t *testing.T) {
	broker := escrowtest.Start(t)
	consumer := newConsumer(t, broker.Config("billing"))
	check(t, consumer.Ping(t.Context()))
	brief, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer stop()
	if _, err := consumer.Pull(brief, "orders", escrow.PullOptions{Wait: patience, Lease: time.Hour}); err == nil {
		t.Fatal("the pull outlived its context")
	}
	check(t, consumer.Ping(t.Context())) // It follows the cancel.
	must(newProducer(t, broker.Config("shop")).Send(t.Context(), order("a")))
	equal(t, "the attempt", must(consumer.Pull(t.Context(), "orders", escrow.PullOptions{Wait: patience})).Deliveries[0].Attempt, 1)
}

func TestAShutdownLetsTheHandlerFinish(t *testing.T) {
	broker := escrowtest.Start(t)
	must(newProducer(t, broker.Config("shop")).Send(t.Context(), order("running"), order("left")))
	consumer := newConsumer(t, broker.Config("billing"))
	ctx, shutDown := context.WithCancel(t.Context())
	var handled []string
	subscription := must(consumer.Subscribe(ctx, "orders", escrow.SubscribeOptions{}, func(ctx context.Context, d *escrow.Delivery) error {
		shutDown()
		handled = append(handled, string(d.Body))
		return ctx.Err()
	}))
	check(t, subscription.Wait())
	equal(t, "the handlers that ran", len(handled), 1)

	left := must(consumer.Pull(t.Context(), "orders", escrow.PullOptions{Wait: patience})).Deliveries
	equal(t, "the message left", string(left[0].Body), "left")
	equal(t, "its attempt", left[0].Attempt, 1)
}

func TestClosingAConsumerEndsItsSubscriptions(t *testing.T) {
	consumer := newConsumer(t, escrowtest.Start(t).Config("billing"))
	ack := func(context.Context, *escrow.Delivery) error { return nil }
	_, err := consumer.Subscribe(t.Context(), "orders", escrow.SubscribeOptions{Filter: escrow.SQL("a = = 1")}, ack)
	fails(t, err, escrow.ErrInvalidArgument)

	subscription := must(consumer.Subscribe(context.Background(), "orders", escrow.SubscribeOptions{}, ack))
	check(t, consumer.Close())
	check(t, subscription.Wait())
	_, err = consumer.Subscribe(t.Context(), "orders", escrow.SubscribeOptions{}, ack)
	fails(t, err, escrow.ErrClosed)
}

func TestASubscriptionBeginsWhenABrokerAnswers(t *testing.T) {
	broker, ctx := escrowtest.Start(t), t.Context()
	must(newProducer(t, broker.Config("shop")).Send(ctx, order("a")))
	broker.Kill()
	consumer, bodies := newConsumer(t, broker.Config("billing")), make(chan string, 8)
	handler := func(_ context.Context, d *escrow.Delivery) error {
		bodies <- string(d.Body)
		return nil
	}
	_, err := consumer.Subscribe(ctx, "two words", escrow.SubscribeOptions{}, handler)
	fails(t, err, escrow.ErrInvalidArgument)
	check(t, must(consumer.Subscribe(ctx, "orders", escrow.SubscribeOptions{}, handler)).Close())
	misspelt := must(consumer.Subscribe(ctx, "orders", escrow.SubscribeOptions{Filter: escrow.SQL("a = = 1")}, handler))
	must(consumer.Subscribe(ctx, "orders", escrow.SubscribeOptions{}, handler))

	broker.Restart()
	equal(t, "the message", receive(t, bodies), "a")
	fails(t, within(t, misspelt.Wait), escrow.ErrInvalidArgument)
}

func TestASubscriptionWhoseKeyIsRefusedFails(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	check(t, os.WriteFile(keys, []byte("[keys.shop-1]\nsecret = \"3b1f0c9e5a7d4e21b6c8f0a2d4e6a8c0\"\nproducer_group = \"shop\"\nproduce = [\"orders\"]\n"), 0o600))
	broker := escrowtest.Start(t, "--access-file", keys)
	subscribe := func() (*escrow.Subscription, error) {
		return newConsumer(t, broker.Config("billing")).Subscribe(t.Context(), "orders", escrow.SubscribeOptions{},
			func(context.Context, *escrow.Delivery) error { return nil })
	}
	_, err := subscribe()
	fails(t, err, escrow.ErrUnauthenticated)

	broker.Kill()
	early := must(subscribe())
	broker.Restart()
	fails(t, within(t, early.Wait), escrow.ErrUnauthenticated)
}

func TestANackWhoseReplyWasLostIsNotCalledUndone(t *testing.T) {
	broker, ctx := escrowtest.Start(t), t.Context()
	must(newProducer(t, broker.Config("shop")).Send(ctx, order("a")))
	proxy, options := startProxy(t, broker), escrow.PullOptions{Wait: patience, Lease: time.Hour}
	consumer := newConsumer(t, escrow.Config{Brokers: []string{proxy.address}, Group: "billing"})
	receipt := must(consumer.Pull(ctx, "orders", options)).Deliveries[0].Receipt
	proxy.mute()
	nacked := make(chan error, 1)
	go func() { nacked <- consumer.Nack(ctx, time.Millisecond, receipt) }()
	equal(t, "the attempt", must(newConsumer(t, broker.Config("billing")).Pull(ctx, "orders", options)).Deliveries[0].Attempt, 2)
	proxy.cut()
	if err := receive(t, nacked); err != nil { // On a slow machine, the repeat may come before the second pull.
		fails(t, err, escrow.ErrOutcomeUnknown, escrow.ErrLeaseLost)
	}
}

func TestAHandlersContextEndsWhenItsLeaseIsLost(t *testing.T) {
	broker := escrowtest.Start(t)
	must(newProducer(t, broker.Config("shop")).Send(t.Context(), order("a")))
	consumer := newConsumer(t, broker.Config("billing"))
	receipts, causes := make(chan escrow.Receipt, 1), make(chan error, 1)
	must(consumer.Subscribe(t.Context(), "orders", escrow.SubscribeOptions{Lease: time.Second}, func(ctx context.Context, d *escrow.Delivery) error {
		if d.Attempt == 1 {
			receipts <- d.Receipt
			<-ctx.Done()
			causes <- context.Cause(ctx)
		}
		return nil
	}))
	// Somebody else gives the message back, and gets it.
	check(t, consumer.Nack(t.Context(), time.Millisecond, receive(t, receipts)))
	go func() { _, _ = consumer.Pull(t.Context(), "orders", escrow.PullOptions{Wait: patience}) }()
	fails(t, receive(t, causes), escrow.ErrLeaseLost)
}

func TestTraceContextLeavesTheCallersMessageAlone(t *testing.T) {
	broker := escrowtest.Start(t)
	config := broker.Config("shop")
	config.Propagator = escrowotel.Propagator{}
	trace := escrow.TraceContext{Parent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", State: "a=b"}
	message := escrow.Message{Topic: "orders", Properties: map[string]string{"region": "eu"}}
	must(newProducer(t, config).Send(config.Propagator.Extract(t.Context(), trace), message))
	equal(t, "the caller's properties", len(message.Properties), 1)

	seen := make(chan escrow.TraceContext, 1)
	must(newConsumer(t, config).Subscribe(t.Context(), "orders", escrow.SubscribeOptions{}, func(ctx context.Context, _ *escrow.Delivery) error {
		seen <- config.Propagator.Inject(ctx)
		return nil
	}))
	equal(t, "the handler's trace context", receive(t, seen), trace)
}
