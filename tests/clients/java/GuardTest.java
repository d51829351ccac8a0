package escrow;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import escrow.consumer.Delivery;
import escrow.guard.Guard;
import escrow.guard.JoinedTransaction;
import escrow.inbox.Admission;
import escrow.inbox.Inbox;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Logger;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** What the guard and the inbox owe to JDBC: pools, savepoints, and others' transactions. */
public final class GuardTest extends ClientFixture {
  @Rule
  public final TemporaryFolder folder = new TemporaryFolder();

  private HikariDataSource pool;
  private Guard guard;

  @Before
  public void attach() throws Exception {
    pool = newPool(2);
    guard = closing(Guard.builder(producer, pool).createTables(true)
        .prepareTimeout(Patience.LIMIT).releaseWait(Patience.LIMIT).lockTimeout(Patience.LIMIT)
        .attach());
    guard.run(transaction -> execute(transaction.connection(), "CREATE TABLE orders (id TEXT)"));
  }

  @Test
  public void aSavepointsMessagesGoWithItAndTheGuardNeedsNoFreeConnection() throws Exception {
    try (Connection connection = pool.getConnection()) { // The guard has the other one.
      connection.setAutoCommit(false);
      JoinedTransaction joined = guard.join(connection);
      Savepoint savepoint = connection.setSavepoint();
      joined.send(message("undone"));
      connection.rollback(savepoint);
      joined.send(message("a"));
      joined.send(message("b"));
      joined.beforeCommit();
      joined.send(message("late"));
      connection.commit();
      assertEquals(Verdict.commit(), joined.afterCompletion());
      assertThrows(IllegalStateException.class, () -> joined.send(message("too late")));
    }
    Patience.until(() -> released().size() == 3);
    assertEquals(List.of("a", "b", "late"), released());
  }

  @Test
  public void aJoinedTransactionTakesMoreSendsThanSqliteTakesUnions() throws Exception {
    try (Connection connection = pool.getConnection()) {
      connection.setAutoCommit(false);
      JoinedTransaction joined = guard.join(connection);
      for (int i = 0; i < 1024; i++) {
        joined.send(message("one of many"));
      }
      joined.beforeCommit();
      connection.commit();
      assertEquals(Verdict.commit(), joined.afterCompletion());
    }
  }

  @Test
  public void aRollbackAfterThePrepareDiscardsTheMessages() throws Exception {
    try (Connection connection = pool.getConnection()) {
      assertNotDone(ErrorKind.INVALID_ARGUMENT, () -> guard.join(connection).send(message("a")));
      connection.setAutoCommit(false);
      JoinedTransaction joined = guard.join(connection);
      joined.send(message("undone").withOrderingKey("key"));
      joined.beforeCommit();
      connection.rollback();
      assertEquals(Verdict.rollback(), joined.afterCompletion());
    }
    guard.run(transaction -> transaction.send(message("b").withOrderingKey("key")));
    assertEquals("b", next().text());
  }

  @Test
  public void theWorkCannotEndItsTransactionOrHideAFailedSend() throws Exception {
    RuntimeException own = new IllegalStateException();
    assertSame(own, assertThrows(IllegalStateException.class, () -> guard.run(transaction -> {
      try (Connection connection = transaction.connection()) {
        execute(connection, "INSERT INTO orders VALUES ('a')");
        assertThrows(SQLException.class, connection::commit);
      }
      throw own;
    })));
    assertNotDone(ErrorKind.INVALID_ARGUMENT, () -> guard.run(transaction -> {
      execute(transaction.connection(), "INSERT INTO orders VALUES ('b')");
      assertThrows(NotDoneException.class, () -> transaction.send(Message.of("no spaces", "")));
    }));
    assertEquals(0, orders());

    for (String ending : List.of("COMMIT", "ROLLBACK")) {
      assertThrows(OutcomeUnknownException.class, () -> guard.run(transaction -> {
        execute(transaction.connection(), ending);
        execute(transaction.connection(), "INSERT INTO orders VALUES ('c')");
        if (ending.equals("COMMIT")) {
          throw own;
        }
      }));
    }
    assertEquals(2, orders());
  }

