// Package limits checks values before they are queued, so that a bad one neither breaks the frame
// that it shares with others nor ends up in the outbox.
package limits

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"escrow.example/escrow/internal/errs"
)

// The broker's limits.
const (
	MaxName      = 127
	MaxID        = 256
	MaxReceipts  = 4096
	MaxPullBytes = 4 << 20
	MaxFilter    = 8 << 10
	MaxLease     = 12 * time.Hour
	MaxReason    = 512
	MaxLinger    = time.Hour
)

// TemporaryPrefix begins the name of a temporary topic.
const TemporaryPrefix = "%TMP%"

// Range checks that a value lies between two bounds. Here as below, `what` names it in the error.
func Range[T cmp.Ordered](what string, value, least, most T) error {
	if value < least || value > most {
		return errs.New(errs.ErrInvalidArgument, "%s is %v; it must be from %v to %v", what, value, least, most)
	}
	return nil
}

// Option replaces a zero by the default, and checks any other value.
func Option[T cmp.Ordered](what string, value *T, byDefault, least, most T) error {
	*value = cmp.Or(*value, byDefault)
	return Range(what, *value, least, most)
}

// Text checks for UTF-8 of a bounded length.
func Text(what, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return errs.New(errs.ErrInvalidArgument, "%s has %d bytes; use at most %d", what, len(text), maxBytes)
	}
	if !utf8.ValidString(text) {
		return errs.New(errs.ErrInvalidArgument, "%s %q is not valid UTF-8", what, text)
	}
	return nil
}

// Name checks the name of a topic or group.
func Name(what, name string) error {
	if name == "" || len(name) > MaxName || !IsWord(name, "_-.%|") {
		return errs.New(errs.ErrInvalidArgument,
			"%.127q is an illegal %s name; use 1 to %d letters, digits, '_', '-', '.', '%%' and '|'", name, what, MaxName)
	}
	return nil
}

// IsWord reports whether text has only ASCII letters, digits and the given punctuation.
func IsWord(text, punctuation string) bool {
	for _, c := range []byte(text) {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && strings.IndexByte(punctuation, c) < 0 {
			return false
		}
	}
	return true
}

// Truncate makes valid UTF-8 of at most maxBytes from any text.
func Truncate(text string, maxBytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}
