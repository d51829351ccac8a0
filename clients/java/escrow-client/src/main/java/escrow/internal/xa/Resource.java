package escrow.internal.xa;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.internal.session.ProducerSession;
import escrow.internal.session.Request;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Xa.XaRequest;
import escrow.v1.Xa.XaRequest.Verb;
import escrow.v1.Xa.XaResponse;
import escrow.v1.Xa.XaWorkRequest;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/**
 * A session's XAResource. The broker judges flags and states; this knows only which branch the
 * session works in. Its lock keeps the session to one XA call or piece of work at a time.
 */
public final class Resource implements XAResource {
  /** A registered producer, which is XA's thread of control. */
  public interface Channel {
    /** Throws an {@link EscrowException} if there is none to be had. */
    ProducerSession producer();
  }

  /** Failures after which nobody knows what a branch holds. */
  public static final Set<ErrorKind> UNANSWERED = Set.of(ErrorKind.OUTCOME_UNKNOWN,
      ErrorKind.UNAVAILABLE, ErrorKind.CLOSED, ErrorKind.STALE_ID, ErrorKind.DAMAGED);

  private static final int DEFAULT_TIMEOUT_SECONDS = 60;
  private static final int LONGEST_TIMEOUT_SECONDS = 24 * 60 * 60;

  private final Channel channel;
  /** Equal for resources that see the same branches. */
  private final Object manager;
  private volatile int timeoutSeconds = DEFAULT_TIMEOUT_SECONDS;
  /** The branch that sends and receives go to, or null. */
  private BranchId active;
  /** Some work for it went unanswered, so nobody knows what it holds and it must not commit. */
  private boolean activeInDoubt;
  /** The last branch whose start or end went unanswered: the broker may think it still active. */
  private BranchId maybeActive;

  public Resource(ConnectionOptions options, String group, Channel channel) {
    this.channel = channel;
    // A broker with access keys keeps each group's branches to that group.
    manager = List.of(Set.copyOf(options.brokers()), options.accessKey().isEmpty() ? "" : group);
  }

  @Override
  public synchronized void start(Xid xid, int flags) throws XAException {
    BranchId branch = identify(xid);
    if (active != null) {
      throw failure(XAException.XAER_PROTO,
          "this session works in branch " + active + "; end or suspend that first");
    }
    check(associate(Verb.START, branch, flags));
    active = branch;
    activeInDoubt = false;
  }

  @Override
  public synchronized void end(Xid xid, int flags) throws XAException {
    BranchId branch = identify(xid);
    if (branch.equals(active) && activeInDoubt) {
      // Even if this is lost too, a branch that was never ended cannot be prepared.
      associate(Verb.END, branch, TMFAIL);
      active = null;
      throw failure(XAException.XA_RBCOMMFAIL,
          "a send or receive went unanswered, so the branch can only be rolled back");
    }
    XaResponse response = associate(Verb.END, branch, flags);
    int code = response.getCode();
    if (code != XAException.XAER_INVAL && code != XAException.XAER_ASYNC) {
      leave(branch);
    }
    check(response);
  }

  @Override
  public synchronized int prepare(Xid xid) throws XAException {
    return finish(Verb.PREPARE, identify(xid), TMNOFLAGS);
  }

  @Override
  public synchronized void commit(Xid xid, boolean onePhase) throws XAException {
    finish(Verb.COMMIT, identify(xid), onePhase ? TMONEPHASE : TMNOFLAGS);
  }

  @Override
  public synchronized void rollback(Xid xid) throws XAException {
    BranchId branch = identify(xid);
    if (branch.equals(maybeActive)) {
      XaResponse ended = associate(Verb.END, branch, TMFAIL);
      if (ended.getCode() == XAException.XAER_RMFAIL) {
        check(ended);
      }
      maybeActive = null;
    }
    finish(Verb.ROLLBACK, branch, TMNOFLAGS);
  }

  @Override
  public synchronized void forget(Xid xid) throws XAException {
    check(ask(request(Verb.FORGET, identify(xid), TMNOFLAGS)));
  }

  /** The call that starts a scan gets every branch, and the later ones get none. */
  @Override
  public synchronized Xid[] recover(int flags) throws XAException {
    if ((flags & ~(TMSTARTRSCAN | TMENDRSCAN)) != 0) {
      throw failure(XAException.XAER_INVAL, "recover takes only TMSTARTRSCAN and TMENDRSCAN");
    }
    if ((flags & TMSTARTRSCAN) == 0) {
      return new Xid[0];
    }
    // A format id beyond an int is that of a manager in another language.
    return check(ask(XaRequest.newBuilder().setVerb(Verb.RECOVER))).getXidsList().stream()
        .filter(xid -> xid.getFormatId() == (int) xid.getFormatId())
        .map(BranchId::new)
        .toArray(Xid[]::new);
  }

