// Package subscriber feeds a topic's messages to a handler, renews their leases and batches acks.
package subscriber

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
)

const (
	longPoll            = 30 * time.Second
	restAfterFailedPull = time.Second
	// Two renewals in a row may be late before a lease is lost.
	renewalsPerLease = 3
)

// Options have been validated.
type Options struct {
	// Pull is the request to repeat, but for its size and wait.
	Pull *pb.PullRequest
	// Attach is nil unless the group is exclusive or temporary.
	Attach           *pb.AttachRequest
	Concurrency      int
	MaxPrefetch      int
	MaxPrefetchBytes int
	CloseTimeout     time.Duration
	// Handle returns nil to acknowledge a message, or else the nack without its receipt.
	Handle func(context.Context, *Leased) *pb.NackRequest
	// OnError is told of trouble that the subscriber rides out.
	OnError func(error)
}

// Subscriber has all its state on the goroutine of Run. Handlers and calls report to it as events.
type Subscriber struct {
	session *session.Session
	options Options
	events  chan func()
	buffer  *buffer
	// Nil without Options.Attach.
	attachment *attachment

	// life ends when the subscriber is to stop.
	life context.Context
	end  context.CancelCauseFunc
	// The parents of the handlers' and the calls' contexts.
	handlers, calls context.Context

	pull      *session.Call
	resting   <-chan time.Time
	acks      []string
	acking    bool
	renewals  int
	awaited   int  // Calls whose event is yet to come.
	begun     bool // Whether the broker has answered a pull.
	attachDue bool // Before the next pull.
	stopping  bool
	lastError error // Of the first pull, or of an ack or nack while stopping.
	loss      error // Why the group is no longer this subscriber's.
}

// Open makes the first pull, after which the broker knows the group. While no broker answers, it leaves
// that to Run.
func Open(ctx context.Context, s *session.Session, options Options) (*Subscriber, error) {
	sub := &Subscriber{session: s, options: options, events: make(chan func(), options.Concurrency), buffer: newBuffer(options)}
	sub.life, sub.end = context.WithCancelCause(ctx)
	if options.Attach != nil {
		sub.attachment, sub.attachDue = newAttachment(s, options.Attach, sub.end), true
	}
	switch err := sub.begin(ctx); {
	case err == nil:
	case ctx.Err() == nil && errs.IsAny(err, errs.ErrUnavailable, errs.ErrOutcomeUnknown):
		options.OnError(err)
	default:
		sub.end(nil)
		sub.detach(ctx)
		return nil, cmp.Or(ctx.Err(), err)
	}
	return sub, nil
}

func (s *Subscriber) begin(ctx context.Context) error {
	if err := cmp.Or(s.session.Connected(ctx), ctx.Err()); err != nil {
		return err
	}
	if s.attachDue {
		if err := s.attachment.attach().Wait(ctx, nil); err != nil {
			return err
		}
	}
	var first pb.PullResponse
	pull := s.session.Start(session.Request{Kind: session.Pull, Body: s.pullOf(s.options.Concurrency, 0)})
	if err := pull.Wait(ctx, &first); err != nil {
		return err
	}
	s.begun, s.attachDue = true, false
	s.buffer.add(&first, pull.Stream())
	return nil
}

// detach waits until ctx ends. If it fails, the linger does the same later.
func (s *Subscriber) detach(ctx context.Context) {
	if s.attachment == nil {
		return
	}
	if call := s.attachment.release(); call != nil {
		select {
		case <-call.Done():
		case <-ctx.Done():
		}
	}
}

