package escrow.internal.guard;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.Placement;
import escrow.Verdict;
import escrow.internal.Threads;
import escrow.internal.guard.Batch.Route;
import escrow.internal.guard.OutboxTable.KeyLookUp;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.internal.session.Session;
import escrow.internal.sql.Db;
import escrow.internal.sql.KeyTable;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Producer.PrepareRequest;
import escrow.v1.Types;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.IntConsumer;

/**
 * Takes a guarded transaction's messages to the broker, if it takes them in time and none of their
 * ordering keys waits, and otherwise to the outbox. Afterwards it tells the broker the outcome.
 */
public final class Dispatcher {
  /**
   * What the last statement before COMMIT found.
   *
   * @param lostIds those whose rows the transaction no longer has
   * @param keysWait 'yes', 'no' or 'maybe', or null if it did not look
   */
  public record Verified(List<String> lostIds, boolean hasOutbox, boolean brokerAway,
      KeyLookUp lookUp, String keysWait) {}

  private final ProducerSession producer;
  private final GuardTable guard;
  private final Outbox outbox;
  private final Duration prepareTimeout;
  private final boolean autoPrune;
  private final Drainer drainer;
  private final Pruner pruner;

  public Dispatcher(ProducerSession producer, GuardTable guard, Outbox outbox,
      Duration prepareTimeout, boolean autoPrune, IntConsumer onDrained) {
    this.producer = producer;
    this.guard = guard;
    this.outbox = outbox;
    this.prepareTimeout = prepareTimeout;
    this.autoPrune = autoPrune;
    drainer = new Drainer(producer, guard, outbox, prepareTimeout, onDrained);
    pruner = new Pruner(producer, guard);
  }

  public void start() {
    // A producer that has only just been started gets the time that a prepare would get.
    producer.session().firstRound().handle((connected, failure) -> true)
        .completeOnTimeout(false, prepareTimeout.toNanos(), TimeUnit.NANOSECONDS).join();
    outbox.setBrokerAway(outbox.exists() && producer.session().trouble().isPresent());
    drainer.start();
  }

  public void close() {
    drainer.close();
    pruner.close();
  }

  public Pruner pruner() {
    return pruner;
  }

  public Verified verify(Db db, List<String> ids, List<Types.Message> messages)
      throws SQLException {
    boolean hasOutbox = outbox.exists();
    boolean away = outbox.isBrokerAway();
    KeyLookUp lookUp =
        hasOutbox && !away ? outbox.table.lookUp(db.dialect(), messages) : KeyLookUp.NONE;
    KeyTable.Verified found = guard.verify(db, ids, lookUp);
    return new Verified(found.missing(), hasOutbox, away, lookUp, found.extra());
  }

  /** While the transaction still holds its locks, so that messages keep the order of those. */
  public Route handOver(Db db, Batch batch, Verified verified) throws SQLException {
    if (batch.messages().isEmpty()) {
      return Route.NOWHERE;
    }
    if (!verified.hasOutbox()) {
      prepareWithoutOutbox(batch);
      return Route.BROKER;
    }
    boolean heldUp = isBehind(verified);
    if (!verified.brokerAway() && !heldUp) {
      Optional<ErrorKind> obstacle = tryToPrepare(batch);
      if (obstacle.isEmpty()) {
        return Route.BROKER;
      }
      heldUp = obstacle.get() == ErrorKind.LIMIT_REACHED;
    }
    outbox.write(db, producer.group(), batch, heldUp);
    return Route.OUTBOX;
  }

  /** Asks the database how a transaction of this process ended. */
  public Verdict probe(Batch batch) {
    return guard.probe(batch.id(), batch.enteredAtMs(), db -> 0);
  }

  /** A check shows that the broker has the messages, so they leave the outbox. */
  public Verdict answer(String id, long preparedAtMs) {
    return guard.probe(
        id, preparedAtMs, db -> outbox.exists() ? outbox.table.delete(db, List.of(id)) : 0);
  }

