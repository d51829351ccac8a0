package escrow.internal.sql;

import escrow.internal.Require;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/** The table behind the guard and the inbox: unique keys, each with the time of its insert. */
public final class KeyTable {
  /** A row. */
  public record Entry(String key, long atMs) {}

  /**
   * What the last statement before COMMIT found.
   *
   * @param missing the keys that the transaction does not see
   * @param extra the value of the caller's own expression
   */
  public record Verified(List<String> missing, String extra) {}

  private final String name;
  private final Durability durability;

  public KeyTable(String name, boolean checkDurability) {
    this.name = checkName(name);
    durability = new Durability(name, checkDurability);
  }

  public static String checkName(String name) {
    Require.that(name.matches("[A-Za-z0-9_.]{1,127}"),
        "a table's name must be 1 to 127 characters of A-Z a-z 0-9 _ and .");
    return name;
  }

  public static Duration checkHorizon(Duration horizon) {
    return Require.within("the horizon", horizon, Duration.ofSeconds(1), Duration.ofDays(36_500));
  }

  /** Runs a CREATE TABLE IF NOT EXISTS, in a transaction of its own. */
  public static void createTable(Db db, String table, String definition) throws SQLException {
    Transactions.Body<Integer> create =
        () -> db.update("CREATE TABLE IF NOT EXISTS " + table + " " + definition);
    try {
      Transactions.readCommitted(db, create);
    } catch (SQLException e) {
      // PostgreSQL fails one of two that make the table at the same moment.
      Transactions.readCommitted(db, create);
    }
  }

  public String name() {
    return name;
  }

  public Durability durability() {
    return durability;
  }

  /** Makes it unless it exists, and fails if commits to it would not be durable. */
  public void create(Db db) throws SQLException {
    createTable(db, name, switch (db.dialect()) {
      case POSTGRES -> "(id TEXT COLLATE \"C\" PRIMARY KEY, at_ms BIGINT NOT NULL)";
      case MYSQL -> "(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB";
      case SQLITE -> "(id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID";
    });
    Transactions.readCommitted(db, () -> {
      durability.require(db);
      return null;
    });
  }

  public boolean insert(Db db, String key) throws SQLException {
    return insert(db, key, 0);
  }

  /**
   * False if the key is taken. If an open transaction has inserted it, this waits for that to end.
   *
   * <p>A key can be seen before its COMMIT is on disk. So the row of a taken key is written to, and
   * a durable COMMIT of this transaction makes the earlier one durable too.
   */
  public boolean insert(Db db, String key, long atLeastMs) throws SQLException {
    String insert = "INSERT INTO " + name + " (id, at_ms) VALUES (?, ?)";
    long atMs = Math.max(atLeastMs, System.currentTimeMillis());
    try {
      return switch (db.dialect()) {
        case POSTGRES -> {
          // This only locks a taken key's row, which is a write to the WAL.
          List<Db.Row> inserted = db.query(insert + " ON CONFLICT (id) DO UPDATE SET at_ms = 0"
              + " WHERE false RETURNING " + durability.tableFault(db.dialect())
              + ", txid_current()", key, atMs);
          if (!inserted.isEmpty()) {
            Durability.refuse(inserted.get(0).text(0));
            db.transactionId = inserted.get(0).text(1);
          }
          yield !inserted.isEmpty();
        }
        // The update always changes the row, so it counts 2 as both found and changed rows.
        case MYSQL ->
            db.update(insert + " ON DUPLICATE KEY UPDATE at_ms = at_ms + 1", key, atMs) == 1;
        case SQLITE -> db.update(insert + " ON CONFLICT (id) DO NOTHING", key, atMs) == 1
            || db.update("UPDATE " + name + " SET at_ms = at_ms + 1 WHERE id = ?", key) == 0;
      };
    } catch (SQLException e) {
      throw db.dialect().isMissingTable(e) ? missingTable(e) : e;
    }
  }

  public SQLException missingTable(SQLException cause) {
    return new SQLException("this database has no table " + name + "; check the connection, or have"
        + " it made by the guard's createTables or the inbox's createTable", cause.getSQLState(),
        cause);
  }

