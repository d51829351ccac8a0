package session

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
)

const (
	// Small enough that the client, the broker and its disk can each work on another frame.
	frameBytes    = 256 << 10
	frameCommands = 512

	firstPause        = 5 * time.Millisecond
	maxPauseDoublings = 6

	// The handshake and pings have ids of their own.
	handshakeID = 1
	pingID      = 2
)

// table holds the unanswered calls, and knows which of them may have reached the broker.
type table struct {
	timeout time.Duration
	calls   map[uint64]*Call
	lastID  uint64
	// Counts the streams that have ended.
	stream uint64
	// The calls that wait to be written.
	finishing, starting list.List
	// All calls that start work, in their first order.
	order list.List
	// While the broker has put calls off: why. No work starts meanwhile.
	pausedBy *pb.Error
	// Pulls that the broker should stop holding.
	cancels []uint64
	// Calls that have their result, and whose waiters are yet to be told.
	finished []*Call
}

func newTable(timeout time.Duration) *table {
	return &table{timeout: timeout, calls: map[uint64]*Call{}, lastID: pingID}
}

func (t *table) add(c *Call) {
	t.lastID++
	c.id = t.lastID
	t.calls[c.id] = c
	if c.kind.startsWork() {
		c.ordered = t.order.PushBack(c)
	}
	t.enqueue(c)
}

func (t *table) enqueue(c *Call) {
	if c.first {
		c.queued = t.finishing.PushFront(c)
	} else {
		c.queued = t.queueOf(c).PushBack(c)
	}
}

func (t *table) queueOf(c *Call) *list.List {
	if c.kind.startsWork() {
		return &t.starting
	}
	return &t.finishing
}

func (t *table) has(c *Call) bool { return t.calls[c.id] == c }

func (t *table) finish(c *Call, response []byte, err error) {
	delete(t.calls, c.id)
	c.timer.Stop()
	if c.queued != nil {
		t.queueOf(c).Remove(c.queued)
	}
	if c.ordered != nil {
		t.order.Remove(c.ordered)
	}
	c.body, c.stream, c.response, c.err = nil, t.stream, response, err
	t.finished = append(t.finished, c)
}

// abandon ends a call without the broker's answer, for a cause of the kind that it has if the broker
// cannot have got it.
func (t *table) abandon(c *Call, kind error, format string, args ...any) {
	if c.inFlight && c.wait > 0 {
		t.cancels = append(t.cancels, c.id)
	}
	if c.inDoubt() {
		kind, format = errs.ErrOutcomeUnknown, format+"; the request may have taken effect"
	}
	t.finish(c, nil, errs.New(kind, format, args...))
}

func (t *table) cancel(c *Call) {
	switch {
	case !t.has(c) || c.cancelled:
	case c.inFlight:
		c.cancelled = true
		t.cancels = append(t.cancels, c.id)
	default:
		t.finish(c, nil, errs.New(errs.ErrClosed, "the pull was ended"))
	}
}

func (t *table) allOptional() bool {
	for _, c := range t.calls {
		if !c.optional {
			return false
		}
	}
	return true
}

func (t *table) hasOutput() bool {
	return len(t.cancels) > 0 || t.finishing.Len() > 0 || t.starting.Len() > 0 && t.pausedBy == nil
}

// takeFrame returns the next commands to write, and a bound on their size.
func (t *table) takeFrame() (commands []command, size int) {
	for len(t.cancels) > 0 && len(commands) < frameCommands {
		commands = append(commands, command{id: pingID, kind: cancel, body: appendNumber(nil, fieldRequestID, t.cancels[0])})
		t.cancels = t.cancels[1:]
	}
	for _, queue := range []*list.List{&t.finishing, &t.starting} {
		for queue.Len() > 0 && (queue == &t.finishing || t.pausedBy == nil) {
			c := queue.Front().Value.(*Call)
			grown := size + len(c.body) + maxEnvelopeBytes
			if len(commands) > 0 && (grown > frameBytes || len(commands) == frameCommands) {
				return commands, size
			}
			queue.Remove(c.queued)
			commands, size = append(commands, t.launch(c)), grown
		}
	}
	return commands, size
}

