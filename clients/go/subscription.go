package escrow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/subscriber"
)

// Handler returns nil to acknowledge its message. After an error or a panic, the message comes again
// with the group's back-off, and after its last attempt it becomes a dead letter. Operators see the
// first 512 bytes of the error's text as the reason. See also RetryAfter and Reject.
//
// The context has the values of Subscribe's, and the sender's trace context. It outlasts a shutdown,
// so that the handler can finish. It ends if the message goes to another consumer.
type Handler func(context.Context, *Delivery) error

// RetryAfter wraps a handler's error, so that its message comes again after a delay of up to 12 hours.
func RetryAfter(delay time.Duration, err error) error {
	return disposition{cause: err, delayMs: new(millis(min(max(delay, 0), limits.MaxLease)))}
}

// Reject wraps a handler's error that no retry can help, so that its message becomes a dead letter now.
func Reject(err error) error { return disposition{cause: err, deadLetter: true} }

type disposition struct {
	cause      error
	delayMs    *uint32
	deadLetter bool
}

func (d disposition) Error() string {
	return cmp.Or(d.cause, errors.New("the handler gave the message back")).Error()
}

func (d disposition) Unwrap() error { return d.cause }

func nackOf(cause error) *pb.NackRequest {
	var wish disposition
	errors.As(cause, &wish)
	nack := &pb.NackRequest{DelayMs: wish.delayMs, DeadLetter: wish.deadLetter}
	if cause != nil {
		reason, _, _ := strings.Cut(fmt.Sprint(cause), "\ngoroutine ") // A stack is for the log.
		nack.Reason = limits.Truncate(reason, limits.MaxReason)
	}
	return nack
}

// TemporaryTopic returns a new name for a topic, as for the replies to a request. Subscribe makes the
// topic, which then lives as a Temporary group does. Whoever knows the name may send to it, and only that
// subscription receives.
func TemporaryTopic() string { return limits.TemporaryPrefix + rand.Text() }

// SubscribeOptions are for Subscribe.
type SubscribeOptions struct {
	// Concurrency is how many handlers run at once, up to 1,024. The default is 1.
	Concurrency int
	// Start is where the group starts if it has not read the topic before.
	Start  Start
	Filter Filter
	// These two are as in PullOptions.
	LeaveUnmatched, ReturnOnDisconnect bool
	// Exclusive keeps all other consumers of the group off the topic. They get ErrInUse, and so does
	// this one if it comes second.
	Exclusive bool
	// Temporary deletes the group, with all that it is owed, when its last such subscription ends. A
	// group that was made without it stays.
	Temporary bool
	// Linger is how long Exclusive and Temporary outlast a lost connection, up to an hour. If the group has
	// been deleted or taken by then, the subscription ends with ErrNotFound or ErrInUse. The default is 10 s.
	Linger time.Duration
	// Lease is how soon messages go to another consumer if this one dies: 100 ms to 12 hours. It is
	// renewed for as long as a handler runs. The default is 30 s.
	Lease time.Duration
	// The subscription fetches ahead what its handlers get through in about 100 ms, but no more than
	// MaxPrefetch messages (1,024 by default), and only while under MaxPrefetchBytes (8 MiB) wait.
	MaxPrefetch, MaxPrefetchBytes int
	// OnError is told of handlers' errors, failed pulls and acks, and lost leases. It may be called from
	// several goroutines, and must be quick. The default logs them.
	OnError func(error)
	// OnDamaged stands in for the handler if the broker cannot read a message. Nil from it gives the
	// message up. The default returns ErrDamaged.
	OnDamaged func(context.Context, Damaged) error
}

// claim returns what an exclusive or temporary subscription attaches with, and makes pull its owner's.
func (o *SubscribeOptions) claim(pull *pb.PullRequest) *pb.AttachRequest {
	temporary := o.Temporary
	if strings.HasPrefix(pull.GetTopic(), limits.TemporaryPrefix) {
		pull.Group, temporary = pull.GetTopic(), true
	}
	if !o.Exclusive && !temporary {
		return nil
	}
	pull.Owner = rand.Text()
	return &pb.AttachRequest{
		Owner: pull.GetOwner(), Group: pull.GetGroup(), Topic: pull.GetTopic(), Start: pull.GetStart(),
		Exclusive: o.Exclusive, Temporary: temporary, LingerMs: millis(o.Linger),
	}
}

