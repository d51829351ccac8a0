package escrow.internal.jca.inflow;

import static escrow.internal.jca.Failures.LOG;

import escrow.internal.jca.Failures;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.ExceptionListener;
import jakarta.jms.JMSException;
import jakarta.jms.ServerSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.XAConnection;
import jakarta.resource.spi.work.WorkException;
import jakarta.resource.spi.work.WorkManager;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.TimeUnit;
import javax.naming.NamingException;

/** One connection of a bean, with its consumer and the workers that share the messages. */
final class WorkerPool implements ServerSessionPool, AutoCloseable {
  private static final Duration LONGEST_DRAIN = Duration.ofMinutes(1);

  private enum State { OPEN, DRAINING, CLOSED }

  private final XAConnection connection;
  private final WorkManager work;
  private final List<Worker> workers = new ArrayList<>();
  private final Deque<Worker> idle = new ArrayDeque<>();
  private ConnectionConsumer consumer;
  private State state = State.OPEN;
  private int running;

  WorkerPool(XAConnection connection, WorkManager work) {
    this.connection = connection;
    this.work = work;
  }

  /** @param onFailure hears if only a new connection can go on */
  void subscribe(Source source, Bean bean, ExceptionListener onFailure)
      throws JMSException, NamingException {
    connection.setExceptionListener(failure -> {
      if (Failures.hasEnded(failure)) {
        onFailure.onException(failure);
      } else {
        LOG.log(Level.WARNING, "cannot receive from " + source + ": " + failure.getMessage());
      }
    });
    while (workers.size() < source.maxSessions()) {
      workers.add(Worker.open(connection, source.acknowledgeMode(), bean, this));
    }
    synchronized (this) {
      idle.addAll(workers);
    }
    consumer = source.consume(connection, this);
  }

  void start() throws JMSException {
    connection.start();
  }

  /** The one that finished last, so that a light load keeps to few of the bean's instances. */
  @Override
  public synchronized ServerSession getServerSession() throws JMSException {
    try {
      while (state == State.DRAINING || state == State.OPEN && idle.isEmpty()) {
        wait();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Failures.causedBy(e, new JMSException("interrupted while waiting for a session"));
    }
    if (state == State.CLOSED) {
      throw new jakarta.jms.IllegalStateException("the bean is stopped");
    }
    return idle.pop();
  }

  /** Once the pool is closing, the worker's message stays untried, and goes back at the close. */
  void run(Worker worker) {
    synchronized (this) {
      if (state != State.OPEN) {
        return;
      }
      running++;
    }
    try {
      work.startWork(worker);
    } catch (WorkException noThread) {
      worker.run();
    }
  }

  synchronized void finished(Worker worker) {
    running--;
    idle.push(worker);
    notifyAll();
  }

  synchronized boolean isOpen() {
    return state == State.OPEN;
  }

  synchronized void beginToClose() {
    if (state == State.OPEN) {
      state = State.DRAINING;
    }
  }

  @Override
  public void close() {
    drain();
    Failures.close(consumer == null ? null : consumer::close);
    Failures.close(connection);
    workers.forEach(worker -> Failures.close(worker::releaseEndpoint));
  }

  private synchronized void drain() {
    beginToClose();
    long deadline = System.nanoTime() + LONGEST_DRAIN.toNanos();
    try {
      while (running > 0 && deadline - System.nanoTime() > 0) {
        TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    if (running > 0) {
      LOG.log(Level.WARNING, running + " deliveries have not finished, and may come again");
    }
    state = State.CLOSED;
    notifyAll();
  }
}