// Run handles messages until Open's context ends, or the group is lost. It then gives back those that
// wait, lets the running handlers finish, and gives the broker the close time-out to confirm their acks
// and the detach.
func (s *Subscriber) Run() error {
	var giveUp context.CancelFunc
	s.handlers = context.WithoutCancel(s.life)
	s.calls, giveUp = context.WithCancel(s.handlers)
	defer giveUp()
	renew := time.NewTicker(time.Duration(s.options.Pull.GetLeaseMs()) * time.Millisecond / renewalsPerLease)
	defer renew.Stop()

	streamChanged := make(chan struct{}, 1)
	if s.options.Pull.GetReturnOnDisconnect() {
		defer s.session.Watch(func(bool) {
			select {
			case streamChanged <- struct{}{}:
			default:
			}
		})()
	}

	stop := s.life.Done()
	var patience *time.Timer
	for {
		if stop != nil && s.life.Err() != nil {
			stop = nil
			s.stopPulling()
		}
		s.advance()
		if s.stopping && len(s.buffer.running) == 0 {
			if patience == nil {
				patience = time.AfterFunc(s.options.CloseTimeout, giveUp)
			}
			if s.awaited == 0 {
				s.detach(s.calls)
				patience.Stop()
				return cmp.Or(s.loss, s.lastError)
			}
		}
		select {
		case event := <-s.events:
			event()
		case <-renew.C:
			s.renewLeases()
		case <-streamChanged:
			// After a restart of the broker, the leases soon end unless the new stream takes them over.
			s.giveBackUnwanted()
			s.renewLeases()
		case <-s.resting:
			s.resting = nil
		case <-stop:
		}
	}
}

func (s *Subscriber) stopPulling() {
	s.stopping = true
	if cause := context.Cause(s.life); errors.Is(cause, errEnded) {
		s.loss = cause
		s.options.OnError(cause)
	}
	// The cancel goes first, or the waiting pull would take what is given back.
	if s.pull != nil {
		s.pull.Cancel()
	}
}

// advance starts whatever the last event has made possible.
func (s *Subscriber) advance() {
	for message := s.next(); message != nil; message = s.next() {
		s.handle(message)
	}
	if size := s.buffer.pullSize(); size > 0 && s.pull == nil && s.resting == nil && !s.stopping {
		s.startPull(size)
	}
	if len(s.acks) > 0 && !s.acking {
		s.flushAcks()
	}
}

// next returns the message to handle now, if any.
func (s *Subscriber) next() *Leased {
	s.giveBackUnwanted()
	return s.buffer.begin()
}

func (s *Subscriber) giveBackUnwanted() {
	for receipts := range slices.Chunk(s.buffer.dropWhile(s.isUnwanted), limits.MaxReceipts) {
		s.nack(&pb.NackRequest{Receipts: receipts, Untried: true})
	}
}

func (s *Subscriber) isUnwanted(message *Leased) bool {
	// If its lease has ended with its stream, another consumer may have it.
	returned := s.options.Pull.GetReturnOnDisconnect() && message.stream < s.session.Stream()
	return s.stopping || returned || message.hasExpired()
}

func (s *Subscriber) handle(message *Leased) {
	var ctx context.Context
	ctx, message.interrupt = context.WithCancelCause(s.handlers)
	go func() {
		// This stands if the handler ends its goroutine.
		began, nack := time.Now(), new(pb.NackRequest)
		defer func() {
			took := time.Since(began)
			s.events <- func() { s.handled(message, nack, took) }
		}()
		nack = s.options.Handle(ctx, message)
	}()
}

func (s *Subscriber) handled(message *Leased, nack *pb.NackRequest, took time.Duration) {
	message.interrupt(nil)
	s.buffer.finish(message, took)
	if nack == nil {
		s.acks = append(s.acks, message.receipt())
	} else {
		nack.Receipts = []string{message.receipt()}
		s.nack(nack)
	}
}

// start sends a request, and has `then` run as an event once the response has been filled in.
func (s *Subscriber) start(request session.Request, response proto.Message, then func(error)) *session.Call {
	return s.await(s.session.Start(request), response, then)
}

func (s *Subscriber) await(call *session.Call, response proto.Message, then func(error)) *session.Call {
	s.awaited++
	go func() {
		err := call.Wait(s.calls, response)
		s.events <- func() {
			s.awaited--
			then(err)
		}
	}()
	return call
}

