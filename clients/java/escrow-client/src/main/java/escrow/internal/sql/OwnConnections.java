package escrow.internal.sql;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.common.base.Throwables;
import com.google.common.util.concurrent.Uninterruptibles;
import escrow.internal.Threads;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.sql.SQLTransientConnectionException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeoutException;
import javax.sql.DataSource;

/**
 * The guard's own connections, which have a lock time-out. Thread-safe.
 *
 * <p>They may come from the application's pool, whose connections can all be held by transactions
 * that wait for the guard. So one is kept for good, and others are opened in the background: a
 * caller takes whichever is free first, and waits only so long.
 */
public final class OwnConnections implements AutoCloseable {
  private static final Duration GRACE = Duration.ofSeconds(10);
  /** For a server that vanishes. */
  private static final Duration SILENCE = Duration.ofSeconds(30);
  private static final ThreadFactory OPENERS = Threads.daemons("escrow-connect");

  /** A connection, and how to make it again what the pool gave. */
  private record Held(Db db, boolean autoCommit, int networkTimeout, List<String> undo) {}

  private final DataSource source;
  private final int most;
  private final int kept;
  private final Duration lockTimeout;
  private final ExecutorService readers =
      Executors.newCachedThreadPool(Threads.daemons("escrow-read"));

  // Guarded by this.
  private final Deque<Held> idle = new ArrayDeque<>();
  private int open;
  private int opening;
  private int waiting;
  private SQLException lastFailure;
  private boolean closed;

  /** Of a source that is {@code shared} with the application, it keeps only one when idle. */
  public OwnConnections(DataSource source, boolean shared, int most, Duration lockTimeout) {
    this.source = source;
    this.most = most;
    this.kept = shared ? 1 : most;
    this.lockTimeout = lockTimeout;
  }

  /** Runs a job, and again on another connection if that one turns out to have been lost. */
  public <T> T use(Db.Job<T> job) throws SQLException {
    return use(lockTimeout.plus(GRACE), job);
  }

  private <T> T use(Duration patience, Db.Job<T> job) throws SQLException {
    for (int tries = 1; ; tries++) {
      Held held = take(patience);
      boolean sound = true;
      try {
        return job.run(held.db());
      } catch (SQLException e) {
        // After any other failure, it may lead to a server that is no longer the primary.
        sound = held.db().dialect().isContention(e) || held.db().dialect().isUnusableTable(e);
        if (sound || tries > most || isAlive(held)) {
          throw e;
        }
      } finally {
        giveBack(held, sound);
      }
    }
  }

  /** Runs a job in a READ COMMITTED transaction. */
  public <T> T transact(Db.Job<T> job) throws SQLException {
    return use(db -> Transactions.readCommitted(db, () -> job.run(db)));
  }

  /**
   * Runs single statements that see all that is committed, and take no lock. In MySQL they see more
   * if the server's default is READ UNCOMMITTED.
   */
  public <T> T read(Db.Job<T> job) throws SQLException {
    return use(reading(job));
  }

  /** As {@link #read}, and they see only what is committed. */
  public <T> T readCommitted(Db.Job<T> job) throws SQLException {
    return use(db -> db.dialect() == Dialect.SQLITE
        ? job.run(db)
        : Transactions.readCommitted(db, () -> job.run(db)));
  }

  /**
   * As {@link #read}, but gives up after the time-out. The job runs on another thread, since JDBC's
   * own time-outs either need the server, which a pooler may withhold, or cost the connection.
   */
  public <T> T readWithin(Duration timeout, Db.Job<T> job) throws SQLException {
    try {
      return Uninterruptibles.getUninterruptibly(
          readers.submit(() -> use(timeout, reading(job))), timeout.toNanos(), NANOSECONDS);
    } catch (TimeoutException | RejectedExecutionException e) {
      throw new SQLTimeoutException("the guard's own connection gave no answer in time", e);
    } catch (ExecutionException e) {
      Throwables.throwIfUnchecked(e.getCause());
      throw (SQLException) e.getCause();
    }
  }

