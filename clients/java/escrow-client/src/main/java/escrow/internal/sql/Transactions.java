package escrow.internal.sql;

import static java.util.concurrent.TimeUnit.MICROSECONDS;

import com.google.common.base.Throwables;
import com.google.common.util.concurrent.Uninterruptibles;
import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.jdbc.RunOptions;
import escrow.jdbc.RunOptions.Isolation;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLTransactionRollbackException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Supplier;

/** Begins and ends transactions, and runs them again after a conflict. */
public final class Transactions {
  /** What runs between BEGIN and COMMIT. */
  @FunctionalInterface
  public interface Body<T> {
    T run() throws SQLException;
  }

  /** COMMIT failed in a way that does not tell whether it took effect. */
  public static final class UnconfirmedCommit extends SQLException {
    private static final long serialVersionUID = 1;

    UnconfirmedCommit(SQLException cause) {
      super("COMMIT was not confirmed [" + cause.getMessage() + "]", cause.getSQLState(), cause);
    }
  }

  private static final class Undone extends SQLTransactionRollbackException {
    private static final long serialVersionUID = 1;

    Undone(String reason) {
      super(reason, "40000");
    }
  }

  private static final Set<String> ENDINGS = Set.of("commit", "rollback", "setAutoCommit");

  private Transactions() {}

  public static <T> T readCommitted(Db db, Body<T> body) throws SQLException {
    return once(db, Isolation.READ_COMMITTED, body);
  }

  /** Commits if the body returns, and otherwise rolls back. It leaves the connection as it was. */
  public static <T> T once(Db db, Isolation isolation, Body<T> body) throws SQLException {
    Connection connection = db.connection();
    boolean autoCommit = connection.getAutoCommit();
    List<String> undo = List.of();
    boolean ended = false;
    try {
      if (db.dialect() == Dialect.SQLITE) {
        connection.setAutoCommit(true);
        undo = Durability.raiseSqliteSync(db);
      }
      begin(db, isolation);
      T result = body.run();
      commit(db);
      ended = true;
      return result;
    } catch (Undone e) {
      if (reopenSqlite(db)) {
        throw endedByWork(e);
      }
      throw e;
    } finally {
      tidy(db, ended, undo, autoCommit);
    }
  }

  /** Repeats an attempt after a deadlock, a serialization failure or a stale id. */
  public static <T> T retrying(RunOptions options, Dialect dialect, Supplier<T> attempt) {
    for (int attempts = 1; ; attempts++) {
      try {
        return attempt.get();
      } catch (RuntimeException e) {
        if (attempts == options.maxAttempts() || !mayPass(e, dialect)) {
          throw e;
        }
      }
      // Up to 2 ms at first and 256 ms at most, at random so that rivals fall out of step.
      long longest = 1000L << Math.min(attempts, 8);
      Uninterruptibles.sleepUninterruptibly(
          ThreadLocalRandom.current().nextLong(longest), MICROSECONDS);
    }
  }

  /** The connection as an application's work gets it, which cannot end the transaction. */
  public static Connection lend(Connection connection) {
    return (Connection) Proxy.newProxyInstance(Connection.class.getClassLoader(),
        new Class<?>[] {Connection.class}, (proxy, method, arguments) -> {
          boolean toSavepoint = method.getName().equals("rollback") && arguments != null;
          if (ENDINGS.contains(method.getName()) && !toSavepoint) {
            throw new SQLException("the work must not call " + method.getName()
                + "(); it commits by returning, and rolls back by throwing", "2D000");
          }
          try {
            return switch (method.getName()) {
              case "close" -> null;
              case "equals" -> proxy == arguments[0];
              default -> method.invoke(connection, arguments);
            };
          } catch (InvocationTargetException e) {
            throw e.getCause();
          }
        });
  }

  /**
   * Follows an application's work, and fails if that has ended SQLite's transaction. {@link
   * KeyTable#verify} notices it in PostgreSQL. MySQL would tell only for another round trip.
   */
  public static void requireStillOpen(Db db) {
    if (reopenSqlite(db)) {
      throw endedByWork(null);
    }
  }

  /** A failure after which {@link #retrying} runs the transaction again. */
  public static SQLException tryAgain(String reason) {
    return new Undone(reason);
  }

  public static OutcomeUnknownException endedByWork(Throwable cause) {
    return new OutcomeUnknownException("the transaction ended during the work, so some of its SQL"
        + " may have been committed, while nothing was sent. The work must not swallow errors,"
        + " commit, roll back or, in MySQL, change tables", cause);
  }

  /**
   * SQLite's driver does not notice the end of a transaction, after which each statement commits by
   * itself. True if that has happened.
   */
  private static boolean reopenSqlite(Db db) {
    if (db.dialect() != Dialect.SQLITE) {
      return false;
    }
    try {
      db.update("BEGIN");
      return true;
    } catch (SQLException stillOpen) {
      return false;
    }
  }

  /** Also sees through the exceptions in which frameworks wrap the driver's. */
  private static boolean mayPass(RuntimeException failure, Dialect dialect) {
    if (failure instanceof OutcomeUnknownException) {
      return false;
    }
    return (failure instanceof NotDoneException refusal && refusal.kind() == ErrorKind.STALE_ID)
        || Throwables.getCausalChain(failure).stream().anyMatch(cause ->
            cause instanceof Undone || (cause instanceof SQLException e && dialect.isConflict(e)));
  }

  private static void begin(Db db, Isolation isolation) throws SQLException {
    db.transactionId = null;
    db.connection().setAutoCommit(false);
    if (isolation != Isolation.DEFAULT && db.dialect() != Dialect.SQLITE) {
      db.update("SET TRANSACTION ISOLATION LEVEL " + isolation.name().replace('_', ' ')
          + db.localSettings);
    }
  }

  /**
   * PostgreSQL's driver hides a COMMIT that rolls back. That needs a failed statement, and each
   * body ends with one that would have failed too.
   */
  private static void commit(Db db) throws SQLException {
    try {
      db.connection().commit();
    } catch (SQLException e) {
      boolean refused = db.dialect().isConflict(e) || db.dialect().isViolation(e);
      throw refused ? e : new UnconfirmedCommit(e);
    }
  }

  private static void tidy(Db db, boolean ended, List<String> undo, boolean autoCommit) {
    Connection connection = db.connection();
    try {
      if (!ended) {
        reopenSqlite(db);
        connection.rollback();
      }
      if (!undo.isEmpty()) {
        connection.setAutoCommit(true);
        for (String sql : undo) {
          db.update(sql);
        }
      }
      connection.setAutoCommit(autoCommit);
    } catch (SQLException lost) {
      // Nobody may use it again, or turn on auto-commit and so commit what is left.
      try {
        connection.abort(Runnable::run);
      } catch (SQLException | RuntimeException alreadyGone) {
        Db.closeQuietly(connection);
      }
    }
  }
}
