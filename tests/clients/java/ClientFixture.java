package escrow;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import escrow.consumer.Consumer;
import escrow.consumer.Delivery;
import escrow.consumer.Pull;
import escrow.consumer.Start;
import escrow.producer.Producer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import org.junit.After;
import org.junit.Before;
import org.junit.function.ThrowingRunnable;

/** A producer through a proxy, and a consumer, on the broker that escrow.broker names. */
public abstract class ClientFixture {
  static final String BROKER = System.getProperty("escrow.broker");
  static final ConnectionOptions DIRECT = patient(BROKER);

  /** Names the test's own topic and group. */
  final String name = UUID.randomUUID().toString();
  LossyProxy proxy;
  Producer producer;
  Consumer consumer;
  private final Deque<AutoCloseable> opened = new ArrayDeque<>();

  static ConnectionOptions patient(String address) {
    return ConnectionOptions.builder(address)
        .connectTimeout(Patience.LIMIT).requestTimeout(Patience.LIMIT).build();
  }

  @Before
  public void connectAll() throws Exception {
    proxy = closing(new LossyProxy(BROKER));
    producer = closing(Producer.connect(patient(proxy.address()), name));
    consumer = closing(Consumer.connect(DIRECT, name));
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

  Message message(String text) {
    return Message.of(name, text);
  }

  Pull pullOne() {
    return Pull.of(name).maxMessages(1).maxWait(Patience.LIMIT);
  }

  Delivery next() {
    return consumer.pull(pullOne()).deliveries().get(0);
  }

  /** What the topic holds. It must exist. */
  List<String> released() {
    return consumer.read(name, Start.oldest(), 4096).deliveries().stream()
        .map(Delivery::text)
        .toList();
  }

  static NotDoneException assertNotDone(ErrorKind kind, ThrowingRunnable call) {
    NotDoneException failure = assertThrows(NotDoneException.class, call);
    assertEquals(failure.getMessage(), kind, failure.kind());
    return failure;
  }
}
