package escrow.xa;

import static escrow.xa.EscrowException.Kind.REFUSED;
import static escrow.xa.EscrowException.Kind.UNAVAILABLE;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.Patience;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Consumer.PullRequest;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import javax.transaction.xa.Xid;
import org.junit.Test;

/** Sending and receiving. */
public final class SessionTest extends Fixture {
  private static final Duration LONGEST_WAIT = Duration.ofMinutes(5);

  @Test
  public void theLargestMessageArrivesWithAllItsFields() throws Exception {
    byte[] body = new byte[4 << 20];
    new Random(1).nextBytes(body);
    resource.start(xid, TMNOFLAGS);
    session.send(
        Message.of(name, "later").withDeliveryAt(Instant.now().plus(Duration.ofDays(1))),
        Message.of(name, body).withTag("tag").withKey("k1").withKey("k2")
            .withProperty("région", "eu").withOrderingKey("order"));
    String transaction = branch().getTransactionId();
    endAndCommit(xid);

    resource.start(newXid(), TMNOFLAGS);
    Delivery delivery = session.receive(name, Patience.LIMIT).orElseThrow();
    assertEquals(new Delivery(delivery.message(), transaction + ".1", 0, 1), delivery);
    assertArrayEquals(body, delivery.message().body());
    assertEquals(name, delivery.message().topic());
    assertEquals("tag", delivery.message().tag());
    assertEquals(List.of("k1", "k2"), delivery.message().keys());
    assertEquals(Map.of("région", "eu"), delivery.message().properties());
    assertEquals("order", delivery.message().orderingKey());
    assertEquals(Optional.empty(), session.receive(name, Duration.ZERO));
  }

  @Test
  public void aRollbackGivesMessagesBackAndACommitFinishesThem() throws Exception {
    publish("a", "b");
    resource.start(xid, TMNOFLAGS);
    assertEquals(List.of("a", "b"), texts(session.receive(name, 10, Patience.LIMIT)));
    resource.end(xid, TMSUCCESS);
    resource.rollback(xid);
    assertEquals(2, group().getLag());

    Xid again = newXid();
    resource.start(again, TMNOFLAGS);
    assertEquals(2, session.receive(name, Patience.LIMIT).orElseThrow().attempt());
    assertEquals(2, session.receive(name, Patience.LIMIT).orElseThrow().attempt());
    endAndCommit(again);
    assertEquals(0, group().getLag());
  }

  @Test
  public void aWaitingReceiveLetsTheManagerEndItsBranch() throws Exception {
    resource.start(xid, TMNOFLAGS);
    Future<String> refusal =
        inBackground(() -> assertKind(REFUSED, () -> session.receive(name, LONGEST_WAIT)));
    Patience.until(() -> group().getWaitingPulls() == 1);
    endAndCommit(xid);

    // What it then gets must not go to the session's next branch.
    resource.start(newXid(), TMNOFLAGS);
    publish("a");
    assertTrue(refusal.get().contains("enlist it again"));
    assertEquals("a", session.receive(name, Patience.LIMIT).orElseThrow().message().text());
  }

  @Test
  public void aMessageThatWentToAnotherConsumerIsNotHandedOut() throws Exception {
    resource.start(xid, TMNOFLAGS);
    session.setLeaseMs(1);
    Future<List<Delivery>> received = inBackground(() -> session.receive(name, 2, LONGEST_WAIT));
    Patience.until(() -> group().getWaitingPulls() == 1);
    String taken;
    synchronized (resource) { // Holds the receive up between its pull and its acks.
      publish("a", "b");
      PullRequest.Builder rival = PullRequest.newBuilder()
          .setGroup(name).setTopic(name).setMaxMessages(1).setWaitMs(50_000);
      taken = ask(Command.newBuilder().setPull(rival))
          .getPull().getDeliveries(0).getStored().getMessage().getBody().toStringUtf8();
    }
    assertEquals(List.of(taken.equals("a") ? "b" : "a"), texts(received.get()));
    endAndCommit(xid);
    assertEquals(1, group().getLag());
  }

  @Test
  public void anInterruptEndsAWaitButNotTheBranch() throws Exception {
    startAndSend("a");
    FutureTask<Boolean> work = new FutureTask<>(() -> {
      assertFalse(session.receive(name, LONGEST_WAIT).isPresent());
      endAndCommit(xid);
      return Thread.interrupted();
    });
    Thread worker = new Thread(work);
    worker.start();
    Patience.until(() -> group().getWaitingPulls() == 1);
    worker.interrupt();
    assertTrue(work.get(Patience.LIMIT.toSeconds(), TimeUnit.SECONDS));
    assertEquals(List.of("a"), released());
  }

  @Test
  public void closingEndsAWait() throws Exception {
    resource.start(xid, TMNOFLAGS);
    Future<String> failure =
        inBackground(() -> assertKind(UNAVAILABLE, () -> session.receive(name, LONGEST_WAIT)));
    Patience.until(() -> group().getWaitingPulls() == 1);
    session.close();
    assertTrue(failure.get(Patience.LIMIT.toSeconds(), TimeUnit.SECONDS).contains("closed"));
  }

  @Test
  public void badInputIsRefusedAndTheBranchGoesOn() throws Exception {
    assertThrows(IllegalStateException.class, () -> session.receive(name, Duration.ZERO));
    startAndSend("a");
    assertKind(REFUSED, () -> session.send(Message.of(name, "b"), Message.of("no spaces", "c")));
    assertKind(REFUSED, () -> session.receive("no spaces", Duration.ZERO));
    for (int size : new int[] {(4 << 20) + 1, 17 << 20}) {
      assertTrue(assertKind(REFUSED, () -> session.send(Message.of(name, new byte[size])))
          .startsWith("TOO_LARGE"));
    }
    assertThrows(IllegalArgumentException.class, () -> session.receive(name, 0, Duration.ZERO));
    assertThrows(IllegalArgumentException.class, () -> session.receive(name, Duration.ofDays(50)));
    assertThrows(IllegalArgumentException.class, () -> session.setRequestTimeout(Duration.ZERO));
    endAndCommit(xid);
    assertEquals(List.of("a"), released());
  }

  @Test
  public void connectingChecksItsArguments() {
    assertThrows(IllegalArgumentException.class, () -> connect());
    assertThrows(IllegalArgumentException.class, () -> connect("127.0.0.1"));
    assertKind(REFUSED, () -> XaSession.connect(List.of(BROKER), "no spaces"));
  }
}
