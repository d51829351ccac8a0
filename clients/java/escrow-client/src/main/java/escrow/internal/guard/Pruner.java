package escrow.internal.guard;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.internal.Threads;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Session;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.internal.sql.KeyTable.Entry;
import escrow.internal.sql.OldKeys;
import escrow.internal.sql.Transactions;
import escrow.jdbc.RunOptions;
import escrow.v1.Producer.FindUndecidedResponse;
import java.lang.System.Logger.Level;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;

/** Deletes the guard's ids that are older than the horizon, unless the broker waits on them. */
public final class Pruner {
  /** What piles up while the database is slow must not come down on it all at once. */
  private static final int MOST_QUEUED_STEPS = 16;
  private static final Duration STEP_PATIENCE = Duration.ofSeconds(2);
  private static final RunOptions ONCE = RunOptions.DEFAULT.withMaxAttempts(1);

  private final ProducerSession producer;
  private final GuardTable guard;
  private final AtomicLong commits = new AtomicLong();
  private final ScheduledThreadPoolExecutor background =
      Threads.loop(Threads.daemons("escrow-prune"));

  Pruner(ProducerSession producer, GuardTable guard) {
    this.producer = producer;
    this.guard = guard;
  }

  /** The first commit has a turn, so that short-lived processes prune too. */
  void afterCommit() {
    if (commits.getAndIncrement() % OldKeys.KEYS_PER_STEP != 0) {
      return;
    }
    if (guard.dialect() == Dialect.SQLITE) {
      step(); // Another thread would take the one lock, and could fail the application's SQL.
    } else if (background.getQueue().size() < MOST_QUEUED_STEPS) {
      background.execute(this::stepWhileMostAreOld);
    }
  }

  /** Counts what it deletes. */
  public long pruneAll() {
    OldKeys rest = oldIds();
    long cutoffMs = rest.cutoffMs();
    write(RunOptions.DEFAULT, db -> notePruned(db, cutoffMs));
    long count = 0;
    while (rest != null) {
      OldKeys.Page page = write(RunOptions.DEFAULT, rest::firstPage);
      count += forget(page.old(), RunOptions.DEFAULT, producer.session().requestTimeout());
      rest = page.rest();
    }
    return count;
  }

  void close() {
    Threads.finish(background);
  }

  private void stepWhileMostAreOld() {
    if (!background.isShutdown() && step() >= OldKeys.PAGE_ROWS / 2
        && background.getQueue().isEmpty()) {
      background.schedule(this::stepWhileMostAreOld, 100, MILLISECONDS);
    }
  }

  private int step() {
    try {
      return forget(write(ONCE, oldIds()::nextPage).old(), ONCE, STEP_PATIENCE);
    } catch (RuntimeException e) {
      Threads.LOG.log(Level.DEBUG, "a step of pruning is left for a later round", e);
      return 0;
    }
  }

  /** No connection is held while the broker is asked. */
  private int forget(List<Entry> page, RunOptions options, Duration patience) {
    // One with a space is an inbox's, in the same table.
    List<Entry> old = page.stream().filter(row -> !row.key().contains(" ")).toList();
    List<String> decided = decidedOf(old.stream().map(Entry::key).toList(), patience);
    if (decided.isEmpty()) {
      return 0;
    }
    // It follows the rows and not this host's clock, which may have jumped by years.
    long newestMs = old.stream().mapToLong(Entry::atMs).max().orElseThrow();
    return write(options, db -> {
      notePruned(db, newestMs);
      return oldIds().delete(db, decided).size();
    });
  }

  /** One foreign id has a whole request refused, so each producer's ids go by themselves. */
  private List<String> decidedOf(List<String> ids, Duration patience) {
    Map<List<String>, CompletableFuture<FindUndecidedResponse>> queries = new HashMap<>();
    ids.stream().collect(Collectors.groupingBy(id -> id.split("-", 2)[0])).values()
        .forEach(some -> queries.put(some, producer.findUndecided(some, patience)));
    List<String> decided = new ArrayList<>();
    queries.forEach((asked, reply) -> {
      try {
        List<String> undecided = Session.await(reply).getIdsList();
        asked.stream().filter(id -> !undecided.contains(id)).forEach(decided::add);
      } catch (EscrowException e) {
        if (e.kind() != ErrorKind.PERMISSION_DENIED) {
          throw e;
        }
      }
    });
    return decided;
  }

  /** A half is younger than its id by the length of the work, and is dated by another clock. */
  private int notePruned(Db db, long beforeMs) throws SQLException {
    long doubtfulMs = beforeMs + guard.horizon.toMillis() / 10;
    return db.update("UPDATE " + guard.keys.name() + " SET at_ms = ? WHERE id = '#pruned' AND"
        + " at_ms < ?", doubtfulMs, doubtfulMs);
  }

  private OldKeys oldIds() {
    return new OldKeys(guard.keys, "$", "~", guard.cutoffMs());
  }

  private <T> T write(RunOptions options, Db.Job<T> job) {
    return Transactions.retrying(options, guard.dialect(), () -> {
      try {
        return guard.write(job);
      } catch (SQLException e) {
        throw Db.failure(e);
      }
    });
  }
}
