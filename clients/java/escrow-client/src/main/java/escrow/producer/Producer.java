package escrow.producer;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.Message;
import escrow.OutcomeUnknownException;
import escrow.Placement;
import escrow.Verdict;
import escrow.internal.Require;
import escrow.internal.session.Limits;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.internal.session.Tracing;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Producer.PrepareRequest;
import escrow.v1.Producer.RecallRequest;
import escrow.v1.Producer.SendRequest;
import escrow.v1.Types;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Sends messages. It is one connection, and thread-safe: share one across the process.
 *
 * <pre>{@code
 * try (Producer producer = Producer.connect(ConnectionOptions.of("localhost:8081"), "shop")) {
 *   producer.send(Message.of("orders", "order 17"));
 * }
 * }</pre>
 *
 * <p>A call takes 1 to 1,024 messages of 8 MiB together, for any topics: all or none. It returns
 * once they are on the broker's disk, or throws an {@link EscrowException}. Requests are batched,
 * keep the order of one thread's calls, and are repeated after a reconnect without making
 * duplicates.
 *
 * <p>A call whose name ends in {@code Async} never waits. Where the other would wait for room, it
 * fails as {@link ErrorKind#BUFFER_FULL}. Its future completes on the I/O thread, so what is
 * chained to it must be quick. That may make further {@code Async} calls, but no blocking ones.
 */
public final class Producer implements AutoCloseable {
  /** Does the work that a transaction's messages announce, and says how it ended. */
  @FunctionalInterface
  public interface LocalWork {
    Verdict run(String transactionId) throws Exception;
  }

  private static final int ID_BYTES = 256;

  private final ProducerSession core;
  private final int checkAfterMs;

  private Producer(Builder from) {
    checkAfterMs = (int) from.checkAfter.toMillis();
    Checker checker = from.checker;
    core = new ProducerSession(from.options, from.group, new ProducerSession.Settings(
        from.transactionalId, checker == null ? null : wire -> ask(checker, Check.of(wire)),
        from.maxChecksInFlight, from.bufferedRequests, from.bufferedBytes));
  }

  /** Connects with the defaults, as {@link Builder#connect} does. */
  public static Producer connect(ConnectionOptions options, String group) {
    return builder(options, group).connect();
  }

  /**
   * Begins a producer with options.
   *
   * @param group names the instances of one service, which answer for each other's transactions
   */
  public static Builder builder(ConnectionOptions options, String group) {
    return new Builder(options, group);
  }

  /** Releases messages at once. */
  public Sent send(Message... messages) {
    return send(List.of(messages));
  }

  /** Releases messages at once. */
  public Sent send(List<Message> messages) {
    Session.refuseOnIoThread();
    return Session.await(submitSend(messages, true));
  }

  public CompletableFuture<Sent> sendAsync(Message... messages) {
    return sendAsync(List.of(messages));
  }

  public CompletableFuture<Sent> sendAsync(List<Message> messages) {
    return submitSend(messages, false);
  }

  /** Leaves messages with the broker as halves, for the caller to decide. */
  public Prepared prepare(Message... messages) {
    return prepare(List.of(messages));
  }

  /** Leaves messages with the broker as halves, for the caller to decide. */
  public Prepared prepare(List<Message> messages) {
    Session.refuseOnIoThread();
    return Session.await(submitPrepare(messages, true));
  }

  public CompletableFuture<Prepared> prepareAsync(Message... messages) {
    return prepareAsync(List.of(messages));
  }

  public CompletableFuture<Prepared> prepareAsync(List<Message> messages) {
    return submitPrepare(messages, false);
  }

  /**
   * Prepares the message, runs the work on this thread, and passes its verdict on. For work in a
   * SQL database, use {@link escrow.guard.Guard}, which needs no checker.
   *
   * <p>If the prepare fails, the work does not run. Once it has run, there are two errors: a
   * {@link ErrorKind#CONFLICT}, and an unknown outcome if it threw, could not tell, or its verdict
   * was not confirmed. The check-back then settles the transaction, so do not repeat the work.
   */
  public Decided sendInTransaction(Message message, LocalWork work) {
    try (Prepared half = prepare(message)) {
      Verdict verdict;
      try {
        verdict = Objects.requireNonNull(work.run(half.id()), "the verdict");
      } catch (Exception e) {
        throw leftToCheck(half, "the work threw " + e, e);
      }
      if (verdict.kind() == Verdict.Kind.UNKNOWN) {
        throw leftToCheck(half, verdict.detail(), null);
      }
      try {
        return verdict.kind() == Verdict.Kind.COMMIT ? half.commit() : half.rollback();
      } catch (EscrowException e) {
        throw e.kind() == ErrorKind.CONFLICT ? e : leftToCheck(half, e.getMessage(), e);
      }
    }
  }

  /** Begins a transaction of many messages and acks, with a time-out of a minute. */
  public StagedTransaction begin() {
    return begin(Duration.ofMinutes(1));
  }

  /**
   * Begins a transaction of many messages and acks. Any number may be open at once.
   *
   * @param timeout from its first operation until it must be committed or prepared, up to 24 hours
   */
  public StagedTransaction begin(Duration timeout) {
    return new StagedTransaction(this, Require.timeout("the transaction's time-out", timeout));
  }

  /** Commits by id, as after an unknown outcome or a restart. */
  public Decided commit(String transactionId) {
    Session.refuseOnIoThread();
    return Session.await(decide(Require.text("the id", transactionId, ID_BYTES), true));
  }

  /** Rolls back by id, as after an unknown outcome or a restart. */
  public Decided rollback(String transactionId) {
    Session.refuseOnIoThread();
    return Session.await(decide(Require.text("the id", transactionId, ID_BYTES), false));
  }

  /** Cancels a delayed message that was sent or committed, unless {@link ErrorKind#TOO_LATE}. */
  public void recall(String messageId) {
    core.session().call(Command.newBuilder().setRecall(
        RecallRequest.newBuilder().setMessageId(Require.text("the id", messageId, ID_BYTES))));
  }

  /**
   * Completes when a broker first answers, or fails when each address has been tried once in vain.
   * After {@link Builder#start}, this tells a wrong key from a broker that is only away.
   */
  public CompletableFuture<Void> firstAttempt() {
    return core.session().firstRound().copy();
  }

  /** Whether it has a stream to a broker right now. */
  public boolean isConnected() {
    return connectionTrouble().isEmpty();
  }

  /** Why it is not connected, unless it is. */
  public Optional<String> connectionTrouble() {
    return core.session().trouble();
  }

  /** Closes with a time-out of 10 s. */
  @Override
  public void close() {
    close(Session.CLOSE_TIMEOUT);
  }

  /**
   * Waits for running checkers, refuses new sends, and gives unanswered requests time to finish.
   *
   * @return false if some did not. Each of those has failed with its own outcome.
   */
  public boolean close(Duration timeout) {
    return core.close(timeout);
  }

  /** @hidden */
  public ProducerSession core() {
    return core;
  }

  int checkAfterMs() {
    return checkAfterMs;
  }

  CompletableFuture<Decided> decide(String id, boolean commit) {
    CompletableFuture<Decided> result = new CompletableFuture<>();
    core.session().submit(Request.of(ProducerSession.decision(id, commit))
        .then(completing(result, () -> id, reply -> Decided.of(id, commit, reply.getDecide()))));
    return result;
  }

  private CompletableFuture<Sent> submitSend(List<Message> messages, boolean mayWait) {
    List<Types.Message> wire = stamp(messages);
    SendRequest.Builder send = SendRequest.newBuilder().addAllMessages(wire);
    CompletableFuture<Sent> result = new CompletableFuture<>();
    Request request = Request
        .whenConnected(() -> Command.newBuilder().setSend(send.setId(core.nextId())))
        .then(completing(result, () -> send.getId().isEmpty() ? null : send.getId(), reply ->
            new Sent(send.getId(), Placement.allOf(reply.getSend().getPlacementsList()))));
    submit(request, wire, mayWait, result);
    return result;
  }

  private CompletableFuture<Prepared> submitPrepare(List<Message> messages, boolean mayWait) {
    List<Types.Message> wire = stamp(messages);
    Prepared half = new Prepared(this);
    CompletableFuture<Prepared> result = new CompletableFuture<>();
    Request request = Request
        .whenConnected(() -> Command.newBuilder().setPrepare(PrepareRequest.newBuilder()
            .setId(half.begin(core.nextId())).setCheckAfterMs(checkAfterMs).addAllMessages(wire)))
        .then((reply, failure) -> {
          if (failure != null) {
            half.close();
            result.completeExceptionally(failure.about(half.id()));
          } else if (!result.complete(half)) {
            half.close(); // The caller has cancelled the future, or timed it out.
          }
        });
    submit(request, wire, mayWait, result);
    return result;
  }

  private void submit(
      Request request, List<Types.Message> wire, boolean mayWait, CompletableFuture<?> result) {
    try {
      Duration patience = mayWait ? core.session().requestTimeout() : Duration.ZERO;
      core.submit(request, Limits.check(wire), patience);
    } catch (EscrowException overALimit) {
      result.completeExceptionally(overALimit);
    }
  }

  private static List<Types.Message> stamp(List<Message> messages) {
    List<Types.Message> wire = new ArrayList<>(messages.size());
    for (Message message : messages) {
      wire.add(Tracing.stamp(message));
    }
    return wire;
  }

  private static <T> Request.Callback completing(
      CompletableFuture<T> result, Supplier<String> id, Function<Reply, T> read) {
    return (reply, failure) -> {
      if (failure == null) {
        result.complete(read.apply(reply));
      } else {
        result.completeExceptionally(failure.about(id.get()));
      }
    };
  }

  private static EscrowException leftToCheck(Prepared half, String why, Exception cause) {
    return new OutcomeUnknownException(
        why + "; the check-back will settle transaction " + half.id(), cause).about(half.id());
  }

  private static Verdict ask(Checker checker, Check check) {
    try {
      return checker.check(check);
    } catch (Exception e) {
      return Verdict.unknown("the checker threw " + e);
    }
  }

  /** A producer's options. */
  public static final class Builder {
    private final ConnectionOptions options;
    private final String group;
    private Checker checker;
    private Duration checkAfter = Duration.ZERO;
    private String transactionalId = "";
    private int maxChecksInFlight = ProducerSession.Settings.DEFAULT.checkThreads();
    private int bufferedRequests = ProducerSession.Settings.DEFAULT.bufferedRequests();
    private long bufferedBytes = ProducerSession.Settings.DEFAULT.bufferedBytes();

    private Builder(ConnectionOptions options, String group) {
      this.options = Objects.requireNonNull(options);
      this.group = Objects.requireNonNull(group);
    }

    /** Answers for the group's halves that were not sent through a guard. */
    public Builder checker(Checker value) {
      checker = Objects.requireNonNull(value);
      return this;
    }

    /** How long the broker waits before it first checks such a half. The default is its setting. */
    public Builder checkAfter(Duration wait) {
      checkAfter = Require.timeout("checkAfter", wait);
      return this;
    }

    /** How many checks run at once, each on its own thread: 1 to 1,024, and by default 8. */
    public Builder maxChecksInFlight(int count) {
      maxChecksInFlight = Require.within("maxChecksInFlight", count, 1, 1024);
      return this;
    }

    /** Bounds the unanswered sends and prepares. The defaults are 16,384 and 64 MiB. */
    public Builder sendBuffer(int requests, long bytes) {
      bufferedRequests = Require.within("the buffer's requests", requests, 1, Integer.MAX_VALUE);
      bufferedBytes = Require.within("the buffer's bytes", bytes, 1L, Long.MAX_VALUE);
      return this;
    }

    /**
     * Names one instance of the service, across its restarts. Connecting rolls back the open
     * transactions of the previous producer with this id, which is then {@link ErrorKind#FENCED}.
     */
    public Builder transactionalId(String id) {
      transactionalId = Limits.checkName("transactional id", id);
      return this;
    }

    /** Fails unless one of the addresses answers. From then on it reconnects by itself. */
    public Producer connect() {
      Producer producer = new Producer(this);
      producer.core.session().connect();
      return producer;
    }

    /** Connects in the background, so that a service can start while the broker is away. */
    public Producer start() {
      Producer producer = new Producer(this);
      producer.core.session().start();
      return producer;
    }
  }
}
