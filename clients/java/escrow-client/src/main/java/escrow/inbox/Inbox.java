package escrow.inbox;

import escrow.OutcomeUnknownException;
import escrow.consumer.Delivery;
import escrow.guard.Guard;
import escrow.internal.Require;
import escrow.internal.session.Limits;
import escrow.internal.sql.Db;
import escrow.internal.sql.Dialect;
import escrow.internal.sql.KeyTable;
import escrow.internal.sql.Transactions;
import escrow.jdbc.RunOptions;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import javax.sql.DataSource;

/**
 * Makes a handler's SQL take effect once, however often its message is delivered. Thread-safe.
 *
 * <pre>{@code
 * Inbox inbox = Inbox.builder(dataSource, "billing").createTable(true).build();
 * consumer.subscribe("orders", order -> {
 *   inbox.run(order, connection -> invoice(connection, order.text()));
 *   return Disposition.ack();
 * });
 * }</pre>
 *
 * <p>On its topic, a message is known by its event's source and id if it has one; else by the id,
 * tag, keys and body that a RocketMQ client gave it; else by its message id.
 */
public final class Inbox {
  /**
   * A handler's SQL. It commits by returning, and rolls back by throwing. It must change nothing
   * but the database, since it runs again after a deadlock.
   */
  @FunctionalInterface
  public interface Work {
    void run(Connection connection) throws SQLException;
  }

  /** What to do with a message so old that the inbox may have handled it and pruned its key. */
  public enum IfPruned {
    /** Fail as {@link escrow.ErrorKind#TOO_LATE}, so that it ends as a dead letter. */
    REFUSE,
    /** Run the work, perhaps for the second time. */
    RUN,
    /** Take it for a repeat. */
    SKIP,
  }

  final DataSource dataSource;
  final InboxTable table;
  final IfPruned ifPruned;
  final boolean autoPrune;
  final Dialect dialect;
  private final String group;

  private Inbox(Builder from) {
    dataSource = from.dataSource;
    table = new InboxTable(new KeyTable(from.table, from.checkDurability), from.horizon.toMillis());
    ifPruned = from.ifPruned;
    autoPrune = from.autoPrune;
    group = from.group;
    dialect = Db.borrow(dataSource, db -> from.createTable ? open(db, true) : db.dialect());
  }

  /**
   * Begins an inbox.
   *
   * @param group the consumer group. Groups that share the table each handle every message.
   */
  public static Builder builder(DataSource dataSource, String group) {
    return new Builder(dataSource, group);
  }

  /**
   * Commits the message's key together with the work's SQL, unless the key is there already.
   * Acknowledge the message once this has returned. It throws as {@link Guard#run(Guard.Work)}
   * does, and a retry is safe after any exception.
   *
   * @return false if the message was a repeat, so that the work did not run
   */
  public boolean run(Delivery delivery, Work work) {
    return run(delivery, RunOptions.DEFAULT, work);
  }

  /** As {@link #run(Delivery, Work)}, with an isolation level or another number of attempts. */
  public boolean run(Delivery delivery, RunOptions options, Work work) {
    Admission admission = admissionOf(delivery);
    return conclude(admission, () -> Transactions.retrying(options, dialect,
        () -> Db.borrow(dataSource, db -> transact(db, options, admission, work))));
  }

  /** As {@link #run(Delivery, Work)}, in a guard's transaction, so that the work can send too. */
  public boolean run(Guard guard, Delivery delivery, Guard.Work work) {
    return run(guard, delivery, RunOptions.DEFAULT, work);
  }

  /** As {@link #run(Guard, Delivery, Guard.Work)}, with options. */
  public boolean run(Guard guard, Delivery delivery, RunOptions options, Guard.Work work) {
    Admission admission = admissionOf(delivery);
    // The guard verifies its own key, which stands or falls with ours.
    return conclude(admission, () -> guard.run(dataSource, options, transaction -> {
      if (!admission.admit(new Db(transaction.connection())).isRepeat()) {
        work.run(transaction);
      }
    }));
  }

