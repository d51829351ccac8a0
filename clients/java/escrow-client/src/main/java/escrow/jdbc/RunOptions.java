package escrow.jdbc;

import escrow.internal.Require;
import java.util.Objects;

/**
 * How the guard or the inbox runs a transaction.
 *
 * @param maxAttempts how often it may run, 1 to 1,000. It runs again after a deadlock or a
 *     serialization failure.
 */
public record RunOptions(Isolation isolation, int maxAttempts) {
  /** The connection's own isolation, and 10 attempts. */
  public static final RunOptions DEFAULT = new RunOptions(Isolation.DEFAULT, 10);

  /** SQL's levels. SQLite is always serializable. */
  public enum Isolation { DEFAULT, READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE }

  public RunOptions {
    Objects.requireNonNull(isolation);
    Require.within("maxAttempts", maxAttempts, 1, 1000);
  }

  public RunOptions withIsolation(Isolation level) {
    return new RunOptions(level, maxAttempts);
  }

  public RunOptions withMaxAttempts(int attempts) {
    return new RunOptions(isolation, attempts);
  }
}
