// Package escrowtest starts throw-away brokers for tests:
//
//	broker := escrowtest.Start(t)
//	producer, err := escrow.NewProducer(broker.Config("orders"))
package escrowtest

import (
	"bufio"
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"time"

	"escrow.example/escrow"
)

const startTimeout = time.Minute

// Broker is a real escrow-broker on a free port of 127.0.0.1, with its data in a temporary folder.
// Its methods are for the test's own goroutine.
type Broker struct {
	// Address is its HOST:PORT, which stays the same across restarts.
	Address string

	t       testing.TB
	flags   []string
	process *exec.Cmd
}

// Start runs the escrow-broker that is on the PATH, with any further flags, until the test ends.
func Start(t testing.TB, flags ...string) *Broker {
	t.Helper()
	b := &Broker{Address: reserveAddress(t), t: t, flags: append([]string{"--data-dir", t.TempDir()}, flags...)}
	t.Cleanup(b.Kill)
	b.Restart()
	return b
}

// Config returns what a producer or consumer of the group needs to reach the broker.
func (b *Broker) Config(group string) escrow.Config {
	return escrow.Config{Brokers: []string{b.Address}, Group: group}
}

// Kill ends the broker as a crash would. Its data stays for Restart.
func (b *Broker) Kill() {
	if b.process != nil {
		_ = b.process.Process.Kill()
		_ = b.process.Wait()
		b.process = nil
	}
}

// Restart kills the broker if it runs, starts it again, and waits until it serves.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Kill()
	var log bytes.Buffer
	process := exec.Command("escrow-broker", append([]string{"--listen", b.Address}, b.flags...)...)
	process.Stderr = &log
	dieWithParent(process)
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		b.t.Fatalf("escrowtest: cannot start a broker; is Escrow installed? %v", err)
	}
	b.process = process

	impatience := time.AfterFunc(startTimeout, func() { _ = process.Process.Kill() })
	defer impatience.Stop()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, rest, found := strings.Cut(lines.Text(), "ready on "); found {
			b.Address, _, _ = strings.Cut(rest, " ")
			return
		}
	}
	b.Kill()
	b.t.Fatalf("escrowtest: the broker did not start:\n%s", &log)
}
