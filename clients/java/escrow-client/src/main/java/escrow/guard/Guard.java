package escrow.guard;

import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.Verdict;
import escrow.internal.Require;
import escrow.internal.guard.Dispatcher;
import escrow.internal.guard.GuardTable;
import escrow.internal.guard.Outbox;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Session;
import escrow.internal.sql.Db;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.OwnConnections;
import escrow.internal.sql.Transactions;
import escrow.jdbc.RunOptions;
import escrow.producer.Producer;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import javax.sql.DataSource;

/**
 * Commits SQL and messages together, in PostgreSQL, MySQL, MariaDB or SQLite. Thread-safe: share
 * one across the process.
 *
 * <pre>{@code
 * Guard guard = Guard.builder(producer, dataSource).createTables(true).attach();
 * guard.run(transaction -> {
 *   String number = insertOrder(transaction.connection(), order);
 *   transaction.send(Message.of("orders", toJson(order)).withKey(number));
 * });
 * }</pre>
 *
 * <p>While it is open, it answers the broker's check-backs for every instance of the service, from
 * the database. While the broker is away, transactions still commit: their messages wait in an
 * outbox table, and the guard sends them later.
 */
public final class Guard implements AutoCloseable {
  /**
   * A transaction's SQL and sends. It commits by returning, and rolls back by throwing. It must
   * change nothing but the database, since it runs again after a deadlock.
   */
  @FunctionalInterface
  public interface Work {
    void run(Transaction transaction) throws SQLException;
  }

  /** {@link Work} that has a result. */
  @FunctionalInterface
  public interface Call<T> {
    T run(Transaction transaction) throws SQLException;
  }

  private final DataSource dataSource;
  private final OwnConnections own;
  private final Duration releaseWait;
  private final Outbox outbox;
  private final GuardCore core;
  private final AtomicBoolean closed = new AtomicBoolean();

  private Guard(Builder from, OwnConnections own) throws SQLException {
    this.own = own;
    dataSource = from.dataSource;
    releaseWait = from.releaseWait;
    ProducerSession producer = from.producer.core();
    GuardListener listener = from.listener;
    GuardTable table = new GuardTable(
        new KeyTable(from.table, from.checkDurability), own, from.horizon, from.createTables);
    outbox = new Outbox(table, from.createTables, from.outboxMessages, from.outboxBytes);
    Dispatcher dispatcher = new Dispatcher(producer, table, outbox, from.prepareTimeout,
        from.autoPrune, messages -> GuardCore.tell(() -> listener.drained(messages)));
    core = new GuardCore(producer, table, dispatcher, listener);
    if (from.ownSource == null) {
      requireSecondConnection();
    }
    producer.addGuard(table.databaseId(), check -> {
      Verdict verdict = dispatcher.answer(check.getId(), check.getPreparedAtMs());
      GuardCore.tell(() -> listener.checked(verdict));
      return verdict;
    });
    dispatcher.start();
  }

  /**
   * Begins a guard. A producer may have one for each of several databases.
   *
   * @param dataSource leads to the database's primary. The guard keeps one of its connections for
   *     itself, unless it gets {@link Builder#ownConnections}.
   */
  public static Builder builder(Producer producer, DataSource dataSource) {
    return new Builder(producer, dataSource);
  }

  /**
   * Runs the work on this thread, in a new transaction, and commits.
   *
   * <p>An unchecked exception of the work is thrown as it is, after the rollback.
   *
   * @throws NotDoneException if nothing took effect. For an {@link SQLException}, which is its
   *     cause, the kind is {@link ErrorKind#DATABASE}.
   * @throws escrow.OutcomeUnknownException if the reply to COMMIT was lost, and the database could
   *     not be asked. The check-back will make the messages follow the database.
   */
  public Committed run(Work work) {
    return run(RunOptions.DEFAULT, work);
  }

  /** As {@link #run(Work)}, with an isolation level or another number of attempts. */
  public Committed run(RunOptions options, Work work) {
    return run(dataSource, options, work);
  }

  /** As {@link #run(Work)}, on a connection from another pool for the same database. */
  public Committed run(DataSource source, RunOptions options, Work work) {
    requireOpen();
    return Transactions.retrying(options, core.table().dialect(),
        () -> new Attempt(core).run(source, options.isolation(), work, releaseWait));
  }

  /** As {@link #run(Work)}, and gives the work's result. */
  public <T> T call(Call<T> work) {
    AtomicReference<T> result = new AtomicReference<>();
    run(transaction -> result.set(work.run(transaction)));
    return result.get();
  }

  /** Takes part in the transaction that other code has open on the connection, and will end. */
  public JoinedTransaction join(Connection connection) {
    requireOpen();
    return new JoinedTransaction(core, Objects.requireNonNull(connection));
  }

  /** What waits in the outbox, from memory. The guard reads it anew about once a second. */
  public Backlog backlog() {
    return Backlog.of(outbox.backlog());
  }

  /** What waits in the outbox, as the database says now. */
  public Backlog countBacklog() {
    try {
      return hasOutbox() ? Backlog.of(outbox.count()) : backlog();
    } catch (SQLException e) {
      throw Db.failure(e);
    }
  }

  /** Without the outbox's table, transactions that send fail while the broker is away. */
  public boolean hasOutbox() {
    return outbox.exists();
  }

