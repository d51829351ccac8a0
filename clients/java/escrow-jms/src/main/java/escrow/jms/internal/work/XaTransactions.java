package escrow.jms.internal.work;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.internal.session.Tracing;
import escrow.internal.xa.BranchId;
import escrow.internal.xa.Resource;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.message.Outgoing;
import escrow.v1.Types;
import escrow.v1.Xa.XaWorkRequest;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.TransactionInProgressException;
import jakarta.jms.TransactionRolledBackException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import javax.transaction.xa.XAResource;

/** An XA session's work joins the active branch. Outside any, it is AUTO_ACKNOWLEDGE. */
public final class XaTransactions extends AutoAcknowledgement {
  private final SessionResource resource;
  /** That in which the present receive began, or null. */
  private BranchId receivingIn;

  public XaTransactions(Parts parts) throws JMSException {
    super(parts, false);
    resource = Failures.checked(
        () -> new SessionResource(stream.endpoint(), parts.unacknowledged()::forgetKeys));
  }

  public XAResource resource() {
    return resource;
  }

  @Override
  public CompletableFuture<String> send(Outgoing message) throws JMSException {
    BranchId branch = resource.branchOfCaller();
    if (branch == null) {
      return super.send(message);
    }
    Types.Message wire = Tracing.stamp(message.encodedWithOwnId());
    add(branch, XaWorkRequest.newBuilder().addMessages(wire));
    return CompletableFuture.completedFuture("");
  }

  @Override
  public void beginReceive() throws JMSException {
    receivingIn = resource.branchOfCaller();
  }

  @Override
  public boolean acknowledgesReceives() {
    return receivingIn == null;
  }

  @Override
  public boolean admit(Lease lease, boolean toListener) throws JMSException {
    try {
      BranchId branch = resource.branchOfCaller();
      if (!toListener && receivingIn != null && !receivingIn.equals(branch)) {
        throw new TransactionRolledBackException(
            "the transaction manager has ended branch " + receivingIn + " during the receive");
      }
      return branch == null ? super.admit(lease, toListener) : join(branch, lease);
    } catch (JMSException e) {
      leases.returnUnseen(List.of(lease));
      throw e;
    }
  }

  @Override
  public void recover() throws JMSException {
    throw new IllegalStateException("an XA session cannot recover; roll its transaction back");
  }

  @Override
  public void commit() throws JMSException {
    throw new TransactionInProgressException("only the transaction manager commits an XA session");
  }

  @Override
  public void rollback() throws JMSException {
    throw new TransactionInProgressException("only the transaction manager rolls back XA work");
  }

  @Override
  public void close() {
    super.close();
    resource.close();
  }

  /** From here on the branch holds the message, whatever its lease. */
  private boolean join(BranchId branch, Lease lease) throws JMSException {
    boolean joined = add(branch, XaWorkRequest.newBuilder().addReceipts(lease.receipt()));
    if (joined) {
      unacknowledged.noteKey(lease);
    }
    lease.release();
    return joined;
  }

  private boolean add(BranchId branch, XaWorkRequest.Builder work) throws JMSException {
    try {
      return resource.add(branch, work);
    } catch (EscrowException e) {
      boolean isLost = e.kind() == ErrorKind.CONFLICT || e.kind() == ErrorKind.TRANSACTION_NOT_FOUND
          || Resource.UNANSWERED.contains(e.kind());
      throw isLost ? Failures.rolledBack(e) : Failures.of(e);
    }
  }
}