func (s *Subscriber) pullOf(size int, wait time.Duration) *pb.PullRequest {
	request := proto.CloneOf(s.options.Pull)
	request.MaxMessages, request.WaitMs = uint32(size), uint32(wait.Milliseconds())
	return request
}

func (s *Subscriber) startPull(size int) {
	if s.attachDue {
		s.attachDue = false
		s.pull = s.await(s.attachment.attach(), nil, s.pullEnded)
		return
	}
	var pulled pb.PullResponse
	var wait time.Duration
	if s.begun {
		wait = longPoll
	}
	s.pull = s.start(session.Request{Kind: session.Pull, Body: s.pullOf(size, wait), Wait: wait}, &pulled, func(err error) {
		if err == nil {
			s.begun = true
			s.buffer.add(&pulled, s.pull.Stream())
		}
		s.pullEnded(err)
	})
}

func (s *Subscriber) pullEnded(err error) {
	s.pull = nil
	switch {
	case err == nil || s.life.Err() != nil:
	case !s.begun && (errs.IsDenial(err) || errors.Is(err, errs.ErrInvalidArgument)):
		s.stopping, s.lastError = true, err // Open would have failed, had the broker been there.
		s.options.OnError(err)
	default:
		// The answer to an attach tells whether the group is lost.
		s.attachDue = s.attachment != nil
		s.resting = time.After(restAfterFailedPull)
		s.options.OnError(err)
	}
}

func (s *Subscriber) flushAcks() {
	count := min(len(s.acks), limits.MaxReceipts)
	request := &pb.AckRequest{Receipts: s.acks[:count]}
	s.acks, s.acking = s.acks[count:], true
	var response pb.ReceiptsResponse
	s.start(session.Request{Kind: session.Ack, Body: request}, &response, func(err error) {
		s.acking = false
		s.settled(cmp.Or(err, FirstRefusal(&response)))
	})
}

func (s *Subscriber) nack(request *pb.NackRequest) {
	var response pb.ReceiptsResponse
	// If a repeated pull took the messages first, their last delivery would count as handled.
	first := request.GetUntried() && s.session.Trouble() != ""
	s.start(session.Request{Kind: session.Nack, Body: request, First: first}, &response, func(err error) {
		// A message that was to be given back and has gone to another consumer is where it should be.
		if err = cmp.Or(err, FirstRefusal(&response)); !errors.Is(err, errs.ErrLeaseLost) {
			s.settled(err)
		}
	})
}

func (s *Subscriber) settled(err error) {
	if err == nil {
		return
	}
	if s.calls.Err() != nil {
		err = errs.New(errs.ErrOutcomeUnknown, "the broker did not confirm the last acks in time; their messages may be delivered again")
	}
	if s.stopping {
		s.lastError = err
	}
	s.options.OnError(err)
}

func (s *Subscriber) renewLeases() {
	if s.renewals > 0 {
		return // While the broker is away, renewals do not pile up.
	}
	for held := range slices.Chunk(s.buffer.held(), limits.MaxReceipts) {
		request := &pb.ExtendRequest{
			Receipts: receiptsOf(held), LeaseMs: s.options.Pull.GetLeaseMs(), ReturnOnDisconnect: s.options.Pull.GetReturnOnDisconnect(),
		}
		var response pb.ReceiptsResponse
		s.renewals++
		s.start(session.Request{Kind: session.Extend, Body: request}, &response, func(err error) {
			s.renewals--
			for _, refusal := range response.GetRefusals() {
				lost := errs.Refusal{Reason: refusal.GetError()}
				if i := int(refusal.GetIndex()); i < len(held) && s.buffer.lose(held[i], lost) {
					err = lost
				}
			}
			if err != nil && s.calls.Err() == nil {
				s.options.OnError(err)
			}
		})
	}
}

// FirstRefusal returns the error for the first receipt that the broker refused, if any.
func FirstRefusal(response *pb.ReceiptsResponse) error {
	if refusals := response.GetRefusals(); len(refusals) > 0 {
		return errs.Refusal{Reason: refusals[0].GetError()}
	}
	return nil
}
