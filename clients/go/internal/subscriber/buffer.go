package subscriber

import (
	"cmp"
	"context"
	"slices"
	"time"

	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
)

// The buffer fetches ahead what the handlers get through in this time, so that a slow consumer
// leaves the rest to others.
const prefetchHorizon = 100 * time.Millisecond

// Leased is a message that the subscriber holds. One of its fields is set.
type Leased struct {
	Delivery *pb.Delivery
	Damaged  *pb.DamagedMessage

	stream    uint64                  // The one that has brought it.
	expiry    time.Time               // Zero if it never goes stale here.
	interrupt context.CancelCauseFunc // Ends its handler's context.
	lost      bool
}

func (l *Leased) receipt() string { return cmp.Or(l.Delivery.GetReceipt(), l.Damaged.GetReceipt()) }

func (l *Leased) size() int { return len(l.Delivery.GetStored().GetMessage().GetBody()) }

func (l *Leased) hasExpired() bool { return !l.expiry.IsZero() && time.Now().After(l.expiry) }

func receiptsOf(messages []*Leased) []string {
	receipts := make([]string, len(messages))
	for i, message := range messages {
		receipts[i] = message.receipt()
	}
	return receipts
}

// buffer holds the messages from their pull until their handler ends.
type buffer struct {
	options      Options
	waiting      []*Leased
	waitingBytes int
	running      map[*Leased]bool
	handlingTime time.Duration // A moving average, or 0 before the first handler has ended.
}

func newBuffer(options Options) *buffer {
	return &buffer{options: options, running: map[*Leased]bool{}}
}

func (b *buffer) add(pulled *pb.PullResponse, stream uint64) {
	for _, delivery := range pulled.GetDeliveries() {
		message := &Leased{Delivery: delivery, stream: stream}
		// One that seems to arrive expired shows only that the clocks differ.
		if expiry := time.UnixMilli(delivery.GetExpiresAtMs()); time.Now().Before(expiry) {
			message.expiry = expiry
		}
		b.waiting = append(b.waiting, message)
		b.waitingBytes += message.size()
	}
	for _, damaged := range pulled.GetDamaged() {
		b.waiting = append(b.waiting, &Leased{Damaged: damaged, stream: stream})
	}
}

// pullSize returns how many messages to ask for now.
func (b *buffer) pullSize() int {
	idle, ahead := b.options.Concurrency-len(b.running), 0
	if b.handlingTime > 0 {
		ahead = int(min(prefetchHorizon*time.Duration(b.options.Concurrency)/b.handlingTime, time.Duration(b.options.MaxPrefetch)))
	}
	// Waiting until half is used up makes for few, large pulls.
	if b.waitingBytes >= b.options.MaxPrefetchBytes || len(b.waiting) > idle+ahead/2 {
		return 0
	}
	return min(idle+ahead-len(b.waiting), limits.MaxReceipts)
}

// begin returns the next message to handle, or nil if none waits or no handler is free.
func (b *buffer) begin() *Leased {
	if len(b.waiting) == 0 || len(b.running) == b.options.Concurrency {
		return nil
	}
	message := b.takeFirst()
	b.running[message] = true
	return message
}

func (b *buffer) takeFirst() *Leased {
	message := b.waiting[0]
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	b.waitingBytes -= message.size()
	return message
}

func (b *buffer) finish(message *Leased, took time.Duration) {
	delete(b.running, message)
	b.handlingTime = max((cmp.Or(b.handlingTime, took)*7+took)/8, 1)
}

// held returns the messages whose leases need renewing.
func (b *buffer) held() []*Leased {
	held := slices.Clone(b.waiting)
	for message := range b.running {
		if !message.lost {
			held = append(held, message)
		}
	}
	return held
}

// lose lets go of a message that has gone to another consumer, and reports whether it was held.
func (b *buffer) lose(message *Leased, why error) bool {
	if b.running[message] {
		message.lost = true
		message.interrupt(why)
		return true
	}
	i := slices.Index(b.waiting, message)
	if i >= 0 {
		b.waitingBytes -= message.size()
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i >= 0
}

// dropWhile lets go of the waiting messages up to the first that is not unwanted.
func (b *buffer) dropWhile(unwanted func(*Leased) bool) (receipts []string) {
	for len(b.waiting) > 0 && unwanted(b.waiting[0]) {
		receipts = append(receipts, b.takeFirst().receipt())
	}
	return receipts
}
