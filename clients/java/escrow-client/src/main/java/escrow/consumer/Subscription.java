package escrow.consumer;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.consumer.Prefetch.Leased;
import escrow.internal.Require;
import escrow.internal.Threads;
import escrow.internal.session.Attachment;
import escrow.internal.session.Limits;
import escrow.internal.session.Session;
import escrow.internal.session.Tracing;
import escrow.v1.Attach.AttachRequest;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.function.BiFunction;
import java.util.function.Function;

/**
 * Feeds a topic's messages to a handler, until it or its consumer is closed. Until then its threads
 * keep the JVM alive.
 *
 * <p>It renews leases while handlers run, and batches acks. It fetches ahead only what its handlers
 * get through in about 100 ms, so a slow consumer leaves the rest to others.
 */
public final class Subscription implements AutoCloseable {
  /** Further errors are not reported while the listener lags behind. */
  private static final int MOST_UNREPORTED = 1024;
  private static final ThreadLocal<Subscription> OF_THIS_THREAD = new ThreadLocal<>();

  private final Consumer consumer;
  private final Handler handler;
  private final Function<DamagedMessage, Disposition> onDamaged;
  private final java.util.function.Consumer<Throwable> onError;
  private final List<Thread> workers = new ArrayList<>();
  private final ScheduledThreadPoolExecutor background =
      Threads.loop(Threads.daemons("escrow-leases"));
  private final Feed feed;
  /** Null unless it is exclusive or temporary. */
  private final Attachment attachment;

  private Subscription(Builder from, Handler handler, Attachment attachment) {
    consumer = from.consumer;
    this.handler = handler;
    this.attachment = attachment;
    onDamaged = from.onDamaged;
    onError = from.onError;
    feed = new Feed(
        new Feed.Settings(consumer.session, from.group(), from.pull(attachment), from.lease,
            attachment, background, this::report),
        new Prefetch(from.concurrency, from.prefetchMessages, from.prefetchBytes));
    for (int i = 0; i < from.concurrency; i++) {
      Thread worker = new Thread(this::work, "escrow-" + from.pull.topic() + "-" + i);
      worker.setDaemon(false);
      workers.add(worker);
    }
  }

  /**
   * Why it has stopped for good, if it has. When it is away for longer than its linger, the broker
   * deletes its temporary group or topic, and may admit another exclusive consumer.
   */
  public Optional<EscrowException> ended() {
    return Optional.ofNullable(attachment).map(held -> held.ended().getNow(null));
  }

  /** Closes with a time-out of 10 s. */
  @Override
  public void close() {
    close(Session.CLOSE_TIMEOUT);
  }

  /**
   * Stops pulling, gives back what it has fetched ahead, and waits for the running handlers however
   * long they take. Then it gives the broker time to confirm their acks.
   *
   * @return false if it did not, so that those messages may be delivered again
   * @throws IllegalStateException if one of its own callbacks calls it
   */
  public boolean close(Duration timeout) {
    refuseOnOwnThread();
    stopPulling();
    awaitHandlers();
    long began = System.nanoTime();
    boolean confirmed = feed.awaitBroker(timeout);
    if (attachment != null) {
      CompletableFuture<Void> detached = attachment.detach();
      long left = NANOSECONDS.convert(timeout) - (System.nanoTime() - began);
      detached.completeOnTimeout(null, consumer.isConnected() ? left : 0, NANOSECONDS).join();
    }
    Threads.finish(background);
    consumer.subscriptions.remove(this);
    return confirmed;
  }

  void refuseOnOwnThread() {
    Session.refuseOnIoThread();
    if (OF_THIS_THREAD.get() == this) {
      throw new IllegalStateException("a handler cannot close its own subscription or consumer;"
          + " close it from another thread");
    }
  }

  void stopPulling() {
    feed.stopPulling();
  }

  void awaitHandlers() {
    workers.forEach(Uninterruptibles::joinUninterruptibly);
  }

  private Subscription start(Pulled first) {
    background.execute(() -> OF_THIS_THREAD.set(this));
    workers.forEach(Thread::start);
    consumer.subscriptions.add(this);
    feed.start(first);
    if (attachment != null) {
      attachment.ended().thenAccept(this::end);
    }
    return this;
  }

  private void end(EscrowException cause) {
    feed.stopPulling();
    report(new NotDoneException(cause.kind(), "the subscription of " + consumer.group
        + " has ended for good; close it and subscribe again: " + cause.getMessage(), cause));
  }

  private void work() {
    OF_THIS_THREAD.set(this);
    for (Leased message = feed.take(); message != null; message = feed.take()) {
      long began = System.nanoTime();
      feed.finish(message, handle(message), System.nanoTime() - began);
      Thread.interrupted(); // What one handler leaves must not fail the next.
    }
  }

  private Disposition handle(Leased message) {
    if (message.hasExpiredHere()) {
      return Disposition.UNTRIED;
    }
    try {
      Delivery delivery = message.delivery();
      Disposition how = delivery == null
          ? onDamaged.apply(message.damaged())
          : Tracing.within(delivery.stored(), () -> handler.handle(delivery));
      return Objects.requireNonNull(how, "the handler returned null");
    } catch (Exception | Error e) {
      report(e);
      return Disposition.retry().because(e.toString());
    }
  }

  private void report(Throwable error) {
    if (background.getQueue().size() < MOST_UNREPORTED) {
      background.execute(() -> onError.accept(error));
    }
  }

