package session

import (
	"container/list"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
)

// Request is a command for the broker.
type Request struct {
	Kind Kind
	Body proto.Message
	// Wait is how long the broker may sit on it, on top of the time-out.
	Wait time.Duration
	// Since is when its time-out began, if that was before it was started.
	Since time.Time
	// Optional is for one that a check-back would make up for. Close does not wait for a stream to send it.
	Optional bool
	// First puts it ahead of the requests that wait to be written, as for one that a pull depends on.
	First bool
	// OnDone, if set, runs once before any waiter wakes. It must not block.
	OnDone func(error)
}

// Call is a request on its way.
type Call struct {
	session *Session
	command
	wait     time.Duration
	onDone   func(error)
	optional bool
	first    bool

	// The session's lock guards these.
	deadline     time.Time
	timer        *time.Timer
	queued       *list.Element // Its place in a queue, if it waits to be written.
	ordered      *list.Element // Its place among the calls that start work.
	inFlight     bool
	maybeApplied bool // A stream that had it was lost.
	cancelled    bool
	deferrals    int

	done     chan struct{}
	stream   uint64
	response []byte
	err      error
}

// Failed returns a call that has ended before it began.
func Failed(err error) *Call {
	c := &Call{done: make(chan struct{}), err: err}
	close(c.done)
	return c
}

// Done is closed when the call has its result.
func (c *Call) Done() <-chan struct{} { return c.done }

// Result waits for the call, and decodes the broker's response unless that is nil.
func (c *Call) Result(response proto.Message) error {
	<-c.done
	if c.err != nil || response == nil {
		return c.err
	}
	if err := proto.Unmarshal(c.response, response); err != nil {
		return errs.New(errs.ErrOutcomeUnknown, "the broker's reply cannot be parsed: %w", err)
	}
	return nil
}

// Wait is like Result, but gives the call up when ctx ends. The call is then never sent again.
func (c *Call) Wait(ctx context.Context, response proto.Message) error {
	select {
	case <-c.done:
	case <-ctx.Done():
		c.GiveUp(ctx.Err())
	}
	return c.Result(response)
}

// Repeated reports whether a call that has ended had lost the reply to an earlier try.
func (c *Call) Repeated() bool { return c.maybeApplied }

// Stream says which of the session's streams has answered a call that has ended. See Session.Stream.
func (c *Call) Stream() uint64 { return c.stream }

// GiveUp ends the call now, unless it has ended.
func (c *Call) GiveUp(cause error) {
	if c.session != nil {
		c.session.giveUp(c, cause)
	}
}

// Cancel ends a waiting pull early. It may still bring messages.
func (c *Call) Cancel() {
	if s := c.session; s != nil {
		s.mu.Lock()
		defer s.unlock()
		s.table.cancel(c)
	}
}

func (c *Call) inDoubt() bool { return c.inFlight || c.maybeApplied }

func (c *Call) complete() {
	if c.onDone != nil {
		c.onDone(c.err)
	}
	close(c.done)
}
