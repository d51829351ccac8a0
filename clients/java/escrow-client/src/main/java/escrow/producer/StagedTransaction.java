package escrow.producer;

import com.google.common.collect.Comparators;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.Message;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.Receipt;
import escrow.internal.Require;
import escrow.internal.session.Limits;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.internal.session.Tracing;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.NackRequest;
import escrow.v1.Producer.DecideResponse;
import escrow.v1.Producer.StageRequest;
import escrow.v1.Producer.StageRequest.Then;
import escrow.v1.Types;
import java.time.Duration;
import java.util.List;
import java.util.Set;

/**
 * Sends, to any topics, and acks that take effect together: up to 100,000 by the broker's default.
 * For one thread at a time.
 *
 * <p>They are staged at the broker a mebibyte at a time, so a small transaction is one round trip.
 * It is <em>open</em> until it is committed or prepared. An open one is rolled back by its first
 * error, which later calls repeat; by its time-out or a lost connection, which the next call
 * reports as {@link ErrorKind#CONFLICT}; and by {@link #close}.
 */
public final class StagedTransaction implements AutoCloseable {
  private static final int PART_BYTES = 1 << 20;
  /** Refusals of a repeated commit which show that the first one failed too. */
  private static final Set<ErrorKind> RULE_OUT_COMMIT =
      Set.of(ErrorKind.CONFLICT, ErrorKind.FENCED, ErrorKind.LEASE_LOST);

  private final Producer producer;
  private final Session session;
  private final Duration timeout;
  /** What has been gathered and not staged. */
  private final StageRequest.Builder part = StageRequest.newBuilder();
  private int partBytes;
  private String id;
  /** Null until the first operation. */
  private Long deadline;
  private long streamsLost;
  /** What further operations fail with. Null while it is open. */
  private EscrowException ended;
  private boolean commitSent;
  private boolean commitInDoubt;
  /** Whether the broker may have a part that stays open. */
  private boolean partSent;

  StagedTransaction(Producer producer, Duration timeout) {
    this.producer = producer;
    this.session = producer.core().session();
    this.timeout = timeout;
  }

  /** If the producer has never reached a broker, this waits until it has. */
  public String id() {
    if (id == null && !producer.core().isRegistered()) {
      Session.refuseOnIoThread();
      Session.await(producer.core().findUndecided(List.of(), session.requestTimeout()));
    }
    if (id == null) {
      id = producer.core().nextId();
    }
    return id;
  }

  /** Adds a message. One that a rollback is to release is staged at once. */
  public void send(Message message) {
    operate(() -> {
      Types.Message wire = Tracing.stamp(message);
      makeRoom(Limits.check(wire));
      part.addMessages(wire);
      if (wire.getOnRollback()) {
        stageGathered();
      }
    });
  }

  /**
   * Adds an ack. Once it is staged, the message is held whatever its lease, and a rollback gives it
   * back. If another consumer has it by then, the transaction fails: {@link ErrorKind#LEASE_LOST}.
   */
  public void ack(Receipt receipt) {
    String token = Limits.tokensOf(List.of(receipt)).get(0);
    operate(() -> {
      makeRoom(token.length());
      part.addReceipts(token);
    });
  }

  /** Stages what has been gathered. */
  public void flush() {
    operate(() -> {
      if (gathered() > 0) {
        stageGathered();
      }
    });
  }

  /** After an unknown outcome, this or a rollback finds out. Any other error means a rollback. */
  public Decided commit() {
    boolean repeats = commitSent;
    if (!repeats) {
      operate(this::id);
    }
    commitSent = true;
    ended = new NotDoneException(ErrorKind.INVALID_ARGUMENT, "the transaction's commit has been"
        + " sent, so nothing can be added; if its outcome is unknown, commit or roll back again");
    try {
      DecideResponse decided = stage(Then.COMMIT, millisLeft());
      commitInDoubt = false;
      return Decided.of(id, true, decided);
    } catch (OutcomeUnknownException e) {
      commitInDoubt = true;
      throw e.about(id);
    } catch (NotDoneException e) {
      if (repeats && !RULE_OUT_COMMIT.contains(e.kind())) {
        throw new OutcomeUnknownException("the commit could not be repeated: " + e.getMessage(), e)
            .about(id);
      }
      commitSent = false;
      throw fail(e);
    }
  }

  /** Ends the time-out. From here it is settled like any half: by the handle or a check-back. */
  public Prepared prepare() {
    Prepared half = new Prepared(producer);
    try {
      operate(() -> {
        half.begin(id());
        stage(Then.PREPARE, producer.checkAfterMs());
      });
    } catch (EscrowException e) {
      half.close();
      throw e;
    }
    part.clear();
    ended = new NotDoneException(ErrorKind.INVALID_ARGUMENT,
        "the transaction is prepared; decide it with the handle that prepare() returned");
    return half;
  }

  /** Discards the sends, and gives the acknowledged messages back. It may be repeated. */
  public Decided rollback() {
    return rollBack(false);
  }

  /** Discards the sends, and leaves the acknowledged messages leased, under the same receipts. */
  public Decided rollbackKeepingLeases() {
    Decided decided = rollBack(true);
    if (decided.repeated()) {
      throw rolledBack("before this call, so its messages may have gone to others").about(id);
    }
    return decided;
  }