  @Override
  public boolean isSameRM(XAResource other) {
    return other instanceof Resource resource && manager.equals(resource.manager);
  }

  @Override
  public int getTransactionTimeout() {
    return timeoutSeconds;
  }

  @Override
  public boolean setTransactionTimeout(int seconds) throws XAException {
    if (seconds < 0 || seconds > LONGEST_TIMEOUT_SECONDS) {
      throw failure(XAException.XAER_INVAL,
          "a branch's time-out is from 0 to " + LONGEST_TIMEOUT_SECONDS + " s, not " + seconds);
    }
    timeoutSeconds = seconds == 0 ? DEFAULT_TIMEOUT_SECONDS : seconds;
    return true;
  }

  /** The branch that sends and receives go to. */
  public synchronized Optional<BranchId> activeBranch() {
    return Optional.ofNullable(active);
  }

  /** Adds sends and acks to the branch, all or none. False if a receipt's lease was lost. */
  public synchronized boolean add(BranchId branch, XaWorkRequest.Builder work) {
    if (!branch.equals(active)) {
      throw new NotDoneException(ErrorKind.INVALID_ARGUMENT, "the manager has taken the session"
          + " out of branch " + branch + " meanwhile; enlist it again");
    }
    if (activeInDoubt) {
      throw new NotDoneException(ErrorKind.CONFLICT,
          "an earlier send or receive went unanswered; roll the transaction back");
    }
    work.setXid(branch.wire());
    try {
      call(id -> Command.newBuilder().setXaWork(work.setId(id)));
      return true;
    } catch (EscrowException e) {
      if (e.kind() == ErrorKind.LEASE_LOST) {
        return false;
      }
      activeInDoubt = UNANSWERED.contains(e.kind());
      throw e;
    }
  }

  private XaResponse associate(Verb verb, BranchId branch, int flags) {
    XaRequest.Builder request = request(verb, branch, flags);
    if (verb == Verb.START) {
      request.setTimeoutMs(1000 * timeoutSeconds);
    }
    XaResponse response = ask(request);
    if (response.getCode() == XAException.XAER_RMFAIL) {
      maybeActive = branch;
    }
    return response;
  }

  /** A manager need not end a branch that the broker has rolled back by itself. */
  private int finish(Verb verb, BranchId branch, int flags) throws XAException {
    XaResponse response = ask(request(verb, branch, flags));
    if (response.getCode() >= XA_OK || response.getCode() == XAException.XAER_NOTA) {
      leave(branch);
    }
    return check(response).getCode();
  }

  private void leave(BranchId branch) {
    if (branch.equals(active)) {
      active = null;
    }
  }

  /** Never XAER_RMERR, which would tell the manager that the branch is gone for good. */
  private XaResponse ask(XaRequest.Builder request) {
    try {
      return call(id -> Command.newBuilder()
          .setXa(request.setId(request.getVerb() == Verb.RECOVER ? "" : id))).getXa();
    } catch (EscrowException e) {
      return XaResponse.newBuilder()
          .setCode(XAException.XAER_RMFAIL).setDetail(e.kind() + ": " + e.getMessage()).build();
    }
  }

  /** The command gets an id that is the same for all its tries. */
  private Reply call(Function<String, Command.Builder> command) {
    ProducerSession producer = channel.producer();
    return producer.session().call(Request.whenConnected(() -> command.apply(producer.nextId())));
  }

  private static XaRequest.Builder request(Verb verb, BranchId branch, int flags) {
    return XaRequest.newBuilder().setVerb(verb).setXid(branch.wire()).setFlags(flags);
  }

  private static BranchId identify(Xid xid) throws XAException {
    if (xid == null) {
      throw failure(XAException.XAER_INVAL, "the Xid is null");
    }
    return BranchId.of(xid);
  }

  private static XaResponse check(XaResponse response) throws XAException {
    if (response.getCode() != XA_OK && response.getCode() != XA_RDONLY) {
      throw failure(response.getCode(), response.getDetail());
    }
    return response;
  }

  private static XAException failure(int code, String detail) {
    XAException failure = new XAException(detail);
    failure.errorCode = code;
    return failure;
  }
}
