package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
)

const (
	maxGuards      = 1024
	maxDetailBytes = 256
)

// Checker finds out how a transaction ended. An error means "unknown", and operators see its text.
type Checker func(context.Context, *pb.Check) (pb.Outcome, error)

// checks answers each check on a goroutine of its own.
type checks struct {
	session   *session.Session
	unguarded Checker
	slots     chan struct{}
	closing   context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu         sync.Mutex
	guards     map[string]Checker // By database id.
	unanswered map[string]bool
	running    map[string]bool // Transactions whose local work is under way.
}

func newChecks(s *session.Session, unguarded Checker, atOnce int) *checks {
	c := &checks{
		session: s, unguarded: unguarded, slots: make(chan struct{}, atOnce),
		guards: map[string]Checker{}, unanswered: map[string]bool{}, running: map[string]bool{},
	}
	c.closing, c.stop = context.WithCancel(context.Background())
	return c
}

// AddGuard has checker answer for the halves of a database.
func (p *Producer) AddGuard(databaseID string, checker Checker) error {
	c := p.checks
	c.mu.Lock()
	defer p.Session.Reregister()
	defer c.mu.Unlock()
	switch {
	case c.guards[databaseID] != nil:
		return errs.New(errs.ErrInvalidArgument, "the producer has a guard on this database already; share that one")
	case len(c.guards) == maxGuards:
		return errs.New(errs.ErrInvalidArgument, "a producer may have %d guards; make another", maxGuards)
	}
	c.guards[databaseID] = checker
	return nil
}

// RemoveGuard undoes AddGuard.
func (p *Producer) RemoveGuard(databaseID string) {
	p.checks.mu.Lock()
	delete(p.checks.guards, databaseID)
	p.checks.mu.Unlock()
	p.Session.Reregister()
}

// SetRunning says whether a transaction's local work is under way. Meanwhile the checker is not
// asked about it, since it would find no trace of the work.
func (p *Producer) SetRunning(id string, running bool) {
	c := p.checks
	if c.unguarded == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if running {
		c.running[id] = true
	} else {
		delete(c.running, id)
	}
}

func (c *checks) scope() *pb.RegisterRequest_Scope {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &pb.RegisterRequest_Scope{Unguarded: c.unguarded != nil, Guards: slices.Sorted(maps.Keys(c.guards))}
}

func (c *checks) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
}

func (c *checks) take(check *pb.Check) {
	if answer := c.dispatch(check); answer != nil {
		c.session.Start(session.Request{Kind: session.Answer, Body: answer, Optional: true})
	}
}

// dispatch hands the check to its checker, or else returns the answer.
func (c *checks) dispatch(check *pb.Check) *pb.AnswerRequest {
	id, databaseID := check.GetId(), ""
	if messages := check.GetMessages(); len(messages) > 0 {
		databaseID = messages[0].GetGuard()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	checker, missing := c.unguarded, "it was not sent through a guard, and the producer has no OnCheck"
	if databaseID != "" {
		checker, missing = c.guards[databaseID], "wrong database: the producer has no guard on "+databaseID
	}
	switch {
	case c.running[id]:
		return &pb.AnswerRequest{Id: id, Detail: "its local work is still running", Running: true}
	case c.unanswered[id]:
		return nil // The answer to the earlier check will serve for this one too.
	case checker == nil:
		return &pb.AnswerRequest{Id: id, Detail: missing}
	case c.closing.Err() != nil:
		return &pb.AnswerRequest{Id: id, Detail: errClosing.Error()}
	case len(c.unanswered) >= 2*cap(c.slots):
		// The broker asks for more than there are slots only after it has given up on some answers.
		return &pb.AnswerRequest{Id: id, Detail: "all of the producer's checkers are busy"}
	}
	c.unanswered[id] = true
	c.workers.Go(func() { c.answer(checker, check) })
	return nil
}

var errClosing = errors.New("the producer is closing")

func (c *checks) answer(checker Checker, check *pb.Check) {
	answer := &pb.AnswerRequest{Id: check.GetId()}
	if outcome, err := c.ask(checker, check); err != nil {
		answer.Detail = limits.Truncate(err.Error(), maxDetailBytes)
	} else {
		answer.Outcome = outcome
	}
	// The id is forgotten first, or the check that this answer prompts might go unanswered.
	c.mu.Lock()
	delete(c.unanswered, check.GetId())
	c.mu.Unlock()
	// The broker asks again if the answer is lost, and records a conflict if it refuses it.
	c.session.Start(session.Request{Kind: session.Answer, Body: answer, Optional: true})
}

func (c *checks) ask(checker Checker, check *pb.Check) (outcome pb.Outcome, err error) {
	select {
	case c.slots <- struct{}{}:
	case <-c.closing.Done():
		return outcome, errClosing
	}
	defer func() {
		<-c.slots
		if p := recover(); p != nil {
			err = fmt.Errorf("the checker panicked: %v", p)
		}
	}()
	return checker(c.closing, check)
}
