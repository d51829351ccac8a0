// Package tests has what the conformance suite cannot see, through the public API. The tests need
// escrow-broker on the PATH, and run under with-databases.
package tests

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowtest"
)

const patience = 2 * time.Minute

// Any goroutine that outlives its client fails the run.
func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// fails checks for all the kinds, and for "not done" unless ErrOutcomeUnknown is among them.
func fails(t *testing.T, err error, kinds ...error) {
	t.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			t.Fatalf("got the error %v, want %v", err, kind)
		}
	}
	if errors.Is(err, escrow.ErrOutcomeUnknown) && !slices.Contains(kinds, escrow.ErrOutcomeUnknown) {
		t.Fatalf("got the error %v, want one that says \"not done\"", err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("timed out on a channel")
	}
	return value
}

// within fails the test if call hangs.
func within(t *testing.T, call func() error) error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	return receive(t, result)
}

func newProducer(t *testing.T, config escrow.Config) *escrow.Producer {
	config.ConnectTimeout, config.RequestTimeout, config.CloseTimeout = patience, patience, time.Second
	producer := must(escrow.NewProducer(config))
	t.Cleanup(func() { _ = producer.Close() })
	return producer
}

func newConsumer(t *testing.T, config escrow.Config) *escrow.Consumer {
	config.ConnectTimeout, config.RequestTimeout, config.CloseTimeout = patience, patience, patience
	consumer := must(escrow.NewConsumer(config))
	t.Cleanup(func() { _ = consumer.Close() })
	return consumer
}

func order(body string) escrow.Message { return escrow.Message{Topic: "orders", Body: []byte(body)} }

// expectOrders waits for as many messages as there are bodies, and checks that the topic has just those.
func expectOrders(t *testing.T, broker *escrowtest.Broker, want ...string) {
	t.Helper()
	reader := newConsumer(t, broker.Config("reader"))
	var got []string
	eventually(t, "the messages are released", func() bool {
		page, err := reader.Read(t.Context(), "orders", escrow.ReadOptions{MaxMessages: 4096})
		got = nil
		for _, d := range page.Deliveries {
			got = append(got, string(d.Body))
		}
		return (err == nil || errors.Is(err, escrow.ErrNotFound)) && len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the topic has %q, want %q", got, want)
	}
}

// proxy stands before a broker, and can swallow the replies on its latest connection.
type proxy struct {
	address string
	latest  atomic.Pointer[link]
}

type link struct {
	client net.Conn
	muted  atomic.Bool
}

func startProxy(t *testing.T, broker *escrowtest.Broker) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	p := &proxy{address: listener.Addr().String()}
	var copiers sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); copiers.Wait() })
	copiers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, replies := must(net.Dial("tcp", broker.Address)), &link{client: client}
			p.latest.Store(replies)
			context.AfterFunc(t.Context(), func() { _, _ = client.Close(), server.Close() })
			copiers.Go(func() { _, _ = io.Copy(server, client); _ = server.Close() })
			copiers.Go(func() { _, _ = io.Copy(replies, server) })
		}
	})
	return p
}

func (p *proxy) mute() { p.latest.Load().muted.Store(true) }

func (p *proxy) cut() { _ = p.latest.Load().client.Close() }

func (l *link) Write(b []byte) (int, error) {
	if l.muted.Load() {
		return len(b), nil
	}
	return l.client.Write(b)
}