  /** Rolls back if it is still open, and does not wait. */
  @Override
  public void close() {
    if (ended == null) {
      fail(rolledBack("it was closed"));
    } else if (commitInDoubt && partSent) {
      commitInDoubt = false;
      // It asks first, since the broker would record a rollback after a commit as a conflict.
      producer.core().findUndecided(List.of(id), patience()).thenAccept(open -> {
        if (open.getIdsCount() > 0) {
          postRollback();
        }
      });
    }
  }

  private Decided rollBack(boolean keepLeases) {
    if (ended == null) {
      ended = rolledBack("rollback() was called");
    }
    Decided decided;
    try {
      decided = id == null
          ? new Decided("", false, false, List.of())
          : Decided.of(id, false, session.call(rollbackCommand(keepLeases)).getDecide());
    } catch (EscrowException e) {
      if (commitSent && e.kind() != ErrorKind.CONFLICT) {
        throw new OutcomeUnknownException("the earlier commit may have taken effect, and the"
            + " rollback could not find out: " + e.getMessage(), e).about(id);
      }
      throw e.about(id);
    }
    if (!keepLeases) {
      giveBackUnstaged();
    }
    return decided;
  }

  /** Takes a step of an open transaction, which any error rolls back. */
  private void operate(Runnable step) {
    if (ended != null) {
      throw ended;
    }
    try {
      if (deadline != null && deadline - System.nanoTime() <= 0) {
        throw rolledBack("it timed out after " + Require.show(timeout));
      }
      // It outlives a broker's restart, but not a connection that the broker saw end.
      if (part.getStagedBefore() > 0 && streamsLost != session.streamsLost()) {
        stageGathered();
      }
      step.run();
    } catch (OutcomeUnknownException e) {
      throw fail(new NotDoneException(ErrorKind.UNAVAILABLE, "a part of the transaction was not"
          + " confirmed, so it is rolled back, and safe to try again", e));
    } catch (NotDoneException e) {
      throw fail(e);
    }
  }

  private EscrowException fail(EscrowException cause) {
    if (id != null) {
      postRollback();
    }
    giveBackUnstaged();
    ended = cause.about(id);
    return ended;
  }

  /** If this is lost, the time-out does the same. */
  private void postRollback() {
    session.submit(Request.of(rollbackCommand(false))
        .within(patience()).onClose(Request.OnClose.WAIT_IF_CONNECTED));
  }

  /** Staged parts outlive a long outage of the broker, and would hold back other messages. */
  private Duration patience() {
    return partSent ? Comparators.max(timeout, session.requestTimeout()) : session.requestTimeout();
  }

  private int gathered() {
    return part.getMessagesCount() + part.getReceiptsCount();
  }

  private void makeRoom(int bytes) {
    if (deadline == null) {
      deadline = System.nanoTime() + timeout.toNanos();
    }
    boolean full = part.getMessagesCount() == Limits.MESSAGES
        || part.getReceiptsCount() == Limits.RECEIPTS || partBytes + bytes > PART_BYTES;
    if (full && gathered() > 0) {
      stageGathered();
    }
    partBytes += bytes;
  }

  private void stageGathered() {
    partSent = true;
    stage(Then.STAY_OPEN, millisLeft());
    part.setStagedBefore(part.getStagedBefore() + gathered()).clearMessages().clearReceipts();
    partBytes = 0;
  }

  private DecideResponse stage(Then then, int waitMs) {
    Request request =
        Request.of(Command.newBuilder().setStage(part.setId(id()).setThen(then).setWaitMs(waitMs)));
    streamsLost = session.streamsLost();
    return session.call(part.getMessagesCount() > 0 ? request.carryingMessages() : request)
        .getStage().getDecided();
  }

  private int millisLeft() {
    Duration left = deadline == null ? timeout : Duration.ofNanos(deadline - System.nanoTime());
    return (int) Math.max(1, left.toMillis());
  }

  private Command.Builder rollbackCommand(boolean keepLeases) {
    Command.Builder command = ProducerSession.decision(id, false);
    command.getDecideBuilder().setKeepLeases(keepLeases);
    return command;
  }

  /** If this is lost, the leases run out. */
  private void giveBackUnstaged() {
    if (part.getReceiptsCount() > 0) {
      session.post(Command.newBuilder()
          .setNack(NackRequest.newBuilder().setDelayMs(0).addAllReceipts(part.getReceiptsList())));
    }
    if (!commitSent) { // A commit that is repeated must be the same request.
      part.clearReceipts();
    }
  }

  /** A rollback that this side has decided, as the broker would report it. */
  private static NotDoneException rolledBack(String reason) {
    return new NotDoneException(Types.Error.newBuilder()
        .setCode(Types.Error.Code.CONFLICT)
        .setMessage("the transaction was rolled back (" + reason + "); begin a new one")
        .setDecision(Types.Decision.newBuilder()
            .setOutcome(Types.Outcome.OUTCOME_ROLLBACK)
            .setDecider(Types.Decider.DECIDER_PRODUCER)
            .setDecidedAtMs(System.currentTimeMillis())
            .setReason(reason))
        .build());
  }
}
