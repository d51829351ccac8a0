package escrow.jms.internal.delivery;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import escrow.jms.internal.Failures;
import escrow.jms.internal.stream.Background;
import escrow.jms.internal.stream.BrokerStream;
import jakarta.jms.ExceptionListener;
import jakarta.jms.JMSException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * Hands a session's messages to its application, one at a time and only while the connection is
 * started. Its lock guards its feeds, and is never held while the application runs or the broker is
 * awaited.
 */
public final class Dispatcher {
  /** Runs on the dispatcher's thread, and throws nothing. */
  public interface Listener {
    void deliver(Lease lease);
  }

  /** What a receive does with a message. */
  public interface Receiver<T> {
    /** Null to wait for another. */
    T take(Lease lease) throws JMSException;
  }

  public static final long FOREVER = Long.MAX_VALUE;

  private static final Duration LONGEST_PULL = Duration.ofMinutes(1);
  /** Once its time is up, a receive looks this often whether its pull can still end. */
  private static final long RECHECK_NANOS = MILLISECONDS.toNanos(50);

  private final BrokerStream stream;
  private final Unacknowledged unacknowledged;
  private final ExceptionListener reporter;
  /** The one that was served last is at the end. */
  private final List<Feed> feeds = new ArrayList<>();
  /** With one entry for each receive or listener that is in progress. */
  private final List<Feed> inUse = new ArrayList<>();
  /** How many of those have got a message, which a stop must wait for. */
  private int handovers;
  private boolean started;
  private boolean closed;
  private boolean hasThread;
  private volatile Thread listening;

  public Dispatcher(
      BrokerStream stream, Unacknowledged unacknowledged, ExceptionListener reporter) {
    this.stream = stream;
    this.unacknowledged = unacknowledged;
    this.reporter = reporter;
  }

  /** The feed owns the source from now on. */
  public synchronized Feed open(Source source, int largestBatch) {
    Feed feed = new Feed(this, stream, source, largestBatch);
    feeds.add(feed);
    return feed;
  }

  /** Waits for the feed's receive or listener, unless the session's listener is the caller. */
  public synchronized void close(Feed feed) {
    feed.closed = true;
    feed.cancelPull();
    notifyAll();
    if (!isCalledByListener()) {
      Background.await(this, () -> !inUse.contains(feed));
    }
    if (feeds.remove(feed)) {
      feed.withdraw();
      feed.source.close();
    }
  }

  public synchronized void start() {
    started = !closed;
    notifyAll();
  }

  /** No further message is handed over. See {@link #awaitPause}. */
  public synchronized void stop() {
    started = false;
    feeds.forEach(Feed::withdraw);
  }

  /** As {@link #stop}, for good. Waiting receives return null. */
  public synchronized void shutDown() {
    closed = true;
    started = false;
    feeds.forEach(Feed::cancelPull);
    notifyAll();
  }

  /** Waits until no listener runs, and after a shutdown until no receive does. */
  public synchronized void awaitPause() {
    Background.await(this, () -> started || (handovers == 0 && (!closed || inUse.isEmpty())));
  }

  public synchronized void closeFeeds() {
    List.copyOf(feeds).forEach(this::close);
  }

  public boolean isCalledByListener() {
    return listening == Thread.currentThread();
  }

  /** Gives back messages that the application has seen, to come again before any other. */
  public synchronized void redeliver(Leases leases, List<Lease> seen, String reason) {
    feeds.forEach(Feed::cancelPull);
    leases.redeliver(seen, reason);
    feeds.forEach(feed -> feed.rewindBy(seen.size()));
  }

  /** The broker has taken back what was fetched ahead. */
  public synchronized void onStreamLost() {
    feeds.forEach(Feed::returnFetched);
    notifyAll();
  }

  /** To be called every second. */
  public synchronized void tick() {
    feeds.forEach(Feed::tick);
    notifyAll();
  }

  /** {@code listener} may be null. The thread that calls it keeps the JVM alive. */
  public synchronized void setListener(Feed feed, Listener listener) {
    feed.listener = listener;
    if (listener == null) {
      feed.withdraw();
    } else if (!hasThread) {
      hasThread = true;
      Background.startUserThread("escrow-jms-session", this::serveListeners);
    }
    notifyAll();
  }

