package escrow.jms.internal.work;

import escrow.internal.session.Session;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.delivery.Leases;
import escrow.jms.internal.delivery.Unacknowledged;
import escrow.jms.internal.message.Outgoing;
import escrow.jms.internal.stream.BrokerStream;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** What a session's mode makes of its sends and receives. Any thread may close it. */
public abstract class Work {
  /** The parts of a session that its work uses. */
  public record Parts(
      BrokerStream stream, Leases leases, Dispatcher dispatcher, Unacknowledged unacknowledged) {}

  final BrokerStream stream;
  final Leases leases;
  final Unacknowledged unacknowledged;
  private final Dispatcher dispatcher;

  Work(Parts parts) {
    stream = parts.stream();
    leases = parts.leases();
    dispatcher = parts.dispatcher();
    unacknowledged = parts.unacknowledged();
  }

  /** {@code mode} is one of JMS's four. */
  public static Work of(int mode, Parts parts) throws JMSException {
    return switch (mode) {
      case JMSContext.SESSION_TRANSACTED -> Failures.checked(() -> new LocalTransactions(parts));
      case JMSContext.CLIENT_ACKNOWLEDGE -> new ClientAcknowledgement(parts);
      default -> new AutoAcknowledgement(parts, mode == JMSContext.DUPS_OK_ACKNOWLEDGE);
    };
  }

  public static int checkMode(int mode) throws JMSException {
    if (mode < JMSContext.SESSION_TRANSACTED || mode > JMSContext.DUPS_OK_ACKNOWLEDGE) {
      throw new JMSException(mode + " is no session mode; use one of Session's constants");
    }
    return mode;
  }

  /** Gives the broker's id of the message, once the send is as safe as this mode makes it. */
  public CompletableFuture<String> send(Outgoing message) throws JMSException {
    return Failures.checked(() -> stream.send(message.encoded()));
  }

  public void beginReceive() throws JMSException {}

  /** Whether a message that a receive returns is acknowledged by that. */
  public boolean acknowledgesReceives() {
    return false;
  }

  /** Takes over the lease of a message that is about to be delivered. False to leave it out. */
  public boolean admit(Lease lease, boolean toListener) throws JMSException {
    return unacknowledged.add(lease);
  }

  /** {@code failure} is what the listener threw, or null. */
  public void listenerReturned(Throwable failure) {}

  public void acknowledge() throws JMSException {}

  public void recover() throws JMSException {
    redeliver(unacknowledged.takeAll(), "the session was recovered");
    stream.awaitTracked();
  }

  public void commit() throws JMSException {
    throw new IllegalStateException("the session is not transacted");
  }

  public void rollback() throws JMSException {
    throw new IllegalStateException("the session is not transacted");
  }

  public void close() {
    redeliver(unacknowledged.takeAll(), "the session was closed");
  }

  final void redeliver(List<Lease> seen, String reason) {
    if (!seen.isEmpty()) {
      dispatcher.redeliver(leases, seen, reason);
    }
  }

  /** Waits for the broker, and throws the library's exceptions. */
  final void acknowledgeNow(List<Lease> handled) {
    Session.await(leases.acknowledge(handled, stream.session().requestTimeout()));
  }
}
