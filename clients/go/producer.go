package escrow

import (
	"context"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/producer"
	"escrow.example/escrow/internal/session"
)

// Producer sends messages over one connection. Calls that run at the same time share a frame and a
// sync of the broker's disk. After a break it reconnects, and repeats what was unanswered, which makes
// no duplicate.
type Producer struct {
	config   Config
	core     *producer.Producer
	lifetime lifetime
}

// NewProducer checks the config, and connects in the background. So a service can start while the
// broker is away. To insist on a broker, call Ping.
func NewProducer(config Config) (*Producer, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	return &Producer{config: config, core: producer.New(producer.Options{
		Session: config.sessionOptions(), Group: config.Group, ClientName: config.ClientName,
		MaxChecks: config.MaxChecks, MaxBufferedBytes: config.MaxBufferedBytes, Checker: checkerOf(config.OnCheck),
	})}, nil
}

// Ping returns nil if a broker answers. It fails as soon as each address has been tried in vain.
func (p *Producer) Ping(ctx context.Context) error { return p.core.Session.Ping(ctx) }

// Close closes the producer's guards, waits for its running checks, and gives unanswered requests the
// close time-out. It fails if some are left. No goroutine of the producer's outlives it.
func (p *Producer) Close() error { return p.lifetime.close(p.config.CloseTimeout, p.core.Close) }

// Sent is a send or a commit that is on the broker's disk.
type Sent struct {
	// ID names the send or transaction. It is also the first message's id.
	ID string
	// Placements has one for each message.
	Placements []Placement
}

// Send releases 1 to 1,024 messages of at most 8 MiB together, for any topics: all or none.
func (p *Producer) Send(ctx context.Context, messages ...Message) (Sent, error) {
	return p.SendAsync(ctx, messages...).Wait(ctx)
}

// SendAsync is like Send, but waits only for room in the send buffer, and for the first connection.
// One goroutine's sends are released in the order of its calls. The messages may be reused at once.
func (p *Producer) SendAsync(ctx context.Context, messages ...Message) PendingSend {
	id, call := p.start(ctx, session.Send, messages, func(id string, wire []*pb.Message) proto.Message {
		return &pb.SendRequest{Id: id, Messages: wire}
	})
	return PendingSend{id, call}
}

// PendingSend is a send on its way.
type PendingSend struct {
	id   string
	call *session.Call
}

// Done is closed when Wait would return at once.
func (s PendingSend) Done() <-chan struct{} { return s.call.Done() }

// Wait returns the result. If ctx ends first, it gives the send up.
func (s PendingSend) Wait(ctx context.Context) (Sent, error) {
	var response pb.SendResponse
	err := s.call.Wait(ctx, &response)
	return Sent{ID: s.id, Placements: convert(response.GetPlacements(), placementFromWire)}, err
}

// Recall cancels a delayed message by its id. It fails with ErrTooLate once that has been released.
func (p *Producer) Recall(ctx context.Context, messageID string) error {
	if err := limits.Text("the message id", messageID, limits.MaxID); err != nil {
		return err
	}
	return p.core.Session.Do(ctx, session.Recall, &pb.RecallRequest{MessageId: messageID}, nil)
}

func (p *Producer) start(ctx context.Context, kind session.Kind, messages []Message, build func(string, []*pb.Message) proto.Message) (string, *session.Call) {
	if len(messages) == 0 {
		return "", session.Failed(errs.New(ErrInvalidArgument, "there is no message; give 1 to 1,024"))
	}
	var batch limits.Batch
	if err := p.config.addTo(ctx, &batch, messages); err != nil {
		return "", session.Failed(err)
	}
	return p.core.Start(ctx, kind, batch.Bytes, func(id string) proto.Message { return build(id, batch.Messages) })
}