  /** Null if the wait runs out or the feed is closed. Even a wait of 0 asks the broker. */
  public <T> T receive(Feed feed, long waitMillis, Receiver<T> receiver) throws JMSException {
    long began = System.nanoTime();
    synchronized (this) {
      inUse.add(feed);
    }
    try {
      T taken = null;
      while (taken == null) {
        Lease lease = awaitMessage(feed, began, MILLISECONDS.toNanos(waitMillis));
        if (lease == null) {
          return null;
        }
        try {
          taken = receiver.take(lease);
        } finally {
          endHandover();
        }
      }
      return taken;
    } finally {
      endUse(feed);
    }
  }

  /** A further message that the feed has at hand, or null. */
  public synchronized Lease poll(Feed feed) {
    return feed.poll();
  }

  /** For a receiver: the message is to be the feed's next, as if it had never been received. */
  public synchronized void unread(Feed feed, Lease lease) {
    feed.unread(lease);
  }

  /** Runs a listener on the caller's thread. False if it may not run now. */
  public boolean runAsListener(Runnable delivery, boolean evenIfStopped) {
    synchronized (this) {
      if (closed || !(started || evenIfStopped)) {
        return false;
      }
      handovers++;
    }
    listen(delivery);
    return true;
  }

  private synchronized Lease awaitMessage(Feed feed, long began, long waitNanos)
      throws JMSException {
    boolean asked = false;
    while (!closed && !feed.closed) {
      Lease lease = started ? feed.poll() : null;
      if (lease != null) {
        handovers++;
        return lease;
      }
      feed.throwFailure();
      long left = waitNanos - (System.nanoTime() - began);
      if (left <= 0 && isHopeless(feed, asked)) {
        feed.cancelPull();
        return null;
      }
      if (started && !feed.isPulling()) {
        asked = true;
        pull(feed, left);
      } else {
        pause(feed, left > 0 ? left : RECHECK_NANOS);
      }
    }
    return null;
  }

  /** A receive whose time is up still waits for the broker's answer, if one can come. */
  private boolean isHopeless(Feed feed, boolean asked) {
    return !started || (feed.isPulling() ? feed.isPullDisturbed() : asked);
  }

  private void pull(Feed feed, long waitNanos) {
    long nanos = Math.min(Math.max(0, waitNanos), LONGEST_PULL.toNanos());
    long roundedUp = NANOSECONDS.toMillis(nanos + MILLISECONDS.toNanos(1) - 1);
    feed.pull(Duration.ofMillis(roundedUp), unacknowledged.lastOfEachKey(feed.source));
  }

  private void pause(Feed feed, long nanos) throws JMSException {
    try {
      NANOSECONDS.timedWait(this, nanos);
    } catch (InterruptedException e) {
      feed.cancelPull();
      Thread.currentThread().interrupt();
      throw Failures.causedBy(new JMSException("the receive was interrupted"), e);
    }
  }

  private void serveListeners() {
    for (Runnable next = awaitDelivery(); next != null; next = awaitDelivery()) {
      next.run();
      Thread.interrupted(); // What one listener leaves must not fail the next.
    }
  }

  /** Null once there is no listener. */
  private synchronized Runnable awaitDelivery() {
    while (!closed) {
      List<Feed> served = feeds.stream().filter(feed -> feed.listener != null).toList();
      if (served.isEmpty()) {
        break;
      }
      Runnable delivery = started ? takeDeliveryOrPull(served) : null;
      if (delivery != null) {
        return delivery;
      }
      try {
        wait();
      } catch (InterruptedException e) {
        // Only a close ends this thread.
      }
    }
    hasThread = false;
    return null;
  }

  private Runnable takeDeliveryOrPull(List<Feed> served) {
    for (Feed feed : served) {
      Lease lease = feed.closed ? null : feed.poll();
      if (lease != null) {
        return beginDelivery(feed, feed.listener, lease);
      }
    }
    for (Feed feed : served) {
      if (!feed.closed && !feed.isPulling() && feed.reportFailure(reporter)) {
        pull(feed, FOREVER);
      }
    }
    return null;
  }

  private Runnable beginDelivery(Feed feed, Listener listener, Lease lease) {
    feeds.remove(feed);
    feeds.add(feed);
    inUse.add(feed);
    handovers++;
    return () -> {
      try {
        listen(() -> listener.deliver(lease));
      } finally {
        endUse(feed);
      }
    };
  }

  private void listen(Runnable delivery) {
    listening = Thread.currentThread();
    try {
      delivery.run();
    } finally {
      listening = null;
      endHandover();
    }
  }

  private synchronized void endHandover() {
    handovers--;
    notifyAll();
  }

  private synchronized void endUse(Feed feed) {
    inUse.remove(feed);
    notifyAll();
  }
}
