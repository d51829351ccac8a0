package escrow.internal.jca;

import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * A session's XAResource, which also knows whether the session is in a branch. Outside one, a
 * session sends and acknowledges at once, so work that is meant for a transaction asks first.
 * Holding its lock keeps the manager from ending the branch.
 */
public final class Enlistment implements XAResource {
  private final XAResource resource;
  /** The branch that the session works in, or null. */
  private volatile Xid branch;
  private Thread worker;
  private volatile boolean cutShort;
  private boolean rollbackOnly;

  public Enlistment(XAResource resource) {
    this.resource = resource;
  }

  public boolean isActive() {
    return branch != null;
  }

  /**
   * Whether another thread has ended the branch, as a manager does at a time-out. The application
   * then still believes that it is in its transaction.
   */
  public boolean wasCutShort() {
    return cutShort;
  }

  /** The branch will refuse to commit, and with it the manager's whole transaction. */
  public synchronized void setRollbackOnly() {
    rollbackOnly = true;
  }

  @Override
  public synchronized void start(Xid xid, int flags) throws XAException {
    resource.start(xid, flags);
    branch = xid;
    worker = Thread.currentThread();
    cutShort = false;
    rollbackOnly = false;
  }

  @Override
  public synchronized void end(Xid xid, int flags) throws XAException {
    leave(xid);
    resource.end(xid, rollbackOnly ? TMFAIL : flags);
  }

  @Override
  public int prepare(Xid xid) throws XAException {
    return resource.prepare(xid);
  }

  @Override
  public void commit(Xid xid, boolean onePhase) throws XAException {
    resource.commit(xid, onePhase);
  }

  @Override
  public void rollback(Xid xid) throws XAException {
    leave(xid);
    resource.rollback(xid);
  }

  private synchronized void leave(Xid xid) {
    if (branch != null && xid != null
        && Arrays.equals(xid.getGlobalTransactionId(), branch.getGlobalTransactionId())
        && Arrays.equals(xid.getBranchQualifier(), branch.getBranchQualifier())) {
      cutShort = worker != Thread.currentThread();
      branch = null;
    }
  }

  @Override
  public void forget(Xid xid) throws XAException {
    resource.forget(xid);
  }

  @Override
  public Xid[] recover(int flags) throws XAException {
    return resource.recover(flags);
  }

  @Override
  public boolean isSameRM(XAResource other) throws XAException {
    return resource.isSameRM(other instanceof Enlistment wrapper ? wrapper.resource : other);
  }

  @Override
  public int getTransactionTimeout() throws XAException {
    return resource.getTransactionTimeout();
  }

  @Override
  public boolean setTransactionTimeout(int seconds) throws XAException {
    return resource.setTransactionTimeout(seconds);
  }
}
