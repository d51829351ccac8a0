package escrow.jms.internal.work;

import com.google.common.base.Throwables;
import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.internal.Require;
import escrow.internal.Threads;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Lease;
import jakarta.jms.JMSException;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** AUTO_ACKNOWLEDGE, where a failure repeats at most one message, and DUPS_OK_ACKNOWLEDGE. */
class AutoAcknowledgement extends Work {
  private final boolean allowsDuplicates;
  private volatile CompletableFuture<?> lastAck = CompletableFuture.completedFuture(null);

  AutoAcknowledgement(Parts parts, boolean allowsDuplicates) {
    super(parts);
    this.allowsDuplicates = allowsDuplicates;
  }

  @Override
  public boolean acknowledgesReceives() {
    return true;
  }

  @Override
  public boolean admit(Lease lease, boolean toListener) throws JMSException {
    // A private subscription ends with its consumer, so nobody can get its messages again.
    boolean isLazy = allowsDuplicates || lease.source().isPrivate();
    if (!isLazy) {
      stream.awaitWhileConnected(lastAck);
    }
    if (toListener) {
      return unacknowledged.add(lease);
    }
    if (isLazy) {
      acknowledgeSoon(List.of(lease));
      return true;
    }
    return acknowledgeFirst(lease);
  }

  @Override
  public void listenerReturned(Throwable failure) {
    List<Lease> handled = unacknowledged.takeAll();
    if (failure != null) {
      redeliver(handled, failure.toString());
    } else if (!handled.isEmpty()) {
      acknowledgeSoon(handled);
    }
  }

  /** The next pull travels right behind it. It outlasts an outage, which spares a duplicate. */
  private void acknowledgeSoon(List<Lease> handled) {
    lastAck = leases.acknowledge(handled, Require.DAY).exceptionally(failure -> {
      Threads.LOG.log(Level.WARNING, "a message may be delivered again, since its acknowledgement"
          + " failed: " + Throwables.getRootCause(failure).getMessage());
      return null;
    });
  }

  /** A message that stays owed, or that another consumer has by now, is not delivered here. */
  private boolean acknowledgeFirst(Lease lease) throws JMSException {
    try {
      acknowledgeNow(List.of(lease));
      return true;
    } catch (OutcomeUnknownException e) {
      return true; // It may never come again.
    } catch (NotDoneException e) {
      if (e.kind() == ErrorKind.LEASE_LOST || e.kind() == ErrorKind.UNAVAILABLE) {
        return false;
      }
      throw Failures.of(e);
    }
  }
}
