// Conformance is the adapter through which clients/conformance drives the library.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowotel"
)

type adapter struct {
	outputMu  sync.Mutex
	output    *json.Encoder
	clients   sync.Map // Of *client, by name.
	holds     sync.Map // Of *hold, by token.
	lastToken atomic.Int64
}

type hold struct {
	delivery *escrow.Delivery
	resumed  chan *command
}

func main() {
	a := &adapter{output: json.NewEncoder(os.Stdout)}
	a.write(fields{"databases": []string{"postgresql", "mysql", "sqlite"}})
	for input := json.NewDecoder(os.Stdin); ; {
		c := new(command)
		if err := input.Decode(c); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go a.serve(c)
	}
}

func (a *adapter) write(line fields) {
	a.outputMu.Lock()
	if err := a.output.Encode(line); err != nil {
		log.Fatal(err)
	}
	a.outputMu.Unlock()
}

func (a *adapter) serve(c *command) {
	ctx := context.Background()
	if c.Trace != nil {
		ctx = escrowotel.Propagator{}.Extract(ctx, escrow.TraceContext(*c.Trace))
	}
	reply := fields{"ref": c.Ref, "outcome": "ok"}
	if err := a.perform(ctx, c, reply); err != nil {
		reply["outcome"], reply["error"] = "not_done", err.Error()
		if errors.Is(err, escrow.ErrOutcomeUnknown) {
			reply["outcome"] = "unknown"
		}
	}
	a.write(reply)
}

func (a *adapter) perform(ctx context.Context, c *command, reply fields) (err error) {
	switch c.Op {
	case "open":
		return a.open(ctx, c)
	case "send":
		return a.send(ctx, c, reply)
	case "transact":
		return a.transact(ctx, c, reply)
	case "backlog":
		backlog := a.client(c).guard.Backlog()
		reply["messages"], reply["bytes"], reply["refused"] = backlog.Messages, backlog.Bytes, backlog.Refused
	case "prune":
		_, err = a.client(c).guard.Prune(ctx)
	case "subscribe":
		return a.subscribe(ctx, c, reply)
	case "wait":
		return a.client(c).subscription.Wait()
	case "inbox", "prune_inbox":
		return a.useInbox(ctx, c, reply)
	case "resume":
		a.held(c).resumed <- c
	case "close":
		defer a.clients.Delete(c.Client)
		return a.client(c).close()
	default:
		return fmt.Errorf("no such op: %q", c.Op)
	}
	return err
}

func (a *adapter) client(c *command) *client {
	found, _ := a.clients.Load(c.Client)
	return found.(*client)
}

func (a *adapter) held(c *command) *hold {
	found, _ := a.holds.Load(c.Token)
	return found.(*hold)
}

// hold writes an event, and returns the command that resumes it.
func (a *adapter) hold(event fields, delivery *escrow.Delivery) *command {
	token, h := a.lastToken.Add(1), &hold{delivery, make(chan *command, 1)}
	a.holds.Store(token, h)
	defer a.holds.Delete(token)
	event["token"] = token
	a.write(event)
	return <-h.resumed
}