  /** Inserts the message's key in the transaction that other code has open, and will end. */
  public Admission join(Connection connection, Delivery delivery) {
    return Db.joining(connection, admissionOf(delivery)::admit);
  }

  /** Deletes at once this group's keys that are older than the horizon, and counts them. */
  public long prune() {
    return Transactions.retrying(
        RunOptions.DEFAULT, dialect, () -> Db.borrow(dataSource, db -> table.prune(db, group)));
  }

  /** Fails unless the table is there, and commits to it are durable. */
  public void checkTable() {
    Db.borrow(dataSource, db -> open(db, false));
  }

  /** It looks first, since even CREATE TABLE IF NOT EXISTS needs the right to create tables. */
  private Dialect open(Db db, boolean create) throws SQLException {
    try {
      Transactions.readCommitted(db, () -> {
        table.keys().select(db, "1 = 0");
        table.keys().durability().require(db);
        return null;
      });
    } catch (SQLException e) {
      if (!db.dialect().isMissingTable(e)) {
        throw e;
      }
      if (!create) {
        throw table.keys().missingTable(e);
      }
      table.keys().create(db);
    }
    return db.dialect();
  }

  private Admission admissionOf(Delivery delivery) {
    String identity = Identity.of(delivery.stored());
    Require.that(identity.matches("[$-~][!-~]{0,131}"),
        "the delivery has no proper id; pass one that the broker made");
    String key = group + " " + Limits.checkName("topic", delivery.topic()) + " " + identity;
    return new Admission(this, key, delivery.releasedAt().toEpochMilli());
  }

  private static Void transact(Db db, RunOptions options, Admission admission, Work work)
      throws SQLException {
    try {
      return Transactions.once(db, options.isolation(), () -> {
        if (!admission.admit(db).isRepeat()) {
          work.run(Transactions.lend(db.connection()));
          Transactions.requireStillOpen(db);
        }
        return admission.verify(db);
      });
    } catch (Transactions.UnconfirmedCommit e) {
      throw new OutcomeUnknownException(e.getMessage() + "; it is safe to try again", e);
    }
  }

  private static boolean conclude(Admission admission, Runnable transaction) {
    try {
      transaction.run();
    } catch (RuntimeException e) {
      if (!(e instanceof OutcomeUnknownException)) {
        admission.afterRollback();
      }
      throw e;
    }
    admission.pruneInTurn();
    return !admission.isRepeat();
  }

  /** An inbox's options. */
  public static final class Builder {
    private final DataSource dataSource;
    private final String group;
    private boolean createTable;
    private String table = "escrow_inbox";
    private Duration horizon = Duration.ofDays(30);
    private boolean autoPrune = true;
    private IfPruned ifPruned = IfPruned.REFUSE;
    private boolean checkDurability = true;

    private Builder(DataSource dataSource, String group) {
      this.dataSource = Objects.requireNonNull(dataSource);
      this.group = Limits.checkName("consumer group", group);
    }

    /** Whether to make the table if it is missing. By default, no. */
    public Builder createTable(boolean create) {
      createTable = create;
      return this;
    }

    /** The default is {@code escrow_inbox}. */
    public Builder table(String name) {
      table = KeyTable.checkName(name);
      return this;
    }

    /** How long a message's key is kept. By default, 30 days. */
    public Builder horizon(Duration age) {
      horizon = KeyTable.checkHorizon(age);
      return this;
    }

    /** Whether to prune 256 rows after about one message in 64. By default, yes. */
    public Builder autoPrune(boolean prune) {
      autoPrune = prune;
      return this;
    }

    /** The default is to refuse. */
    public Builder ifPruned(IfPruned choice) {
      ifPruned = Objects.requireNonNull(choice);
      return this;
    }

    /** As {@link Guard.Builder#checkDurability}. */
    public Builder checkDurability(boolean check) {
      checkDurability = check;
      return this;
    }

    /** Fails unless the database can be reached. */
    public Inbox build() {
      return new Inbox(this);
    }
  }
}
