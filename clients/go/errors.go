package escrow

import "escrow.example/escrow/internal/errs"

// The kinds of error, for errors.Is. Each error's text names the cause.
var (
	// ErrOutcomeUnknown means that the call may have taken effect, so repeating it may do it twice.
	// Every other error means that it has not.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown

	// ErrUnavailable means that no broker took the request in time.
	ErrUnavailable = errs.ErrUnavailable
	// ErrClosed means that the client or guard has been closed.
	ErrClosed = errs.ErrClosed
	// ErrInvalidArgument is for an illegal name, option, filter or message.
	ErrInvalidArgument = errs.ErrInvalidArgument
	// ErrTooLarge is for a body, or a request, over its limit.
	ErrTooLarge = errs.ErrTooLarge
	// ErrNotFound is for a topic, group or transaction that the broker does not know, such as a
	// temporary one that has ended.
	ErrNotFound = errs.ErrNotFound
	// ErrStaleID means that the broker has forgotten the producer since the call began.
	ErrStaleID = errs.ErrStaleID
	// ErrConflict means that the transaction had been decided the other way.
	ErrConflict = errs.ErrConflict
	// ErrLeaseLost means that the message has gone to another consumer.
	ErrLeaseLost = errs.ErrLeaseLost
	// ErrInUse means that another consumer has the group, and one of the two wants it for itself.
	ErrInUse = errs.ErrInUse
	// ErrLimitReached means that a count, such as that of topics, is at the broker's limit.
	ErrLimitReached = errs.ErrLimitReached
	// ErrStorageFull means that the broker has no room for new messages.
	ErrStorageFull = errs.ErrStorageFull
	// ErrDamaged means that the broker cannot read a stored message.
	ErrDamaged = errs.ErrDamaged
	// ErrTooLate is for the recall of a released message, and for a message older than the inbox remembers.
	ErrTooLate = errs.ErrTooLate
	// ErrUnauthenticated means that the credentials are missing, wrong or revoked.
	ErrUnauthenticated = errs.ErrUnauthenticated
	// ErrPermissionDenied means that the access key lacks the right.
	ErrPermissionDenied = errs.ErrPermissionDenied
	// ErrRolledBack means that the transaction has been rolled back, and its messages with it.
	ErrRolledBack = errs.ErrRolledBack
	// ErrOutboxFull means that the messages could go neither to the broker nor to the guard's outbox.
	ErrOutboxFull = errs.ErrOutboxFull
	// ErrNotDurable means that the database has a setting under which a power cut could undo a commit.
	ErrNotDurable = errs.ErrNotDurable
)
