package escrow

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
	"escrow.example/escrow/internal/subscriber"
)

// Consumer receives messages over one connection, and reconnects by itself. Delivery is at least
// once: a message returns until the broker has its ack. Most programs need only Subscribe.
type Consumer struct {
	config   Config
	session  *session.Session
	lifetime lifetime
}

// NewConsumer checks the config, and connects in the background.
func NewConsumer(config Config) (*Consumer, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	c := &Consumer{config: config, session: session.New(config.sessionOptions(), nil)}
	c.session.Open()
	return c, nil
}

// Ping returns nil if a broker answers. It fails as soon as each address has been tried in vain.
func (c *Consumer) Ping(ctx context.Context) error { return c.session.Ping(ctx) }

// Close closes the consumer's subscriptions, ends waiting pulls, and gives unanswered requests the
// close time-out. No goroutine of the consumer's outlives it. A handler must not call it.
func (c *Consumer) Close() error { return c.lifetime.close(c.config.CloseTimeout, c.session.Close) }

// Start is a place in a topic. The zero value is the oldest retained message.
type Start struct{ wire *pb.Start }

// AtOffset is the first retained message at or after an offset, which may not lie past the topic's end.
func AtOffset(offset uint64) Start { return Start{&pb.Start{At: &pb.Start_Offset{Offset: offset}}} }

// AtTime is the first message released at or after a time.
func AtTime(t time.Time) Start {
	return Start{&pb.Start{At: &pb.Start_ReleasedAtMs{ReleasedAtMs: t.UnixMilli()}}}
}

// AtEnd is the next message to be released once the request has reached the broker. So a subscription
// that starts while the broker is away misses what is released before it connects. AtTime(time.Now())
// does not.
func AtEnd() Start { return Start{&pb.Start{At: &pb.Start_End{End: true}}} }

// Filter says which messages a consumer wants, in up to 8 KiB. The zero value matches all. A message
// that does not match waits for another consumer if a recent filter of the group wants it, and is
// otherwise skipped.
type Filter struct{ wire *pb.Filter }

// Tags matches tags such as "red || blue".
func Tags(tags string) Filter { return Filter{&pb.Filter{Expression: &pb.Filter_Tags{Tags: tags}}} }

// SQL matches a condition on the properties and TAGS, such as "region = 'eu' AND total > 100".
func SQL(condition string) Filter {
	return Filter{&pb.Filter{Expression: &pb.Filter_Sql{Sql: condition}}}
}

// JMS matches a JMS message selector, such as "JMSType = 'paid' AND region LIKE 'eu-%'".
func JMS(selector string) Filter {
	return Filter{&pb.Filter{Expression: &pb.Filter_Jms{Jms: selector}}}
}

func (f Filter) check() error {
	return limits.Text("the filter", f.wire.GetTags()+f.wire.GetSql()+f.wire.GetJms(), limits.MaxFilter)
}

// PullOptions are for Pull.
type PullOptions struct {
	// MaxMessages is up to 4,096. The default is 32.
	MaxMessages int
	// MaxBytes is up to 4 MiB. The default is 1 MiB. The first message comes whatever its size.
	MaxBytes int
	// Wait is how long to wait for a first message, up to 5 minutes. The default is 20 s.
	Wait time.Duration
	// Lease is how long the messages are kept from other consumers, up to 12 hours. The default is 30 s.
	Lease time.Duration
	// Start is where the group starts if it has not read the topic before.
	Start  Start
	Filter Filter
	// LeaveUnmatched skips nothing: what the filter does not match stays for the group's other consumers.
	LeaveUnmatched bool
	// ReturnOnDisconnect ends the leases as soon as this consumer's connection does.
	ReturnOnDisconnect bool
}

// Page is what a pull or a read has brought.
type Page struct {
	Deliveries []*Delivery
	Damaged    []Damaged
	// NextOffset is where to go on after a Read. It equals EndOffset once the reader has caught up.
	NextOffset, EndOffset uint64
}

// Pull leases messages. Each comes again unless it is acknowledged within its lease. The page is empty
// if the wait runs out.
func (c *Consumer) Pull(ctx context.Context, topic string, options PullOptions) (Page, error) {
	request, err := c.pullRequest(topic, &options)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Page{}, err
	}
	var response pb.PullResponse
	err = c.session.Start(session.Request{Kind: session.Pull, Body: request, Wait: options.Wait}).Wait(ctx, &response)
	return Page{Deliveries: convert(response.GetDeliveries(), deliveryFromWire), Damaged: convert(response.GetDamaged(), damagedFromWire)}, err
}

func (c *Consumer) pullRequest(topic string, o *PullOptions) (*pb.PullRequest, error) {
	err := cmp.Or(
		checkPage(topic, &o.MaxMessages, &o.MaxBytes),
		limits.Option("Wait", &o.Wait, 20*time.Second, time.Millisecond, 5*time.Minute),
		limits.Option("Lease", &o.Lease, 30*time.Second, 100*time.Millisecond, limits.MaxLease),
		o.Filter.check())
	return &pb.PullRequest{
		Group: c.config.Group, Topic: topic, MaxMessages: uint32(o.MaxMessages), MaxBytes: uint32(o.MaxBytes),
		WaitMs: millis(o.Wait), LeaseMs: millis(o.Lease), Start: o.Start.wire, Filter: o.Filter.wire,
		LeaveUnmatched: o.LeaveUnmatched, ReturnOnDisconnect: o.ReturnOnDisconnect,
	}, err
}

