package inbox

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// key is "GROUP TOPIC IDENTITY".
type key string

// Three of these fit the table's 400 bytes, and the spaces between them are clear.
func fitsKey(text string) bool {
	const maxBytes = 132
	return text != "" && len(text) <= maxBytes && text[0] > '#' &&
		!strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' })
}

func (k key) groupAndTopic() string { return string(k[:strings.LastIndexByte(string(k), ' ')]) }

// No message released since this note's time has lost its row.
func (k key) prunedNote() string { return "#pruned " + k.groupAndTopic() }

// The work has failed for this message while it was known to be new.
func (k key) failedNote() string { return "#failed " + string(k) }

// A TCC participant, which may share the table, has "#try", "#confirm" or "#cancel" for a topic.
func (k key) isTCC() bool { return strings.Contains(string(k), " #") }

func (k key) isTry() bool { return strings.Contains(string(k), " #try ") }

// A try goes only with its ending.
func (k key) prunedTogetherWith() string {
	if !k.isTCC() {
		return k.failedNote()
	}
	group, _, _ := strings.Cut(string(k), " ")
	return group + " #try" + strings.TrimPrefix(string(k), k.groupAndTopic())
}

// EventIdentity recognizes an event, however often it was sent.
func EventIdentity(source, id string, fingerprint uint64) string {
	if fingerprint == 0 {
		return "event:" + digest(source, id)
	}
	return "event:" + digest(source, id, strconv.FormatUint(fingerprint, 10))
}

// OriginIdentity recognizes a message from a RocketMQ client, whose retry keeps its id. Two clients
// can make the same id, so the content must match too.
func OriginIdentity(id, tag string, body []byte, keys []string) string {
	return "origin:" + digest(append([]string{id, tag, string(body)}, keys...)...)
}

// Databases keep these, so the digest of given fields must never change.
func digest(fields ...string) string {
	var framed []byte
	for _, field := range fields {
		framed = fmt.Appendf(framed, "%d:%s", len(field), field)
	}
	hash := xxh3.Hash128(framed)
	return fmt.Sprintf("%016x%016x", hash.Hi, hash.Lo)
}
