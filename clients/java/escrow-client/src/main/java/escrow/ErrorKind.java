package escrow;

/** Why a call failed. Later versions may add kinds. */
public enum ErrorKind {
  /** The request may or may not have taken effect. Only an {@link OutcomeUnknownException}. */
  OUTCOME_UNKNOWN,
  /** No broker could be reached, or none would take the request, in time. */
  UNAVAILABLE,
  /** The producer's send buffer has no room. */
  BUFFER_FULL,
  /** The broker cannot take the messages, and the guard's outbox is at its limit. */
  OUTBOX_FULL,
  /** The client has been closed, or an interrupt has ended a pull that no broker had. */
  CLOSED,
  /** The database failed or refused. The cause is its {@link java.sql.SQLException}. */
  DATABASE,
  /** An illegal name, a reserved topic, a malformed id, a value out of range. */
  INVALID_ARGUMENT,
  /** A message or request is over its limit. */
  TOO_LARGE,
  /** The topic does not exist. */
  TOPIC_NOT_FOUND,
  /** The group does not exist. */
  GROUP_NOT_FOUND,
  /** The transaction never arrived, or was decided longer ago than the broker's retention. */
  TRANSACTION_NOT_FOUND,
  /** The broker no longer knows the producer that made the id. */
  STALE_ID,
  /** The transaction was decided otherwise. See {@link NotDoneException#decision}. */
  CONFLICT,
  /** The message has since gone to another consumer. */
  LEASE_LOST,
  /** A count, such as the number of topics, is at its limit. */
  LIMIT_REACHED,
  /** The broker's disk is used up. Decisions and acks still work. */
  STORAGE_FULL,
  /** Stored data that the request needs is damaged. */
  DAMAGED,
  /** The broker is too old for the request. */
  UNSUPPORTED,
  /** A filter is malformed, too long or nested too deeply. */
  INVALID_FILTER,
  /** The message has been released and cannot be recalled, or is older than the inbox's keys. */
  TOO_LATE,
  /** The broker does not have exactly the operations that a commit counts on. */
  INCOMPLETE,
  /** A newer instance has connected with this one's transactional id. This one should stop. */
  FENCED,
  /** Another consumer has the group or the temporary topic to itself. */
  IN_USE,
  /** The access key is missing, wrong or revoked, or the broker takes only TLS. */
  UNAUTHENTICATED,
  /** The access key lacks the right. */
  PERMISSION_DENIED,
  /** A refusal that this version does not know. */
  OTHER,
}
