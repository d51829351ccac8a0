package escrow.jms.internal.classic;

import com.google.common.util.concurrent.Uninterruptibles;
import escrow.internal.session.Limits;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Feed;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.delivery.Source;
import escrow.jms.internal.delivery.Unacknowledged;
import escrow.jms.internal.stream.Background;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.JMSException;
import jakarta.jms.ServerSession;
import jakarta.jms.ServerSessionPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicReference;

/** Loads the sessions of an application server's pool with messages, on a thread of its own. */
public final class JmsConnectionConsumer implements ConnectionConsumer {
  private static final Duration REST_AFTER_FAILURE = Duration.ofSeconds(1);

  private final JmsConnection connection;
  private final ServerSessionPool pool;
  private final int maxMessages;
  private final Dispatcher dispatcher;
  private final Feed feed;
  private final CountDownLatch closed = new CountDownLatch(1);
  /** What waits for a free session. A close takes it, since the pool may block for long. */
  private final AtomicReference<List<Lease>> waiting = new AtomicReference<>(List.of());
  private String lastReported;

  JmsConnectionConsumer(
      JmsConnection connection, Source source, ServerSessionPool pool, int maxMessages) {
    this.connection = connection;
    this.pool = pool;
    this.maxMessages = Math.min(maxMessages, Limits.RECEIPTS);
    dispatcher = connection.core.newDispatcher(new Unacknowledged());
    feed = dispatcher.open(source, this.maxMessages);
  }

  void start() {
    Background.startUserThread("escrow-jms-connection-consumer", this::serve);
  }

  @Override
  public ServerSessionPool getServerSessionPool() throws JMSException {
    if (isClosed()) {
      throw Failures.closed("connection consumer");
    }
    return pool;
  }

  @Override
  public void close() {
    closed.countDown();
    dispatcher.shutDown();
    dispatcher.awaitPause();
    returnWaiting();
    dispatcher.closeFeeds();
    connection.core.remove(dispatcher);
    connection.core.stream.awaitTracked();
    connection.forget(this);
  }

  private void serve() {
    while (true) {
      try {
        if (dispatcher.receive(feed, Dispatcher.FOREVER, this::gather) == null) {
          return;
        }
        assign(pool.getServerSession());
        lastReported = null;
      } catch (JMSException e) {
        rest(e);
      } catch (RuntimeException e) {
        rest(Failures.causedBy(new JMSException("the ServerSessionPool threw " + e), e));
      }
    }
  }

  private List<Lease> gather(Lease first) {
    List<Lease> batch = new ArrayList<>();
    for (Lease next = first; next != null;
        next = batch.size() < maxMessages ? dispatcher.poll(feed) : null) {
      batch.add(next);
    }
    waiting.set(batch);
    return batch;
  }

  /** The session is started even with nothing to do, since only that returns it to its pool. */
  private void assign(ServerSession server) throws JMSException {
    if (!(server.getSession() instanceof JmsSession session)) {
      server.start();
      throw new JMSException("a ServerSession must give one of this provider's own sessions");
    }
    List<Lease> batch = waiting.getAndSet(List.of());
    if (!batch.isEmpty() && !session.load(batch)) {
      connection.core.leases.returnUnseen(batch);
      server.start();
      throw Failures.closed("session that the ServerSessionPool gave");
    }
    try {
      server.start();
    } catch (JMSException | RuntimeException e) {
      session.unload(batch);
      throw e;
    }
  }

  private void rest(JMSException failure) {
    returnWaiting();
    if (!isClosed() && !Objects.equals(failure.toString(), lastReported)) {
      lastReported = failure.toString();
      connection.core.report(failure);
    }
    Thread.interrupted(); // Only a close ends this thread.
    Uninterruptibles.awaitUninterruptibly(closed, REST_AFTER_FAILURE);
  }

  private void returnWaiting() {
    connection.core.leases.returnUnseen(waiting.getAndSet(List.of()));
  }

  private boolean isClosed() {
    return closed.getCount() == 0;
  }
}
