package escrow.internal.sql;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/**
 * What could let a power cut undo a COMMIT to a table. The checks are SQL expressions, so that they
 * can ride on a statement that is sent anyway. Each gives a fault, or else NULL or ''.
 *
 * @param check without it, settings are still raised, but nothing is refused
 */
public record Durability(String table, boolean check) {
  /** Every other value waits for the local disk, and is kept. */
  private static final String POSTGRES_RAISE = """
      left(set_config('synchronous_commit', \
      replace(current_setting('synchronous_commit'), 'off', 'on'), true), 0)""";
  private static final String POSTGRES_SETTINGS = """
      CASE current_setting('fsync') WHEN 'off' THEN 'the server has fsync = off; turn it on' END""";
  private static final String POSTGRES_TABLE = """
      (SELECT 'the table %1$s is unlogged or temporary; run ALTER TABLE %1$s SET LOGGED' \
      FROM pg_catalog.pg_class WHERE oid = '%1$s'::regclass AND relpersistence <> 'p')""";
  /** With a binary log, recovery rolls back what that lacks, unless MariaDB's mode 3 is set. */
  private static final String MYSQL_SETTINGS = """
      CASE WHEN @@innodb_flush_log_at_trx_commit NOT IN (1, 3) \
      THEN 'the server does not sync its log; set innodb_flush_log_at_trx_commit = 1' \
      WHEN @@log_bin AND @@sync_binlog <> 1 AND @@innodb_flush_log_at_trx_commit <> 3 \
      THEN 'the server does not sync its binary log; set sync_binlog = 1' END""";
  private static final String MYSQL_TABLE = """
      (SELECT 'the table %1$s is not InnoDB; run ALTER TABLE %1$s ENGINE = InnoDB' \
      FROM information_schema.TABLES \
      WHERE TABLE_SCHEMA = %2$s AND TABLE_NAME = '%3$s' AND ENGINE <> 'InnoDB')""";
  /** A database in memory has no file, and nobody expects it to last. */
  private static final String SQLITE_SETTINGS = """
      CASE WHEN (SELECT file FROM pragma_database_list WHERE name = '%1$s' COLLATE NOCASE) = '' \
      THEN NULL WHEN (SELECT synchronous FROM pragma_synchronous('%1$s')) = 0 \
      THEN 'the connection has synchronous = OFF; set it to NORMAL or more' \
      WHEN (SELECT journal_mode FROM pragma_journal_mode('%1$s')) IN ('off', 'memory') \
      THEN 'the journal is not on disk; set journal_mode to WAL or DELETE' END""";

  /** Also raises PostgreSQL's setting, until the transaction ends. */
  public String settingsFault(Dialect dialect) {
    if (dialect == Dialect.POSTGRES) {
      return "concat(" + POSTGRES_RAISE + ", " + (check ? POSTGRES_SETTINGS : "NULL") + ")";
    }
    if (!check) {
      return "NULL";
    }
    int dot = table.indexOf('.');
    return dialect == Dialect.MYSQL
        ? MYSQL_SETTINGS
        : SQLITE_SETTINGS.formatted(dot < 0 ? "main" : table.substring(0, dot));
  }

  /** Slow in MySQL. */
  public String tableFault(Dialect dialect) {
    if (!check || dialect == Dialect.SQLITE) {
      return "NULL";
    }
    if (dialect == Dialect.POSTGRES) {
      return POSTGRES_TABLE.formatted(table);
    }
    int dot = table.indexOf('.');
    String schema = dot < 0 ? "DATABASE()" : "'" + table.substring(0, dot) + "'";
    return MYSQL_TABLE.formatted(table, schema, table.substring(dot + 1));
  }

  /** Checks both the settings and the table. */
  public void require(Db db) throws SQLException {
    String sql = "SELECT " + settingsFault(db.dialect()) + ", " + tableFault(db.dialect());
    for (String fault : db.query(sql).get(0).values()) {
      refuse(fault);
    }
  }

  /** Takes the value of either expression. */
  public static void refuse(String fault) throws SQLException {
    if (fault != null && !fault.isEmpty()) {
      throw new SQLException("a power cut could undo this database's commits: " + fault);
    }
  }

  /**
   * Below EXTRA, SQLite's COMMIT does not sync the WAL or the removal of the rollback journal. It
   * allows the change only outside a transaction.
   *
   * @return the statements that undo it
   */
  static List<String> raiseSqliteSync(Db db) throws SQLException {
    List<String> undo = new ArrayList<>();
    for (Db.Row schema : db.query("PRAGMA database_list")) {
      String pragma = "PRAGMA \"" + schema.text(1).replace("\"", "\"\"") + "\".synchronous";
      long level = db.query(pragma).get(0).number(0);
      if (level == 1 || level == 2) {
        db.update(pragma + " = EXTRA");
        undo.add(pragma + " = " + level);
      }
    }
    return undo;
  }
}