  /** Those that are in use are closed when their jobs end. */
  @Override
  public void close() {
    List<Held> unused;
    synchronized (this) {
      closed = true;
      unused = List.copyOf(idle);
      idle.clear();
      notifyAll();
    }
    readers.shutdown();
    unused.forEach(OwnConnections::release);
  }

  private static <T> Db.Job<T> reading(Db.Job<T> job) {
    return db -> db.dialect() == Dialect.POSTGRES
        ? Transactions.readCommitted(db, () -> job.run(db))
        : job.run(db);
  }

  private synchronized Held take(Duration patience) throws SQLException {
    long deadline = System.nanoTime() + patience.toNanos();
    SQLException known = lastFailure;
    boolean interrupted = false;
    waiting++;
    try {
      while (idle.isEmpty()) {
        requireHope(known, deadline);
        if (lastFailure == known && opening < waiting && open + opening < most) {
          opening++;
          OPENERS.newThread(this::openOne).start();
        }
        try {
          NANOSECONDS.timedWait(this, deadline - System.nanoTime());
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
      return idle.pop();
    } finally {
      waiting--;
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private void requireHope(SQLException known, long deadline) throws SQLException {
    if (closed) {
      throw new SQLException("the guard is closed");
    }
    if (lastFailure != known && open == 0) {
      throw new SQLException("the guard cannot connect to its database: "
          + lastFailure.getMessage(), lastFailure.getSQLState(), lastFailure);
    }
    if (deadline - System.nanoTime() <= 0) {
      throw new SQLTransientConnectionException("the guard got no connection in time; raise its"
          + " maxConnections, or give it ownConnections");
    }
  }

  private void openOne() {
    Connection connection = null;
    try {
      connection = source.getConnection();
      Held held = adopt(new Db(connection));
      synchronized (this) {
        opening--;
        open++;
      }
      giveBack(held, true);
    } catch (SQLException | RuntimeException e) {
      Db.closeQuietly(connection);
      synchronized (this) {
        opening--;
        lastFailure = e instanceof SQLException sql ? sql : new SQLException(e.getMessage(), e);
        notifyAll();
      }
    }
  }

  private void giveBack(Held held, boolean sound) {
    synchronized (this) {
      notifyAll();
      if (sound && !closed && (open <= kept || idle.size() < waiting)) {
        idle.push(held);
        return;
      }
      open--;
    }
    release(held);
  }

  private Held adopt(Db db) throws SQLException {
    Connection connection = db.connection();
    boolean autoCommit = connection.getAutoCommit();
    int networkTimeout = connection.getNetworkTimeout();
    connection.setAutoCommit(true);
    connection.setNetworkTimeout(Runnable::run, (int) SILENCE.plus(lockTimeout).toMillis());
    long millis = lockTimeout.toMillis();
    List<String> undo = switch (db.dialect()) {
      case POSTGRES -> {
        db.localSettings = "; SET LOCAL lock_timeout = " + millis;
        yield List.of();
      }
      case MYSQL -> change(db, "SELECT @@innodb_lock_wait_timeout",
          "SET SESSION innodb_lock_wait_timeout = ", (millis + 999) / 1000);
      case SQLITE -> change(db, "PRAGMA busy_timeout", "PRAGMA busy_timeout = ", millis);
    };
    return new Held(db, autoCommit, networkTimeout, undo);
  }

  private static List<String> change(Db db, String get, String set, long value)
      throws SQLException {
    long before = db.query(get).get(0).number(0);
    db.update(set + value);
    return List.of(set + before);
  }

  private static boolean isAlive(Held held) {
    try {
      return held.db().connection().isValid(2);
    } catch (SQLException e) {
      return false;
    }
  }

  private static void release(Held held) {
    Connection connection = held.db().connection();
    try (connection) {
      for (String sql : held.undo()) {
        held.db().update(sql);
      }
      connection.setNetworkTimeout(Runnable::run, held.networkTimeout());
      connection.setAutoCommit(held.autoCommit());
    } catch (SQLException lost) {
      // A pool drops a connection that has failed.
    }
  }
}
