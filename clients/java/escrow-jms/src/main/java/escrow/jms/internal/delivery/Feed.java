package escrow.jms.internal.delivery;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.primitives.Ints;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.internal.Threads;
import escrow.internal.session.Limits;
import escrow.internal.session.Request;
import escrow.jms.internal.Failures;
import escrow.jms.internal.stream.BrokerStream;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Consumer.DamagedMessage;
import escrow.v1.Consumer.Delivery;
import escrow.v1.Consumer.NackRequest;
import escrow.v1.Consumer.PullResponse;
import jakarta.jms.ExceptionListener;
import jakarta.jms.JMSException;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * One consumer's pulls. It pulls only when the application is ready for a message, so an idle or
 * busy consumer keeps nothing from others. Guarded by its dispatcher.
 */
public final class Feed {
  /** A batch grows while the application gets through it in this time. */
  private static final long QUICK_NANOS = MILLISECONDS.toNanos(100);
  /** What the application has not asked for by then goes back to the others. */
  private static final long STALE_NANOS = SECONDS.toNanos(1);

  final Source source;
  /** Null while the application calls receive. */
  Dispatcher.Listener listener;
  boolean closed;

  private final Dispatcher dispatcher;
  private final BrokerStream stream;
  private final int largestBatch;
  private final Deque<Lease> fetched = new ArrayDeque<>();
  private long arrivedAt;
  private int lastBatch;
  /** How many it has given back unseen, and not got again. */
  private int returned;
  /** If above 0, the size of the next pull. */
  private int catchUp;
  private Request pull;
  private CompletableFuture<Void> pullEnded;
  private boolean pullCancelled;
  private long streamsLostAtPull;
  private EscrowException failure;
  /** After a failure, a listener's pulls rest until the next tick. */
  private boolean resting;
  private String lastReported;

  Feed(Dispatcher dispatcher, BrokerStream stream, Source source, int largestBatch) {
    this.dispatcher = dispatcher;
    this.stream = stream;
    this.source = source;
    this.largestBatch = largestBatch;
  }

  /** Null if no message is at hand. */
  Lease poll() {
    Lease next = fetched.poll();
    while (next != null && next.hasExpiredHere()) {
      source.leases.returnUnseen(List.of(next));
      next = fetched.poll();
    }
    return next;
  }

  void unread(Lease lease) {
    fetched.addFirst(lease);
  }

  boolean isPulling() {
    return pull != null;
  }

  /** Whether its pull will not end when its wait does. */
  boolean isPullDisturbed() {
    return !stream.isConnected() || streamsLostAtPull != stream.session().streamsLost();
  }

  void pull(Duration wait, List<String> behind) {
    boolean keepsUp = System.nanoTime() - arrivedAt < QUICK_NANOS;
    int batch = catchUp > 0
        ? catchUp
        : Ints.constrainToRange(keepsUp ? 2 * lastBatch : lastBatch / 2, 1, largestBatch);
    catchUp = 0;
    pull = Request.of(Command.newBuilder().setPull(source.pull.toBuilder()
            .setMaxMessages(batch).setWaitMs((int) wait.toMillis()).addAllBehind(behind)))
        .waiting(wait)
        .then(this::takeReply);
    pullEnded = new CompletableFuture<>();
    pullCancelled = false;
    streamsLostAtPull = stream.session().streamsLost();
    stream.session().submit(pull);
  }

  /** What the pull still brings goes back, so that it cannot overtake a redelivery. */
  void cancelPull() {
    if (pull != null && !pullCancelled) {
      pullCancelled = true;
      stream.track(pullEnded);
      stream.session().cancel(pull);
    }
  }

  void returnFetched() {
    source.leases.returnUnseen(List.copyOf(fetched));
    returned += fetched.size();
    fetched.clear();
  }

  /**
   * The broker offers messages in the order of their return, and sorts only those of one pull. So
   * if later ones have gone back first, the next pull takes them all.
   */
  void rewindBy(int redelivered) {
    if (returned > 0) {
      catchUp = Math.min(returned + redelivered, Limits.RECEIPTS);
    }
    returnFetched();
  }

  /** The cancel goes first, or the waiting pull would take what is given back. */
  void withdraw() {
    cancelPull();
    returnFetched();
  }

  void tick() {
    resting = false;
    if (!source.isPrivate() && System.nanoTime() - arrivedAt > STALE_NANOS) {
      returnFetched();
    }
  }

  void throwFailure() throws JMSException {
    EscrowException pending = failure;
    failure = null;
    if (pending != null) {
      throw Failures.of(pending);
    }
  }

  /** Tells of a listener's failed pull, once for each cause. True if it may pull now. */
  boolean reportFailure(ExceptionListener reporter) {
    if (failure != null) {
      if (!failure.getMessage().equals(lastReported)) {
        reporter.onException(Failures.of(failure));
      }
      lastReported = failure.getMessage();
      failure = null;
      resting = true;
    }
    return !resting;
  }

  private void takeReply(Reply reply, EscrowException error) {
    CompletableFuture<Void> ended;
    synchronized (dispatcher) {
      pull = null;
      ended = pullEnded;
      if (error == null) {
        accept(reply.getPull());
      } else if (!pullCancelled && error.kind() != ErrorKind.UNAVAILABLE
          && error.kind() != ErrorKind.OUTCOME_UNKNOWN) {
        failure = error;
      }
      dispatcher.notifyAll();
    }
    ended.complete(null);
  }

  private void accept(PullResponse pulled) {
    for (Delivery delivery : pulled.getDeliveriesList()) {
      fetched.add(source.leases.hold(source, delivery));
    }
    arrivedAt = System.nanoTime();
    lastBatch = pulled.getDeliveriesCount();
    returned = lastBatch == 0 && !pullCancelled ? 0 : Math.max(0, returned - lastBatch);
    lastReported = null;
    if (pullCancelled) {
      returnFetched();
    }
    for (DamagedMessage damaged : pulled.getDamagedList()) {
      Threads.LOG.log(Level.WARNING, "offset " + damaged.getOffset() + " of "
          + source.pull.getTopic() + " is damaged: " + damaged.getDetail());
      stream.session().post(Command.newBuilder().setNack(NackRequest.newBuilder()
          .addReceipts(damaged.getReceipt()).setReason("the message is damaged")));
    }
  }
}
