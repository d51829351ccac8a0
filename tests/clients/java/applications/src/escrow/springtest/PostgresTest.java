package escrow.springtest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import escrow.EscrowException;
import escrow.testing.Database;
import io.micrometer.core.instrument.FunctionCounter;
import org.junit.Test;
import org.springframework.dao.DataAccessException;

/** All cases, and those that only PostgreSQL has. */
public class PostgresTest extends ListenerCases {
  private static final App SHOP = App.shop(Database.postgres());

  public PostgresTest() {
    super(SHOP);
  }

  @Test
  public void aSwallowedErrorFailsTheCommit() {
    BOTH.forEach(manager -> assertThrows(EscrowException.class, () -> commit(manager, () -> {
      order("doomed");
      assertThrows(DataAccessException.class, () -> app.jdbc().execute("SELECT 1 / 0"));
    })));
    assertOrders();
  }

  @Test
  public void aDeferredConstraintDiscardsThePreparedMessages() {
    app.jdbc().execute("CREATE TABLE seats (seat INT UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    double prepares = app.prepares();
    BOTH.forEach(manager -> assertThrows(DataAccessException.class, () -> commit(manager, () -> {
      order("doomed");
      app.jdbc().execute("INSERT INTO seats VALUES (1), (1)");
    })));
    assertEquals(prepares + 2, app.prepares(), 0);
    assertOrders();
  }

  @Test
  public void aCheckBeforeTheCommitDecidesNothing() {
    FunctionCounter unknown =
        app.meters().get("escrow.checks").tag("answer", "unknown").functionCounter();
    app.afterPrepare(() -> {
      app.broker().ctl("txn", "check", "--group", app.name(), "--yes");
      await("the answer", () -> unknown.count() > 0);
    }, () -> commit(JDBC, () -> order("slow")));
    assertOrders("slow");
  }

  @Test
  public void aCommitThatSpringFalselyReportsReleasesNothing() {
    double prepares = app.prepares();
    app.afterPrepare(
        () -> assertThrows(DataAccessException.class, () -> app.jdbc().execute("SELECT 1 / 0")),
        () -> commit(JDBC, () -> order("doomed")));
    assertEquals(prepares + 1, app.prepares(), 0);
    assertOrders();
  }
}
