package escrow.internal.guard;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.internal.Threads;
import escrow.internal.guard.OutboxTable.Count;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Session;
import escrow.v1.Producer.FindUndecidedResponse;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.function.IntConsumer;

/** The thread that sends what waits in the outbox, and notices that the broker is back. */
final class Drainer {
  /** A backlog that cannot be sent takes at most a fifth of a connection's time. */
  private static final int REST_FACTOR = 4;
  private static final long LONGEST_REST_NANOS = SECONDS.toNanos(30);
  private static final long LONG_WAIT_MILLIS = SECONDS.toMillis(60);
  private static final long AT_ONCE = -1;

  final ProducerSession producer;
  final GuardTable guard;
  final Outbox outbox;
  final IntConsumer onDrained;

  private final Duration prepareTimeout;
  private final Thread thread = Threads.daemons("escrow-outbox").newThread(this::serve);
  private final CountDownLatch stop = new CountDownLatch(1);
  private final Semaphore wakeUps = new Semaphore(0);
  private volatile CompletableFuture<?> awaited = new CompletableFuture<>();
  private long nextLookNanos = SECONDS.toNanos(1);
  private CompletableFuture<FindUndecidedResponse> ping;
  private long pingDue;
  /** The causes that have failed a round since the last good one. */
  private final Set<String> reported = new HashSet<>();
  private boolean hasReportedLongWait;

  Drainer(ProducerSession producer, GuardTable guard, Outbox outbox, Duration prepareTimeout,
      IntConsumer onDrained) {
    this.producer = producer;
    this.guard = guard;
    this.outbox = outbox;
    this.prepareTimeout = prepareTimeout;
    this.onDrained = onDrained;
  }

  void start() {
    if (outbox.table.hasLegalName()) {
      thread.start();
    }
  }

  void wake() {
    wakeUps.release();
  }

  void close() {
    stop.countDown();
    wake();
    awaited.completeExceptionally(closing());
    Uninterruptibles.joinUninterruptibly(thread);
  }

  boolean isStopping() {
    return stop.getCount() == 0;
  }

  /** Waits for a reply, unless the guard closes. */
  <T> T await(CompletableFuture<T> reply) {
    awaited = reply;
    if (isStopping()) {
      reply.completeExceptionally(closing());
    }
    return Session.await(reply);
  }

  private static NotDoneException closing() {
    return new NotDoneException(ErrorKind.CLOSED, "the guard is closing");
  }

  private void serve() {
    while (!isStopping()) {
      wakeUps.drainPermits();
      long rest = Math.min(takeTurn(), LONGEST_REST_NANOS);
      if (rest != AT_ONCE && !Uninterruptibles.awaitUninterruptibly(stop, rest, NANOSECONDS)) {
        // Not for long, since another instance may have written to the outbox, and died.
        Uninterruptibles.tryAcquireUninterruptibly(wakeUps, 1, SECONDS);
      }
    }
  }

  /** Gives how long to rest. */
  private long takeTurn() {
    long began = System.nanoTime();
    Count count = count();
    long workNanos = System.nanoTime() - began;
    if (!outbox.exists()) {
      // Each look leaves an error in the database's log.
      nextLookNanos = Math.min(2 * nextLookNanos, LONGEST_REST_NANOS);
      return nextLookNanos / 2;
    }
    if (count.messages() == 0 && !outbox.isBrokerAway()) {
      ping = null;
      return REST_FACTOR * workNanos;
    }
    DrainRound round = null;
    try {
      FindUndecidedResponse answer = awaitPing();
      if (answer != null && count.messages() > 0) {
        began = System.nanoTime();
        round = new DrainRound(this, answer.getOpOffset());
        round.run(count.lastSeq());
        workNanos += System.nanoTime() - began;
        reported.clear();
      }
    } catch (SQLException | RuntimeException e) {
      report(e);
    }
    return round != null && round.hasSent() ? AT_ONCE : REST_FACTOR * workNanos;
  }

  private Count count() {
    try {
      Count count = outbox.count();
      watch(count);
      return count;
    } catch (SQLException | RuntimeException e) {
      boolean stillAbsent = !outbox.exists()
          && e instanceof SQLException refusal && guard.dialect().isUnusableTable(refusal);
      if (!stillAbsent) {
        report(e);
      }
      return Count.NONE;
    }
  }

  /** Warns of a long wait, and again only after the outbox has been empty. */
  private void watch(Count count) {
    if (count.messages() == 0) {
      reported.clear();
      hasReportedLongWait = false;
    } else if (!hasReportedLongWait
        && System.currentTimeMillis() - count.oldestMs() > LONG_WAIT_MILLIS) {
      hasReportedLongWait = true;
      Threads.LOG.log(Level.WARNING, () -> "the oldest of the " + count.messages() + " messages in "
          + outbox.table.name() + " has waited for over a minute"
          + producer.session().trouble().map(trouble -> ": " + trouble).orElse(""));
    }
  }

  /**
   * Null if the broker has yet to answer. The ping is kept for the next turn, and a late answer
   * still lets it drain, so that a slow broker gets the backlog too.
   */
  private FindUndecidedResponse awaitPing() {
    if (ping == null) {
      pingDue = System.nanoTime() + prepareTimeout.toNanos();
      ping = producer.findUndecided(List.of(), producer.session().requestTimeout());
    }
    boolean answered =
        await(ping.handle((answer, failure) -> true).completeOnTimeout(false, 1, SECONDS));
    boolean late = System.nanoTime() - pingDue > 0;
    if (late && !answered) {
      outbox.setBrokerAway(true);
    }
    if (late || !answered) {
      wake(); // After a late answer, the next shows whether the broker is slow or has come back.
    }
    return answered ? takePing(late) : null;
  }

  private FindUndecidedResponse takePing(boolean late) {
    CompletableFuture<FindUndecidedResponse> answered = ping;
    ping = null;
    try {
      FindUndecidedResponse answer = Session.await(answered);
      if (!late) {
        outbox.setBrokerAway(false);
      }
      return answer;
    } catch (EscrowException e) {
      outbox.setBrokerAway(Outbox.mayPass(e));
      throw e;
    }
  }

  /** Once for each cause. An outage of the broker is what the outbox is for, and no news. */
  private void report(Exception trouble) {
    boolean expected = trouble instanceof EscrowException e
        && (Outbox.mayPass(e) || e.kind() == ErrorKind.CLOSED);
    // A driver's text may name the connection, which is a new one each time.
    String cause = trouble instanceof SQLException e && e.getSQLState() != null
        ? e.getSQLState() + " " + e.getErrorCode()
        : trouble.toString();
    if (!expected && !isStopping() && reported.add(cause)) {
      Threads.LOG.log(Level.WARNING,
          () -> "the guard cannot send what waits in " + outbox.table.name() + ": " + trouble);
    }
  }
}
