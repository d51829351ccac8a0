package escrow.internal.sql;

import static java.nio.charset.StandardCharsets.UTF_8;

import escrow.ErrorKind;
import escrow.NotDoneException;
import java.sql.Blob;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import javax.sql.DataSource;

/** A JDBC connection whose dialect is known, and whose results come as text. */
public final class Db {
  /** Work on a connection. */
  @FunctionalInterface
  public interface Job<T> {
    T run(Db db) throws SQLException;
  }

  /** Columns count from 0. */
  public record Row(List<String> values) {
    /** Null for NULL. */
    public String text(int column) {
      return values.get(column);
    }

    /** 0 for NULL. */
    public long number(int column) {
      return text(column) == null ? 0 : Long.parseLong(text(column));
    }
  }

  private final Connection connection;
  private final Dialect dialect;
  /** What each transaction in PostgreSQL begins with, since PgBouncer keeps no session. */
  String localSettings = "";
  /** PostgreSQL's id of the transaction that inserted a key, or null. */
  String transactionId;

  public Db(Connection connection) throws SQLException {
    this.connection = connection;
    dialect = Dialect.of(connection);
  }

  /** Runs a job on a connection that it borrows for so long. */
  public static <T> T borrow(DataSource source, Job<T> job) {
    Connection connection = null;
    try {
      connection = source.getConnection();
      return job.run(new Db(connection));
    } catch (SQLException e) {
      throw failure(e);
    } finally {
      closeQuietly(connection);
    }
  }

  /** Runs a job in the transaction that other code has open on the connection. */
  public static <T> T joining(Connection connection, Job<T> job) {
    try {
      if (connection.getAutoCommit()) {
        throw new NotDoneException(ErrorKind.INVALID_ARGUMENT,
            "the connection is in no transaction; turn auto-commit off first");
      }
      return job.run(new Db(connection));
    } catch (SQLException e) {
      throw failure(e);
    }
  }

  public static NotDoneException failure(SQLException cause) {
    return new NotDoneException(ErrorKind.DATABASE, cause.getMessage(), cause);
  }

  /** A failure to close must not hide how the transaction ended. */
  static void closeQuietly(Connection connection) {
    try {
      if (connection != null) {
        connection.close();
      }
    } catch (SQLException lost) {
      // The server ends what the connection had open.
    }
  }

  /** Such as "?, ?, ?". */
  public static String repeated(String text, int count) {
    return String.join(", ", Collections.nCopies(count, text));
  }

  public Connection connection() {
    return connection;
  }

  public Dialect dialect() {
    return dialect;
  }

  public List<Row> query(String sql, Object... arguments) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql);
        ResultSet result = bind(statement, arguments).executeQuery()) {
      List<Row> rows = new ArrayList<>();
      int columns = result.getMetaData().getColumnCount();
      while (result.next()) {
        List<String> values = new ArrayList<>(columns);
        for (int column = 1; column <= columns; column++) {
          values.add(textOf(result.getObject(column)));
        }
        rows.add(new Row(values));
      }
      return rows;
    }
  }

  /** Gives the driver's count. In MySQL that may include rows that were found and not changed. */
  public int update(String sql, Object... arguments) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      bind(statement, arguments).execute();
      return statement.getUpdateCount();
    }
  }

  private static PreparedStatement bind(PreparedStatement statement, Object... arguments)
      throws SQLException {
    for (int i = 0; i < arguments.length; i++) {
      statement.setObject(i + 1, arguments[i]);
    }
    return statement;
  }

  private static String textOf(Object value) throws SQLException {
    if (value instanceof Blob blob) {
      return new String(blob.getBytes(1, (int) blob.length()), UTF_8);
    }
    if (value instanceof byte[] bytes) {
      return new String(bytes, UTF_8);
    }
    return value == null ? null : value.toString();
  }
}
