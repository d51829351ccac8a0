package escrow.internal.guard;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.internal.Threads;
import escrow.internal.guard.OutboxTable.Waiting;
import escrow.internal.session.Limits;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Producer.PrepareRequest;
import escrow.v1.Types;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/**
 * One pass over the outbox. A transaction's rows are deleted after the broker has its halves, and
 * before anyone commits them, so no message is lost and none is sent twice.
 */
final class DrainRound {
  private static final Duration ROOM_WAIT = Duration.ofSeconds(1);

  private final Drainer drainer;
  private final ProducerSession producer;
  private final GuardTable guard;
  private final Outbox outbox;
  private final long opOffset;
  /** Keys with a transaction that stays behind, which no later one may overtake. */
  private final Set<String> blocked = new LinkedHashSet<>();
  private boolean hasSent;
  private boolean hasWarned;

  DrainRound(Drainer drainer, long opOffset) {
    this.drainer = drainer;
    this.producer = drainer.producer;
    this.guard = drainer.guard;
    this.outbox = drainer.outbox;
    this.opOffset = opOffset;
  }

  boolean hasSent() {
    return hasSent;
  }

  /** Throws an {@link EscrowException} if the broker goes away. */
  void run(long lastSeq) throws SQLException {
    long seq = 0;
    while (seq < lastSeq && !drainer.isStopping()) {
      long after = seq;
      OutboxTable.Page page =
          guard.own.readCommitted(db -> outbox.table.readPage(db, after, lastSeq, blocked));
      sendInBatches(page.transactions());
      seq = page.lastSeq();
    }
  }

  private void sendInBatches(List<Waiting> page) throws SQLException {
    List<Waiting> batch = new ArrayList<>();
    long bytes = 0;
    for (Waiting transaction : page) {
      if (bytes + transaction.bytes() > Limits.REQUEST_BYTES) {
        send(batch);
        batch.clear();
        bytes = 0;
      }
      if (!passOver(transaction)) {
        batch.add(transaction);
        bytes += transaction.bytes();
      }
    }
    send(batch);
  }

  private void send(List<Waiting> batch) throws SQLException {
    List<Waiting> taken = new ArrayList<>();
    for (Map.Entry<Waiting, CompletableFuture<Reply>> attempt : prepare(batch).entrySet()) {
      try {
        drainer.await(attempt.getValue());
        taken.add(attempt.getKey());
      } catch (EscrowException e) {
        if (Outbox.mayPass(e) || e.kind() == ErrorKind.CLOSED) {
          commit(taken);
          throw e;
        }
        refuse(attempt.getKey(), e);
      }
    }
    commit(taken);
  }

  private Map<Waiting, CompletableFuture<Reply>> prepare(List<Waiting> batch) throws SQLException {
    Map<String, List<Db.Row>> rows = batch.isEmpty()
        ? Map.of()
        : guard.own.readCommitted(
            db -> outbox.table.readMessages(db, idsOf(batch), guard.databaseRow()));
    Map<Waiting, CompletableFuture<Reply>> attempts = new LinkedHashMap<>();
    Map<String, String> lastWithKey = new HashMap<>();
    for (Waiting transaction : batch) {
      // One that has no rows has been sent by another instance.
      if (rows.containsKey(transaction.id()) && !drainer.isStopping()) {
        try {
          attempts.put(transaction, submit(transaction, rows.get(transaction.id()), lastWithKey));
        } catch (EscrowException unfit) {
          refuse(transaction, unfit);
        }
      }
    }
    return attempts;
  }

  private CompletableFuture<Reply> submit(
      Waiting transaction, List<Db.Row> rows, Map<String, String> lastWithKey) {
    // First, so that the broker refuses those that follow one that turns out to be unfit.
    List<String> follows = new ArrayList<>();
    transaction.keys().forEach(key -> follows.add(lastWithKey.put(key, transaction.id())));
    List<Types.Message> messages = rows.stream().map(OutboxTable::decode).toList();
    int bytes = Limits.check(messages);
    Request request = Request.of(Command.newBuilder().setPrepare(PrepareRequest.newBuilder()
        .setId(transaction.id())
        .setGroup(transaction.group())
        .setGuard(guard.databaseId())
        .addAllMessages(messages)
        .setFromOutbox(PrepareRequest.FromOutbox.newBuilder()
            .setOpOffset(opOffset)
            .addAllFollows(follows.stream().filter(Objects::nonNull).distinct().toList()))));
    CompletableFuture<Reply> reply = request.future(Function.identity());
    producer.submit(request.onClose(Request.OnClose.DROP), bytes, ROOM_WAIT);
    return reply;
  }

  private void commit(List<Waiting> taken) throws SQLException {
    if (taken.isEmpty()) {
      return;
    }
    List<String> ids = idsOf(taken);
    int rows = guard.write(db -> {
      renew(db, ids);
      int deleted = outbox.table.delete(db, ids);
      if (!guard.keys.missing(db, List.of(guard.databaseRow())).isEmpty()) {
        throw guard.wrongDatabase();
      }
      return deleted;
    });
    hasSent = true;
    // The check-back makes up for one that is lost.
    ids.forEach(id -> producer.session().post(ProducerSession.decision(id, true)));
    if (rows > 0) {
      outbox.adjust(-rows, -taken.stream().mapToLong(Waiting::bytes).sum());
      drainer.onDrained.accept(rows);
    }
  }

  /** Pruning may have taken the ids while they waited. Rivals lock them in the same order. */
  private void renew(Db db, List<String> ids) throws SQLException {
    long now = System.currentTimeMillis();
    String onDuplicate = db.dialect() == Dialect.MYSQL
        ? " ON DUPLICATE KEY UPDATE at_ms = " + now
        : " ON CONFLICT (id) DO UPDATE SET at_ms = " + now;
    db.update("INSERT INTO " + guard.keys.name() + " (id, at_ms) VALUES "
        + Db.repeated("(?, " + now + ")", ids.size()) + onDuplicate, ids.toArray());
  }

  private void refuse(Waiting transaction, EscrowException refusal) {
    blocked.addAll(transaction.keys());
    String mark = refusal.kind() == ErrorKind.CONFLICT ? OutboxTable.ROLLED_BACK : "";
    String reason = mark + refusal.getMessage();
    if (refusal.kind() == ErrorKind.INCOMPLETE || reason.equals(transaction.refusal())) {
      return;
    }
    try {
      guard.write(db -> outbox.table.noteRefusal(db, transaction.id(), reason));
    } catch (SQLException e) {
      return; // The next round writes it.
    }
    if (transaction.refusal() == null && !hasWarned) {
      hasWarned = true;
      Threads.LOG.log(Level.WARNING, () -> "transaction " + transaction.id() + " stays in "
          + outbox.table.name() + ", and holds up its ordering keys: " + reason);
    }
  }

  private boolean passOver(Waiting transaction) {
    if (transaction.group().equals(producer.group()) && !transaction.isRolledBack()
        && Collections.disjoint(blocked, transaction.keys())) {
      return false;
    }
    blocked.addAll(transaction.keys());
    return true;
  }

  private static List<String> idsOf(List<Waiting> transactions) {
    return transactions.stream().map(Waiting::id).toList();
  }
}
