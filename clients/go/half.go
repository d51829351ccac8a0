package escrow

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/producer"
	"escrow.example/escrow/internal/session"
)

// Verdict is how a transaction's local work has ended.
type Verdict int

const (
	// Unknown leaves the transaction to a later check-back.
	Unknown Verdict = iota
	// Commit releases its messages.
	Commit
	// Rollback drops them. Say so only if the work has certainly not happened, and never will.
	Rollback
)

func (v Verdict) toWire() pb.Outcome {
	switch v {
	case Commit:
		return pb.Outcome_OUTCOME_COMMIT
	case Rollback:
		return pb.Outcome_OUTCOME_ROLLBACK
	default:
		return pb.Outcome_OUTCOME_UNSPECIFIED
	}
}

// Check is the broker's question about an undecided transaction. See Config.OnCheck.
type Check struct {
	// ID is the transaction's.
	ID string
	// Attempt counts its checks from 1.
	Attempt    int
	PreparedAt time.Time
	// Messages has its first ones, up to 1 MiB.
	Messages []StoredMessage
}

func checkerOf(onCheck func(context.Context, Check) (Verdict, error)) producer.Checker {
	if onCheck == nil {
		return nil
	}
	return func(ctx context.Context, wire *pb.Check) (pb.Outcome, error) {
		verdict, err := onCheck(ctx, Check{
			ID: wire.GetId(), Attempt: int(wire.GetAttempt()), PreparedAt: timeFromWire(wire.GetPreparedAtMs()),
			Messages: convert(wire.GetMessages(), storedFromWire),
		})
		return verdict.toWire(), err
	}
}

// SendInTransaction ties messages to work outside a SQL database; inside one, use a Guard. It
// prepares them as halves, runs work with the transaction's id, and passes its verdict on. If this
// process dies meanwhile, the broker asks the group's Config.OnCheck.
//
// If the prepare fails, work does not run. Once it has run, there are three errors:
//   - ErrRolledBack, if its verdict is Rollback. That wraps its own error, if any.
//   - ErrConflict, if a check-back or an operator had decided the other way.
//   - ErrOutcomeUnknown, if it gave no verdict or that is unconfirmed. The check-back then settles the
//     transaction, so do not repeat the work.
func (p *Producer) SendInTransaction(ctx context.Context, messages []Message, work func(id string) (Verdict, error)) (Sent, error) {
	id, call := p.start(ctx, session.Prepare, messages, func(id string, wire []*pb.Message) proto.Message {
		// From before the prepare, since a check may overtake a reply that was lost.
		p.core.SetRunning(id, true)
		return &pb.PrepareRequest{Id: id, Messages: wire}
	})
	defer p.core.SetRunning(id, false)
	if err := call.Wait(ctx, nil); err != nil {
		if errors.Is(err, ErrOutcomeUnknown) {
			p.core.Abandon(id)
		}
		return Sent{ID: id}, errs.WorkNotDone(err)
	}

	verdict, workErr := work(id)
	if verdict != Rollback && (verdict != Commit || workErr != nil) {
		return Sent{ID: id}, errors.Join(errs.New(ErrOutcomeUnknown, "the work gave no verdict. The check-back will settle transaction %s", id), workErr)
	}
	sent, err := p.Decide(ctx, id, verdict)
	switch {
	case errors.Is(err, ErrConflict):
	case err != nil:
		p.core.Tell(id, verdict.toWire()) // The end of ctx is no reason to keep it from the broker.
		// Even a decision that was never sent must not read as "not done": the work has run.
		err = errs.New(ErrOutcomeUnknown, "the work ran, but its verdict is unconfirmed [%w]. The check-back will settle transaction %s", err, id)
	case verdict == Rollback:
		err = errors.Join(errs.New(ErrRolledBack, "the work has rolled transaction %s back", id), workErr)
	}
	return sent, err
}

// Decide commits or rolls back a transaction by its id, as after ErrOutcomeUnknown or a restart. The
// first decision wins: repeating it is fine, and the opposite one fails with ErrConflict.
func (p *Producer) Decide(ctx context.Context, id string, verdict Verdict) (Sent, error) {
	if verdict != Commit && verdict != Rollback {
		return Sent{ID: id}, errs.New(ErrInvalidArgument, "the verdict must be Commit or Rollback")
	}
	if err := limits.Text("the transaction id", id, limits.MaxID); err != nil {
		return Sent{ID: id}, err
	}
	var response pb.DecideResponse
	err := p.core.Session.Do(ctx, session.Decide, &pb.DecideRequest{Id: id, Outcome: verdict.toWire()}, &response)
	return Sent{ID: id, Placements: convert(response.GetPlacements(), placementFromWire)}, err
}
