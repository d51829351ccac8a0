// Package session keeps one stream to a broker open, batches commands into its frames, and repeats
// the unanswered ones after a break.
package session

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
)

// Options say how to reach the broker. They have been validated.
type Options struct {
	Brokers           []string
	TLS               *tls.Config
	AccessKey, Secret string
	ConnectTimeout    time.Duration
	RequestTimeout    time.Duration
}

// Registrant is a producer's part in its session. None of its methods may block.
type Registrant interface {
	// Registration is the first command of each stream.
	Registration() *pb.RegisterRequest
	Registered(producerID string)
	Check(*pb.Check)
}

// Session is safe for concurrent use.
type Session struct {
	options    Options
	registrant Registrant // Nil for a consumer.
	stop       context.CancelFunc
	stopped    chan struct{}
	output     chan struct{} // Wakes the stream's writer.

	mu          sync.Mutex
	table       *table
	reregister  bool
	established bool
	listeners   map[*func(bool)]bool
	// Why the last round of the addresses failed, and what has gone wrong since a stream was open.
	failure error
	trouble string
	changed chan struct{} // Closed and replaced when `established` or `failure` changes.
	// Made when closing begins, and closed when no call is left.
	drained chan struct{}
	closed  bool
}

// New returns a session that does nothing until Open.
func New(options Options, registrant Registrant) *Session {
	return &Session{
		options:    options,
		registrant: registrant,
		stopped:    make(chan struct{}),
		output:     make(chan struct{}, 1),
		table:      newTable(options.RequestTimeout),
		listeners:  map[*func(bool)]bool{},
		changed:    make(chan struct{}),
	}
}

// Open begins to connect in the background.
func (s *Session) Open() {
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go func() {
		defer close(s.stopped)
		s.keepConnected(ctx)
	}()
}

// Start queues a request. Its call ends at the latest with the request time-out.
func (s *Session) Start(r Request) *Call {
	c := &Call{session: s, wait: r.Wait, optional: r.Optional, first: r.First, onDone: r.OnDone, done: make(chan struct{})}
	c.kind = r.Kind
	c.deadline = cmp.Or(r.Since, time.Now()).Add(s.options.RequestTimeout)
	body, err := proto.Marshal(r.Body)

	s.mu.Lock()
	defer s.unlock()
	switch {
	case err != nil:
		c.err = errs.New(errs.ErrInvalidArgument, "%w", err)
	case s.closed || s.drained != nil && r.Wait > 0:
		c.err = errClientClosed
	default:
		c.body = body
		c.timer = time.AfterFunc(time.Until(c.deadline), func() { s.expire(c) })
		s.table.add(c)
		return c
	}
	s.table.finished = append(s.table.finished, c)
	return c
}

var errClientClosed = errs.New(errs.ErrClosed, "the client has been closed; make a new one")

// Do starts a request, and waits for it.
func (s *Session) Do(ctx context.Context, kind Kind, request, response proto.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.Start(Request{Kind: kind, Body: request}).Wait(ctx, response)
}

// RoundTrip waits for the broker to answer a request that does nothing.
func (s *Session) RoundTrip(ctx context.Context) error { return s.Do(ctx, cancel, nil, nil) }

// Ping is like RoundTrip, but fails at once while no address answers.
func (s *Session) Ping(ctx context.Context) error {
	if err := s.Connected(ctx); err != nil {
		return err
	}
	return s.RoundTrip(ctx)
}

// Reregister has the registration sent again on the open stream.
func (s *Session) Reregister() {
	s.mu.Lock()
	defer s.unlock()
	s.reregister = true
}

// Watch has listener called when a stream ends, and when one is open but has yet to carry a request. It
// must not block.
func (s *Session) Watch(listener func(connected bool)) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[&listener] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, &listener)
	}
}

// Stream returns a number that rises whenever a stream ends.
func (s *Session) Stream() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table.stream
}

// Connected waits until a stream is open, or each address has been tried in vain.
func (s *Session) Connected(ctx context.Context) error {
	for {
		s.mu.Lock()
		established, failure, changed := s.established, s.failure, s.changed
		s.mu.Unlock()
		if established || failure != nil {
			return failure
		}
		select {
		case <-changed:
		case <-s.stopped:
			return errClientClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Trouble says why no stream is open, and is empty while one is.
func (s *Session) Trouble() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trouble
}

// Close ends waiting pulls, gives the other calls until ctx ends, and stops the session. Call it once.
func (s *Session) Close(ctx context.Context) error {
	s.mu.Lock()
	drained := make(chan struct{})
	s.drained = drained
	for _, c := range s.table.calls {
		if c.wait > 0 {
			s.table.cancel(c)
		}
	}
	s.unlock()
	select {
	case <-drained:
	case <-ctx.Done():
	}

	s.mu.Lock()
	s.closed = true
	abandoned := 0
	for _, c := range s.table.calls {
		if !c.optional {
			abandoned++
		}
		s.table.abandon(c, errs.ErrClosed, "the client was closed before the broker answered")
	}
	s.unlock()
	s.stop()
	<-s.stopped
	s.setState(false, errClientClosed)
	if abandoned > 0 {
		return errs.New(errs.ErrOutcomeUnknown, "Close gave up on %d unanswered request(s); each has been told its own outcome", abandoned)
	}
	return nil
}

// unlock releases s.mu, and then acts on what has changed under it.
func (s *Session) unlock() {
	finished := s.table.finished
	s.table.finished = nil
	wake := s.established && (s.reregister || s.table.hasOutput())
	if s.drained != nil && !s.closed && (len(s.table.calls) == 0 || !s.established && s.table.allOptional()) {
		s.closed = true
		defer close(s.drained)
	}
	s.mu.Unlock()
	for _, c := range finished {
		c.complete()
	}
	if wake {
		select {
		case s.output <- struct{}{}:
		default:
		}
	}
}

func (s *Session) expire(c *Call) {
	s.mu.Lock()
	defer s.unlock()
	if s.table.has(c) {
		s.table.abandon(c, errs.ErrUnavailable, "no answer within %v (%s)", s.options.RequestTimeout, s.delay())
	}
}

func (s *Session) giveUp(c *Call, cause error) {
	s.mu.Lock()
	defer s.unlock()
	if !s.table.has(c) {
		return
	}
	if errors.Is(cause, context.Canceled) && !c.inDoubt() {
		s.table.finish(c, nil, cause)
	} else {
		s.table.abandon(c, errs.ErrUnavailable, "%w (%s)", cause, s.delay())
	}
}

// delay says why a call has no answer yet.
func (s *Session) delay() string {
	return cmp.Or(s.trouble, s.table.pausedBy.GetMessage(), "the broker has yet to answer")
}

func (s *Session) setState(established bool, failure error) {
	s.mu.Lock()
	defer s.unlock()
	s.established, s.failure = established, failure
	if established {
		s.trouble = ""
	}
	close(s.changed)
	s.changed = make(chan struct{})
}
