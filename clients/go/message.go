package escrow

import (
	"context"
	"strconv"
	"time"

	"escrow.example/escrow/internal/guard"
)

// Message is what a producer sends. Everything but the body is UTF-8 text, and all but topic and body
// may take 32 KiB together.
type Message struct {
	// Topic is 1 to 127 characters of A-Z a-z 0-9 _ - % | and `.`.
	Topic string
	// Body is up to 4 MiB of any bytes.
	Body []byte
	// Tag is a short label for the kind of message.
	Tag string
	// Keys are up to 128 business keys, such as an order number, by which operators find the message.
	Keys []string
	// Properties has up to 128 entries.
	Properties map[string]string
	// OrderingKey has up to 256 bytes. Messages of one topic with the same key are delivered one at a
	// time, in the order in which they were sent.
	OrderingKey string
	// DeliverAt delays the message, by up to 366 days. It can be recalled until then.
	DeliverAt time.Time
	// After ExpiresAt, no group is given the message. TTL says the same from the moment of the call that
	// sends it. With both, the earlier counts. A consumer sees only ExpiresAt.
	ExpiresAt time.Time
	TTL       time.Duration
	// Event makes it a CloudEvent, with the body as its data.
	Event *Event
}

// Event has the context attributes of CloudEvents 1.0. The broker drops a second event with the same
// source and id on a topic.
type Event struct {
	// Source, ID and Type are required.
	Source, ID, Type string
	Subject          string
	// Time is in RFC 3339.
	Time                        string
	DataContentType, DataSchema string
	// Fingerprint is a digest of the content, for a source that may use an id again. Events whose
	// fingerprints differ are never duplicates.
	Fingerprint uint64
}

// NewEvent returns an event with a random id and the present time. Make it when the thing happens,
// and keep it for every try to send it.
func NewEvent(source, eventType string) *Event {
	return &Event{Source: source, ID: guard.NewUUID(), Type: eventType, Time: time.Now().UTC().Format(time.RFC3339Nano)}
}

// StoredMessage is a message with what the broker knows of its origin.
type StoredMessage struct {
	Message
	// TransactionID names the transaction or send that it was part of.
	TransactionID string
	// Part is its rank among that transaction's messages, from 0.
	Part   int
	SentAt time.Time
	// Origin is set for a message from a RocketMQ client.
	Origin *Origin
}

// ID returns the message id, which is the same on every delivery.
func (m StoredMessage) ID() string {
	if m.Part == 0 {
		return m.TransactionID
	}
	return m.TransactionID + "." + strconv.Itoa(m.Part)
}

// Origin is what a RocketMQ client has said of its message.
type Origin struct {
	MessageID string
	BornAt    time.Time
	BornHost  string
	// Compressed says that the body is in gzip or zlib.
	Compressed   bool
	TraceContext string
}

// Delivery is a message as a consumer gets it.
type Delivery struct {
	StoredMessage
	Offset     uint64
	ReleasedAt time.Time
	// Attempt counts this group's deliveries of the message from 1. It is 0 in a replay.
	Attempt int
	// DeliveryCount is like Attempt, without the deliveries that a consumer gave back unhandled.
	DeliveryCount int
	// Receipt is empty in a replay.
	Receipt Receipt
	// DeadLetterOf is where a dead letter was when its group gave up on it.
	DeadLetterOf *Placement
	// Death is set for a dead letter that comes from Read.
	Death *Death
}

// Death says why a group gave up on a message.
type Death struct {
	// Cause is "exhausted", "rejected", "lease_expired" or "unwanted".
	Cause string
	// Attempts counts the deliveries that reached a handler.
	Attempts int
	// Reason is the text of the last handler's error.
	Reason string
}

// Damaged is a message that the broker cannot read from its disk. A group is offered it again like any
// other, until an ack gives it up.
type Damaged struct {
	Offset  uint64
	Detail  string
	Receipt Receipt
}

// Receipt names one delivery: on any connection, and after a restart of the broker.
type Receipt string

// Placement is where a message was released to consumers.
type Placement struct {
	Topic  string
	Offset uint64
	// Held means that it has no offset yet. It waits for its time, or for a message with its ordering key.
	Held bool
	// Duplicate means that it was dropped, since its event had been sent to this topic before.
	Duplicate bool
}

// TraceContext has the W3C's headers traceparent and tracestate. A message carries them as properties.
type TraceContext struct{ Parent, State string }

// Propagator connects the library to a tracer.
type Propagator interface {
	// Inject returns the trace context of a sender's ctx, or a zero one.
	Inject(ctx context.Context) TraceContext
	// Extract returns a context for the handler of a message that has a trace context.
	Extract(ctx context.Context, trace TraceContext) context.Context
}

const traceParent, traceState = "traceparent", "tracestate"

// TraceContext returns that of the sender, or a zero one.
func (m StoredMessage) TraceContext() TraceContext {
	if m.Properties[traceParent] == "" && m.Origin != nil {
		return TraceContext{Parent: m.Origin.TraceContext}
	}
	return TraceContext{Parent: m.Properties[traceParent], State: m.Properties[traceState]}
}