// Subscription feeds a topic's messages to a handler.
type Subscription struct {
	stop   context.CancelFunc
	done   chan struct{}
	result error
}

// Subscribe runs handler for a topic's messages until ctx ends or the subscription is closed. It
// returns once the broker knows the group. From then on it rides out any trouble but the loss of an
// exclusive or temporary group.
//
// While no broker answers, it returns without one, and the subscription begins when one does. If that
// broker refuses the credentials, the filter or the start, the subscription ends, and Wait says why.
func (c *Consumer) Subscribe(ctx context.Context, topic string, options SubscribeOptions, handler Handler) (*Subscription, error) {
	err := cmp.Or(
		limits.Option("Concurrency", &options.Concurrency, 1, 1, 1024),
		limits.Option("Linger", &options.Linger, 10*time.Second, time.Millisecond, limits.MaxLinger),
		limits.Option("MaxPrefetch", &options.MaxPrefetch, 1024, 1, limits.MaxReceipts),
		limits.Option("MaxPrefetchBytes", &options.MaxPrefetchBytes, 8<<20, 1, 1<<30))
	pull, pullErr := c.pullRequest(topic, &PullOptions{
		MaxBytes: min(options.MaxPrefetchBytes, limits.MaxPullBytes), Lease: options.Lease, Start: options.Start, Filter: options.Filter,
		LeaveUnmatched: options.LeaveUnmatched, ReturnOnDisconnect: options.ReturnOnDisconnect,
	})
	if err = cmp.Or(err, pullErr); err != nil {
		return nil, err
	}
	if handler == nil {
		return nil, errs.New(ErrInvalidArgument, "the handler is nil")
	}
	if options.OnError == nil {
		options.OnError = func(err error) {
			c.config.Logger.Warn("escrow: trouble in a subscription", "group", c.config.Group, "topic", topic, "error", err)
		}
	}

	ctx, stop := context.WithCancel(ctx)
	s := &Subscription{stop: stop, done: make(chan struct{})}
	if err := c.lifetime.adopt(s); err != nil {
		stop()
		return nil, err
	}
	end := func(result error) {
		stop()
		c.lifetime.forget(s)
		s.result = result
		close(s.done)
	}
	core, err := subscriber.Open(ctx, c.session, subscriber.Options{
		Pull: pull, Attach: options.claim(pull),
		Concurrency: options.Concurrency, MaxPrefetch: options.MaxPrefetch, MaxPrefetchBytes: options.MaxPrefetchBytes,
		CloseTimeout: c.config.CloseTimeout, OnError: options.OnError,
		Handle: dispatcher{handler, options, c.config.Propagator}.handle,
	})
	if err != nil {
		end(nil)
		return nil, err
	}
	go func() { end(core.Run()) }()
	return s, nil
}

// Wait blocks until the subscription has shut down. That gives back the prefetched messages, waits for
// the running handlers however long they take, and gives the broker the close time-out to confirm their
// acks. After an error, those messages may come again.
func (s *Subscription) Wait() error {
	<-s.done
	return s.result
}

// Close shuts the subscription down, and waits. A handler must not call it, and can cancel Subscribe's
// context instead.
func (s *Subscription) Close() error {
	s.stop()
	return s.Wait()
}

type dispatcher struct {
	handler    Handler
	options    SubscribeOptions
	propagator Propagator
}

func (d dispatcher) handle(ctx context.Context, message *subscriber.Leased) *pb.NackRequest {
	err := d.call(ctx, message)
	if err == nil {
		return nil
	}
	offset := cmp.Or(message.Delivery.GetOffset(), message.Damaged.GetOffset())
	d.options.OnError(fmt.Errorf("the message at offset %d: %w", offset, err))
	return nackOf(err)
}

func (d dispatcher) call(ctx context.Context, message *subscriber.Leased) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the handler panicked: %v\n%s", p, debug.Stack())
		}
	}()
	if damaged := message.Damaged; damaged != nil {
		if d.options.OnDamaged == nil {
			return errs.New(ErrDamaged, "%s; it returns until OnDamaged gives it up", damaged.GetDetail())
		}
		return d.options.OnDamaged(ctx, damagedFromWire(damaged))
	}
	delivery := deliveryFromWire(message.Delivery)
	if trace := delivery.TraceContext(); d.propagator != nil && trace.Parent != "" {
		ctx = d.propagator.Extract(ctx, trace)
	}
	return d.handler(ctx, delivery)
}
