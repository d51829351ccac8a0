package escrow.rocketmq;

import escrow.Verdict.Kind;
import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import javax.sql.DataSource;

/**
 * Answers the check-backs of RocketMQ's own clients from a database, also while the local
 * transaction is still open or has not begun. Call {@link #run} in {@code executeLocalTransaction},
 * and {@link #check} in {@code checkLocalTransaction}.
 *
 * <p>The sender and the checker each insert the half's id into the table {@code sent_messages}, and
 * its primary key lets only one of them win. Rows of commits are deleted after 30 days.
 *
 * <p>It is safe for use by many threads.
 *
 * @param <T> the client's type of answer, such as {@code LocalTransactionState}
 */
public final class SafeChecker<T> {
  private static final System.Logger LOG = System.getLogger(SafeChecker.class.getName());

  private static final Duration KEPT = Duration.ofDays(30);
  // A day less than KEPT, for clocks that differ.
  private static final Duration PROVABLE = Duration.ofDays(29);
  // The broker waits 3 s for the answer to a check.
  private static final int CHECK_SECONDS = 2;
  private static final int SENDER_SECONDS = 30;
  private static final int MAX_ID_LENGTH = 128;
  private static final int PRUNE_STEP = 256;

  /** The statements of a local transaction, which must neither commit nor roll back. */
  @FunctionalInterface
  public interface Work {
    /** Any exception rolls the transaction back. */
    void run(Connection connection) throws Exception;
  }

  private final DataSource database;
  private final Map<Kind, T> answers;
  private final boolean checkDurability;
  private final AtomicLong recorded = new AtomicLong();
  private final AtomicBoolean pruning = new AtomicBoolean();

  private SafeChecker(DataSource database, Map<Kind, T> answers, boolean checkDurability) {
    this.database = database;
    this.answers = answers;
    this.checkDurability = checkDurability;
  }

  /**
   * Makes a checker, and its table if that is missing.
   *
   * @param database where the local transactions run; never a replica
   * @param commit the client's answer for a transaction that has committed
   * @param rollback its answer for one that has not, and never will
   * @param unknown its answer that makes the broker ask again
   * @throws SQLException if the table can be neither read nor made
   */
  public static <T> SafeChecker<T> open(DataSource database, T commit, T rollback, T unknown)
      throws SQLException {
    try (Connection db = database.getConnection()) {
      db.setAutoCommit(true);
      SentMessages.createIfMissing(db);
    }
    return new SafeChecker<>(database,
        Map.of(Kind.COMMIT, commit, Kind.ROLLBACK, rollback, Kind.UNKNOWN, unknown), true);
  }

  /**
   * A checker that accepts database settings under which a power cut could undo a commit. By
   * default it refuses those of PostgreSQL, MySQL, MariaDB and SQLite, as the guard does.
   */
  public SafeChecker<T> withoutDurabilityCheck() {
    return new SafeChecker<>(database, answers, false);
  }

