package escrow.consumer;

import escrow.ConnectionOptions;
import escrow.EscrowException;
import escrow.Message;
import escrow.NotDoneException;
import escrow.Receipt;
import escrow.internal.Require;
import escrow.internal.session.Session;
import escrow.producer.Decided;
import escrow.producer.Producer;
import escrow.producer.StagedTransaction;
import java.time.Duration;
import java.util.Collection;
import java.util.function.Function;

/**
 * Sends and receives in transactions, one after another, as in JMS. It is one connection, for one
 * thread at a time.
 *
 * <pre>{@code
 * for (Delivery order : session.receive(Pull.of("orders")).deliveries()) {
 *   session.send(Message.of("invoices", invoiceFor(order)));
 * }
 * session.commit();
 * }</pre>
 *
 * <p>A transaction begins with the first message that is sent or received. A time-out or a lost
 * connection rolls it back. All calls then fail as {@link escrow.ErrorKind#CONFLICT} until a commit
 * or rollback, lest the rest of the work be committed without its beginning.
 */
public final class TransactedSession implements AutoCloseable {
  private final Producer producer;
  /** Pulls take the producer's stream too, so that fencing covers them. */
  private final Session stream;
  private final Duration timeout;
  private StagedTransaction transaction;

  private TransactedSession(Producer producer, Duration timeout) {
    this.producer = producer;
    this.stream = producer.core().session();
    this.timeout = timeout;
  }

  /**
   * Connects, with a time-out of a minute for each transaction.
   *
   * @param group both the consumer group and the producer group
   */
  public static TransactedSession connect(ConnectionOptions options, String group) {
    return connect(Producer.builder(options, group), Duration.ofMinutes(1));
  }

  /**
   * Connects with a producer's options, such as a transactional id. A fenced session cannot receive
   * either.
   *
   * @param timeout for each transaction, from its first message sent or received
   */
  public static TransactedSession connect(Producer.Builder options, Duration timeout) {
    Require.timeout("the transaction's time-out", timeout);
    return new TransactedSession(options.connect(), timeout);
  }

  /** Adds a message to the transaction, which an error fails. */
  public void send(Message message) {
    begun().send(message);
  }

  /**
   * Receives messages, which are held until the transaction ends. Its commit acknowledges them.
   * Damaged ones are only leased, unless they are given to {@link #ack}.
   */
  public Pulled receive(Pull pull) {
    if (transaction != null) {
      transaction.flush();
    }
    Pulled pulled = Pulled.of(stream.call(pull.requestAs(producer.core().group())).getPull());
    try {
      ack(pulled.receipts());
    } catch (EscrowException e) {
      stream.post(Receipts.settling(pulled.receipts(), Disposition.UNTRIED));
      throw e;
    }
    return pulled;
  }

  /** Takes messages that a rollback has kept leased into the present transaction. */
  public void ack(Collection<Receipt> receipts) {
    if (!receipts.isEmpty()) {
      receipts.forEach(begun()::ack);
      transaction.flush();
    }
  }

  /** Gives back at once messages that a rollback has kept leased. */
  public void nack(Collection<Receipt> receipts) {
    Receipts.call(stream, receipts, Receipts.settling(receipts, Disposition.retry()));
  }

  /**
   * Commits the transaction, which may be empty. After an unknown outcome it stays, and this or a
   * rollback finds out. Any other error means a rollback.
   */
  public Decided commit() {
    return end(StagedTransaction::commit);
  }

  /** Discards the sends, and gives the received messages back. */
  public void rollback() {
    end(StagedTransaction::rollback);
  }

  /** Discards the sends, and leaves the received messages leased, under the same receipts. */
  public void rollbackKeepingLeases() {
    end(StagedTransaction::rollbackKeepingLeases);
  }

  /** Rolls back, and closes. */
  @Override
  public void close() {
    begun().close();
    producer.close();
  }

  private StagedTransaction begun() {
    if (transaction == null) {
      transaction = producer.begin(timeout);
    }
    return transaction;
  }

  private Decided end(Function<StagedTransaction, Decided> how) {
    try {
      Decided decided = how.apply(begun());
      transaction = null;
      return decided;
    } catch (NotDoneException e) {
      transaction = null;
      throw e;
    }
  }
}
