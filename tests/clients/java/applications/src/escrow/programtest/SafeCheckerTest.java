package escrow.programtest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import escrow.rocketmq.SafeChecker;
import escrow.testing.Database;
import java.io.File;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import javax.sql.DataSource;
import org.junit.Test;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;

/** The race with a slow transaction, in each order, on each database. */
@RunWith(Parameterized.class)
public class SafeCheckerTest {
  private final Database database;
  private final DataSource source;
  private final SafeChecker<String> checker;
  private final String id = UUID.randomUUID().toString();

  public SafeCheckerTest(Database database) {
    this.database = database;
    source = database.jdbc().getDataSource();
    checker = open();
    database.execute("CREATE TABLE IF NOT EXISTS orders (id VARCHAR(64))");
  }

  @Parameterized.Parameters
  public static List<Database> databases() throws IOException {
    File sqlite = File.createTempFile("escrow", ".db");
    sqlite.deleteOnExit();
    return List.of(Database.postgres(), Database.mariaDb(),
        new Database("jdbc:sqlite:" + sqlite + "?busy_timeout=60000"));
  }

  private SafeChecker<String> open() {
    try {
      return SafeChecker.open(source, "commit", "rollback", "unknown");
    } catch (SQLException e) {
      throw new AssertionError(e);
    }
  }

  private static void execute(Connection db, String sql) throws SQLException {
    try (Statement statement = db.createStatement()) {
      statement.execute(sql);
    }
  }

  private void order(Connection db) throws SQLException {
    execute(db, "INSERT INTO orders VALUES ('" + id + "')");
  }

  private long orders() {
    return database.number("SELECT count(*) FROM orders WHERE id = '" + id + "'");
  }

  private long rows(String prefix) {
    return database.number(
        "SELECT count(*) FROM sent_messages WHERE message_id LIKE '" + prefix + "%'");
  }

  private String check() {
    return checker.check(id, System.currentTimeMillis());
  }

  // A busy machine may make a check time out, and the broker then asks again.
  private String decision() {
    await("a decision", () -> !check().equals("unknown"));
    return check();
  }

  @Test
  public void aCheckDuringTheTransactionDecidesNothing() {
    assertEquals("commit", checker.run(id, db -> {
      order(db);
      assertEquals("unknown", check());
    }));
    assertEquals("commit", decision());
    assertEquals(1, orders());
  }

  @Test
  public void aCheckBeforeTheTransactionStopsIt() {
    assertEquals("rollback", decision());
    assertEquals("rollback", checker.run(id, this::order));
    assertEquals(0, orders());
  }

  @Test
  public void aCheckThatWaitsForAFrameworksTransactionNeverContradictsIt() throws SQLException {
    try (Connection db = source.getConnection()) {
      assertThrows(SQLException.class, () -> checker.record(db, id));
      db.setAutoCommit(false);
      checker.record(db, id);
      CompletableFuture<String> answer = CompletableFuture.supplyAsync(this::decision);
      order(db);
      db.commit();
      assertEquals("commit", answer.join());
    }
  }

  @Test
  public void failedWorkRollsBackAndLeavesNoRow() {
    assertEquals("rollback", checker.run(id, db -> {
      order(db);
      throw new IOException("out of stock");
    }));
    assertEquals(0, orders() + rows(id));
  }

  @Test
  public void theAnswerFollowsTheDatabaseAfterASwallowedError() {
    String answer = checker.run(id, db -> {
      order(db);
      assertThrows(SQLException.class, () -> execute(db, "SELECT * FROM missing"));
    });
    assertEquals(database.url().contains("postgresql") ? 0 : 1, orders());
    assertEquals(orders() == 1 ? "commit" : "rollback", answer);
  }

  @Test
  public void aHalfWhoseRowIsPrunedIsNotRolledBack() {
    long old = System.currentTimeMillis() - Duration.ofDays(31).toMillis();
    database.jdbc().update("INSERT INTO sent_messages VALUES (?, 'commit', ?), (?, 'rollback', ?)",
        id + " sent", old, id + " barred", old);
    assertEquals("commit", checker.run(id, this::order));
    await("the pruning", () -> {
      open().run(UUID.randomUUID().toString(), db -> { });
      return rows(id + " sent") == 0;
    });
    assertEquals("commit", checker.check(id, old));
    assertEquals("unknown", checker.check(id + " sent", old));
    assertEquals("rollback", checker.check(id + " barred", old));
  }
}
