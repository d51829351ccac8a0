package escrow.jms.internal.work;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.jms.internal.Failures;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;

/** CLIENT_ACKNOWLEDGE. */
final class ClientAcknowledgement extends Work {
  ClientAcknowledgement(Parts parts) {
    super(parts);
  }

  @Override
  public void acknowledge() throws JMSException {
    try {
      acknowledgeNow(unacknowledged.takeAll());
    } catch (EscrowException e) {
      if (e.kind() != ErrorKind.LEASE_LOST) {
        throw Failures.of(e);
      }
      throw Failures.causedBy(new IllegalStateException("while the connection was lost, some of the"
          + " messages were delivered again; the others are acknowledged", e.kind().name()), e);
    }
  }
}
