package escrow.jms.internal.work;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.Receipt;
import escrow.internal.Require;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.message.Outgoing;
import escrow.producer.Producer;
import escrow.producer.StagedTransaction;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * SESSION_TRANSACTED. The sends gather here and the received messages stay leased, so that the
 * commit carries all of a small transaction in one request.
 */
final class LocalTransactions extends Work {
  private final Producer producer;
  /** Null until the first send or receive. */
  private StagedTransaction transaction;
  private int sends;
  private long streamsLostBefore;

  LocalTransactions(Parts parts) {
    super(parts);
    producer = stream.producer();
  }

  @Override
  public synchronized CompletableFuture<String> send(Outgoing message) throws JMSException {
    begin();
    try {
      transaction.send(message.encoded());
      int part = sends++;
      return CompletableFuture.completedFuture(transaction.id() + (part == 0 ? "" : "." + part));
    } catch (EscrowException e) {
      throw Failures.rolledBack(e);
    }
  }

  @Override
  public synchronized boolean admit(Lease lease, boolean toListener) {
    begin();
    return unacknowledged.add(lease);
  }

  @Override
  public void recover() throws JMSException {
    throw new IllegalStateException("a transacted session cannot recover; roll it back");
  }

  @Override
  public synchronized void commit() throws JMSException {
    if (transaction == null) {
      return;
    }
    List<Lease> received = unacknowledged.takeAll();
    try {
      if (streamsLostBefore != stream.session().streamsLost()) {
        throw new NotDoneException(ErrorKind.UNAVAILABLE, "the connection to the broker was lost");
      }
      received.stream().filter(Lease::needsAck)
          .forEach(lease -> transaction.ack(new Receipt(lease.receipt())));
      transaction.commit();
      transaction = null;
      received.forEach(Lease::release);
    } catch (EscrowException e) {
      // If it has committed after all, giving its messages back changes nothing.
      abandon(received, "the commit failed: " + e.getMessage());
      throw e instanceof OutcomeUnknownException ? Failures.of(e) : Failures.rolledBack(e);
    }
  }

  @Override
  public synchronized void rollback() {
    abandon(unacknowledged.takeAll(), "the transaction was rolled back");
    stream.awaitTracked();
  }

  @Override
  public synchronized void close() {
    abandon(unacknowledged.takeAll(), "the session was closed");
  }

  private void begin() {
    if (transaction == null) {
      transaction = producer.begin(Require.DAY);
      sends = 0;
      streamsLostBefore = stream.session().streamsLost();
    }
  }

  private void abandon(List<Lease> received, String reason) {
    redeliver(received, reason);
    if (transaction != null) {
      transaction.close();
      transaction = null;
    }
  }
}
