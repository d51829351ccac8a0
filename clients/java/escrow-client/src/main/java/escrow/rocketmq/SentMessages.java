package escrow.rocketmq;

import escrow.NotDoneException;
import escrow.Verdict.Kind;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.internal.sql.Durability;
import escrow.internal.sql.Transactions;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** The table of the manual's safe checker, which checkers in other languages may share. */
final class SentMessages {
  private SentMessages() {}

  /** Needs no right to create tables if the table is there, or another instance makes it. */
  static void createIfMissing(Connection db) throws SQLException {
    try (Statement sql = db.createStatement()) {
      if (exists(sql)) {
        return;
      }
      try {
        sql.execute("CREATE TABLE sent_messages (message_id VARCHAR(128) PRIMARY KEY,"
            + " outcome VARCHAR(8) NOT NULL, at_ms BIGINT NOT NULL)");
      } catch (SQLException e) {
        if (exists(sql)) {
          return;
        }
        throw e;
      }
      sql.execute("CREATE INDEX sent_messages_by_age ON sent_messages (outcome, at_ms)");
    }
  }

  private static boolean exists(Statement sql) {
    try {
      return sql.execute("SELECT message_id, outcome, at_ms FROM sent_messages WHERE 1 = 0");
    } catch (SQLException e) {
      return false;
    }
  }

  /** Deletes by primary key, since MySQL would lock the gaps of a range against new rows. */
  static void deleteCommits(Connection db, long beforeMillis, int limit) throws SQLException {
    try (PreparedStatement select = db.prepareStatement(
            "SELECT message_id FROM sent_messages WHERE outcome = 'commit' AND at_ms < ?");
        PreparedStatement delete =
            db.prepareStatement("DELETE FROM sent_messages WHERE message_id = ?")) {
      select.setLong(1, beforeMillis);
      select.setMaxRows(limit);
      try (ResultSet rows = select.executeQuery()) {
        while (rows.next()) {
          delete.setString(1, rows.getString(1));
          delete.addBatch();
        }
      }
      delete.executeBatch();
    }
  }

  /** Keeps a power cut from undoing the open transaction's COMMIT, or fails if it cannot. */
  static void makeDurable(Connection connection, boolean check) throws SQLException {
    Db db = ifKnown(connection);
    if (db != null) {
      String fault = new Durability("sent_messages", check).settingsFault(db.dialect());
      Durability.refuse(db.query("SELECT " + fault).get(0).text(0));
    }
  }

  /** SQLite cannot be told to sync a transaction that has begun. A later write syncs both. */
  static void syncCommit(Connection connection, String id) throws SQLException {
    Db db = ifKnown(connection);
    if (db != null && db.dialect() == Dialect.SQLITE) {
      Transactions.readCommitted(db, () ->
          db.update("UPDATE sent_messages SET at_ms = at_ms + 1 WHERE message_id = ?", id));
    }
  }

  /** Null for a database whose settings the library does not know. */
  private static Db ifKnown(Connection connection) throws SQLException {
    try {
      return new Db(connection);
    } catch (NotDoneException unknown) {
      return null;
    }
  }

  /** A wait of 0 has no limit. */
  static void insert(Connection db, String id, String outcome, int waitSeconds)
      throws SQLException {
    try (PreparedStatement insert = db.prepareStatement(
        "INSERT INTO sent_messages (message_id, outcome, at_ms) VALUES (?, ?, ?)")) {
      insert.setQueryTimeout(waitSeconds);
      insert.setString(1, id);
      insert.setString(2, outcome);
      insert.setLong(3, System.currentTimeMillis());
      insert.executeUpdate();
    }
  }

  /** What has been committed, at any isolation level. No transaction may be open. */
  static Kind finalOutcome(Connection db, String id) throws SQLException {
    boolean dirty = db.getTransactionIsolation() == Connection.TRANSACTION_READ_UNCOMMITTED;
    db.setAutoCommit(true);
    Kind found;
    try {
      if (dirty) {
        db.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
      }
      found = outcome(db, id);
    } finally {
      if (dirty) {
        db.setTransactionIsolation(Connection.TRANSACTION_READ_UNCOMMITTED);
      }
    }
    if (found == Kind.COMMIT) {
      syncCommit(db, id);
    }
    return found;
  }

  static Kind outcome(Connection db, String id) throws SQLException {
    try (PreparedStatement select =
        db.prepareStatement("SELECT outcome FROM sent_messages WHERE message_id = ?")) {
      select.setString(1, id);
      try (ResultSet row = select.executeQuery()) {
        if (!row.next()) {
          return Kind.UNKNOWN;
        }
        return "commit".equals(row.getString(1)) ? Kind.COMMIT : Kind.ROLLBACK;
      }
    }
  }
}
