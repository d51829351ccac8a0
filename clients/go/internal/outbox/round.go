package outbox

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
	"escrow.example/escrow/internal/sqldb"
)

const maxSkippedKeys = 100

// round is one pass over the outbox. Rows are deleted after the broker has the halves, and before
// anyone commits them, so no message is lost and none is sent twice.
type round struct {
	*Outbox
	opOffset uint64
	// The ordering keys of the transactions that stay behind.
	blocked map[string]bool
	// The first of those. Pages leave their rows out, so that a long queue costs one scan.
	skipped []string
	sent    bool
	warned  bool
}

// run stops at lastSeq, so that no page shows a transaction without those that came before it.
func (r *round) run(ctx context.Context, lastSeq int64) error {
	for afterSeq := int64(0); afterSeq < lastSeq; {
		var page []*waiting
		var endSeq int64
		err := r.Own.ReadCommitted(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
			page, endSeq, err = r.table.readPage(ctx, db, afterSeq, lastSeq, r.skipped)
			return err
		})
		if err == nil {
			err = r.sendPage(ctx, page)
		}
		if err != nil {
			return err
		}
		afterSeq = endSeq
	}
	return nil
}

func (r *round) sendPage(ctx context.Context, page []*waiting) error {
	var batch []*waiting
	var bytes int64
	for _, w := range page {
		if bytes+w.bytes > limits.MaxBatchBytes {
			if err := r.sendBatch(ctx, batch); err != nil {
				return err
			}
			batch, bytes = nil, 0
		}
		if !r.passOver(w) {
			batch, bytes = append(batch, w), bytes+w.bytes
		}
	}
	return r.sendBatch(ctx, batch)
}

func (r *round) passOver(w *waiting) bool {
	if w.group == r.Producer.Group() && !strings.HasPrefix(w.refusal, rolledBack) &&
		!slices.ContainsFunc(w.keys, func(key string) bool { return r.blocked[key] }) {
		return false
	}
	r.block(w)
	return true
}

func (r *round) block(w *waiting) {
	for _, key := range w.keys {
		if !r.blocked[key] && len(r.skipped) < maxSkippedKeys {
			r.skipped = append(r.skipped, key)
		}
		r.blocked[key] = true
	}
}

type attempt struct {
	*waiting
	call *session.Call
}

func (r *round) sendBatch(ctx context.Context, batch []*waiting) error {
	if len(batch) == 0 {
		return nil
	}
	attempts, trouble := r.startPrepares(ctx, batch)
	var taken []*waiting
	for _, a := range attempts {
		switch err := a.call.Wait(ctx, nil); {
		case err == nil:
			taken = append(taken, a.waiting)
		case ctx.Err() != nil || isOutage(err) || errs.IsAny(err, errs.ErrStorageFull, errs.ErrClosed):
			trouble = err
		case trouble == nil:
			r.refuse(ctx, a.waiting, err)
		}
	}
	return cmp.Or(r.commit(ctx, taken), trouble)
}

func idsOf(batch []*waiting) []string {
	ids := make([]string, len(batch))
	for i, w := range batch {
		ids[i] = w.id
	}
	return ids
}

func (r *round) startPrepares(ctx context.Context, batch []*waiting) (attempts []attempt, err error) {
	var payloads map[string][]string
	err = r.Own.ReadCommitted(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		payloads, err = r.table.readMessages(ctx, db, idsOf(batch))
		return err
	})
	if err != nil {
		return nil, err
	}
	lastWithKey := map[string]string{}
	for _, w := range batch {
		if payloads[w.id] == nil {
			continue // Another instance has sent it.
		}
		origin := &pb.PrepareRequest_FromOutbox{OpOffset: &r.opOffset}
		for _, key := range w.keys {
			if before := lastWithKey[key]; before != "" && before != w.id && !slices.Contains(origin.Follows, before) {
				origin.Follows = append(origin.Follows, before)
			}
			lastWithKey[key] = w.id
		}
		decoded, err := decode(payloads[w.id])
		if err != nil {
			r.refuse(ctx, w, err) // The broker then refuses those that follow it.
			continue
		}
		request := &pb.PrepareRequest{Id: w.id, Group: w.group, Guard: r.DatabaseID, Messages: decoded.Messages, FromOutbox: origin}
		attempts = append(attempts, attempt{w, r.Producer.StartPrepare(ctx, request, decoded.Bytes)})
	}
	return attempts, nil
}

func (r *round) commit(ctx context.Context, taken []*waiting) error {
	if len(taken) == 0 {
		return nil
	}
	var rows, bytes int64
	err := r.Own.Write(ctx, func(ctx context.Context, db sqldb.DB) (err error) {
		rows, err = r.table.takeOut(ctx, db, idsOf(taken))
		return err
	})
	if err != nil {
		return err
	}
	for _, w := range taken {
		bytes += w.bytes
		r.Producer.Tell(w.id, pb.Outcome_OUTCOME_COMMIT)
	}
	if rows > 0 {
		r.subtract(rows, bytes)
	}
	r.sent = true
	return nil
}

// refuse leaves a transaction in the outbox, with the reason beside it. A note that fails is written
// in the next round.
func (r *round) refuse(ctx context.Context, w *waiting, why error) {
	r.block(w)
	text := why.Error()
	if refusal := new(errs.Refusal); errors.As(why, refusal) {
		text = refusal.Reason.GetMessage() // As instances in other languages write it.
	}
	if errors.Is(why, errs.ErrConflict) {
		text = rolledBack + text
	}
	if errors.Is(why, errs.ErrIncomplete) || text == w.refusal {
		return
	}
	err := r.Own.Write(ctx, func(ctx context.Context, db sqldb.DB) error { return r.table.noteRefusal(ctx, db, w.id, text) })
	if err == nil && w.refusal == "" && !r.warned {
		r.warned = true
		r.Logger.Warn("escrow: a transaction stays in the outbox, and holds up its ordering keys", "table", r.table.Name, "id", w.id, "error", why)
	}
}
