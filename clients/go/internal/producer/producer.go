// Package producer names transactions, bounds what waits to be sent, and routes check-backs.
package producer

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
)

// What a request counts against the send buffer, beyond its messages.
const requestOverhead = 4 << 10

// Options have been validated.
type Options struct {
	Session          session.Options
	Group            string
	ClientName       string
	MaxChecks        int
	MaxBufferedBytes int64
	// Checker answers for halves that have no guard. It may be nil.
	Checker Checker
}

// Producer is safe for concurrent use.
type Producer struct {
	Session *session.Session
	options Options
	buffer  *semaphore.Weighted
	checks  *checks
	// The producer id until the broker gives one. The broker accepts it only from an outbox.
	provisionalID string

	mu       sync.Mutex
	id       string
	sequence uint64
}

// New returns a producer that connects in the background.
func New(options Options) *Producer {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	p := &Producer{options: options, buffer: semaphore.NewWeighted(options.MaxBufferedBytes)}
	p.provisionalID = hex.EncodeToString(random[:])
	p.id = p.provisionalID
	p.Session = session.New(options.Session, p)
	p.checks = newChecks(p.Session, options.Checker, options.MaxChecks)
	p.Session.Open()
	return p
}

// Group returns the name of the producer group.
func (p *Producer) Group() string { return p.options.Group }

// Close waits for the running checks, and until ctx ends for the broker's answers.
func (p *Producer) Close(ctx context.Context) error {
	p.checks.close()
	return p.Session.Close(ctx)
}

// Registration implements session.Registrant.
func (p *Producer) Registration() *pb.RegisterRequest {
	r := &pb.RegisterRequest{Group: p.options.Group, ClientName: p.options.ClientName, Scope: p.checks.scope()}
	if r.GetScope().GetUnguarded() || len(r.GetScope().GetGuards()) > 0 {
		r.MaxChecksInFlight = uint32(p.options.MaxChecks)
	}
	r.ProducerId, _ = p.registeredID()
	return r
}

// Registered implements session.Registrant.
func (p *Producer) Registered(producerID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if producerID != p.id {
		p.id, p.sequence = producerID, 0
	}
}

// Check implements session.Registrant.
func (p *Producer) Check(check *pb.Check) { p.checks.take(check) }

func (p *Producer) registeredID() (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.id == p.provisionalID {
		return "", false
	}
	return p.id, true
}

// AwaitRegistration waits until NextID gives ids that the broker knows.
func (p *Producer) AwaitRegistration(ctx context.Context) error {
	if _, ok := p.registeredID(); ok {
		return nil
	}
	// No stream carries a request before it has registered, so only "not done" can be left.
	err := p.Session.RoundTrip(ctx)
	if _, ok := p.registeredID(); ok {
		return nil
	}
	return err
}

// NextID names a send or a transaction. An id that is not sent must be abandoned.
func (p *Producer) NextID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sequence++
	return p.id + "-" + strconv.FormatUint(p.sequence, 10)
}

// Abandon rolls an id back without waiting. The broker keeps track of only so many gaps in a
// sequence, and would then refuse the ids of slow transactions.
func (p *Producer) Abandon(id string) {
	if !strings.HasPrefix(id, p.provisionalID) {
		p.Tell(id, pb.Outcome_OUTCOME_ROLLBACK)
	}
}

// Tell starts a commit or a rollback that a check-back would make up for.
func (p *Producer) Tell(id string, outcome pb.Outcome) *session.Call {
	return p.Session.Start(session.Request{Kind: session.Decide, Body: &pb.DecideRequest{Id: id, Outcome: outcome}, Optional: true})
}

// Start queues a send or a prepare under a new id, of which build makes the request.
func (p *Producer) Start(ctx context.Context, kind session.Kind, size int, build func(id string) proto.Message) (string, *session.Call) {
	since := time.Now()
	if err := p.AwaitRegistration(ctx); err != nil {
		return "", session.Failed(err)
	}
	release, err := p.reserve(ctx, size, since)
	if err != nil {
		return "", session.Failed(err)
	}
	// The id is taken last: the broker refuses one that has fallen too far behind its successors.
	id := p.NextID()
	return id, p.Session.Start(session.Request{Kind: kind, Body: build(id), Since: since, OnDone: func(err error) {
		release()
		if err != nil && !errors.Is(err, errs.ErrOutcomeUnknown) {
			p.Abandon(id)
		}
	}})
}

// StartPrepare queues a prepare whose id the caller has taken, and will settle.
func (p *Producer) StartPrepare(ctx context.Context, request *pb.PrepareRequest, size int) *session.Call {
	since := time.Now()
	release, err := p.reserve(ctx, size, since)
	if err != nil {
		return session.Failed(err)
	}
	return p.Session.Start(session.Request{Kind: session.Prepare, Body: request, Since: since, OnDone: func(error) { release() }})
}

// reserve waits for room in the send buffer. An empty buffer takes a request of any size.
func (p *Producer) reserve(ctx context.Context, size int, since time.Time) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	weight := min(int64(size)+requestOverhead, p.options.MaxBufferedBytes)
	if !p.buffer.TryAcquire(weight) {
		patience, stop := context.WithDeadline(ctx, since.Add(p.options.Session.RequestTimeout))
		defer stop()
		if err := p.buffer.Acquire(patience, weight); err != nil {
			return nil, errs.New(errs.ErrUnavailable, "the send buffer stayed full: %w", err)
		}
	}
	return func() { p.buffer.Release(weight) }, nil
}
