package escrow.guard;

import escrow.Message;
import escrow.Verdict;
import escrow.internal.guard.Batch;
import escrow.internal.guard.Batch.Route;
import escrow.internal.guard.Dispatcher;
import escrow.internal.session.Limits;
import escrow.internal.session.Tracing;
import escrow.internal.sql.Db;
import escrow.v1.Types;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * The guard's part in a transaction that other code, such as a framework, begins and ends. For one
 * thread at a time.
 *
 * <pre>{@code
 * JoinedTransaction joined = guard.join(connection);
 * try {
 *   joined.send(message);
 *   joined.beforeCommit();
 *   connection.commit();
 * } catch (SQLException | RuntimeException e) {
 *   connection.rollback();
 *   throw e;
 * } finally {
 *   joined.afterCompletion();
 * }
 * }</pre>
 *
 * <p>Each send inserts a row of its own, so a rollback to a savepoint discards the messages that
 * were sent after it.
 */
public final class JoinedTransaction {
  private record HandedOver(Batch batch, Route route) {}

  private final GuardCore core;
  private final Connection connection;
  /** Each has one message. */
  private final List<Batch> sends = new ArrayList<>();
  private final List<HandedOver> handedOver = new ArrayList<>();
  private long bytes;
  private boolean committing;
  private RuntimeException failure;
  private Verdict ending;

  JoinedTransaction(GuardCore core, Connection connection) {
    this.core = core;
    this.connection = connection;
  }

  /**
   * Adds one of up to 1,024 messages of 8 MiB together. After {@link #beforeCommit}, each is handed
   * over at once. If this throws, the message will not be delivered.
   *
   * @throws IllegalStateException after {@link #afterCompletion}
   */
  public void send(Message message) {
    requireOpen();
    Types.Message wire = Tracing.stamp(message);
    long total = bytes + Limits.check(wire);
    Limits.checkBatch(sends.size() + 1, total);
    Batch send = new Batch(core.producer().nextId(), System.currentTimeMillis(), List.of(wire));
    try {
      Db.joining(connection, db -> {
        core.table().enter(db, send.id());
        return null;
      });
    } catch (RuntimeException e) {
      core.dispatcher().abandon(send.id());
      throw e;
    }
    sends.add(send);
    bytes = total;
    if (committing) {
      beforeCommit();
    }
  }

  /**
   * Hands the messages whose rows have survived to the broker or the outbox. Call it after the
   * transaction's last SQL, and roll back if it throws. It may be called again.
   */
  public void beforeCommit() {
    requireOpen();
    committing = true;
    try {
      if (!sends.isEmpty()) {
        handedOver.add(Db.joining(connection, this::handOverSurvivors));
      }
    } catch (RuntimeException e) {
      failure = e;
      throw e;
    }
    String kept = handedOver.isEmpty() ? "" : handedOver.get(handedOver.size() - 1).batch().id();
    sends.stream().map(Batch::id).filter(id -> !id.equals(kept))
        .forEach(core.dispatcher()::abandon);
    sends.clear();
    bytes = 0;
  }

  /**
   * Asks the database how the transaction ended, and tells the broker without waiting for it. Call
   * it once the transaction has ended, whichever way. It never throws. Without this call, the
   * check-back does the same a few seconds later.
   *
   * @return what becomes of the messages, which is a rollback if there are none. The check-back
   *     settles an unknown.
   */
  public Verdict afterCompletion() {
    if (ending == null) {
      ending = Verdict.rollback();
      sends.forEach(send -> core.dispatcher().abandon(send.id()));
      if (!sends.isEmpty() && handedOver.isEmpty()) {
        GuardCore.tell(core.listener()::rolledBack);
      }
      handedOver.forEach(this::settle);
    }
    return ending;
  }

  private void settle(HandedOver part) {
    Verdict verdict =
        part.route() == Route.NOWHERE ? Verdict.rollback() : core.dispatcher().probe(part.batch());
    core.conclude(part.batch(), part.route(), verdict.kind(), Duration.ZERO);
    if (ending.kind() != Verdict.Kind.COMMIT && verdict.kind() != Verdict.Kind.ROLLBACK) {
      ending = verdict;
    }
  }

  /** They go together, under the first surviving id. */
  private HandedOver handOverSurvivors(Db db) throws SQLException {
    Dispatcher.Verified verified =
        core.dispatcher().verify(db, sends.stream().map(Batch::id).toList(), messagesOf(sends));
    List<Batch> survivors =
        sends.stream().filter(send -> !verified.lostIds().contains(send.id())).toList();
    Batch first = survivors.isEmpty() ? sends.get(0) : survivors.get(0);
    Batch batch = new Batch(first.id(), first.enteredAtMs(), messagesOf(survivors));
    return new HandedOver(batch, core.handOver(db, batch, verified));
  }

  private void requireOpen() {
    if (ending != null) {
      throw new IllegalStateException("the transaction has ended; send before it commits");
    }
    if (failure != null) {
      throw failure;
    }
  }

  private static List<Types.Message> messagesOf(List<Batch> batches) {
    return batches.stream().flatMap(batch -> batch.messages().stream()).toList();
  }
}
