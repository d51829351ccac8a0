package subscriber

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
)

var errEnded = errors.New("the subscription has ended")

// attachment is a subscriber's claim on an exclusive or temporary group. It repeats the claim first on
// each new stream.
type attachment struct {
	session       *session.Session
	request       *pb.AttachRequest
	end           func(cause error)
	stopListening func()
	// Once the broker has granted the claim, a repeat must not make a group that has ended anew.
	granted atomic.Bool

	mu       sync.Mutex
	latest   *session.Call
	released bool
}

// newAttachment calls end, with an errEnded, if the broker refuses the claim for good.
func newAttachment(s *session.Session, request *pb.AttachRequest, end func(cause error)) *attachment {
	a := &attachment{session: s, request: request, end: end}
	a.stopListening = s.Watch(func(connected bool) {
		if connected {
			a.attach()
		}
	})
	return a
}

// attach sends the claim, unless that is on its way.
func (a *attachment) attach() *session.Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.released && (a.latest == nil || isDone(a.latest)) {
		request := proto.CloneOf(a.request)
		request.Resume = a.granted.Load()
		a.latest = a.session.Start(session.Request{Kind: session.Attach, Body: request, First: true, Optional: true, OnDone: a.answered})
	}
	return a.latest
}

func (a *attachment) answered(err error) {
	switch group := a.request.GetGroup(); {
	case err == nil:
		a.granted.Store(true)
	case errors.Is(err, errs.ErrInUse):
		a.end(fmt.Errorf("%w, since another consumer has the group %s: %w", errEnded, group, err))
	case errors.Is(err, errs.ErrNotFound) && a.granted.Load():
		a.end(fmt.Errorf("%w, since the group %s is gone with its messages, as a temporary one is after its linger: %w", errEnded, group, err))
	}
}

// release gives the claim up, and returns the detach. Without a stream it returns nil, and the linger
// ends the claim.
func (a *attachment) release() *session.Call {
	a.stopListening()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.released = true
	if a.latest == nil {
		return nil
	}
	a.latest.GiveUp(errEnded)
	if a.session.Trouble() != "" {
		return nil
	}
	detach := &pb.DetachRequest{Owner: a.request.GetOwner(), Group: a.request.GetGroup(), Topic: a.request.GetTopic()}
	return a.session.Start(session.Request{Kind: session.Detach, Body: detach, Optional: true})
}

func isDone(call *session.Call) bool {
	select {
	case <-call.Done():
		return true
	default:
		return false
	}
}