  @Test
  public void workThatRunsCommitAndSucceedsSendsNothing() {
    assertThrows(OutcomeUnknownException.class, () -> guard.run(transaction -> {
      transaction.send(message("unsent"));
      execute(transaction.connection(), "COMMIT");
    }));
    guard.run(transaction -> transaction.send(message("sent")));
    assertEquals(List.of("sent"), released());
  }

  @Test
  public void aPoolOfOneIsRefusedUnlessTheGuardHasItsOwn() throws Exception {
    HikariDataSource single = newPool(1);
    single.setConnectionTimeout(250);
    single.getConnection().close();
    guard.close();
    closing(Guard.builder(producer, single).ownConnections(pool).attach()).call(any -> 0);
    assertTrue(assertNotDone(ErrorKind.DATABASE, Guard.builder(producer, single)::attach)
        .getMessage().contains("enlarge the pool"));
  }

  @Test
  public void theOutboxIsFullFromARefusalUntilItDrains() throws Exception {
    guard.close();
    proxy.goDown();
    Patience.until(() -> !producer.isConnected());
    Guard small = closing(Guard.builder(producer, pool).outboxLimit(100, 1000).attach());
    Guard.Work sendMost = transaction -> transaction.send(message("x".repeat(600)));
    assertTrue(small.run(sendMost).inOutbox());
    assertEquals(1, small.countBacklog().messages());
    assertFalse(small.isOutboxFull());
    assertNotDone(ErrorKind.OUTBOX_FULL, () -> small.run(sendMost));
    assertTrue(small.isOutboxFull());

    proxy.heal();
    assertEquals(600, next().body().length);
    Patience.until(() -> !small.isOutboxFull());
  }

  @Test
  public void aLongWaitAndAFailedCountAreLogged() throws Exception {
    guard.close();
    proxy.goDown();
    Patience.until(() -> !producer.isConnected());
    List<String> warnings = new CopyOnWriteArrayList<>();
    Logger log = Logger.getLogger("escrow");
    log.setFilter(entry -> warnings.add(entry.getMessage()));
    closing(() -> log.setFilter(null));
    Guard away = closing(Guard.builder(producer, pool).lockTimeout(Patience.LIMIT).attach());
    away.run(transaction -> transaction.send(message("old")));
    try (Connection connection = pool.getConnection()) {
      execute(connection, "UPDATE escrow_guard_outbox SET at_ms = at_ms - 61000");
      Patience.until(() -> warnings.toString().contains("over a minute: " + proxy.address()));
      execute(connection, "DROP TABLE escrow_guard_outbox");
      Patience.until(() -> warnings.toString().contains("no such table"));
    }
    assertEquals(warnings.toString(), 2, warnings.size());
  }

  @Test
  public void theInboxJoinsATransaction() throws Exception {
    Inbox inbox = Inbox.builder(pool, name).createTable(true).build();
    producer.send(message("order"));
    Delivery order = next();
    assertFalse(admit(inbox, order, false));
    assertFalse(admit(inbox, order, true));
    assertTrue(admit(inbox, order, true));
    assertFalse(inbox.run(order, connection -> execute(connection, "DROP TABLE orders")));
    assertEquals(1, orders());
  }

  /** Whether it was a repeat. */
  private boolean admit(Inbox inbox, Delivery order, boolean commit) throws SQLException {
    Admission admission;
    try (Connection connection = pool.getConnection()) {
      connection.setAutoCommit(false);
      admission = inbox.join(connection, order);
      if (!admission.isRepeat()) {
        execute(connection, "INSERT INTO orders VALUES ('a')");
      }
      admission.beforeCommit();
      if (commit) {
        connection.commit();
      }
    }
    Runnable after = commit ? admission::afterCommit : admission::afterRollback;
    after.run();
    return admission.isRepeat();
  }

  private HikariDataSource newPool(int size) {
    HikariDataSource made = closing(new HikariDataSource());
    made.setJdbcUrl("jdbc:sqlite:" + folder.getRoot() + "/shop.db?busy_timeout=60000");
    made.setMaximumPoolSize(size);
    return made;
  }

  private int orders() {
    return guard.call(transaction -> {
      try (Statement statement = transaction.connection().createStatement();
          ResultSet count = statement.executeQuery("SELECT count(*) FROM orders")) {
        count.next();
        return count.getInt(1);
      }
    });
  }

  private static void execute(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }
}
