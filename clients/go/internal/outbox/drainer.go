package outbox

import (
	"cmp"
	"context"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
	"escrow.example/escrow/internal/session"
	"escrow.example/escrow/internal/sqldb"
)

const (
	// Another instance may have written to the outbox, and died.
	pollPeriod = time.Second
	// A backlog that cannot be sent takes at most a fifth of a connection's time.
	restFactor  = 4
	longestRest = 30 * time.Second
	alarmingAge = time.Minute
)

// Wake tells the drainer of a commit to the outbox.
func (o *Outbox) Wake() {
	select {
	case o.woken <- struct{}{}:
	default:
	}
}

// Drain sends what waits, round after round, until ctx ends. Any number of instances may do so at once.
func (o *Outbox) Drain(ctx context.Context) {
	if !o.hasLegalName() {
		return
	}
	d := &drainer{Outbox: o, nextLook: pollPeriod}
	for ctx.Err() == nil {
		if rest, sent := d.round(ctx); !sent {
			sleep(ctx, min(rest, longestRest), nil)
			sleep(ctx, pollPeriod, o.woken)
		}
	}
	d.dropPing()
}

// sleep reports whether `until` has ended it.
func sleep(ctx context.Context, duration time.Duration, until <-chan struct{}) bool {
	select {
	case <-until:
		return true
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return false
}

type drainer struct {
	*Outbox
	// How long to wait before looking for a missing table again. Each look is an error in the database's log.
	nextLook time.Duration
	// The unanswered ping, if any.
	ping    *session.Call
	pingDue time.Time
	// What has been warned of since the outbox was last empty.
	reported    string
	reportedAge bool
}

func (d *drainer) round(ctx context.Context) (rest time.Duration, sent bool) {
	if !d.Exists() {
		if err := d.Own.Read(ctx, d.find); err != nil {
			if !d.isMissing(err) {
				d.report(ctx, err)
			}
			rest, d.nextLook = d.nextLook, min(2*d.nextLook, longestRest)
			return rest, false
		}
	}
	began := time.Now()
	lastSeq, err := d.count(ctx)
	work := time.Since(began)
	switch {
	case err != nil:
		d.report(ctx, err)
	case lastSeq == 0:
		d.reported, d.reportedAge = "", false
	default:
		d.reportAge()
	}
	if lastSeq == 0 && !d.Away() {
		d.dropPing()
		return restFactor * work, false
	}
	if opOffset, ok := d.askBroker(ctx); ok && lastSeq > 0 {
		began = time.Now()
		r := &round{Outbox: d.Outbox, opOffset: opOffset, blocked: map[string]bool{}}
		err := r.run(ctx, lastSeq)
		d.report(ctx, err)
		if sent = r.sent; !isOutage(err) { // Or else the time went on waiting for the broker.
			work += time.Since(began)
		}
	}
	return restFactor * work, sent
}

// askBroker finds out whether the broker is away. A late answer still counts as good, so that a slow
// broker gets the backlog too.
func (d *drainer) askBroker(ctx context.Context) (opOffset uint64, ok bool) {
	if d.ping == nil {
		d.ping = d.Producer.Session.Start(session.Request{Kind: session.FindUndecided, Body: &pb.FindUndecidedRequest{}})
		d.pingDue = time.Now().Add(d.PrepareTimeout)
	}
	answered := sleep(ctx, pollPeriod, d.ping.Done())
	late := time.Now().After(d.pingDue)
	if !answered {
		if late && ctx.Err() == nil {
			d.setAway(errs.New(errs.ErrUnavailable, "no answer within %v", d.PrepareTimeout))
		}
		return 0, false
	}
	var response pb.FindUndecidedResponse
	err := d.ping.Result(&response)
	d.ping = nil
	switch {
	case isOutage(err):
		d.setAway(err)
	case !late:
		d.setAway(nil)
	case err == nil:
		d.Wake() // The next ping shows whether the broker is slow, or has just come back.
	}
	if err != nil {
		d.report(ctx, err)
	}
	return response.GetOpOffset(), err == nil
}

func (d *drainer) dropPing() {
	if d.ping != nil {
		d.ping.GiveUp(context.Canceled)
		d.ping = nil
	}
}

// A mistyped address looks like an outage, and a group that has been retired sends nothing.
func (d *drainer) reportAge() {
	if !d.reportedAge && time.Since(d.Backlog().Oldest) > alarmingAge {
		d.reportedAge = true
		d.Logger.Warn("escrow: messages have waited in the outbox for over a minute", "table", d.table.Name,
			"cause", cmp.Or(d.Producer.Session.Trouble(), "see its columns `refusal` and `producer_group`"))
	}
}

// report logs each cause once. An outage of the broker is what the outbox is for, and a busy SQLite
// file is no news either.
func (d *drainer) report(ctx context.Context, err error) {
	switch {
	case err == nil:
		d.reported = ""
	case ctx.Err() != nil || isOutage(err) || errs.IsAny(err, errs.ErrStorageFull, errs.ErrClosed):
	case d.Own.Dialect.Classify(err) == sqldb.Aborted:
	case err.Error() != d.reported:
		d.reported = err.Error()
		d.Logger.Warn("escrow: the guard cannot send what waits in its outbox", "table", d.table.Name, "error", err)
	}
}
