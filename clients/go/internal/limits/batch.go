package limits

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/pb"
)

// MaxBatchBytes is how much one send or prepare may carry.
const MaxBatchBytes = 8 << 20

const (
	maxBatchMessages = 1024
	maxBody          = 4 << 20
	maxAttributes    = 32 << 10
	maxOrderingKey   = 256
	maxKeys          = 128
	maxProperties    = 128
	maxDelay         = 366 * 24 * time.Hour
	earliestExpiryMs = 1e11
)

// Batch holds the messages of one send or prepare, all within the broker's limits.
type Batch struct {
	Messages []*pb.Message
	// Bytes counts them as the broker does.
	Bytes int
}

// Add appends a message, or says why it cannot.
func (b *Batch) Add(m *pb.Message) error {
	size, err := check(m)
	if err != nil {
		return err
	}
	if len(b.Messages) == maxBatchMessages {
		return errs.New(errs.ErrInvalidArgument, "there are over %d messages; send fewer at once", maxBatchMessages)
	}
	if b.Bytes+size > MaxBatchBytes {
		return errs.New(errs.ErrTooLarge, "the messages have %d bytes, over the limit of 8 MiB; send fewer at once", b.Bytes+size)
	}
	b.Messages = append(b.Messages, m)
	b.Bytes += size
	return nil
}

// AddProperties gives one of the batch's messages all of the properties that it lacks or, if they
// would put it over a limit, none.
func (b *Batch) AddProperties(m *pb.Message, properties map[string]string) {
	before, _ := check(m)
	own := m.GetProperties()
	m.Properties = make(map[string]string, len(own)+len(properties))
	for _, source := range []map[string]string{properties, own} {
		for name, value := range source {
			m.Properties[name] = value
		}
	}
	if after, err := check(m); err == nil && b.Bytes+after-before <= MaxBatchBytes {
		b.Bytes += after - before
	} else {
		m.Properties = own
	}
}

func check(m *pb.Message) (size int, err error) {
	attributes, isText := measureAttributes(m)
	switch event := m.GetEvent(); {
	case !isText:
		return 0, errs.New(errs.ErrInvalidArgument,
			"a tag, key, property or event attribute is not valid UTF-8; encode it as text, or move it into the body")
	case len(m.GetBody()) > maxBody:
		return 0, errs.New(errs.ErrTooLarge,
			"the body has %d bytes, over the limit of 4 MiB; store it elsewhere and send a reference", len(m.GetBody()))
	case attributes > maxAttributes:
		return 0, errs.New(errs.ErrTooLarge,
			"tag, keys, properties and event attributes have %d bytes, over the limit of 32 KiB; move large values to the body", attributes)
	case event != nil && (event.GetSource() == "" || event.GetId() == "" || event.GetType() == ""):
		return 0, errs.New(errs.ErrInvalidArgument, "an event needs a source, an id and a type")
	case m.GetDeliverAtMs() != 0 && time.Until(time.UnixMilli(m.GetDeliverAtMs())) > maxDelay:
		return 0, errs.New(errs.ErrInvalidArgument, "DeliverAt is over 366 days ahead")
	case m.GetExpiresAtMs() != 0 && m.GetExpiresAtMs() < earliestExpiryMs:
		return 0, errs.New(errs.ErrInvalidArgument, "ExpiresAt is before March 1973; for a duration, use TTL")
	}
	return len(m.GetBody()) + attributes, cmp.Or(
		checkTopic(m.GetTopic()),
		Text("the ordering key", m.GetOrderingKey(), maxOrderingKey),
		Range("the number of keys", len(m.GetKeys()), 0, maxKeys),
		Range("the number of properties", len(m.GetProperties()), 0, maxProperties))
}

func checkTopic(topic string) error {
	const reserved = "RMQ_SYS_"
	isBrokers := strings.HasPrefix(topic, "%") && !strings.HasPrefix(topic, TemporaryPrefix)
	if isBrokers || strings.EqualFold(topic[:min(len(topic), len(reserved))], reserved) {
		return errs.New(errs.ErrInvalidArgument,
			"topic %.127q is reserved for the broker; choose a name that begins with neither RMQ_SYS_ nor %%", topic)
	}
	return Name("topic", topic)
}

func measureAttributes(m *pb.Message) (size int, isText bool) {
	isText = true
	count := func(texts ...string) {
		for _, text := range texts {
			size += len(text)
			isText = isText && utf8.ValidString(text)
		}
	}
	count(m.GetTag(), m.GetOrderingKey())
	count(m.GetKeys()...)
	for name, value := range m.GetProperties() {
		count(name, value)
	}
	if event := m.GetEvent(); event != nil {
		encoded, err := proto.Marshal(event) // It fails only for text that is not UTF-8.
		size += len(encoded)
		isText = isText && err == nil
	}
	return size, isText
}
