package session

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/pb"
)

// The envelopes of broker.proto are written and read here, field by field. So a command is encoded
// once however often it is sent, a reply is decoded by whoever waits for it, and the operators'
// commands need no generated code.

// Kind is the field that a command has in Command, and its response in Reply.
type Kind protowire.Number

// The commands that this library sends.
const (
	Register      Kind = 2
	Send          Kind = 3
	Prepare       Kind = 4
	Decide        Kind = 5
	Answer        Kind = 6
	Pull          Kind = 7
	Ack           Kind = 8
	Nack          Kind = 9
	Extend        Kind = 10
	Read          Kind = 11
	cancel        Kind = 12
	Recall        Kind = 13
	FindUndecided Kind = 14
	refusal       Kind = 15
	Attach        Kind = 24
	Detach        Kind = 25
)

const (
	fieldCommands  = 1 // Of ClientFrame.
	fieldReplies   = 1 // Of ServerFrame.
	fieldChecks    = 2
	fieldRequestID = 1 // Of Command, Reply and CancelRequest.
	fieldAfter     = 15

	maxEnvelopeBytes = 40
)

// startsWork reports whether the command carries messages. Those keep their order among themselves,
// and give way to all others.
func (k Kind) startsWork() bool { return k == Send || k == Prepare }

type command struct {
	id    uint64
	kind  Kind
	body  []byte
	after uint64
}

func (c command) appendTo(frame []byte) []byte {
	head := appendNumber(make([]byte, 0, maxEnvelopeBytes), fieldRequestID, c.id)
	if c.kind.startsWork() {
		head = appendNumber(head, fieldAfter, c.after)
	}
	head = protowire.AppendTag(head, protowire.Number(c.kind), protowire.BytesType)
	head = protowire.AppendVarint(head, uint64(len(c.body)))

	frame = protowire.AppendTag(frame, fieldCommands, protowire.BytesType)
	frame = protowire.AppendVarint(frame, uint64(len(head)+len(c.body)))
	return append(append(frame, head...), c.body...)
}

func appendNumber(b []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

type reply struct {
	id      uint64
	kind    Kind
	body    []byte
	refusal *pb.Error
}

func parseFrame(frame []byte) (replies []reply, checks []*pb.Check, err error) {
	err = eachField(frame, func(field protowire.Number, _ uint64, value []byte) error {
		switch field {
		case fieldReplies:
			r, err := parseReply(value)
			replies = append(replies, r)
			return err
		case fieldChecks:
			checks = append(checks, new(pb.Check))
			return proto.Unmarshal(value, checks[len(checks)-1])
		}
		return nil
	})
	return replies, checks, err
}

func parseReply(encoded []byte) (r reply, err error) {
	err = eachField(encoded, func(field protowire.Number, number uint64, value []byte) error {
		switch kind := Kind(field); {
		case field == fieldRequestID:
			r.id = number
		case kind == refusal:
			r.refusal = new(pb.Error)
			return proto.Unmarshal(value, r.refusal)
		default:
			r.kind, r.body = kind, value
		}
		return nil
	})
	return r, err
}

// eachField gives visit the number that each field holds, or its bytes.
func eachField(b []byte, visit func(field protowire.Number, number uint64, value []byte) error) error {
	for len(b) > 0 {
		field, wireType, tagSize := protowire.ConsumeTag(b)
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		var number uint64
		var value []byte
		var size int
		switch b = b[tagSize:]; wireType {
		case protowire.VarintType:
			number, size = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			value, size = protowire.ConsumeBytes(b)
		default:
			size = protowire.ConsumeFieldValue(field, wireType, b)
		}
		if size < 0 {
			return protowire.ParseError(size)
		}
		if err := visit(field, number, value); err != nil {
			return err
		}
		b = b[size:]
	}
	return nil
}
