// Package errs defines the kinds of error that the library returns. Package escrow documents them.
package errs

import (
	"context"
	"errors"
	"fmt"

	"escrow.example/escrow/internal/pb"
)

// The kinds, for errors.Is.
var (
	ErrOutcomeUnknown   = errors.New("escrow: outcome unknown")
	ErrUnavailable      = errors.New("escrow: broker unavailable")
	ErrClosed           = errors.New("escrow: closed")
	ErrInvalidArgument  = errors.New("escrow: invalid argument")
	ErrTooLarge         = errors.New("escrow: too large")
	ErrNotFound         = errors.New("escrow: not found")
	ErrStaleID          = errors.New("escrow: stale id")
	ErrConflict         = errors.New("escrow: conflict")
	ErrLeaseLost        = errors.New("escrow: lease lost")
	ErrInUse            = errors.New("escrow: in use")
	ErrLimitReached     = errors.New("escrow: limit reached")
	ErrStorageFull      = errors.New("escrow: storage full")
	ErrDamaged          = errors.New("escrow: damaged")
	ErrTooLate          = errors.New("escrow: too late")
	ErrUnauthenticated  = errors.New("escrow: unauthenticated")
	ErrPermissionDenied = errors.New("escrow: permission denied")
	ErrRolledBack       = errors.New("escrow: rolled back")
	ErrOutboxFull       = errors.New("escrow: outbox full")
	ErrNotDurable       = errors.New("escrow: database not durable")
	ErrIncomplete       = errors.New("escrow: incomplete")
	ErrRefused          = errors.New("escrow: refused")
)

var kindOfCode = map[pb.Error_Code]error{
	pb.Error_INVALID_ARGUMENT:      ErrInvalidArgument,
	pb.Error_INVALID_FILTER:        ErrInvalidArgument,
	pb.Error_TOO_LARGE:             ErrTooLarge,
	pb.Error_TOPIC_NOT_FOUND:       ErrNotFound,
	pb.Error_GROUP_NOT_FOUND:       ErrNotFound,
	pb.Error_TRANSACTION_NOT_FOUND: ErrNotFound,
	pb.Error_STALE_ID:              ErrStaleID,
	pb.Error_CONFLICT:              ErrConflict,
	pb.Error_LEASE_LOST:            ErrLeaseLost,
	pb.Error_IN_USE:                ErrInUse,
	pb.Error_LIMIT_REACHED:         ErrLimitReached,
	pb.Error_STORAGE_FULL:          ErrStorageFull,
	pb.Error_RETRY_LATER:           ErrUnavailable,
	pb.Error_DAMAGED:               ErrDamaged,
	pb.Error_TOO_LATE:              ErrTooLate,
	pb.Error_INCOMPLETE:            ErrIncomplete,
	pb.Error_UNAUTHENTICATED:       ErrUnauthenticated,
	pb.Error_PERMISSION_DENIED:     ErrPermissionDenied,
}

// New returns an error of the given kind. The format may wrap a cause with %w.
func New(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}

// Refusal is the broker's answer that a request took no effect.
type Refusal struct{ Reason *pb.Error }

func (r Refusal) Error() string { return r.Unwrap().Error() + ": " + r.Reason.GetMessage() }

// Unwrap returns the refusal's kind.
func (r Refusal) Unwrap() error {
	if kind, ok := kindOfCode[r.Reason.GetCode()]; ok {
		return kind
	}
	return ErrRefused
}

// IsAny reports whether err is of one of the kinds.
func IsAny(err error, kinds ...error) bool {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// IsDenial reports whether the broker has turned the client's credentials away.
func IsDenial(err error) bool { return IsAny(err, ErrUnauthenticated, ErrPermissionDenied) }

// WorkNotDone is for the error of a prepare whose local work will not commit. Whether the halves have
// arrived then makes no difference.
func WorkNotDone(err error) error {
	if !errors.Is(err, ErrOutcomeUnknown) {
		return err
	}
	for _, cause := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, cause) {
			return New(ErrUnavailable, "%w before the broker confirmed the messages", cause)
		}
	}
	return New(ErrUnavailable, "the broker did not confirm the messages in time; it is safe to try again")
}