func (t *table) launch(c *Call) command {
	c.queued, c.inFlight, c.after = nil, true, 0
	if c.ordered != nil && c.ordered.Prev() != nil {
		c.after = c.ordered.Prev().Value.(*Call).id
	}
	if c.wait > 0 {
		c.timer.Reset(time.Until(c.deadline) + c.wait)
	}
	return c.command
}

// answer takes a reply. If that begins a pause, it returns when to call requeue.
func (t *table) answer(r reply) (pause time.Duration) {
	c := t.calls[r.id]
	switch {
	case c == nil || !c.inFlight:
	case r.refusal.GetCode() == pb.Error_RETRY_LATER:
		return t.putOff(c, r.refusal)
	case r.refusal != nil && c.maybeApplied && !settlesEarlierTries(c.kind, r.refusal.GetCode()):
		t.finish(c, nil, errs.New(errs.ErrOutcomeUnknown,
			"the reply to an earlier try was lost, and the repeat was refused: %s", r.refusal.GetMessage()))
	case r.refusal != nil:
		t.finish(c, nil, errs.Refusal{Reason: r.refusal})
	case r.kind != c.kind:
		t.finish(c, nil, errs.New(errs.ErrOutcomeUnknown, "the broker's reply does not match the request"))
	default:
		t.finish(c, r.body, nil)
	}
	return 0
}

// settlesEarlierTries reports whether a refusal of the latest try shows that no try had an effect.
func settlesEarlierTries(kind Kind, code pb.Error_Code) bool {
	// A pull whose reply was lost has only taken leases, and an attach a claim. Both run out.
	return kind == Pull || kind == Read || kind == Attach || code == pb.Error_CONFLICT || code == pb.Error_FENCED ||
		code == pb.Error_INVALID_ARGUMENT || code == pb.Error_TOO_LARGE
}

func (t *table) putOff(c *Call, why *pb.Error) (pause time.Duration) {
	if t.pausedBy == nil {
		pause = firstPause << min(c.deferrals, maxPauseDoublings)
	}
	t.pausedBy = why
	c.deferrals++
	t.land(c)
	return pause
}

// land notes that no stream has the call any more.
func (t *table) land(c *Call) {
	c.inFlight = false
	if c.cancelled {
		t.finish(c, nil, errs.New(errs.ErrClosed, "the pull was ended"))
	} else if c.wait > 0 {
		c.timer.Reset(time.Until(c.deadline))
	}
}

func (t *table) streamEnded() {
	t.stream++
	t.cancels = nil
	for _, c := range t.calls {
		if !c.inFlight {
			continue
		}
		c.maybeApplied = true
		if c.wait > 0 {
			// The time that a pull spent waiting at the broker was not lost to trouble.
			c.deadline = time.Now().Add(t.timeout)
		}
		t.land(c)
	}
	t.requeue()
}

// requeue ends a pause, and queues all that no stream has, in their first order.
func (t *table) requeue() {
	t.pausedBy = nil
	t.finishing.Init()
	t.starting.Init()
	for _, id := range slices.Sorted(maps.Keys(t.calls)) {
		if c := t.calls[id]; !c.inFlight {
			t.enqueue(c)
		}
	}
}

// deny fails all calls, since the broker has turned the client away.
func (t *table) deny(denial error) {
	for _, c := range t.calls {
		if c.inDoubt() && !settlesEarlierTries(c.kind, pb.Error_UNAUTHENTICATED) {
			t.finish(c, nil, errs.New(errs.ErrOutcomeUnknown, "the reply was lost, and then: %s", denial.Error()))
		} else {
			t.finish(c, nil, denial)
		}
	}
}
