package escrow.jmstest;

import static escrow.jmstest.Narayana.MANAGER;

import escrow.jms.EscrowConnectionFactory;
import escrow.testing.Database;
import jakarta.jms.XAJMSContext;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import javax.sql.XAConnection;
import javax.transaction.xa.XAResource;

/**
 * A program that takes one transaction to each point of the two-phase commit, prints "halted", and
 * waits to be killed. Each receives an order, bills it, and sends an invoice. The arguments are the
 * broker's URL and the database's.
 */
public final class HaltingBiller {
  /** It is also the name of an order, and of the queue that holds it. */
  enum Point {
    BROKER_PREPARED(true, 1),
    DATABASE_PREPARED(false, 1),
    BOTH_PREPARED(true, 2),
    DECIDED(true, 3),
    BROKER_COMMITTED(true, 4),
    DATABASE_COMMITTED(false, 4);

    private final boolean brokerFirst;
    /** Counts the calls that {@link Watched} reports: two prepares, and then two commits. */
    private final int call;

    Point(boolean brokerFirst, int call) {
      this.brokerFirst = brokerFirst;
      this.call = call;
    }
  }

  private static final Semaphore HALTED = new Semaphore(0);

  private HaltingBiller() {}

  public static void main(String[] args) throws InterruptedException {
    EscrowConnectionFactory broker = Factories.warm(args[0]);
    for (Point point : Point.values()) {
      new Thread(() -> {
        try {
          bill(broker, new Bills(new Database(args[1])), point);
        } catch (Exception e) {
          e.printStackTrace();
        }
        System.exit(1);
      }).start();
    }
    HALTED.acquire(Point.values().length);
    System.out.println("halted");
  }

  private static void bill(EscrowConnectionFactory broker, Bills bills, Point point)
      throws Exception {
    XAJMSContext jms = broker.createXAContext();
    XAConnection sql = bills.connect();
    AtomicInteger calls = new AtomicInteger();
    Consumer<String> hook = call -> {
      if (calls.incrementAndGet() == point.call) {
        HALTED.release();
        new Semaphore(0).acquireUninterruptibly();
      }
    };
    List<XAResource> resources = new ArrayList<>(List.of(jms.getXAResource(), sql.getXAResource()));
    if (!point.brokerFirst) {
      Collections.reverse(resources);
    }
    MANAGER.begin();
    for (XAResource resource : resources) {
      MANAGER.getTransaction().enlistResource(new Watched(resource, hook));
    }
    String order = jms.createConsumer(jms.createQueue(point.name())).receiveBody(String.class);
    Bills.add(sql, order);
    jms.createProducer().send(jms.createQueue("invoices"), order);
    MANAGER.commit();
  }
}
