package escrow.jmstest;

import escrow.testing.Database;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import javax.sql.XAConnection;
import org.postgresql.xa.PGXADataSource;

/** A table in PostgreSQL, which gains a row each time that an order is billed. */
record Bills(Database database) {
  static Bills create() {
    Database database = Database.postgres();
    database.execute("CREATE TABLE bills (id TEXT)");
    return new Bills(database);
  }

  XAConnection connect() throws SQLException {
    PGXADataSource source = new PGXADataSource();
    source.setUrl(database.url());
    return source.getXAConnection();
  }

  static void add(XAConnection connection, String order) throws SQLException {
    try (PreparedStatement insert =
        connection.getConnection().prepareStatement("INSERT INTO bills VALUES (?)")) {
      insert.setString(1, order);
      insert.executeUpdate();
    }
  }

  List<String> all() {
    return database.jdbc().queryForList("SELECT id FROM bills", String.class).stream()
        .sorted().toList();
  }

  long prepared() {
    return database.number(
        "SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()");
  }
}
