package escrow.programtest;

import static org.junit.Assert.assertEquals;

import escrow.rocketmq.SafeChecker;
import escrow.testing.Database;
import java.sql.Connection;
import java.sql.SQLException;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** The safe checker releases a message only for a commit that a power cut cannot undo. */
public class DurabilityTest {
  @Rule public final TemporaryFolder files = new TemporaryFolder();

  private static SafeChecker<String> open(String url) throws SQLException {
    return SafeChecker.open(new DriverManagerDataSource(url), "commit", "rollback", "unknown");
  }

  @Test
  public void aSettingIsRaisedIfItCanBe() throws SQLException {
    SafeChecker<String> checker =
        open(Database.postgres().url() + "&options=-c%20synchronous_commit=off");
    assertEquals("commit", checker.run("id", db -> assertEquals("on",
        new JdbcTemplate(new SingleConnectionDataSource(db, true))
            .queryForObject("SHOW synchronous_commit", String.class))));
  }

  @Test
  public void sqliteSyncsAWriteBeforeEachAnswerOfCommit() throws SQLException {
    Database database = new Database(
        "jdbc:sqlite:" + files.getRoot() + "/shop.db?synchronous=NORMAL&busy_timeout=60000");
    SafeChecker<String> checker = open(database.url());
    database.execute("CREATE TABLE syncs (level INT)");
    database.execute("CREATE TRIGGER noted AFTER UPDATE ON sent_messages"
        + " BEGIN INSERT INTO syncs SELECT synchronous FROM pragma_synchronous; END");
    String extraSyncs = "SELECT count(*) FROM syncs WHERE level = 3";
    assertEquals("commit", checker.run("id", db -> { }));
    assertEquals(1, database.number(extraSyncs));
    assertEquals("commit", checker.check("id", 0));
    assertEquals(2, database.number(extraSyncs));
  }

  @Test
  public void aDirtyReadIsNoCommit() throws SQLException {
    SafeChecker<String> checker =
        open(Database.mariaDb().url() + "&sessionVariables=tx_isolation='READ-UNCOMMITTED'");
    assertEquals("commit", checker.run("id", db -> {
      assertEquals(Connection.TRANSACTION_READ_UNCOMMITTED, db.getTransactionIsolation());
      assertEquals("unknown", checker.check("id", System.currentTimeMillis()));
      assertEquals("unknown", checker.check("id", 0));
    }));
  }

  @Test
  public void anyOtherIsRefusedByDefault() throws SQLException {
    SafeChecker<String> checker =
        open("jdbc:sqlite:" + files.getRoot() + "/shop.db?synchronous=OFF&busy_timeout=60000");
    assertEquals("rollback", checker.run("id", db -> { }));
    assertEquals("commit", checker.withoutDurabilityCheck().run("id", db -> { }));
  }
}
