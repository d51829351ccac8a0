package escrow.xa;

import static javax.transaction.xa.XAException.XAER_DUPID;
import static javax.transaction.xa.XAException.XAER_INVAL;
import static javax.transaction.xa.XAException.XAER_NOTA;
import static javax.transaction.xa.XAException.XAER_PROTO;
import static javax.transaction.xa.XAException.XA_HEURCOM;
import static javax.transaction.xa.XAException.XA_HEURRB;
import static javax.transaction.xa.XAException.XA_RBTIMEOUT;
import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMJOIN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMRESUME;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.TMSUSPEND;
import static javax.transaction.xa.XAResource.XA_RDONLY;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.Patience;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Xa.BranchState;
import escrow.v1.Xa.ForceBranchRequest;
import java.util.List;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.Test;

/** The XAResource, called as a manager would. */
public final class ResourceTest extends Fixture {
  @Test
  public void anotherSessionRecoversAndCommitsAPreparedBranch() throws Exception {
    prepareWith("a");
    session.close();
    assertEquals(List.of(), released());

    XAResource other = connect(BROKER).xaResource();
    assertTrue(recovers(other));
    assertEquals(0, other.recover(TMNOFLAGS).length);
    assertEquals(0, other.recover(TMENDRSCAN).length);
    other.commit(xid, false);
    assertEquals(List.of("a"), released());
    assertFalse(recovers(other));
  }

  @Test
  public void aBranchWithoutWorkIsReadOnly() throws Exception {
    resource.start(xid, TMNOFLAGS);
    resource.end(xid, TMSUCCESS);
    assertEquals(XA_RDONLY, resource.prepare(xid));
    assertCode(XAER_NOTA, () -> resource.commit(xid, false));
  }

  @Test
  public void wrongCallsGetTheirCodesAndLeaveTheBranchWorking() throws Exception {
    startAndSend("a");
    assertCode(XAER_PROTO, () -> resource.start(newXid(), TMNOFLAGS));
    assertCode(XAER_PROTO, () -> resource.prepare(xid));
    assertCode(XAER_PROTO, () -> resource.rollback(xid));
    assertCode(XAER_NOTA, () -> resource.rollback(newXid()));
    assertCode(XAER_NOTA, () -> resource.end(newXid(), TMSUCCESS));
    assertCode(XAER_INVAL, () -> resource.end(xid, TMJOIN));
    assertCode(XAER_INVAL, () -> resource.prepare(null));
    assertCode(XAER_INVAL, () -> resource.recover(TMJOIN));
    assertCode(XAER_DUPID, () -> connect(BROKER).xaResource().start(xid, TMNOFLAGS));
    session.send(Message.of(name, "b"));
    endAndCommit(xid);
    assertEquals(List.of("a", "b"), released());
  }

  @Test
  public void aSessionOfTheSameBrokerJoins() throws Exception {
    XaSession second = connect(proxy.address());
    assertTrue(resource.isSameRM(second.xaResource()));
    assertFalse(resource.isSameRM(connect(BROKER).xaResource()));
    assertFalse(resource.isSameRM(null));

    startAndSend("a");
    second.xaResource().start(xid, TMJOIN);
    second.send(Message.of(name, "b"));
    second.xaResource().end(xid, TMSUCCESS);
    endAndCommit(xid);
    assertEquals(List.of("a", "b"), released());
  }

  @Test
  public void anotherBranchRunsWhileOneIsSuspended() throws Exception {
    startAndSend("outer 1");
    resource.end(xid, TMSUSPEND);
    assertThrows(IllegalStateException.class, () -> session.send(Message.of(name, "stray")));
    Xid inner = newXid();
    resource.start(inner, TMNOFLAGS);
    session.send(Message.of(name, "inner"));
    endAndCommit(inner);
    resource.start(xid, TMRESUME);
    session.send(Message.of(name, "outer 2"));
    endAndCommit(xid);
    assertEquals(List.of("inner", "outer 1", "outer 2"), released());
  }

  @Test
  public void aFailedBranchCannotBePrepared() throws Exception {
    startAndSend("a");
    resource.end(xid, TMFAIL);
    assertRolledBack(() -> resource.prepare(xid));
    assertEquals(List.of(), released());
  }

  @Test
  public void aBranchTimesOutAndTheSessionGoesOn() throws Exception {
    assertCode(XAER_INVAL, () -> resource.setTransactionTimeout(-1));
    assertCode(XAER_INVAL, () -> resource.setTransactionTimeout(Integer.MAX_VALUE));
    assertTrue(resource.setTransactionTimeout(1));
    assertEquals(1, resource.getTransactionTimeout());
    resource.start(xid, TMNOFLAGS);
    Patience.until(() -> branch().getState() == BranchState.BRANCH_STATE_ROLLBACK_ONLY);
    assertKind(EscrowException.Kind.ROLLED_BACK, () -> session.send(Message.of(name, "late")));
    assertCode(XA_RBTIMEOUT, () -> resource.end(xid, TMSUCCESS));

    resource.setTransactionTimeout(0);
    assertEquals(60, resource.getTransactionTimeout());
    Xid next = newXid();
    resource.start(next, TMNOFLAGS);
    session.send(Message.of(name, "a"));
    endAndCommit(next);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void aForcedCommitIsReportedUntilForgotten() throws Exception {
    expectHeuristic(ForceBranchRequest.Action.COMMIT, XA_HEURCOM);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void aForcedRollbackIsReportedUntilForgotten() throws Exception {
    expectHeuristic(ForceBranchRequest.Action.ROLLBACK, XA_HEURRB);
    assertEquals(List.of(), released());
  }

  private void expectHeuristic(ForceBranchRequest.Action action, int code) throws Exception {
    prepareWith("a");
    assertCode(XAER_PROTO, () -> resource.forget(xid));
    ask(Command.newBuilder().setForceBranch(ForceBranchRequest.newBuilder()
        .setName(branch().getName())
        .setAction(action)
        .setOperatorName("operator")
        .setReason("the manager is gone")));
    assertCode(code, () -> resource.commit(xid, false));
    assertCode(code, () -> resource.rollback(xid));
    assertTrue(recovers(resource));
    resource.forget(xid);
    assertFalse(recovers(resource));
  }
}
