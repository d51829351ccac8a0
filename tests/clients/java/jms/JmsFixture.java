package escrow.jms;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotNull;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.Patience;
import escrow.consumer.Consumer;
import escrow.jms.internal.Failures;
import escrow.producer.Producer;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.Enumeration;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Timeout;

/** A started connection to the brokers that the property escrow.broker names. */
public abstract class JmsFixture {
  static final String BROKERS = System.getProperty("escrow.broker");
  static final long PATIENCE = Patience.LIMIT.toMillis();

  @Rule public final Timeout timeout = Timeout.millis(3 * PATIENCE);

  /** Names the test's own destinations. */
  final String name = UUID.randomUUID().toString();
  final Queue queue = new EscrowQueue(name);
  final Topic topic = new EscrowTopic(name);
  final EscrowConnectionFactory factory = factoryAt(BROKERS);
  Connection connection;
  /** Acknowledges automatically. */
  Session session;
  private final Deque<AutoCloseable> opened = new ArrayDeque<>();

  static EscrowConnectionFactory factoryAt(String brokers) {
    return new EscrowConnectionFactory("escrow://" + brokers + "?connectTimeoutMillis=" + PATIENCE
        + "&requestTimeoutMillis=" + PATIENCE);
  }

  @Before
  public void connectFirst() throws JMSException {
    connection = connect(factory);
    session = connection.createSession();
  }

  @After
  public void closeAll() throws Exception {
    while (!opened.isEmpty()) {
      opened.pop().close();
    }
  }

  <T extends AutoCloseable> T closing(T resource) {
    opened.push(resource);
    return resource;
  }

  Connection connect(ConnectionFactory from) throws JMSException {
    Connection made = closing(from.createConnection());
    made.start();
    return made;
  }

  Connection connectAs(String clientId) throws JMSException {
    Connection made = closing(factory.createConnection());
    made.setClientID(clientId);
    made.start();
    return made;
  }

  /** The library's own consumer. */
  Consumer nativeConsumer() {
    return closing(Consumer.connect(factory.connectionOptions(), name));
  }

  Producer nativeProducer() {
    return closing(Producer.connect(factory.connectionOptions(), name));
  }

  void send(String... texts) throws JMSException {
    send(session, queue, texts);
  }

  void publish(String... texts) throws JMSException {
    send(session, topic, texts);
  }

  /** A text such as "a-1" has the JMSXGroupID "a". Each is also the property "text". */
  static void send(Session from, Destination to, String... texts) throws JMSException {
    try (MessageProducer producer = from.createProducer(to)) {
      for (String text : texts) {
        TextMessage message = from.createTextMessage(text);
        message.setStringProperty("text", text);
        if (text.contains("-")) {
          message.setStringProperty("JMSXGroupID", text.substring(0, text.indexOf('-')));
        }
        producer.send(message);
      }
    }
  }

  /** Through the queue. */
  @SuppressWarnings("unchecked")
  <T extends Message> T roundTrip(T message) throws JMSException {
    session.createProducer(queue).send(message);
    try (MessageConsumer consumer = session.createConsumer(queue)) {
      return (T) next(consumer);
    }
  }

  static Message next(MessageConsumer consumer) throws JMSException {
    Message message = consumer.receive(PATIENCE);
    assertNotNull("no message came", message);
    return message;
  }

  static <T> T next(BlockingQueue<T> events) throws InterruptedException {
    return Objects.requireNonNull(events.poll(PATIENCE, MILLISECONDS), "nothing happened");
  }

  /** Its text, followed by its delivery count if that is over 1, as in "a#2". */
  static String show(Message message) {
    return Failures.unchecked(() -> {
      int count = message.getIntProperty("JMSXDeliveryCount");
      assertEquals(count > 1, message.getJMSRedelivered());
      return message.getBody(String.class) + (count > 1 ? "#" + count : "");
    });
  }

  /** Receives these, as {@link #show} writes them, and gives the last. */
  static Message expect(MessageConsumer consumer, String... shown) throws JMSException {
    Message last = null;
    for (String expected : shown) {
      last = next(consumer);
      assertEquals(expected, show(last));
    }
    return last;
  }

  static void expectOnly(MessageConsumer consumer, String... shown) throws JMSException {
    expect(consumer, shown);
    assertNull(consumer.receiveNoWait());
  }

  /** The texts that are not acknowledged. */
  List<String> browse(Queue from, String selector) throws JMSException {
    List<String> texts = new ArrayList<>();
    try (QueueBrowser browser = session.createBrowser(from, selector)) {
      for (Enumeration<?> all = browser.getEnumeration(); all.hasMoreElements();) {
        texts.add(((TextMessage) all.nextElement()).getText());
      }
    }
    return texts;
  }

  static <T> Future<T> inBackground(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }

  /** Returns once the work waits for something. */
  static <T> Future<T> blocked(Callable<T> work) throws Exception {
    FutureTask<T> task = new FutureTask<>(work);
    Thread thread = new Thread(task);
    thread.start();
    Patience.until(() -> task.isDone() || thread.getState().name().endsWith("WAITING"));
    assertFalse(task.isDone());
    return task;
  }

  /** The class of what the call throws, or "nothing". */
  static String thrownBy(Failures.Action call) {
    try {
      call.run();
      return "nothing";
    } catch (JMSException | RuntimeException e) {
      return e.getClass().getName();
    }
  }

  static void assertRefused(Class<? extends Exception> type, String text, ThrowingRunnable call) {
    Exception failure = assertThrows(type, call);
    assertTrue(failure.getMessage(), failure.getMessage().contains(text));
  }
}
