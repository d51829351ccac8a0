package main

import (
	"time"

	"escrow.example/escrow"
)

type command struct {
	Ref int64
	Op  string

	Client           string
	Brokers          []string
	Group            string
	RequestTimeoutMs int64  `json:"request_timeout_ms"`
	AccessKey        string `json:"access_key"`
	Secret           string
	CAFile           string `json:"ca_file"`
	Guard            *guardOptions

	Messages  []message
	Database  string
	Steps     []step
	Isolation string
	Trace     *trace
	HorizonMs int64 `json:"horizon_ms"`

	Topic                string
	Concurrency          int
	LeaseMs              int64 `json:"lease_ms"`
	Tags, SQL, JMS       string
	LeaveUnmatched       bool `json:"leave_unmatched"`
	ReturnOnDisconnect   bool `json:"return_on_disconnect"`
	Exclusive, Temporary bool
	LingerMs             int64 `json:"linger_ms"`

	Token   int64
	Then    string
	Reason  string
	DelayMs int64 `json:"delay_ms"`
}

type guardOptions struct {
	Database, Table   string
	CreateTable       bool  `json:"create_table"`
	PrepareTimeoutMs  int64 `json:"prepare_timeout_ms"`
	LockTimeoutMs     int64 `json:"lock_timeout_ms"`
	HorizonMs         int64 `json:"horizon_ms"`
	MaxOutboxMessages int64 `json:"max_outbox_messages"`
	MaxOutboxBytes    int64 `json:"max_outbox_bytes"`
}

type step struct {
	SQL    string
	TrySQL string `json:"try_sql"`
	Send   *message
	Hold   bool
	Fail   string
}

type trace struct {
	Parent string `json:"traceparent"`
	State  string `json:"tracestate"`
}

type message struct {
	Topic       string            `json:"topic"`
	Body        []byte            `json:"body"`
	Tag         string            `json:"tag"`
	Keys        []string          `json:"keys"`
	Properties  map[string]string `json:"properties"`
	OrderingKey string            `json:"ordering_key"`
	DeliverAtMs int64             `json:"deliver_at_ms,omitempty"`
	ExpiresAtMs int64             `json:"expires_at_ms,omitempty"`
	TTLMs       int64             `json:"ttl_ms,omitempty"`
	Event       *event            `json:"event,omitempty"`
}

type event struct {
	Source      string `json:"source"`
	ID          string `json:"id"`
	Type        string `json:"type"`
	Fingerprint uint64 `json:"fingerprint,string"`
}

// fields are those of a reply or an event.
type fields map[string]any

func ms(count int64) time.Duration { return time.Duration(count) * time.Millisecond }

func (m message) toLibrary() escrow.Message {
	converted := escrow.Message{Topic: m.Topic, Body: m.Body, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, OrderingKey: m.OrderingKey}
	if m.DeliverAtMs != 0 {
		converted.DeliverAt = time.UnixMilli(m.DeliverAtMs)
	}
	if m.ExpiresAtMs != 0 {
		converted.ExpiresAt = time.UnixMilli(m.ExpiresAtMs)
	}
	converted.TTL = ms(m.TTLMs)
	if e := m.Event; e != nil {
		converted.Event = &escrow.Event{Source: e.Source, ID: e.ID, Type: e.Type, Fingerprint: e.Fingerprint}
	}
	return converted
}

// The protocol has no null.
func messageOf(d *escrow.Delivery) message {
	m := message{
		Topic: d.Topic, Body: append([]byte{}, d.Body...), Tag: d.Tag, Keys: append([]string{}, d.Keys...),
		Properties: d.Properties, OrderingKey: d.OrderingKey,
	}
	if m.Properties == nil {
		m.Properties = map[string]string{}
	}
	if !d.ExpiresAt.IsZero() {
		m.ExpiresAtMs = d.ExpiresAt.UnixMilli()
	}
	if e := d.Event; e != nil {
		m.Event = &event{e.Source, e.ID, e.Type, e.Fingerprint}
	}
	return m
}
