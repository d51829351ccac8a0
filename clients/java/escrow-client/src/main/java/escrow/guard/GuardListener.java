package escrow.guard;

import escrow.Verdict;
import java.time.Duration;

/**
 * Hears what a guard does, for metrics. It is called on many threads at once, and must be quick.
 * What it throws is logged, and changes nothing.
 */
public interface GuardListener {
  /** The broker has taken a transaction's messages as halves. */
  default void prepared(int messages, Duration took) {}

  /** A transaction with messages has committed. */
  default void committed(int messages, boolean toOutbox) {}

  /** A transaction with messages has rolled back. */
  default void rolledBack() {}

  /** The guard has answered a check-back. */
  default void checked(Verdict verdict) {}

  /** Messages have gone from the outbox to the broker. */
  default void drained(int messages) {}
}
