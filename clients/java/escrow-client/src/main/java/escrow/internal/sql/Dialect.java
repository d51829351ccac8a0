package escrow.internal.sql;

import escrow.ErrorKind;
import escrow.NotDoneException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Set;

/** The supported databases, and what their errors mean. */
public enum Dialect {
  POSTGRES(Set.of("40001", "40P01"), Set.of("55P03"), Set.of("42501")),
  MYSQL(Set.of("1213", "1020"), Set.of("1205"), Set.of("1142", "1143", "1044")),
  SQLITE(Set.of("5", "6"), Set.of(), Set.of());

  private final Set<String> conflicts;
  private final Set<String> lockTimeouts;
  private final Set<String> denials;

  Dialect(Set<String> conflicts, Set<String> lockTimeouts, Set<String> denials) {
    this.conflicts = conflicts;
    this.lockTimeouts = lockTimeouts;
    this.denials = denials;
  }

  static Dialect of(Connection connection) throws SQLException {
    String product = connection.getMetaData().getDatabaseProductName();
    return switch (product) {
      case "PostgreSQL" -> POSTGRES;
      case "MySQL", "MariaDB" -> MYSQL;
      case "SQLite" -> SQLITE;
      default -> throw new NotDoneException(ErrorKind.INVALID_ARGUMENT,
          "the database is " + product + "; use PostgreSQL, MySQL, MariaDB or SQLite");
    };
  }

  /** A deadlock or a serialization failure, after which the transaction should run again. */
  public boolean isConflict(SQLException e) {
    return conflicts.contains(codeOf(e));
  }

  /** Another transaction stands in the way, and the connection is sound. */
  public boolean isContention(SQLException e) {
    return isConflict(e) || lockTimeouts.contains(codeOf(e));
  }

  public boolean isViolation(SQLException e) {
    return this == SQLITE ? codeOf(e).equals("19") : stateOf(e).startsWith("23");
  }

  public boolean isMissingTable(SQLException e) {
    return this == SQLITE
        ? String.valueOf(e.getMessage()).contains("no such table")
        : stateOf(e).equals("42P01") || stateOf(e).equals("42S02");
  }

  /** There is no such table, or no right to it. */
  public boolean isUnusableTable(SQLException e) {
    return isMissingTable(e) || denials.contains(codeOf(e));
  }

  private String codeOf(SQLException e) {
    return switch (this) {
      case POSTGRES -> stateOf(e);
      case MYSQL -> String.valueOf(e.getErrorCode());
      case SQLITE -> String.valueOf(e.getErrorCode() & 0xff);
    };
  }

  private static String stateOf(SQLException e) {
    return String.valueOf(e.getSQLState());
  }
}
