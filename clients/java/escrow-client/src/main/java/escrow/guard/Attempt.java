package escrow.guard;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.Message;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.Verdict;
import escrow.internal.guard.Batch;
import escrow.internal.guard.Batch.Route;
import escrow.internal.guard.Dispatcher;
import escrow.internal.session.Limits;
import escrow.internal.session.Tracing;
import escrow.internal.sql.Db;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.Transactions;
import escrow.jdbc.RunOptions.Isolation;
import escrow.v1.Types;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import javax.sql.DataSource;

/** One try of a transaction that the guard begins and ends itself. */
final class Attempt implements Transaction {
  private final GuardCore core;
  private Batch batch;
  private Connection lent;
  private long bytes;
  private EscrowException failedSend;
  private SQLException unconfirmed;
  private boolean working;
  private Route route = Route.NOWHERE;

  Attempt(GuardCore core) {
    this.core = core;
  }

  @Override
  public String id() {
    return batch.id();
  }

  @Override
  public Connection connection() {
    return lent;
  }

  @Override
  public void send(Message message) {
    if (!working) {
      throw new IllegalStateException("the transaction's work is over; send before it returns");
    }
    try {
      Types.Message wire = Tracing.stamp(message);
      bytes += Limits.check(wire);
      Limits.checkBatch(batch.messages().size() + 1, bytes);
      batch.messages().add(wire);
    } catch (EscrowException e) {
      failedSend = e;
      throw e;
    }
  }

  /** The connection is back in its pool before this waits for a probe or for the broker. */
  Committed run(DataSource source, Isolation isolation, Guard.Work work, Duration releaseWait) {
    Verdict ending = Verdict.rollback();
    try {
      boolean confirmed = Db.borrow(source, db -> transact(db, isolation, work));
      ending = confirmed ? Verdict.commit() : core.dispatcher().probe(batch);
    } catch (EscrowException e) {
      throw batch == null || e.transactionId().isPresent() ? e : e.about(id());
    } finally {
      if (batch != null && ending.kind() != Verdict.Kind.COMMIT) {
        core.conclude(batch, route, ending.kind(), Duration.ZERO);
      }
    }
    return switch (ending.kind()) {
      case COMMIT -> new Committed(
          id(), route == Route.OUTBOX, core.conclude(batch, route, ending.kind(), releaseWait));
      case ROLLBACK -> throw new NotDoneException(ErrorKind.DATABASE,
          unconfirmed.getMessage() + ", and the database has rolled back", unconfirmed).about(id());
      case UNKNOWN -> throw new OutcomeUnknownException(unconfirmed.getMessage() + ", and "
          + ending.detail() + ". The check-back will settle transaction " + id(), unconfirmed)
          .about(id());
    };
  }

  /** False if only a probe can tell how it ended. */
  private boolean transact(Db db, Isolation isolation, Guard.Work work) throws SQLException {
    batch = new Batch(core.producer().nextId(), System.currentTimeMillis(), new ArrayList<>());
    try {
      Transactions.once(db, isolation, () -> stage(db, work));
      return true;
    } catch (Transactions.UnconfirmedCommit e) {
      unconfirmed = e;
      return false;
    } catch (SQLException | RuntimeException e) {
      if (lent != null && core.table().wasCommitted(db, id())) {
        throw Transactions.endedByWork(e);
      }
      throw e;
    }
  }

  private Route stage(Db db, Guard.Work work) throws SQLException {
    core.table().enter(db, id());
    lent = Transactions.lend(db.connection());
    working = true;
    try {
      work.run(this);
    } finally {
      working = false;
    }
    Transactions.requireStillOpen(db);
    if (failedSend != null) {
      throw failedSend;
    }
    Dispatcher.Verified verified = core.dispatcher().verify(db, List.of(id()), batch.messages());
    if (!verified.lostIds().isEmpty()) {
      throw KeyTable.rolledBackMeanwhile();
    }
    route = core.handOver(db, batch, verified);
    return route;
  }
}
