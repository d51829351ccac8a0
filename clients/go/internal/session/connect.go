package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
)

// keepConnected tries the addresses in turn until ctx ends.
func (s *Session) keepConnected(ctx context.Context) {
	var causes []string // Of this round's failed dials.
	var denial error
	failedRounds := 0
	for turn := 0; ctx.Err() == nil; turn++ {
		address := s.options.Brokers[turn%len(s.options.Brokers)]
		err := s.serve(ctx, address)
		cause := fmt.Sprintf("%s: %v", address, err)
		if s.streamEnded(cause) {
			s.announce(false)
			causes, denial, failedRounds = nil, nil, 0
			pauseBeforeRound(ctx, failedRounds)
			continue
		}
		if errs.IsDenial(err) {
			denial = err
		}
		if causes = append(causes, cause); len(causes) == len(s.options.Brokers) {
			s.roundFailed(strings.Join(causes, "; "), denial)
			causes, denial, failedRounds = nil, nil, failedRounds+1
			pauseBeforeRound(ctx, failedRounds)
		}
	}
}

// The pause doubles from 10 ms to 640 ms, less a random part so that clients do not return in step.
func pauseBeforeRound(ctx context.Context, failedRounds int) {
	longest := 10 * time.Millisecond << min(failedRounds, 6)
	select {
	case <-time.After(longest - rand.N(longest/2)):
	case <-ctx.Done():
	}
}

func (s *Session) streamEnded(cause string) (wasEstablished bool) {
	s.mu.Lock()
	defer s.unlock()
	wasEstablished, s.established = s.established, false
	if s.failure == nil {
		s.trouble = cause
	}
	if wasEstablished {
		s.table.streamEnded()
	}
	return wasEstablished
}

// After a denial the dialling goes on, so the client recovers if its key is restored.
func (s *Session) roundFailed(causes string, denial error) {
	s.mu.Lock()
	s.trouble = causes
	failure := errs.New(errs.ErrUnavailable, "no broker answers at %s. Check the address, and that escrow-broker is running", causes)
	if denial != nil {
		failure = denial
		s.table.deny(denial)
	}
	s.unlock()
	s.setState(false, failure)
}

// serve runs one stream to its end, and says why it ended.
func (s *Session) serve(ctx context.Context, address string) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	impatience := time.AfterFunc(s.options.ConnectTimeout, func() {
		abort(fmt.Errorf("no answer within %v", s.options.ConnectTimeout))
	})
	defer impatience.Stop()

	st, err := dial(ctx, address, &s.options)
	if err != nil {
		return err
	}
	defer st.close()
	s.mu.Lock()
	s.reregister = false
	s.mu.Unlock()
	st.write(s.handshake())
	for established := false; ; {
		frame, err := st.read()
		if err != nil {
			return err
		}
		greeted, err := s.receive(frame)
		if err != nil {
			return err
		}
		if greeted && !established {
			established = true
			impatience.Stop()
			s.setState(true, nil)
			s.announce(true)
			pings := make(chan struct{}, 1)
			helpers.Go(func() { s.keepWriting(ctx, st, pings) })
			helpers.Go(func() { abort(st.watch(ctx, len(s.options.Brokers) > 1, pings)) })
		}
	}
}

func (s *Session) announce(connected bool) {
	s.mu.Lock()
	listeners := slices.Collect(maps.Keys(s.listeners))
	s.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(connected)
	}
}

// Cancelling nothing is the cheapest proof that a broker is listening.
func pingFrame(id uint64) []byte { return command{id: id, kind: cancel}.appendTo(nil) }

func (s *Session) handshake() []byte {
	if s.registrant == nil {
		return pingFrame(handshakeID)
	}
	body, _ := proto.Marshal(s.registrant.Registration()) // Its text has been validated.
	return command{id: handshakeID, kind: Register, body: body}.appendTo(nil)
}

// receive takes a frame, and reports whether it answers the handshake.
func (s *Session) receive(frame []byte) (greeted bool, err error) {
	replies, checks, err := parseFrame(frame)
	if err != nil {
		return false, fmt.Errorf("the broker sent a frame that cannot be parsed: %w", err)
	}
	var greeting *reply
	s.mu.Lock()
	for i, r := range replies {
		if r.id == handshakeID {
			greeting = &replies[i]
		} else if pause := s.table.answer(r); pause > 0 {
			time.AfterFunc(pause, s.resume)
		}
	}
	s.unlock()
	if greeting != nil && greeting.refusal != nil {
		return false, errs.Refusal{Reason: greeting.refusal}
	}
	if s.registrant == nil {
		return greeting != nil, nil
	}
	if greeting != nil {
		var registered pb.RegisterResponse
		if proto.Unmarshal(greeting.body, &registered) != nil || registered.GetProducerId() == "" {
			return false, errors.New("the broker gave no producer id")
		}
		s.registrant.Registered(registered.GetProducerId())
	}
	for _, check := range checks {
		s.registrant.Check(check)
	}
	return greeting != nil, nil
}

func (s *Session) resume() {
	s.mu.Lock()
	defer s.unlock()
	s.table.requeue()
}

func (s *Session) keepWriting(ctx context.Context, st *stream, pings <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-pings:
			st.write(pingFrame(pingID))
		case <-s.output:
			// Callers that one frame of replies has woken then share the next frame, and its sync.
			runtime.Gosched()
			if frame := s.nextFrame(); len(frame) > 0 {
				st.write(frame)
			}
		}
	}
}

func (s *Session) nextFrame() []byte {
	s.mu.Lock()
	reregister := s.reregister
	s.reregister = false
	commands, size := s.table.takeFrame()
	s.unlock()
	frame := make([]byte, 0, size)
	if reregister {
		frame = append(frame, s.handshake()...)
	}
	for _, c := range commands {
		frame = c.appendTo(frame)
	}
	return frame
}
