package session

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
)

func add(t *table, kind Kind) *Call {
	c := &Call{command: command{kind: kind}, timer: time.NewTimer(time.Hour)}
	t.add(c)
	return c
}

func refuse(t *table, c *Call, code pb.Error_Code) time.Duration {
	return t.answer(reply{id: c.id, refusal: &pb.Error{Code: code}})
}

// expectFrame takes "ID" for each command, or "ID<AFTER".
func expectFrame(t *testing.T, table *table, want string) {
	t.Helper()
	commands, _ := table.takeFrame()
	got := make([]string, len(commands))
	for i, c := range commands {
		if got[i] = fmt.Sprint(c.id); c.after != 0 {
			got[i] += fmt.Sprint("<", c.after)
		}
	}
	if fmt.Sprint(got) != want {
		t.Fatalf("the frame is %v, want %s", got, want)
	}
}

func TestSendsThatArePutOffKeepTheirOrderAndLetDecisionsPass(t *testing.T) {
	table := newTable(time.Hour)
	first, second, third := add(table, Send), add(table, Prepare), add(table, Send)
	expectFrame(t, table, "[3 4<3 5<4]")
	for _, c := range []*Call{first, second, third} {
		refuse(table, c, pb.Error_RETRY_LATER)
	}
	add(table, Send)
	add(table, Decide)
	expectFrame(t, table, "[7]")

	table.abandon(second, errs.ErrUnavailable, "it has timed out")
	if !errors.Is(second.err, errs.ErrUnavailable) {
		t.Fatalf("a send that was only put off fails with %v", second.err)
	}
	table.requeue()
	expectFrame(t, table, "[3 5<3 6<5]")
}

func TestThePauseDoublesUpToALimit(t *testing.T) {
	table := newTable(time.Hour)
	c := add(table, Send)
	for _, want := range []time.Duration{5, 10, 20, 40, 80, 160, 320, 320} {
		expectFrame(t, table, "[3]")
		if pause := refuse(table, c, pb.Error_RETRY_LATER); pause != want*time.Millisecond {
			t.Fatalf("the pause is %v, want %d ms", pause, want)
		}
		table.requeue()
	}
}

func TestARefusedRepeatIsUnknownUnlessItSettlesTheFirstTry(t *testing.T) {
	for _, tc := range []struct {
		kind    Kind
		code    pb.Error_Code
		unknown bool
	}{
		{Send, pb.Error_STORAGE_FULL, true},
		{Send, pb.Error_STALE_ID, true},
		{Send, pb.Error_TOO_LARGE, false},
		{Prepare, pb.Error_CONFLICT, false},
		{Pull, pb.Error_LIMIT_REACHED, false},
	} {
		table := newTable(time.Hour)
		c := add(table, tc.kind)
		expectFrame(t, table, "[3]")
		table.streamEnded()
		expectFrame(t, table, "[3]")
		refuse(table, c, tc.code)
		if c.err == nil || errors.Is(c.err, errs.ErrOutcomeUnknown) != tc.unknown {
			t.Errorf("%+v ends with %v", tc, c.err)
		}
	}
}
