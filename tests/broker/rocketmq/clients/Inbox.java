import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotNull;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** What a consumer has been given. */
final class Inbox<T> {
  /** Outlasts the clients' slowest timer, of 30 seconds. Only a failing test waits this long. */
  static final Duration PATIENCE = Duration.ofSeconds(70);

  private final BlockingQueue<T> messages = new LinkedBlockingQueue<>();
  private final Function<T, String> bodyOf;

  Inbox(Function<T, String> bodyOf) {
    this.bodyOf = bodyOf;
  }

  void add(T message) {
    messages.add(message);
  }

  /** The bodies of those that have not been taken. */
  List<String> waiting() {
    return messages.stream().map(bodyOf).toList();
  }

  T take() throws InterruptedException {
    return take(1).get(0);
  }

  List<T> take(int count) throws InterruptedException {
    List<T> taken = new ArrayList<>();
    while (taken.size() < count) {
      T message = messages.poll(PATIENCE.toSeconds(), TimeUnit.SECONDS);
      assertNotNull("only " + taken.size() + " of " + count + " messages came", message);
      taken.add(message);
    }
    return taken;
  }

  List<String> takeBodies(int count) throws InterruptedException {
    return take(count).stream().map(bodyOf).toList();
  }

  void expectInAnyOrder(Collection<String> bodies) throws InterruptedException {
    assertEquals(bodies.stream().sorted().toList(),
        takeBodies(bodies.size()).stream().sorted().toList());
  }

  void expectInAnyOrder(String... bodies) throws InterruptedException {
    expectInAnyOrder(List.of(bodies));
  }
}
