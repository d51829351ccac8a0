package escrow.jms.internal.work;

import static java.util.concurrent.TimeUnit.SECONDS;

import escrow.EscrowException;
import escrow.internal.session.ProducerSession;
import escrow.internal.xa.BranchId;
import escrow.internal.xa.Resource;
import escrow.jms.internal.stream.Background;
import escrow.jms.internal.stream.BrokerStream;
import escrow.jms.internal.stream.Endpoint;
import escrow.jms.internal.stream.StreamPool;
import escrow.v1.Xa.XaWorkRequest;
import jakarta.jms.TransactionRolledBackException;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * The library's XAResource on a stream of the session's own, since the broker takes each stream for
 * one thread of control. It outlives its session: applications close that before the commit.
 */
final class SessionResource implements XAResource {
  private interface XaCall<T> {
    T call() throws XAException;
  }

  private interface XaAction {
    void run() throws XAException;
  }

  /** Closing a stream may wait, which the timers must not. */
  private static final Executor ABANDONED = Background.serial("escrow-jms-xa");

  private final Endpoint endpoint;
  private final Resource resource;
  private final Runnable onLeavingBranch;

  // Guarded by this.
  /** Started or suspended, and not ended. */
  private final Set<BranchId> associated = new HashSet<>();
  /** Null while a closed session's resource is at rest. */
  private BrokerStream stream;
  /** A call went unanswered, so the broker may think that the stream is still in a branch. */
  private boolean inDoubt;
  private boolean closed;
  private BranchId lastStarted;
  private Thread starter;
  /** Another thread has ended its branch and not committed it, as after a manager's time-out. */
  private Thread orphan;
  /** The broker has ended its branches by then, whatever time-out the manager has set since. */
  private int longestTimeoutSeconds;
  /** Null unless the session was closed within a branch that has not ended yet. */
  private Future<?> givingUp;

  SessionResource(Endpoint endpoint, Runnable onLeavingBranch) {
    this.endpoint = endpoint;
    this.onLeavingBranch = onLeavingBranch;
    resource = new Resource(endpoint.options(), endpoint.producerGroup(), this::producer);
    try {
      producer();
    } catch (EscrowException e) {
      close();
      throw e;
    }
  }

  @Override
  public synchronized void start(Xid xid, int flags) throws XAException {
    run(() -> {
      resource.start(xid, flags);
      associated.add(BranchId.of(xid));
    });
    if (!BranchId.of(xid).equals(lastStarted)) {
      onLeavingBranch.run();
    }
    lastStarted = BranchId.of(xid);
    starter = Thread.currentThread();
    orphan = null;
    longestTimeoutSeconds = Math.max(longestTimeoutSeconds, getTransactionTimeout());
  }

  @Override
  public synchronized void end(Xid xid, int flags) throws XAException {
    // Some managers end a branch that has timed out with TMSUCCESS, and then roll it back.
    if (flags == TMFAIL || flags == TMSUCCESS) {
      noteOrphan(xid);
    }
    run(() -> {
      try {
        resource.end(xid, flags);
      } finally {
        if (xid != null && (flags == TMSUCCESS || flags == TMFAIL)) {
          associated.remove(BranchId.of(xid));
        }
      }
    });
  }

  @Override
  public synchronized int prepare(Xid xid) throws XAException {
    finishing(xid);
    int vote = call(() -> resource.prepare(xid));
    noteSuccess(xid);
    return vote;
  }

  @Override
  public synchronized void commit(Xid xid, boolean onePhase) throws XAException {
    finishing(xid);
    run(() -> resource.commit(xid, onePhase));
    noteSuccess(xid);
  }

  @Override
  public synchronized void rollback(Xid xid) throws XAException {
    noteOrphan(xid);
    finishing(xid);
    run(() -> {
      resource.rollback(xid);
      associated.remove(BranchId.of(xid));
    });
  }

  @Override
  public synchronized void forget(Xid xid) throws XAException {
    run(() -> resource.forget(xid));
  }

  @Override
  public synchronized Xid[] recover(int flags) throws XAException {
    return call(() -> resource.recover(flags));
  }

  @Override
  public boolean isSameRM(XAResource other) {
    return other instanceof SessionResource session && resource.isSameRM(session.resource);
  }

  @Override
  public int getTransactionTimeout() {
    return resource.getTransactionTimeout();
  }

  @Override
  public boolean setTransactionTimeout(int seconds) throws XAException {
    return resource.setTransactionTimeout(seconds);
  }

  /** Null outside any branch. Work that was meant for a lost branch must not go on without one. */
  synchronized BranchId branchOfCaller() throws TransactionRolledBackException {
    if (orphan == Thread.currentThread()) {
      throw new TransactionRolledBackException("the transaction manager has rolled back branch "
          + lastStarted + ", perhaps after a time-out; begin a new transaction");
    }
    return resource.activeBranch().orElse(null);
  }

  synchronized boolean add(BranchId branch, XaWorkRequest.Builder work) {
    return resource.add(branch, work);
  }

  /** If the manager never ends a branch, the broker's time-out does, and the stream can go. */
  synchronized void close() {
    closed = true;
    restIfDone();
    if (stream != null) {
      givingUp = Background.TIMERS.schedule(
          () -> ABANDONED.execute(this::giveUp), longestTimeoutSeconds, SECONDS);
    }
  }

  private synchronized void giveUp() {
    inDoubt |= !associated.isEmpty();
    associated.clear();
    restIfDone();
  }

  private synchronized ProducerSession producer() {
    if (stream == null) {
      stream = StreamPool.borrow(endpoint);
    }
    return stream.producer().core();
  }

  private void noteOrphan(Xid xid) {
    boolean isActive = xid != null && resource.activeBranch().equals(Optional.of(BranchId.of(xid)));
    if (isActive && starter != Thread.currentThread()) {
      orphan = starter;
    }
  }

  private void noteSuccess(Xid xid) {
    if (BranchId.of(xid).equals(lastStarted)) {
      orphan = null;
    }
  }

  private void finishing(Xid xid) {
    if (xid != null && BranchId.of(xid).equals(lastStarted)) {
      onLeavingBranch.run();
    }
  }

  private void run(XaAction action) throws XAException {
    call(() -> {
      action.run();
      return null;
    });
  }

  private <T> T call(XaCall<T> call) throws XAException {
    try {
      return call.call();
    } catch (XAException e) {
      inDoubt |= e.errorCode == XAException.XAER_RMFAIL;
      throw e;
    } finally {
      restIfDone();
    }
  }

  private void restIfDone() {
    if (closed && stream != null && associated.isEmpty()) {
      if (givingUp != null) {
        givingUp.cancel(false);
        givingUp = null;
      }
      if (inDoubt) {
        stream.close();
      } else {
        StreamPool.giveBack(stream);
      }
      stream = null;
      inDoubt = false;
    }
  }
}
