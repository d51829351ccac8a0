package escrow.internal.guard;

import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.Verdict;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.internal.sql.Durability;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.OwnConnections;
import escrow.internal.sql.Transactions;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;

/**
 * The guard's side of the database: whether a transaction committed is whether its id is there.
 *
 * <p>The row "#database UUID" names the database, and goes if the table is emptied. The row
 * "#pruned" has the time before which a missing id proves nothing.
 */
public final class GuardTable {
  private static final String DATABASE = "#database ";

  /** Carries a probe's answer out of its transaction, which it rolls back. */
  private static final class NotCommitted extends RuntimeException {
    private static final long serialVersionUID = 1;
    private final transient Verdict verdict;

    NotCommitted(Verdict verdict) {
      super(null, null, false, false);
      this.verdict = verdict;
    }
  }

  final KeyTable keys;
  final OwnConnections own;
  final Duration horizon;
  private final Dialect dialect;
  private final String databaseId;

  /** Reads the database's id, or gives it one. */
  public GuardTable(KeyTable keys, OwnConnections own, Duration horizon, boolean create)
      throws SQLException {
    this.keys = keys;
    this.own = own;
    this.horizon = horizon;
    dialect = own.use(Db::dialect);
    databaseId = own.use(db -> open(db, create));
  }

  public Dialect dialect() {
    return dialect;
  }

  public String databaseId() {
    return databaseId;
  }

  String databaseRow() {
    return DATABASE + databaseId;
  }

  /** The first statement of a guarded transaction. */
  public void enter(Db db, String id) throws SQLException {
    if (!keys.insert(db, id)) {
      throw new NotDoneException(
          ErrorKind.STALE_ID, "the id " + id + " is in " + keys.name() + " already");
    }
  }

  /** The last one. It finds which of the ids the transaction has lost. */
  KeyTable.Verified verify(Db db, List<String> ids, OutboxTable.KeyLookUp rider)
      throws SQLException {
    List<String> wanted = new ArrayList<>(ids);
    wanted.add(databaseRow());
    KeyTable.Verified found = keys.verify(db, wanted, rider.sql(), rider.keys());
    if (found.missing().contains(databaseRow())) {
      throw new NotDoneException(ErrorKind.INVALID_ARGUMENT, "the connection leads to another"
          + " database than the guard's own, or its table has been emptied; attach a guard here");
    }
    return found;
  }

  /** After a transaction has been rolled back: whether its work had committed it before. */
  public boolean wasCommitted(Db db, String id) {
    try {
      return !Transactions.readCommitted(db, () -> keys.select(db, "id = ?", id)).isEmpty();
    } catch (SQLException lost) {
      return false;
    }
  }

  /**
   * Waits for the transaction that had entered the id by that time, and says how it ended. "Commit"
   * means that it is on disk.
   *
   * @param outboxRows removes the transaction's rows from the outbox, if the broker is known to
   *     have its messages, and counts them
   */
  Verdict probe(String id, long enteredAtMs, Db.Job<Integer> outboxRows) {
    try {
      return write(db -> {
        boolean taken = !keys.insert(db, id);
        boolean waited = outboxRows.run(db) > 0; // Its id may have been pruned meanwhile.
        // After the insert, since pruning commits its row together with its deletions.
        List<Db.Row> rows = db.query("SELECT at_ms, " + keys.durability().settingsFault(dialect)
            + " FROM " + keys.name() + " WHERE id IN (?, '#pruned') ORDER BY id", databaseRow());
        if (rows.size() != 2) {
          throw wrongDatabase();
        }
        if (!taken && !waited) {
          throw new NotCommitted(enteredAtMs >= Math.max(rows.get(1).number(0), cutoffMs())
              ? Verdict.rollback()
              : Verdict.unknown("it is older than the guard's horizon, so its id may be pruned"));
        }
        Durability.refuse(rows.get(1).text(1));
        return Verdict.commit();
      });
    } catch (NotCommitted e) {
      return e.verdict;
    } catch (SQLException e) {
      return Verdict.unknown(dialect.isContention(e)
          ? "the database transaction may still be open [" + e.getMessage() + "]"
          : e.getMessage());
    } catch (RuntimeException e) {
      return Verdict.unknown(e.toString());
    }
  }

  /** Runs a job in a transaction on one of the guard's own connections. */
  <T> T write(Db.Job<T> job) throws SQLException {
    return own.transact(db -> {
      refuseReplica(db);
      return job.run(db);
    });
  }

  long cutoffMs() {
    return System.currentTimeMillis() - horizon.toMillis();
  }

  SQLException wrongDatabase() {
    return new SQLException("wrong database: the guard's connections no longer lead to "
        + databaseId);
  }

  private String open(Db db, boolean create) throws SQLException {
    Optional<String> id;
    try {
      // Reading takes no lock, so an instance can start while another's transaction is open.
      id = readDatabaseId(db);
    } catch (SQLException e) {
      if (!dialect.isMissingTable(e)) {
        throw e;
      }
      if (!create) {
        throw keys.missingTable(e);
      }
      refuseReplica(db);
      keys.create(db);
      id = readDatabaseId(db);
    }
    return id.isPresent() ? id.get() : nameDatabase(db);
  }

  private Optional<String> readDatabaseId(Db db) throws SQLException {
    return Transactions.readCommitted(db, () -> {
      List<KeyTable.Entry> rows = keys.select(db, "id > '#database ' AND id < '#database!'");
      keys.durability().require(db);
      return rows.stream().findFirst().map(row -> row.key().substring(DATABASE.length()));
    });
  }

  /** Of the instances that start together, the one that inserts "#pruned" names the database. */
  private String nameDatabase(Db db) throws SQLException {
    try {
      Transactions.readCommitted(db, () -> {
        refuseReplica(db);
        db.update("INSERT INTO " + keys.name() + " (id, at_ms) VALUES ('#pruned', 0), (?, 0)",
            DATABASE + UUID.randomUUID());
        // Nobody could answer for halves that carry an id which the database has lost.
        keys.durability().require(db);
        return null;
      });
    } catch (SQLException e) {
      if (!dialect.isViolation(e)) {
        throw e;
      }
    }
    return readDatabaseId(db).orElseThrow(() -> new SQLException("the row '#database ...' has been"
        + " deleted from " + keys.name() + "; put it back, or delete '#pruned' too for the database"
        + " to get a new id"));
  }

  /** The others refuse a replica's writes by themselves. MySQL lets privileged users through. */
  private static void refuseReplica(Db db) throws SQLException {
    // It is 0 or 1, and since MariaDB 12 a word.
    if (db.dialect() == Dialect.MYSQL
        && !Set.of("0", "OFF").contains(db.query("SELECT CONCAT(@@read_only)").get(0).text(0))) {
      throw new SQLException("the server is read-only; connect the guard to the primary");
    }
  }
}
