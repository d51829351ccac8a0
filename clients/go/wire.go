package escrow

import (
	"cmp"
	"context"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
)

// addTo checks messages and adds them to a batch, with the trace context of ctx where it fits. The
// batch shares their memory.
func (c *Config) addTo(ctx context.Context, batch *limits.Batch, messages []Message) error {
	first := len(batch.Messages)
	for i := range messages {
		if ttl := messages[i].TTL; ttl < 0 {
			return errs.New(ErrInvalidArgument, "TTL is %v; it may not be negative", ttl)
		}
		if err := batch.Add(messages[i].toWire()); err != nil {
			return err
		}
	}
	if c.Propagator == nil {
		return nil
	}
	trace := c.Propagator.Inject(ctx)
	headers := map[string]string{traceParent: trace.Parent}
	if trace.State != "" {
		headers[traceState] = trace.State
	}
	for _, m := range batch.Messages[first:] {
		if _, traced := m.GetProperties()[traceParent]; !traced && trace.Parent != "" {
			batch.AddProperties(m, headers)
		}
	}
	return nil
}

func (m *Message) toWire() *pb.Message {
	wire := &pb.Message{Topic: m.Topic, Body: m.Body, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, OrderingKey: m.OrderingKey}
	if !m.DeliverAt.IsZero() {
		wire.DeliverAtMs = max(m.DeliverAt.Add(time.Millisecond-1).UnixMilli(), 0) // Never early.
	}
	if expiry := m.expiry(); !expiry.IsZero() {
		wire.ExpiresAtMs = cmp.Or(expiry.UnixMilli(), 1) // 0 would mean never.
	}
	if e := m.Event; e != nil {
		wire.Event = &pb.Event{
			Source: e.Source, Id: e.ID, Type: e.Type, Subject: e.Subject, Time: e.Time,
			DataContentType: e.DataContentType, DataSchema: e.DataSchema, Fingerprint: e.Fingerprint,
		}
	}
	return wire
}

func (m *Message) expiry() time.Time {
	if m.TTL > 0 {
		if end := time.Now().Add(m.TTL); m.ExpiresAt.IsZero() || end.Before(m.ExpiresAt) {
			return end
		}
	}
	return m.ExpiresAt
}

func storedFromWire(wire *pb.StoredMessage) StoredMessage {
	m := wire.GetMessage()
	stored := StoredMessage{
		Message: Message{
			Topic: m.GetTopic(), Body: m.GetBody(), Tag: m.GetTag(), Keys: m.GetKeys(), Properties: m.GetProperties(),
			OrderingKey: m.GetOrderingKey(), DeliverAt: timeFromWire(m.GetDeliverAtMs()), ExpiresAt: timeFromWire(m.GetExpiresAtMs()),
		},
		TransactionID: wire.GetTransactionId(), Part: int(wire.GetPart()), SentAt: timeFromWire(wire.GetSentAtMs()),
	}
	if e := m.GetEvent(); e != nil {
		stored.Event = &Event{
			Source: e.GetSource(), ID: e.GetId(), Type: e.GetType(), Subject: e.GetSubject(), Time: e.GetTime(),
			DataContentType: e.GetDataContentType(), DataSchema: e.GetDataSchema(), Fingerprint: e.GetFingerprint(),
		}
	}
	if o := m.GetOrigin(); o != nil {
		stored.Origin = &Origin{
			MessageID: o.GetMessageId(), BornAt: timeFromWire(o.GetBornAtMs()), BornHost: o.GetBornHost(),
			Compressed: o.GetCompressed(), TraceContext: o.GetTraceContext(),
		}
	}
	return stored
}

func deliveryFromWire(wire *pb.Delivery) *Delivery {
	d := &Delivery{
		StoredMessage: storedFromWire(wire.GetStored()), Offset: wire.GetOffset(), ReleasedAt: timeFromWire(wire.GetReleasedAtMs()),
		Attempt: int(wire.GetAttempt()), DeliveryCount: int(wire.GetDeliveryCount()), Receipt: Receipt(wire.GetReceipt()),
	}
	if origin := wire.GetDeadLetterOf(); origin != nil {
		d.DeadLetterOf = new(placementFromWire(origin))
	}
	if death := wire.GetDeath(); death != nil {
		d.Death = &Death{Cause: strings.ToLower(death.GetCause().String()), Attempts: int(death.GetAttempts()), Reason: death.GetReason()}
	}
	return d
}

func damagedFromWire(wire *pb.DamagedMessage) Damaged {
	return Damaged{Offset: wire.GetOffset(), Detail: wire.GetDetail(), Receipt: Receipt(wire.GetReceipt())}
}

func placementFromWire(wire *pb.Placement) Placement {
	return Placement{Topic: wire.GetTopic(), Offset: wire.GetOffset(), Held: wire.GetHeld(), Duplicate: wire.GetDuplicate()}
}

func timeFromWire(unixMs int64) time.Time {
	if unixMs == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMs)
}

func millis(d time.Duration) uint32 { return uint32(d.Milliseconds()) }

func convert[From, To any](all []From, one func(From) To) []To {
	if len(all) == 0 {
		return nil
	}
	converted := make([]To, len(all))
	for i, from := range all {
		converted[i] = one(from)
	}
	return converted
}
