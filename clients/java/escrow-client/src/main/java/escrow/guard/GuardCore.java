package escrow.guard;

import escrow.Placement;
import escrow.Verdict;
import escrow.internal.Threads;
import escrow.internal.guard.Batch;
import escrow.internal.guard.Batch.Route;
import escrow.internal.guard.Dispatcher;
import escrow.internal.guard.GuardTable;
import escrow.internal.session.ProducerSession;
import escrow.internal.sql.Db;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;

/** What a guard's transactions work with. Its steps also tell the listener. */
record GuardCore(ProducerSession producer, GuardTable table, Dispatcher dispatcher,
    GuardListener listener) {

  /** Runs a call of the listener. */
  static void tell(Runnable call) {
    try {
      call.run();
    } catch (RuntimeException e) {
      Threads.LOG.log(Level.WARNING, "the guard's listener threw", e);
    }
  }

  Route handOver(Db db, Batch batch, Dispatcher.Verified verified) throws SQLException {
    long began = System.nanoTime();
    Route route = dispatcher.handOver(db, batch, verified);
    if (route == Route.BROKER) {
      Duration took = Duration.ofNanos(System.nanoTime() - began);
      tell(() -> listener.prepared(batch.messages().size(), took));
    }
    return route;
  }

  List<Placement> conclude(Batch batch, Route route, Verdict.Kind ending, Duration wait) {
    if (!batch.messages().isEmpty() && ending == Verdict.Kind.COMMIT) {
      tell(() -> listener.committed(batch.messages().size(), route == Route.OUTBOX));
    } else if (!batch.messages().isEmpty() && ending == Verdict.Kind.ROLLBACK) {
      tell(listener::rolledBack);
    }
    return dispatcher.conclude(batch, route, ending, wait);
  }
}
