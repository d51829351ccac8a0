package escrow.inbox;

import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.internal.Threads;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.Transactions;
import java.lang.System.Logger.Level;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;

/**
 * The inbox's part in a transaction that other code, such as a framework, begins and ends. For one
 * thread at a time.
 *
 * <p>Do the work unless the message {@linkplain #isRepeat is a repeat}. Then call
 * {@link #beforeCommit}, and commit. Commit for a repeat too, since its ack must not overtake the
 * first COMMIT on the way to the disk. Once the connection is back in its pool, call
 * {@link #afterCommit} or {@link #afterRollback}.
 */
public final class Admission {
  private final Inbox inbox;
  private final InboxTable table;
  private final String key;
  private final long releasedMs;
  private Connection connection;
  private boolean repeat;
  private boolean knownNew;

  Admission(Inbox inbox, String key, long releasedMs) {
    this.inbox = inbox;
    this.table = inbox.table;
    this.key = key;
    this.releasedMs = releasedMs;
  }

  /** Whether the message has been handled before, so that the work must not run. */
  public boolean isRepeat() {
    return repeat;
  }

  /** Checks that the transaction still has the key, and will be durable. Roll back if it throws. */
  public void beforeCommit() {
    Db.joining(connection, this::verify);
  }

  /** Call it before the ack, and do not acknowledge if it throws. */
  public void afterCommit() {
    if (inbox.dialect == Dialect.SQLITE) {
      // It could not be told to sync a transaction that had begun. A write of ours syncs both.
      Db.borrow(inbox.dataSource, db -> Transactions.readCommitted(db, () -> {
        if (table.keys().insert(db, key, releasedMs)) {
          throw KeyTable.rolledBackMeanwhile();
        }
        return null;
      }));
    }
    pruneInTurn();
  }

  /** Notes that the message is still new, for a redrive after the horizon. It never throws. */
  public void afterRollback() {
    if (knownNew && releasedMs != 0) {
      quietly(db -> table.noteFailure(db, key));
    }
  }

  /** Inserts the key. Each attempt of the transaction calls it anew. */
  Admission admit(Db db) throws SQLException {
    connection = db.connection();
    knownNew = false;
    repeat = !table.keys().insert(db, key, releasedMs);
    if (repeat) {
      return this;
    }
    knownNew = !table.mayHaveBeenPruned(db, key, releasedMs);
    if (!knownNew && inbox.ifPruned == Inbox.IfPruned.REFUSE) {
      throw new NotDoneException(ErrorKind.TOO_LATE, "the message is older than keys that the inbox"
          + " has pruned, so it may have been handled; set ifPruned to run or to skip such ones");
    }
    repeat = !knownNew && inbox.ifPruned == Inbox.IfPruned.SKIP;
    return this;
  }

  Void verify(Db db) throws SQLException {
    if (!table.keys().missing(db, List.of(key)).isEmpty()) {
      throw KeyTable.rolledBackMeanwhile();
    }
    return null;
  }

  void pruneInTurn() {
    if (inbox.autoPrune && !repeat && releasedMs != 0 && InboxTable.hasTurn(key)) {
      quietly(db -> table.pruneStep(db, key, releasedMs));
    }
  }

  /** What fails here changes nothing about the outcome. */
  private void quietly(Db.Job<?> job) {
    try {
      Db.borrow(inbox.dataSource, job);
    } catch (RuntimeException e) {
      Threads.LOG.log(Level.DEBUG, "the inbox's upkeep is left for later", e);
    }
  }
}
