package escrow.spring.transaction;

import static org.springframework.transaction.support.TransactionSynchronizationManager.getResource;

import escrow.Message;
import escrow.consumer.Delivery;
import escrow.guard.Guard;
import escrow.guard.JoinedTransaction;
import escrow.inbox.Admission;
import escrow.inbox.Inbox;
import java.sql.Connection;
import java.util.Optional;
import javax.sql.DataSource;
import org.springframework.jdbc.datasource.JdbcTransactionObjectSupport;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.ResourceTransactionManager;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * One physical Spring transaction, with the guard's and the inbox's part in it. It is found among
 * the thread's synchronizations, which Spring suspends and resumes with the transaction.
 */
public final class WatchedTransaction implements TransactionSynchronization {
  private enum Phase { WORKING, COMMITTING, ENDED }

  private final DefaultTransactionStatus status;
  private final ResourceTransactionManager manager;
  private Phase phase = Phase.WORKING;
  private JoinedTransaction sends;
  private Admission admission;

  private WatchedTransaction(DefaultTransactionStatus status, ResourceTransactionManager manager) {
    this.status = status;
    this.manager = manager;
  }

  static void watch(DefaultTransactionStatus status, ResourceTransactionManager manager) {
    TransactionSynchronizationManager.registerSynchronization(
        new WatchedTransaction(status, manager));
  }

  static Optional<WatchedTransaction> find() {
    if (!TransactionSynchronizationManager.isSynchronizationActive()) {
      return Optional.empty();
    }
    return TransactionSynchronizationManager.getSynchronizations().stream()
        .filter(WatchedTransaction.class::isInstance)
        .map(WatchedTransaction.class::cast)
        .findFirst();
  }

  /**
   * The thread's innermost transaction.
   *
   * @throws IllegalStateException unless it is open, read-write, and on this {@code DataSource}. It
   *     is no {@code TransactionException}, since Spring does not roll back if a hook throws one.
   */
  public static WatchedTransaction current(DataSource dataSource) {
    require(TransactionSynchronizationManager.isActualTransactionActive(),
        "there is none. Call it in a @Transactional method, on that method's thread");
    String ended = "this one has ended. After a commit, use Propagation.REQUIRES_NEW";
    require(TransactionSynchronizationManager.isSynchronizationActive(), ended);
    WatchedTransaction found = find().orElse(null);
    require(found != null, "this one's manager is not a JDBC or JPA transaction manager bean");
    require(found.phase != Phase.ENDED, ended);
    require(found.isOn(dataSource), "this one is not on the application's primary DataSource");
    require(!found.status.isReadOnly(), "this one is read-only");
    return found;
  }

  /** Whether the thread is in a read-write transaction, of any manager, that has not ended. */
  public static boolean mayStillWrite() {
    return TransactionSynchronizationManager.isActualTransactionActive()
        && TransactionSynchronizationManager.isSynchronizationActive()
        && !TransactionSynchronizationManager.isCurrentTransactionReadOnly()
        && find().filter(found -> found.phase == Phase.ENDED).isEmpty();
  }

  /** Whether the thread's innermost transaction is watched, and on this {@code DataSource}. */
  public static boolean isCurrentOn(DataSource dataSource) {
    return find().filter(found -> found.isOn(dataSource)).isPresent();
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException("Escrow needs a read-write transaction, but " + otherwise);
    }
  }

  /** Adds a message. Once the commit has begun, it is prepared at once. */
  public void send(Guard guard, Message message) {
    if (sends == null) {
      sends = guard.join(connection());
      if (phase == Phase.COMMITTING) {
        sends.beforeCommit();
      }
    }
    sends.send(message);
  }

  /** Records the delivery in the inbox. The caller tells the result how the transaction ended. */
  public Admission admit(Inbox inbox, Delivery delivery) {
    admission = inbox.join(connection(), delivery);
    return admission;
  }

  boolean is(TransactionExecution execution) {
    return execution == status;
  }

  // It prepares even if a hook has set rollback-only, because JDBC's manager still commits then.
  void aboutToCommit() {
    if (sends != null || admission != null) {
      flushOrm();
    }
    phase = Phase.COMMITTING;
    if (admission != null) {
      // Spring has looked before the flush, and Hibernate would now roll back without a word.
      if (status.isRollbackOnly()) {
        throw new IllegalStateException("the listener's transaction is marked rollback-only");
      }
      admission.beforeCommit();
    }
    if (sends != null) {
      sends.beforeCommit();
    }
  }

  // The ORM's writes take their row locks before the prepare, which keeps ordering keys in order.
  private void flushOrm() {
    try {
      if (!status.isRollbackOnly() && Orm.flushesAtCommit(manager)) {
        status.flush();
      }
    } catch (TransactionException e) {
      throw new IllegalStateException("the flush before the commit failed", e);
    }
  }

  /** First, so that the other hooks find the transaction ended. */
  @Override
  public int getOrder() {
    return HIGHEST_PRECEDENCE;
  }

  @Override
  public void afterCommit() {
    phase = Phase.ENDED;
  }

  /** Spring's "committed" and "rolled back" can both be false, so the guard asks the database. */
  @Override
  public void afterCompletion(int reported) {
    phase = Phase.ENDED;
    if (sends != null) {
      sends.afterCompletion();
    }
  }

  private boolean isOn(DataSource dataSource) {
    DataSource key = dataSource instanceof TransactionAwareDataSourceProxy proxy
        ? proxy.getTargetDataSource()
        : dataSource;
    return status.getTransaction() instanceof JdbcTransactionObjectSupport jdbc
        && jdbc.hasConnectionHolder() && jdbc.getConnectionHolder() == getResource(key);
  }

  private Connection connection() {
    JdbcTransactionObjectSupport jdbc = (JdbcTransactionObjectSupport) status.getTransaction();
    return jdbc.getConnectionHolder().getConnection();
  }
}
