// Package escrow is the client of Escrow, a transactional message broker.
//
// A [Producer] sends and a [Consumer] receives. A [Guard] commits a service's SQL and its messages
// together, even while the broker is away. An [Inbox] makes a handler's SQL take effect once, however
// often its message comes. Both take their database from package escrowsql or escrowpgx.
//
// All four are safe for concurrent use: make one of each, and share it.
//
// # Errors
//
// A call that fails has had no effect, and is safe to repeat, unless
// errors.Is(err, [ErrOutcomeUnknown]). That holds for a context that ends, too.
package escrow
