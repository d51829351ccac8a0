package escrow.jmstest;

import java.util.function.Consumer;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** A resource that tells a hook "prepared" after each prepare, and "committing" before a commit. */
record Watched(XAResource resource, Consumer<String> hook) implements XAResource {
  @Override
  public int prepare(Xid xid) throws XAException {
    int vote = resource.prepare(xid);
    hook.accept("prepared");
    return vote;
  }

  @Override
  public void commit(Xid xid, boolean onePhase) throws XAException {
    hook.accept("committing");
    resource.commit(xid, onePhase);
  }

  @Override
  public void start(Xid xid, int flags) throws XAException {
    resource.start(xid, flags);
  }

  @Override
  public void end(Xid xid, int flags) throws XAException {
    resource.end(xid, flags);
  }

  @Override
  public void rollback(Xid xid) throws XAException {
    resource.rollback(xid);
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
  public boolean isSameRM(XAResource other) {
    return false;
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