  /**
   * Runs a half's local transaction. A failure is logged, and shows in the answer.
   *
   * @param id the half's {@code getTransactionId()}, or a gRPC client's message id
   * @param work runs unless a check has already rolled the half back
   * @return what to tell the broker
   */
  public T run(String id, Work work) {
    requireId(id);
    try (Connection db = database.getConnection()) {
      db.setAutoCommit(false);
      try {
        record(db, id);
        work.run(db);
        // Work that swallowed an error may have lost the transaction, and COMMIT would not say so.
        if (SentMessages.outcome(db, id) != Kind.COMMIT) {
          throw new SQLException("the transaction was rolled back before its work ended");
        }
        db.commit();
      } finally {
        db.rollback();
      }
      SentMessages.syncCommit(db, id);
      return answers.get(Kind.COMMIT);
    } catch (Exception e) {
      LOG.log(Level.WARNING, "The local transaction of the half " + id + " failed", e);
      Kind verdict = probe(id);
      if (e instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
      return answers.get(verdict);
    }
  }

  /**
   * Takes the place of {@link #run} where a framework owns the transaction. Call it first in that
   * transaction. Once that has ended, in whatever way, {@link #check} says what to tell the broker.
   *
   * @param connection has the open transaction
   * @param id the half's id
   * @throws SQLException also if a check has already rolled the half back; roll back then
   */
  public void record(Connection connection, String id) throws SQLException {
    requireId(id);
    if (connection.getAutoCommit()) {
      throw new SQLException("record needs a transaction, but the connection is in auto-commit");
    }
    SentMessages.insert(connection, id, "commit", 0);
    SentMessages.makeDurable(connection, checkDurability);
    if (recorded.getAndIncrement() % PRUNE_STEP == 0 && pruning.compareAndSet(false, true)) {
      Thread pruner = new Thread(this::prune, "escrow-prune-sent-messages");
      pruner.setDaemon(true);
      pruner.start();
    }
  }

  /**
   * Finds out how a half's local transaction ended. It waits up to 2 s for one that is open, and
   * makes one that has not begun fail.
   *
   * @param id the half's {@code getTransactionId()}, or a gRPC client's message id
   * @param bornTimestamp the half's {@code getBornTimestamp()}, in Unix milliseconds
   * @return what to tell the broker
   */
  public T check(String id, long bornTimestamp) {
    requireId(id);
    return answers.get(decide(id, bornTimestamp));
  }

  private Kind decide(String id, long bornTimestamp) {
    try (Connection db = database.getConnection()) {
      // An older half's row may have been deleted, so that its absence proves nothing.
      if (bornTimestamp > System.currentTimeMillis() - PROVABLE.toMillis()) {
        return claim(db, id, true);
      }
      return SentMessages.finalOutcome(db, id);
    } catch (SQLException e) {
      return unknown(id, e);
    }
  }

  // For a sender that has given up, and so needs no row to stop it. It still has to look: the reply
  // to its COMMIT may have been lost, or the id may be that of an earlier commit.
  private Kind probe(String id) {
    try (Connection db = database.getConnection()) {
      return claim(db, id, false);
    } catch (SQLException e) {
      return unknown(id, e);
    }
  }

  // The insert waits for an open transaction that has the id.
  private Kind claim(Connection db, String id, boolean forCheck) throws SQLException {
    db.setAutoCommit(false);
    SQLException failure;
    try {
      SentMessages.insert(db, id, "rollback", forCheck ? CHECK_SECONDS : SENDER_SECONDS);
      if (forCheck) {
        SentMessages.makeDurable(db, checkDurability);
        db.commit();
      }
      return Kind.ROLLBACK;
    } catch (SQLException e) {
      failure = e;
    } finally {
      db.rollback();
    }
    Kind found = SentMessages.finalOutcome(db, id);
    return found == Kind.UNKNOWN ? unknown(id, failure) : found;
  }

  private static Kind unknown(String id, SQLException cause) {
    LOG.log(Level.WARNING, "The outcome of the half " + id + " is not known yet: " + cause);
    return Kind.UNKNOWN;
  }

  private void prune() {
    try (Connection db = database.getConnection()) {
      db.setAutoCommit(false);
      long before = System.currentTimeMillis() - KEPT.toMillis();
      try {
        // Twice what comes between two steps, so that a backlog shrinks.
        SentMessages.deleteCommits(db, before, 2 * PRUNE_STEP);
        db.commit();
      } finally {
        db.rollback();
      }
    } catch (SQLException e) {
      LOG.log(Level.WARNING, "Old rows stay in sent_messages until a later try: " + e);
    } finally {
      pruning.set(false);
    }
  }

  private static void requireId(String id) {
    if (id == null || id.isEmpty() || id.length() > MAX_ID_LENGTH) {
      throw new IllegalArgumentException(
          "a half's id has 1 to " + MAX_ID_LENGTH + " characters, but this is " + id);
    }
  }
}
