package escrow.internal.jca.outbound;

import escrow.internal.jca.Failures;
import jakarta.jms.JMSException;
import jakarta.jms.TransactionRolledBackException;
import java.nio.charset.StandardCharsets;
import java.util.UUID;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * A local transaction, as a branch that commits in one phase. So one session, with the same
 * producers and consumers, serves in any kind of transaction and outside one. The branch is never
 * prepared, and no manager's recovery sees it.
 */
final class LocalBranch {
  private static final int DAY_IN_SECONDS = 24 * 60 * 60;

  private record Id(UUID unique) implements Xid {
    @Override
    public int getFormatId() {
      return 0x4c4f434c; // "LOCL"
    }

    @Override
    public byte[] getGlobalTransactionId() {
      return unique.toString().getBytes(StandardCharsets.US_ASCII);
    }

    @Override
    public byte[] getBranchQualifier() {
      return new byte[] {1};
    }
  }

  private final XAResource resource;
  private final Xid xid = new Id(UUID.randomUUID());

  private LocalBranch(XAResource resource) {
    this.resource = resource;
  }

  /** It has the longest time-out that there is, since local transactions know none. */
  static LocalBranch begin(XAResource resource) throws JMSException {
    LocalBranch branch = new LocalBranch(resource);
    try {
      resource.setTransactionTimeout(DAY_IN_SECONDS);
      try {
        resource.start(branch.xid, XAResource.TMNOFLAGS);
      } finally {
        resource.setTransactionTimeout(0);
      }
    } catch (XAException e) {
      throw Failures.causedBy(e, new JMSException("cannot begin a transaction: " + e.getMessage()));
    }
    return branch;
  }

  void commit() throws JMSException {
    try {
      resource.end(xid, XAResource.TMSUCCESS);
    } catch (XAException e) {
      discard();
      throw rolledBack(e);
    }
    try {
      resource.commit(xid, true);
    } catch (XAException e) {
      throw e.errorCode >= XAException.XA_RBBASE && e.errorCode <= XAException.XA_RBEND
          ? rolledBack(e)
          : Failures.causedBy(e, new JMSException(
              "the transaction may or may not have committed: " + e.getMessage()));
    }
  }

  /** It cannot fail: whatever the broker hears of this, it commits nothing that nobody commits. */
  void rollback() {
    try {
      // After TMSUCCESS, a receive that another thread is just beginning would acknowledge at once.
      resource.end(xid, XAResource.TMFAIL);
    } catch (XAException e) {
      Failures.LOG.log(System.Logger.Level.DEBUG, "the branch had ended already", e);
    }
    discard();
  }

  private void discard() {
    try {
      resource.rollback(xid);
    } catch (XAException e) {
      Failures.LOG.log(System.Logger.Level.DEBUG, "the broker will roll the branch back", e);
    }
  }

  private static JMSException rolledBack(XAException cause) {
    return Failures.causedBy(cause, new TransactionRolledBackException(
        "the transaction has been rolled back: " + cause.getMessage()));
  }
}
