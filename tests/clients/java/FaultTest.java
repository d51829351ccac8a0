package escrow.xa;

import static escrow.xa.EscrowException.Kind.ROLLED_BACK;
import static escrow.xa.EscrowException.Kind.UNAVAILABLE;
import static javax.transaction.xa.XAException.XAER_RMFAIL;
import static javax.transaction.xa.XAException.XA_RBCOMMFAIL;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.XA_OK;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import escrow.Patience;
import escrow.v1.Xa.BranchState;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.Test;

/** Lost replies, and a broker that is down. */
public final class FaultTest extends Fixture {
  private static final Duration HASTY = Duration.ofMillis(50);

  @Test
  public void everyCallFailsAsRmfailUntilTheBrokerIsBack() throws Exception {
    prepareWith("a");
    proxy.goDown();
    session.setRequestTimeout(HASTY);
    assertCode(XAER_RMFAIL, () -> resource.start(newXid(), TMNOFLAGS));
    assertCode(XAER_RMFAIL, () -> resource.end(xid, TMSUCCESS));
    assertCode(XAER_RMFAIL, () -> resource.prepare(xid));
    assertCode(XAER_RMFAIL, () -> resource.commit(xid, false));
    assertCode(XAER_RMFAIL, () -> resource.rollback(xid));
    assertCode(XAER_RMFAIL, () -> resource.forget(xid));
    assertCode(XAER_RMFAIL, () -> resource.recover(TMSTARTRSCAN));

    heal();
    resource.commit(xid, false);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void theAddressesAreTriedInTurn() throws Exception {
    session = connect(proxy.address(), BROKER);
    resource = session.xaResource();
    prepareWith("a");
    proxy.goDown();
    resource.commit(xid, false);
    assertEquals(List.of("a"), released());

    assertFalse(recovers(connect(proxy.address(), BROKER).xaResource()));
    assertTrue(assertKind(UNAVAILABLE, () -> connect(proxy.address())).contains(proxy.address()));
  }

  @Test
  public void aSilentBrokerIsLeftForAnotherAddress() throws Exception {
    session = connect(proxy.address(), BROKER);
    resource = session.xaResource();
    prepareWith("a");
    proxy.discardReplies();
    // gRPC's own pings would take 18 s.
    session.setRequestTimeout(Duration.ofSeconds(15));
    resource.commit(xid, false);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void aLongWaitForMessagesIsNotTakenForSilence() throws Exception {
    session = connect(BROKER, proxy.address());
    resource = session.xaResource();
    startAndSend("a");
    assertEquals(List.of(), session.receive(name, 1, Duration.ofSeconds(6)));
    endAndCommit(xid);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void aOnePhaseCommitWhoseReplyIsLostSucceedsOnce() throws Exception {
    startAndSend("a");
    resource.end(xid, TMSUCCESS);
    loseReply(() -> !released().isEmpty(), () -> {
      resource.commit(xid, true);
      return null;
    });
    assertEquals(List.of("a"), released());
  }

  @Test
  public void aPrepareWhoseReplyIsLostSucceeds() throws Exception {
    startAndSend("a");
    resource.end(xid, TMSUCCESS);
    int vote = loseReply(() -> branch().getState() == BranchState.BRANCH_STATE_PREPARED,
        () -> resource.prepare(xid));
    assertEquals(XA_OK, vote);
    resource.commit(xid, false);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void anUnansweredSendMarksItsBranchRollbackOnly() throws Exception {
    startAndSend("a");
    proxy.discardReplies();
    session.setRequestTimeout(HASTY);
    assertKind(UNAVAILABLE, () -> session.send(Message.of(name, "b")));

    heal();
    assertKind(ROLLED_BACK, () -> session.send(Message.of(name, "c")));
    assertCode(XA_RBCOMMFAIL, () -> resource.end(xid, TMSUCCESS));
    assertRolledBack(() -> resource.commit(xid, true));
    assertEquals(List.of(), released());
  }

  @Test
  public void aBranchWhoseEndFailedCanBeRolledBack() throws Exception {
    startAndSend("a");
    proxy.goDown();
    session.setRequestTimeout(HASTY);
    assertCode(XAER_RMFAIL, () -> resource.end(xid, TMSUCCESS));

    heal();
    resource.rollback(xid);
    startAndSend("b");
    endAndCommit(xid);
    assertEquals(List.of("b"), released());
  }

  @Test
  public void anInterruptEndsAWaitForABrokerThatIsDown() throws Exception {
    resource.start(xid, TMNOFLAGS);
    proxy.goDown();
    Future<Boolean> stillInterrupted = inBackground(() -> {
      Thread.currentThread().interrupt();
      assertKind(UNAVAILABLE, () -> session.receive(name, Duration.ofMinutes(5)));
      return Thread.interrupted();
    });
    assertTrue(stillInterrupted.get(Patience.LIMIT.toSeconds(), TimeUnit.SECONDS));
  }

  private void heal() throws Exception {
    proxy.heal();
    session.setRequestTimeout(Patience.LIMIT);
  }

  private <T> T loseReply(Callable<Boolean> tookEffect, Callable<T> call) throws Exception {
    proxy.discardReplies();
    Future<T> result = inBackground(call);
    Patience.until(tookEffect);
    proxy.heal();
    return result.get();
  }
}