  /** Whether the outbox is at its limit, or has had no room for a transaction and not shrunk. */
  public boolean isOutboxFull() {
    return outbox.isFull();
  }

  /** Whether transactions go straight to the outbox, because the broker has not been answering. */
  public boolean isBrokerAway() {
    return outbox.isBrokerAway();
  }

  /** Deletes at once the ids that are older than the horizon and decided, and counts them. */
  public long prune() {
    requireOpen();
    return core.dispatcher().pruner().pruneAll();
  }

  /** Stops answering checks and draining, and gives up its connections. The producer stays open. */
  @Override
  public void close() {
    if (!closed.getAndSet(true)) {
      core.producer().removeGuard(core.table().databaseId());
      core.dispatcher().close();
      own.close();
    }
  }

  private void requireOpen() {
    Session.refuseOnIoThread();
    if (closed.get()) {
      throw new NotDoneException(ErrorKind.CLOSED, "the guard has been closed");
    }
  }

  private void requireSecondConnection() throws SQLException {
    try {
      dataSource.getConnection().close();
    } catch (SQLException e) {
      throw new SQLException("the guard keeps one connection of the pool, and got no second one for"
          + " the work; enlarge the pool, or give it ownConnections [" + e.getMessage() + "]", e);
    }
  }

  /** A guard's options. */
  public static final class Builder {
    private final Producer producer;
    private final DataSource dataSource;
    private DataSource ownSource;
    private boolean createTables;
    private String table = "escrow_guard";
    private int maxConnections = 4;
    private Duration lockTimeout = Duration.ofSeconds(1);
    private Duration prepareTimeout = Duration.ofSeconds(1);
    private Duration releaseWait = Duration.ofSeconds(2);
    private Duration horizon = Duration.ofDays(30);
    private boolean autoPrune = true;
    private boolean checkDurability = true;
    private long outboxMessages = 1_000_000;
    private long outboxBytes = 1 << 30;
    private GuardListener listener = new GuardListener() {};

    private Builder(Producer producer, DataSource dataSource) {
      this.producer = Objects.requireNonNull(producer);
      this.dataSource = Objects.requireNonNull(dataSource);
    }

    /** Whether to make the guard's table and the outbox if they are missing. By default, no. */
    public Builder createTables(boolean create) {
      createTables = create;
      return this;
    }

    /** The default is {@code escrow_guard}. The outbox's name is this with {@code _outbox}. */
    public Builder table(String name) {
      table = KeyTable.checkName(name);
      return this;
    }

    /** Where the connections come from that answer checks, drain and prune. It keeps them open. */
    public Builder ownConnections(DataSource source) {
      ownSource = Objects.requireNonNull(source);
      return this;
    }

    /** How many of those it uses at once: 1 to 64, and by default 4. */
    public Builder maxConnections(int count) {
      maxConnections = Require.within("maxConnections", count, 1, 64);
      return this;
    }

    /** How long a check waits for an open transaction before it says "unknown". By default, 1 s. */
    public Builder lockTimeout(Duration timeout) {
      lockTimeout =
          Require.within("lockTimeout", timeout, Require.MILLISECOND, Duration.ofMinutes(1));
      return this;
    }

    /** How long a transaction waits for the broker before it uses the outbox. By default, 1 s. */
    public Builder prepareTimeout(Duration timeout) {
      prepareTimeout = Require.timeout("prepareTimeout", timeout);
      return this;
    }

    /** How long {@link Guard#run} waits for the broker to confirm the release. By default, 2 s. */
    public Builder releaseWait(Duration wait) {
      releaseWait = Require.within("releaseWait", wait, Duration.ZERO, Duration.ofHours(1));
      return this;
    }

    /** How long ids are kept, unless the broker still waits on them. By default, 30 days. */
    public Builder horizon(Duration age) {
      horizon = KeyTable.checkHorizon(age);
      return this;
    }

    /** Whether to prune 256 rows for every 64 commits. By default, yes. */
    public Builder autoPrune(boolean prune) {
      autoPrune = prune;
      return this;
    }

    /** Whether to refuse a database whose commits a power cut could undo. By default, yes. */
    public Builder checkDurability(boolean check) {
      checkDurability = check;
      return this;
    }

    /**
     * Beyond this, transactions fail as {@link ErrorKind#OUTBOX_FULL}. The defaults are 1,000,000
     * and 1 GiB.
     */
    public Builder outboxLimit(long messages, long bytes) {
      outboxMessages = Require.within("the outbox's messages", messages, 0L, Long.MAX_VALUE);
      outboxBytes = Require.within("the outbox's bytes", bytes, 0L, Long.MAX_VALUE);
      return this;
    }

    public Builder listener(GuardListener value) {
      listener = Objects.requireNonNull(value);
      return this;
    }

    /** Fails unless the database can be reached, has the table, and can commit durably. */
    public Guard attach() {
      Session.refuseOnIoThread();
      boolean shared = ownSource == null;
      OwnConnections own =
          new OwnConnections(shared ? dataSource : ownSource, shared, maxConnections, lockTimeout);
      try {
        return new Guard(this, own);
      } catch (SQLException | RuntimeException e) {
        own.close();
        throw e instanceof SQLException cause ? Db.failure(cause) : (RuntimeException) e;
      }
    }
  }
}
