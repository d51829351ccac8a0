package escrow.bench;

import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.Hashtable;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import javax.naming.Context;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** Persistent, transacted sends. It uses only JMS and JNDI, so it runs on any provider. */
public final class JmsLoad {
  private static final String USAGE = """
      Usage: jms [--url escrow://127.0.0.1:8081] [--jndi escrow.jms.EscrowInitialContextFactory]
                 [--queue bench] [--sessions 16] [--connections 1] [--size 1024]
                 [--warm-up 20] [--duration 5]
      Each session sends and commits one message at a time. Prints the rate after the warm-up as
      JSON. The size is in bytes, and the times are in seconds.""";

  private static final Map<String, String> DEFAULTS = Map.of("--url", "escrow://127.0.0.1:8081",
      "--jndi", "escrow.jms.EscrowInitialContextFactory", "--queue", "bench", "--sessions", "16",
      "--connections", "1", "--size", "1024", "--warm-up", "20", "--duration", "5");

  private final String queue;
  private final byte[] body;
  private final CountDownLatch senders;
  private final AtomicLong committed = new AtomicLong();
  private final AtomicReference<Exception> failure = new AtomicReference<>();
  private volatile boolean ending;

  private JmsLoad(String queue, int size, int sessions) {
    this.queue = queue;
    body = new byte[size];
    new Random().nextBytes(body);
    senders = new CountDownLatch(sessions);
  }

  private void send(Connection connection) {
    try (Session session = connection.createSession(Session.SESSION_TRANSACTED)) {
      MessageProducer producer = session.createProducer(session.createQueue(queue));
      producer.setDeliveryMode(DeliveryMode.PERSISTENT);
      do {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(body);
        producer.send(message);
        session.commit();
        committed.incrementAndGet();
      } while (!ending);
    } catch (JMSException | RuntimeException e) {
      failure.compareAndSet(null, e);
      ending = true;
    } finally {
      senders.countDown();
    }
  }

  private String measure(List<Connection> connections, int warmUp, int duration)
      throws InterruptedException {
    long sessions = senders.getCount();
    for (int i = 0; i < sessions; i++) {
      Connection connection = connections.get(i % connections.size());
      new Thread(() -> send(connection), "sender-" + i).start();
    }
    senders.await(warmUp, TimeUnit.SECONDS);
    long before = committed.get();
    long start = System.nanoTime();
    senders.await(duration, TimeUnit.SECONDS);
    long measured = committed.get() - before;
    double seconds = (System.nanoTime() - start) / 1e9;
    ending = true;
    senders.await();
    if (failure.get() != null) {
      throw new IllegalStateException(failure.get().getMessage(), failure.get());
    }
    return String.format(Locale.ROOT, "{\"sessions\": %d, \"committed\": %d, \"measured\": %d, "
        + "\"seconds\": %.3f, \"per_second\": %.0f}",
        sessions, committed.get(), measured, seconds, measured / seconds);
  }

  private static void run(Flags flags) throws InterruptedException, JMSException, NamingException {
    int sessions = flags.number("--sessions", 1, 1024);
    int wanted = flags.number("--connections", 1, sessions);
    int warmUp = flags.number("--warm-up", 0, 3600);
    int duration = flags.number("--duration", 1, 3600);
    JmsLoad load = new JmsLoad(flags.text("--queue"), flags.number("--size", 0, 4 << 20), sessions);
    ConnectionFactory factory = (ConnectionFactory) new InitialContext(new Hashtable<>(Map.of(
        Context.INITIAL_CONTEXT_FACTORY, flags.text("--jndi"),
        Context.PROVIDER_URL, flags.text("--url")))).lookup("ConnectionFactory");
    List<Connection> connections = new ArrayList<>();
    try {
      while (connections.size() < wanted) {
        connections.add(factory.createConnection());
      }
      System.out.println(load.measure(connections, warmUp, duration));
    } finally {
      for (Connection connection : connections) {
        connection.close();
      }
    }
  }

  public static void main(String[] args) throws InterruptedException {
    try {
      run(Flags.parse(args, DEFAULTS, USAGE));
    } catch (JMSException | NamingException | RuntimeException e) {
      System.err.println("jms: " + e.getMessage());
      System.exit(e instanceof IllegalArgumentException ? 2 : 1);
    }
  }
}