  /**
   * Acts on how the transaction ended. The check-back makes up for anything that is lost.
   *
   * @return the placements, if the broker confirms a release within the wait
   */
  public List<Placement> conclude(Batch batch, Route route, Verdict.Kind ending, Duration wait) {
    List<Placement> placements = List.of();
    if (route == Route.NOWHERE || ending == Verdict.Kind.ROLLBACK) {
      abandon(batch.id());
    } else if (route == Route.OUTBOX) {
      drainer.wake();
    } else if (ending == Verdict.Kind.COMMIT) {
      placements = release(batch.id(), wait);
    }
    if (autoPrune && ending == Verdict.Kind.COMMIT && !outbox.isBrokerAway()) {
      pruner.afterCommit();
    }
    return placements;
  }

  /** Also for an id that was never sent, since the broker keeps track of only so many gaps. */
  public void abandon(String id) {
    producer.session().post(ProducerSession.decision(id, false));
  }

  private List<Placement> release(String id, Duration wait) {
    CompletableFuture<List<Placement>> released = new CompletableFuture<>();
    Request commit =
        Request.of(ProducerSession.decision(id, true)).onClose(Request.OnClose.WAIT_IF_CONNECTED);
    producer.session().submit(commit.then((reply, failure) -> {
      if (failure != null && failure.kind() == ErrorKind.CONFLICT) {
        Threads.LOG.log(Level.ERROR, () -> "the database has committed transaction " + id
            + ", but its messages will not be delivered: " + failure.getMessage());
      }
      released.complete(
          failure == null ? Placement.allOf(reply.getDecide().getPlacementsList()) : List.of());
    }));
    return wait.isZero()
        ? List.of()
        : released.completeOnTimeout(List.of(), wait.toNanos(), TimeUnit.NANOSECONDS).join();
  }

  /**
   * A snapshot may lack the rows of a transaction whose locks this one has waited for. The answer
   * may never come: behind a pooler, those who wait for one can hold all the server's connections.
   */
  private boolean isBehind(Verified verified) {
    if (!"maybe".equals(verified.keysWait())) {
      return "yes".equals(verified.keysWait());
    }
    KeyLookUp lookUp = verified.lookUp();
    try {
      return guard.own.readWithin(prepareTimeout,
              own -> own.query("SELECT " + lookUp.sql(), lookUp.keys().toArray()))
          .get(0).text(0).equals("yes");
    } catch (SQLException e) {
      return true;
    }
  }

  /** Gives why the outbox should take it, unless the broker has. */
  private Optional<ErrorKind> tryToPrepare(Batch batch) {
    try {
      prepare(batch, prepareTimeout);
      return Optional.empty();
    } catch (EscrowException e) {
      boolean refusedForNow = e.kind() == ErrorKind.STORAGE_FULL
          || e.kind() == ErrorKind.LIMIT_REACHED || e.kind() == ErrorKind.STALE_ID;
      if (!refusedForNow) { // A refusal comes at once, so the next transaction may as well ask.
        if (!Outbox.mayPass(e)) {
          throw e;
        }
        outbox.setBrokerAway(true);
      }
      return Optional.of(e.kind());
    }
  }

  private void prepareWithoutOutbox(Batch batch) {
    try {
      prepare(batch, producer.session().requestTimeout());
    } catch (OutcomeUnknownException e) {
      // Whether the halves arrived makes no difference, since the database will not commit.
      throw new NotDoneException(ErrorKind.UNAVAILABLE,
          "the broker did not confirm the messages in time; it is safe to try again", e);
    }
  }

  private void prepare(Batch batch, Duration timeout) {
    Request request = Request.of(Command.newBuilder().setPrepare(PrepareRequest.newBuilder()
        .setId(batch.id()).setGuard(guard.databaseId()).addAllMessages(batch.messages())));
    CompletableFuture<Reply> reply = request.within(timeout).future(Function.identity());
    producer.submit(request, (int) batch.bytes(), timeout);
    Session.await(reply);
  }
}
