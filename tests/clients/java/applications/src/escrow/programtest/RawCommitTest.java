package escrow.programtest;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import escrow.ConnectionOptions;
import escrow.Message;
import escrow.OutcomeUnknownException;
import escrow.guard.Guard;
import escrow.producer.Producer;
import escrow.testing.Broker;
import escrow.testing.Database;
import java.sql.Statement;
import org.junit.Test;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** PostgreSQL's driver hides a COMMIT in the work, by beginning another transaction. */
public class RawCommitTest {
  @Test
  public void theOutcomeIsUnknownAndNothingIsSent() throws Exception {
    Database database = Database.postgres();
    try (Broker broker = new Broker()) {
      broker.stop(); // So that the outbox shows all that is sent.
      try (Producer producer =
              Producer.builder(ConnectionOptions.of(broker.address()), "shop").start();
          Guard guard = Guard.builder(producer, new DriverManagerDataSource(database.url()))
              .createTables(true).attach()) {
        assertThrows(OutcomeUnknownException.class, () -> guard.run(transaction -> {
          transaction.send(Message.of("orders", "unsent"));
          try (Statement statement = transaction.connection().createStatement()) {
            statement.execute("COMMIT");
          }
        }));
        guard.run(transaction -> transaction.send(Message.of("orders", "sent")));
        assertEquals(1, guard.countBacklog().messages());
      }
    }
  }
}
