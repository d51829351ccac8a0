package escrow.jms.internal.classic;

import static java.util.concurrent.TimeUnit.SECONDS;

import escrow.ErrorKind;
import escrow.internal.Threads;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Claims;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Leases;
import escrow.jms.internal.delivery.Sources;
import escrow.jms.internal.delivery.Temporaries;
import escrow.jms.internal.delivery.Unacknowledged;
import escrow.jms.internal.stream.Background;
import escrow.jms.internal.stream.BrokerStream;
import escrow.jms.internal.stream.StreamPool;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import java.lang.System.Logger.Level;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/** What the sessions of a connection share: its stream, and what it holds at the broker. */
final class ConnectionCore {
  private static final int TICKS_PER_RENEWAL = 10;
  /** As long as the broker keeps temporary things. A failover takes less. */
  private static final int OUTAGE_TICKS = 10;

  final Settings settings;
  final BrokerStream stream;
  final Leases leases;
  final Claims claims;
  final Temporaries temporaries;
  final Sources sources;
  volatile ExceptionListener exceptionListener;

  private final Executor reports = Background.serial("escrow-jms-exceptions");
  private final Set<Dispatcher> dispatchers = ConcurrentHashMap.newKeySet();
  private final Runnable onStreamLost = this::onStreamLost;
  private final Future<?> timer;
  private volatile boolean closed;
  private boolean started;
  private long ticks;
  private long ticksAway;

  ConnectionCore(Settings settings) throws JMSException {
    this.settings = settings;
    stream = Failures.checked(() -> StreamPool.borrow(settings.endpoint()));
    leases = new Leases(stream);
    claims = new Claims(stream, this::report);
    temporaries = new Temporaries(stream, claims);
    sources = new Sources(stream, claims, temporaries, leases);
    stream.session().addStreamLostListener(onStreamLost);
    timer = Background.TIMERS.scheduleWithFixedDelay(this::tick, 1, 1, SECONDS);
  }

  synchronized Dispatcher newDispatcher(Unacknowledged unacknowledged) {
    Dispatcher dispatcher = new Dispatcher(stream, unacknowledged, this::report);
    dispatchers.add(dispatcher);
    if (started) {
      dispatcher.start();
    }
    return dispatcher;
  }

  void remove(Dispatcher dispatcher) {
    dispatchers.remove(dispatcher);
  }

  synchronized void start() {
    started = true;
    dispatchers.forEach(Dispatcher::start);
  }

  /** Halts each dispatcher in the given way, and then waits for their listeners. */
  void halt(Consumer<Dispatcher> how) throws IllegalStateException {
    if (dispatchers.stream().anyMatch(Dispatcher::isCalledByListener)) {
      throw new IllegalStateException(
          "a MessageListener may not stop or close its own connection; use another thread");
    }
    synchronized (this) {
      started = false;
      dispatchers.forEach(how);
    }
    dispatchers.forEach(Dispatcher::awaitPause);
    stream.awaitTracked();
  }

  /** For trouble that no call can throw. Never waits. */
  void report(JMSException trouble) {
    reports.execute(() -> {
      ExceptionListener listener = exceptionListener;
      if (closed) {
        return;
      }
      if (listener == null) {
        Threads.LOG.log(Level.WARNING, "a JMS connection has trouble", trouble);
      } else {
        listener.onException(trouble);
      }
    });
  }

  void close() {
    closed = true;
    timer.cancel(false);
    stream.session().removeStreamLostListener(onStreamLost);
    temporaries.forgetAll();
    claims.releaseAll();
    stream.awaitTracked();
    StreamPool.giveBack(stream);
  }

  private void onStreamLost() {
    dispatchers.forEach(Dispatcher::onStreamLost);
    leases.renew();
  }

  private void tick() {
    dispatchers.forEach(Dispatcher::tick);
    if (++ticks % TICKS_PER_RENEWAL == 0) {
      leases.renew();
    }
    Optional<String> trouble = stream.session().trouble();
    ticksAway = trouble.isEmpty() ? 0 : ticksAway + 1;
    if (ticksAway == OUTAGE_TICKS) {
      report(new JMSException("no broker has answered for " + OUTAGE_TICKS + " s, and the"
          + " connection keeps trying: " + trouble.orElseThrow(), ErrorKind.UNAVAILABLE.name()));
    }
  }
}
