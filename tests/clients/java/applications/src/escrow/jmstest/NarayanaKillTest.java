package escrow.jmstest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;

import escrow.jms.EscrowConnectionFactory;
import escrow.jmstest.HaltingBiller.Point;
import escrow.testing.Await;
import escrow.testing.Broker;
import escrow.testing.Program;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.Message;
import jakarta.jms.XAJMSContext;
import java.util.List;
import javax.sql.XAConnection;
import javax.transaction.xa.XAResource;
import org.junit.Test;

/** Narayana over JMS and PostgreSQL, killed at each point of its commit, and recovered here. */
public class NarayanaKillTest {
  private static final List<String> DECIDED =
      List.of("BROKER_COMMITTED", "DATABASE_COMMITTED", "DECIDED");

  @Test
  public void aKillOfTheManagerLeavesAllOrNone() throws Exception {
    killAndRecover(false);
  }

  @Test
  public void aKillOfTheManagerAndTheBrokerLeavesAllOrNone() throws Exception {
    killAndRecover(true);
  }

  private static void killAndRecover(boolean brokerToo) throws Exception {
    Bills bills = Bills.create();
    try (Broker broker = new Broker()) {
      String url = broker.url();
      EscrowConnectionFactory factory = Factories.warm(url);
      try (JMSContext jms = factory.createContext()) {
        for (Point point : Point.values()) {
          jms.createProducer().send(jms.createQueue(point.name()), point.name());
        }
      }
      try (Program manager = new Program("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
          "-D" + Narayana.LOG_PROPERTY + "=" + Narayana.LOG,
          "-cp", System.getProperty("java.class.path"), HaltingBiller.class.getName(),
          url, bills.database().url())) {
        manager.awaitOutput("halted");
      }
      // Across a restart, a branch that was never ended would wait out its time-out.
      await("the broker to notice", () -> !Server.hasBranches(broker, "active"));
      if (brokerToo) {
        broker.stop();
        broker.start();
      }
      recover(factory, broker, bills);

      assertEquals(DECIDED, bills.all());
      assertEquals(DECIDED, broker.delivered("queue.invoices").stream().sorted().toList());
      assertOnlyUndecidedOrdersReturn(factory);
    }
  }

  private static void recover(EscrowConnectionFactory factory, Broker broker, Bills bills)
      throws Exception {
    XAConnection sql = bills.connect();
    try (XAJMSContext jms = factory.createXAContext()) {
      XAResource[] resources = {jms.getXAResource(), sql.getXAResource()};
      assertEquals(4, resources[0].recover(XAResource.TMSTARTRSCAN).length);
      assertEquals(4, bills.prepared());
      assertEquals(List.of("DATABASE_COMMITTED"), bills.all());
      await("recovery", () -> {
        Narayana.recover(resources);
        return bills.prepared() == 0 && !Server.hasBranches(broker, "prepared");
      });
    } finally {
      sql.close();
    }
  }

  private static void assertOnlyUndecidedOrdersReturn(EscrowConnectionFactory factory)
      throws Exception {
    try (JMSContext jms = factory.createContext()) {
      for (Point point : Point.values()) {
        JMSConsumer orders = jms.createConsumer(jms.createQueue(point.name()));
        if (DECIDED.contains(point.name())) {
          assertNull(orders.receiveNoWait());
        } else {
          Message order = orders.receive(Await.LIMIT.toMillis());
          assertEquals(point.name(), order.getBody(String.class));
          assertTrue(order.getJMSRedelivered());
        }
      }
    }
  }
}