  /** Those of the keys that the open transaction does not see. Also makes its COMMIT durable. */
  public List<String> missing(Db db, List<String> keys) throws SQLException {
    return verify(db, keys, "NULL", List.of()).missing();
  }

  /** As {@link #missing}, with one more expression of text in the same statement. */
  public Verified verify(Db db, List<String> keys, String extra, List<String> extraArguments)
      throws SQLException {
    boolean isPostgres = db.dialect() == Dialect.POSTGRES;
    // Under SERIALIZABLE a SELECT would lock PostgreSQL's index pages, and so fail unrelated
    // transactions. With IN, MySQL may scan a small table.
    String lookUp = isPostgres
        ? "WITH missing AS (INSERT INTO " + name + " (id, at_ms) VALUES "
            + Db.repeated("(?, 0)", keys.size()) + " ON CONFLICT (id) DO NOTHING RETURNING id)"
            + " SELECT id, NULL, NULL, NULL FROM missing"
        : lookUpEach(keys.size(), db.dialect());
    List<String> arguments = new ArrayList<>(keys);
    arguments.addAll(extraArguments);
    List<Db.Row> rows = db.query(lookUp + " UNION ALL SELECT NULL, "
        + durability.settingsFault(db.dialect()) + ", " + extra
        + (isPostgres ? ", txid_current()" : ""), arguments.toArray());
    List<String> listed = rows.stream().map(row -> row.text(0)).filter(Objects::nonNull).toList();
    Db.Row last = rows.stream().filter(row -> row.text(0) == null).findAny().orElseThrow();
    if (isPostgres) {
      delete(db, listed);
    }
    Durability.refuse(last.text(1));
    List<String> missing =
        isPostgres ? listed : keys.stream().filter(key -> !listed.contains(key)).toList();
    if (missing.isEmpty() && db.transactionId != null && !db.transactionId.equals(last.text(3))) {
      throw Transactions.endedByWork(null); // After its COMMIT, the driver began another.
    }
    return new Verified(missing, last.text(2));
  }

  /** The failure of a transaction that no longer sees the key that it inserted. */
  public static SQLException rolledBackMeanwhile() {
    return Transactions.tryAgain(
        "the transaction was rolled back during the work, as by a deadlock");
  }

  /** {@code where} is all that follows WHERE. */
  public List<Entry> select(Db db, String where, Object... arguments) throws SQLException {
    String hint = db.dialect() == Dialect.MYSQL ? " FORCE INDEX (PRIMARY)" : "";
    return db.query("SELECT id, at_ms FROM " + name + hint + " WHERE " + where, arguments).stream()
        .map(row -> new Entry(row.text(0), row.number(1)))
        .toList();
  }

  /** Locks those of the keys that exist and that nobody else has locked. */
  public List<Entry> tryLock(Db db, List<String> keys) throws SQLException {
    String lock = db.dialect() == Dialect.SQLITE ? "" : " FOR UPDATE SKIP LOCKED";
    return keys.isEmpty() ? List.of() : select(db, idIn(keys) + lock, keys.toArray());
  }

  /** Counts those that existed. */
  public int delete(Db db, List<String> keys) throws SQLException {
    return deleteByIds(db, name, keys);
  }

  /** Counts the rows. */
  public static int deleteByIds(Db db, String table, List<String> ids) throws SQLException {
    // Given several, MySQL may scan a small table, and wait for the rows of other transactions.
    int batch = db.dialect() == Dialect.MYSQL ? 1 : ids.size();
    int count = 0;
    for (int first = 0; first < ids.size(); first += batch) {
      List<String> some = ids.subList(first, first + batch);
      count += db.update("DELETE FROM " + table + " WHERE " + idIn(some), some.toArray());
    }
    return count;
  }

  public static String idIn(List<String> ids) {
    return "id IN (" + Db.repeated("?", ids.size()) + ")";
  }

  /** SQLite takes no more than 500 parts in a UNION. */
  private String lookUpEach(int keys, Dialect dialect) {
    String select = "SELECT id, NULL, NULL FROM " + name + " WHERE id ";
    return dialect == Dialect.SQLITE
        ? select + "IN (" + Db.repeated("?", keys) + ")"
        : String.join(" UNION ALL ", Collections.nCopies(keys, select + "= ?"));
  }
}
