package escrow.jms.internal.stream;

import static java.util.concurrent.TimeUnit.SECONDS;

import escrow.EscrowException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.Future;

/**
 * Keeps the streams of closed connections for a while. Frameworks open a connection for each send,
 * which would otherwise cost a handshake and one of the broker's producer ids.
 */
public final class StreamPool {
  private record Idle(BrokerStream stream, long since) {}

  private static final int IDLE_SECONDS = 10;
  private static final int MOST_IDLE = 64;
  /** The latest first. Guarded by itself. */
  private static final Deque<Idle> IDLE = new ArrayDeque<>();
  private static Future<?> sweeper;

  private StreamPool() {}

  /** Throws an {@link EscrowException} unless a broker answers. */
  public static BrokerStream borrow(Endpoint endpoint) {
    BrokerStream idle = takeIdle(endpoint);
    if (idle != null && idle.answers()) {
      return idle;
    }
    if (idle != null) {
      idle.close();
    }
    return BrokerStream.open(endpoint);
  }

  /** The stream must have no attachment, lease or transaction left. */
  public static void giveBack(BrokerStream stream) {
    synchronized (IDLE) {
      if (stream.isConnected() && IDLE.size() < MOST_IDLE) {
        IDLE.addFirst(new Idle(stream, System.nanoTime()));
        if (sweeper == null) {
          sweeper = Background.TIMERS.scheduleWithFixedDelay(StreamPool::sweep, 1, 1, SECONDS);
        }
        return;
      }
    }
    stream.close();
  }

  private static BrokerStream takeIdle(Endpoint endpoint) {
    synchronized (IDLE) {
      for (Iterator<Idle> all = IDLE.iterator(); all.hasNext();) {
        BrokerStream stream = all.next().stream();
        if (stream.endpoint().equals(endpoint)) {
          all.remove();
          return stream;
        }
      }
      return null;
    }
  }

  private static void sweep() {
    long now = System.nanoTime();
    List<Idle> stale;
    synchronized (IDLE) {
      stale = IDLE.stream()
          .filter(idle -> now - idle.since() > SECONDS.toNanos(IDLE_SECONDS)
              || !idle.stream().isConnected())
          .toList();
      IDLE.removeAll(stale);
      if (IDLE.isEmpty()) {
        sweeper.cancel(false);
        sweeper = null;
      }
    }
    stale.forEach(idle -> idle.stream().close(Duration.ZERO));
  }
}
