package escrow.internal.guard;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.internal.Threads;
import escrow.internal.guard.OutboxTable.Count;
import escrow.internal.sql.Db;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.util.Set;

/** The outbox's state: whether there is one, what it holds, and whether the broker is away. */
public final class Outbox {
  /** Failures after which the broker might take the same request later. */
  private static final Set<ErrorKind> PASSING = Set.of(ErrorKind.OUTCOME_UNKNOWN,
      ErrorKind.UNAVAILABLE, ErrorKind.BUFFER_FULL, ErrorKind.STORAGE_FULL);

  final OutboxTable table;
  private final GuardTable guard;
  private final long maxMessages;
  private final long maxBytes;
  private final Object counting = new Object();
  private volatile boolean exists;
  private volatile boolean brokerAway;
  /** As last read, with this guard's changes since. Guarded by this. */
  private Count backlog = Count.NONE;
  /** The backlog at which the last transaction found no room. Guarded by this. */
  private long fullAtBytes = Long.MAX_VALUE;

  /** Without the table, it warns and goes on. */
  public Outbox(GuardTable guard, boolean create, long maxMessages, long maxBytes)
      throws SQLException {
    this.guard = guard;
    this.maxMessages = maxMessages;
    this.maxBytes = maxBytes;
    table = new OutboxTable(guard.keys);
    if (!table.hasLegalName()) {
      warnOfAbsence("the guard table's name is over 56 characters");
      return;
    }
    try {
      look(create);
    } catch (SQLException e) {
      // Any other failure may pass, and so may hide rows that later messages must not overtake.
      if (!guard.dialect().isUnusableTable(e)) {
        throw e;
      }
      warnOfAbsence(table.name() + " cannot be read; make it or set createTables, and grant the"
          + " rights to it [" + e.getMessage() + "]");
      return;
    }
    guard.own.read(table::requireDurable);
    try {
      count();
    } catch (SQLException e) {
      // The drainer counts again at once, and warns.
    }
  }

  static boolean mayPass(EscrowException failure) {
    return PASSING.contains(failure.kind());
  }

  public boolean exists() {
    return exists;
  }

  /** While it is, transactions do not wait for it. */
  public boolean isBrokerAway() {
    return brokerAway;
  }

  void setBrokerAway(boolean away) {
    brokerAway = away;
  }

  public synchronized Count backlog() {
    return backlog;
  }

  public synchronized boolean isFull() {
    return backlog.messages() >= maxMessages || backlog.bytes() >= fullAtBytes;
  }

  /** Reads the backlog. This also finds a table that has been made since. */
  public Count count() throws SQLException {
    if (!exists) {
      look(false);
    }
    Count count;
    synchronized (counting) { // Or a slow count could replace a later one.
      count = guard.own.read(table::count);
      synchronized (this) {
        backlog = count;
      }
    }
    return count;
  }

  /** {@code heldUp} says that it is here for its ordering key or for a limit of the broker. */
  void write(Db db, String group, Batch batch, boolean heldUp) throws SQLException {
    synchronized (this) {
      // What may be refused for good must leave room for an outage.
      int share = heldUp && backlog.refused() > 0 ? 2 : 1;
      if (backlog.messages() + batch.messages().size() > maxMessages / share
          || backlog.bytes() + batch.bytes() > maxBytes / share) {
        if (share == 1 && backlog.bytes() > 0) {
          fullAtBytes = backlog.bytes();
        }
        throw new NotDoneException(ErrorKind.OUTBOX_FULL, "the outbox " + table.name()
            + " is full, with " + backlog.messages() + " messages of " + backlog.bytes()
            + " bytes; " + (share == 2 ? "see its column `refusal`" : "bring the broker back")
            + ", or raise the guard's outboxLimit");
      }
      fullAtBytes = Long.MAX_VALUE;
      adjust(batch.messages().size(), batch.bytes());
    }
    table.insert(db, group, batch);
  }

  synchronized void adjust(long messages, long bytes) {
    long oldestMs = backlog.oldestMs() == 0 ? System.currentTimeMillis() : backlog.oldestMs();
    backlog = backlog.messages() + messages <= 0
        ? Count.NONE
        : new Count(backlog.messages() + messages, Math.max(0, backlog.bytes() + bytes),
            backlog.refused(), oldestMs, backlog.lastSeq());
  }

  private void look(boolean create) throws SQLException {
    try {
      guard.own.read(table::look);
    } catch (SQLException e) {
      if (!create || !guard.dialect().isMissingTable(e)) {
        throw e;
      }
      create();
      guard.own.read(table::look); // One that makes a table need not have the right to read it.
    }
    exists = true;
  }

  /** Fails as a second look does, since another instance may have made it meanwhile. */
  private void create() throws SQLException {
    try {
      guard.own.use(db -> {
        table.create(db);
        return null;
      });
    } catch (SQLException unmade) {
      try {
        guard.own.read(table::look);
      } catch (SQLException e) {
        throw new SQLException(e.getMessage() + "; and it cannot be made: " + unmade.getMessage(),
            e.getSQLState(), e.getErrorCode(), e);
      }
    }
  }

  private static void warnOfAbsence(String why) {
    Threads.LOG.log(Level.WARNING,
        () -> "the guard has no outbox, so its transactions fail while the broker is away: " + why);
  }
}