func checkPage(topic string, maxMessages, maxBytes *int) error {
	return cmp.Or(
		limits.Name("topic", topic),
		limits.Option("MaxMessages", maxMessages, 32, 1, limits.MaxReceipts),
		limits.Option("MaxBytes", maxBytes, 1<<20, 1, limits.MaxPullBytes))
}

// ReadOptions are for Read. The sizes are as in PullOptions.
type ReadOptions struct {
	Start                 Start
	MaxMessages, MaxBytes int
	// With a Filter, a page may be empty before the reader has caught up.
	Filter Filter
}

// Read replays a topic. It takes no lease, moves no group and does not wait.
func (c *Consumer) Read(ctx context.Context, topic string, options ReadOptions) (Page, error) {
	if err := cmp.Or(checkPage(topic, &options.MaxMessages, &options.MaxBytes), options.Filter.check()); err != nil {
		return Page{}, err
	}
	request := &pb.ReadRequest{
		Topic: topic, Start: options.Start.wire, Filter: options.Filter.wire, WithDeaths: strings.HasPrefix(topic, "%DLQ%"),
		MaxMessages: uint32(options.MaxMessages), MaxBytes: uint32(options.MaxBytes),
	}
	var response pb.ReadResponse
	err := c.session.Do(ctx, session.Read, request, &response)
	return Page{
		Deliveries: convert(response.GetDeliveries(), deliveryFromWire), Damaged: convert(response.GetDamaged(), damagedFromWire),
		NextOffset: response.GetNextOffset(), EndOffset: response.GetEndOffset(),
	}, err
}

// Ack finishes messages: they never return to the group. Repeating it is fine.
//
// Like Nack, Reject, Fail and Extend, it takes up to 4,096 receipts. If the broker refuses some, as with
// ErrLeaseLost, the others still take effect.
func (c *Consumer) Ack(ctx context.Context, receipts ...Receipt) error {
	request := new(pb.AckRequest)
	return c.settle(ctx, session.Ack, request, &request.Receipts, receipts)
}

// Nack gives messages back, to come again after a delay of up to 12 hours. Zero stands for the group's
// back-off.
func (c *Consumer) Nack(ctx context.Context, delay time.Duration, receipts ...Receipt) error {
	if err := limits.Range("the delay", delay, 0, limits.MaxLease); err != nil {
		return err
	}
	request := new(pb.NackRequest)
	if delay > 0 {
		request.DelayMs = new(millis(delay))
	}
	return c.settle(ctx, session.Nack, request, &request.Receipts, receipts)
}

// Reject makes messages dead letters, as their last failed attempt would.
func (c *Consumer) Reject(ctx context.Context, receipts ...Receipt) error {
	request := &pb.NackRequest{DeadLetter: true}
	return c.settle(ctx, session.Nack, request, &request.Receipts, receipts)
}

// Fail gives messages back as a handler that returns cause would: operators see its text, and it may
// come from RetryAfter or Reject.
func (c *Consumer) Fail(ctx context.Context, cause error, receipts ...Receipt) error {
	request := nackOf(cause)
	return c.settle(ctx, session.Nack, request, &request.Receipts, receipts)
}

// Extend makes leases end `lease` from now.
func (c *Consumer) Extend(ctx context.Context, lease time.Duration, receipts ...Receipt) error {
	if err := limits.Range("the lease", lease, time.Millisecond, limits.MaxLease); err != nil {
		return err
	}
	request := &pb.ExtendRequest{LeaseMs: millis(lease)}
	return c.settle(ctx, session.Extend, request, &request.Receipts, receipts)
}

// settle puts the receipts into the request's field, and sends it.
func (c *Consumer) settle(ctx context.Context, kind session.Kind, request proto.Message, field *[]string, receipts []Receipt) error {
	const maxReceiptBytes = 1024
	if err := limits.Range("the number of receipts", len(receipts), 0, limits.MaxReceipts); err != nil || len(receipts) == 0 {
		return err
	}
	for _, receipt := range receipts {
		if err := limits.Text("a receipt", string(receipt), maxReceiptBytes); err != nil {
			return err
		}
		*field = append(*field, string(receipt))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var response pb.ReceiptsResponse
	call := c.session.Start(session.Request{Kind: kind, Body: request})
	if err := call.Wait(ctx, &response); err != nil {
		return err
	}
	refusal := subscriber.FirstRefusal(&response)
	if refusal != nil && kind == session.Nack && call.Repeated() {
		// It may be the earlier try that has ended the lease.
		return errs.New(ErrOutcomeUnknown, "the reply to an earlier try was lost, and the repeat was refused: %w", refusal)
	}
	return refusal
}