  /** A subscription's options. */
  public static final class Builder {
    private final Consumer consumer;
    private Pull pull;
    private boolean exclusive;
    private boolean temporary;
    private Duration linger = Duration.ofSeconds(10);
    private int concurrency = 1;
    private Duration lease = Duration.ofSeconds(30);
    private int prefetchMessages = 1024;
    private long prefetchBytes = 8 << 20;
    private java.util.function.Consumer<Throwable> onError;
    private Function<DamagedMessage, Disposition> onDamaged = damaged -> {
      throw new NotDoneException(ErrorKind.DAMAGED, "the message at offset " + damaged.offset()
          + " is damaged (" + damaged.detail() + "); it returns until onDamaged acknowledges it");
    };

    Builder(Consumer consumer, String topic) {
      this.consumer = consumer;
      pull = Pull.of(topic);
      onError = error -> Threads.LOG.log(Level.WARNING,
          "the subscription of " + consumer.group + " to " + topic + " has had an error", error);
    }

    /** How many handlers run at once, each on its own thread: 1 to 1,024, and by default 1. */
    public Builder concurrency(int handlers) {
      concurrency = Require.within("concurrency", handlers, 1, 1024);
      return this;
    }

    /** Where the group starts if it has not read the topic before. The default is the oldest. */
    public Builder from(Start start) {
      pull = pull.from(start);
      return this;
    }

    public Builder filter(Filter filter) {
      pull = pull.filter(filter);
      return this;
    }

    /** Keeps the group's other consumers off the topic. Fails as {@code IN_USE} if one has it. */
    public Builder exclusive() {
      exclusive = true;
      return this;
    }

    /** If this makes the group, the group ends with its last subscription, and all that is owed. */
    public Builder temporary() {
      temporary = true;
      return this;
    }

    /**
     * How long an exclusive or temporary subscription outlasts a lost connection: up to an hour,
     * and by default 10 s.
     */
    public Builder linger(Duration time) {
      linger = Require.within("the linger", time, Require.MILLISECOND, Duration.ofHours(1));
      return this;
    }

    /** Its messages go to other consumers as soon as its connection ends, whatever the lease. */
    public Builder returnOnDisconnect() {
      pull = pull.returnOnDisconnect();
      return this;
    }

    /** How soon messages go to another consumer if this one dies. The default is 30 s. */
    public Builder lease(Duration length) {
      lease = Require.within("the lease", length, Duration.ofMillis(100), Pull.LONGEST_LEASE);
      return this;
    }

    /** Bounds what waits for a handler. The defaults are 1,024 and 8 MiB. */
    public Builder maxPrefetch(int messages, long bytes) {
      prefetchMessages = Require.within("the prefetched messages", messages, 0, Limits.RECEIPTS);
      prefetchBytes = Require.within("the prefetched bytes", bytes, 1L, Long.MAX_VALUE);
      return this;
    }

    /**
     * Hears of trouble that the subscription rides out: a failed pull or ack, a lost lease, a
     * handler's exception. It runs on the thread that renews leases, so it must be quick. By
     * default each goes to the {@link System.Logger} "escrow".
     */
    public Builder onError(java.util.function.Consumer<Throwable> listener) {
      onError = Objects.requireNonNull(listener);
      return this;
    }

    /** Runs in place of the handler for a damaged message, which is otherwise an error. */
    public Builder onDamaged(Function<DamagedMessage, Disposition> damageHandler) {
      onDamaged = Objects.requireNonNull(damageHandler);
      return this;
    }

    /** Returns once the broker knows the group, and throws if it is away or refuses. */
    public Subscription subscribe(Handler handler) {
      Objects.requireNonNull(handler);
      Attachment attachment = attach(Attachment::attach);
      try {
        Pull first = pull(attachment).maxMessages(concurrency).maxWait(Duration.ZERO);
        Pulled pulled = Pulled.of(consumer.session.call(first.requestAs(group())).getPull());
        return new Subscription(this, handler, attachment).start(pulled);
      } catch (EscrowException e) {
        if (attachment != null) {
          CompletableFuture<Void> detached = attachment.detach();
          if (e instanceof NotDoneException && consumer.isConnected()) {
            detached.join(); // Or the next try, on another stream, could find the group taken.
          }
        }
        throw e;
      }
    }

    /** Returns at once. If the broker is away or refuses, it reports that, and keeps trying. */
    public Subscription subscribeInBackground(Handler handler) {
      Objects.requireNonNull(handler);
      return new Subscription(this, handler, attach(Attachment::attachInBackground))
          .start(new Pulled(List.of(), List.of()));
    }

    private boolean isOnTemporaryTopic() {
      return pull.topic().startsWith(Attachment.TEMPORARY);
    }

    /** A temporary topic has one group, of its own name. */
    private String group() {
      return isOnTemporaryTopic() ? pull.topic() : consumer.group;
    }

    /** Null if the subscription needs none. */
    private Attachment attach(BiFunction<Session, AttachRequest, Attachment> how) {
      if (!exclusive && !temporary && !isOnTemporaryTopic()) {
        return null;
      }
      return how.apply(consumer.session, pull.attachingAs(group())
          .setOwner(Attachment.randomName())
          .setExclusive(exclusive)
          .setTemporary(temporary || isOnTemporaryTopic())
          .setLingerMs((int) linger.toMillis())
          .build());
    }

    private Pull pull(Attachment attachment) {
      return pull.ownedBy(attachment == null ? "" : attachment.owner())
          .lease(lease)
          .maxBytes((int) Math.min(prefetchBytes, Limits.BODY_BYTES));
    }
  }
}
