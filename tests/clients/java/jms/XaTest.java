package escrow.jms;

import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMJOIN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.google.protobuf.ByteString;
import escrow.Patience;
import escrow.internal.xa.BranchId;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.ServerSession;
import jakarta.jms.Session;
import jakarta.jms.TransactionInProgressException;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import jakarta.jms.XASession;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.Before;
import org.junit.Test;

/** XA sessions and connection consumers, as a manager and an application server use them. */
public class XaTest extends JmsFixture {
  private final Xid xid = newXid();
  private XAConnection xa;
  private XASession work;
  private XAResource resource;

  static Xid newXid() {
    return new BranchId(escrow.v1.Xa.Xid.newBuilder()
        .setGlobalId(ByteString.copyFromUtf8(UUID.randomUUID().toString())).build());
  }

  @Before
  public void connectForXa() throws JMSException {
    xa = closing(factory.createXAConnection());
    xa.start();
    work = xa.createXASession();
    resource = work.getXAResource();
  }

  @Test
  public void aBranchHoldsItsWorkUntilAnotherConnectionRecoversIt() throws Exception {
    send("a-1", "a-2", "b");
    MessageConsumer output = session.createConsumer(topic);
    resource.start(xid, TMNOFLAGS);
    expect(work.createConsumer(queue), "a-1", "a-2");
    Message sent = work.createTextMessage("sum");
    work.createProducer(topic).send(sent);
    assertThrows(TransactionInProgressException.class, work::commit);
    xa.close();
    resource.end(xid, TMSUCCESS);
    assertEquals(XAResource.XA_OK, resource.prepare(xid));
    assertNull(output.receiveNoWait());
    expectOnly(session.createConsumer(queue), "b");

    XAResource recovery = closing(factory.createXAContext()).getXAResource();
    assertTrue(recovery.isSameRM(resource));
    assertTrue(List.of(recovery.recover(TMSTARTRSCAN)).contains(xid));
    recovery.commit(xid, false);
    assertEquals(sent.getJMSMessageID(), expect(output, "sum").getJMSMessageID());
    assertEquals(List.of(), browse(queue, null));
  }

  @Test
  public void aRollbackUndoesTheWorkOfAllThatJoined() throws Exception {
    send("a", "b", "c");
    MessageConsumer consumer = work.createConsumer(queue);
    XAJMSContext other = closing(factory.createXAContext());
    resource.start(xid, TMNOFLAGS);
    other.getXAResource().start(xid, TMJOIN);
    expect(consumer, "a", "b");
    other.createProducer().send(queue, "lost");
    other.getXAResource().end(xid, TMSUCCESS);
    resource.end(xid, TMSUCCESS);
    resource.rollback(xid);
    send(work, queue, "outside");
    expectOnly(consumer, "a#2", "b#2", "c", "outside");
    assertEquals(List.of(), browse(queue, null));
  }

  @Test
  public void workNeverEscapesFromABranchThatTheManagerHasTimedOut() throws Exception {
    resource.start(xid, TMNOFLAGS);
    MessageConsumer consumer = work.createConsumer(queue);
    Future<Message> waiting = blocked(consumer::receive);
    inBackground(() -> {
      resource.end(xid, TMFAIL);
      resource.rollback(xid);
      return null;
    }).get();
    send("a");
    assertTrue(assertThrows(ExecutionException.class, waiting::get).getCause()
        instanceof TransactionRolledBackException);
    assertThrows(TransactionRolledBackException.class, () -> send(work, queue, "escaped"));
    expectOnly(session.createConsumer(queue), "a");

    Xid next = newXid();
    resource.start(next, TMNOFLAGS);
    send(work, queue, "b");
    resource.end(next, TMSUCCESS);
    resource.commit(next, true);
    assertEquals(List.of("b"), browse(queue, null));
  }

  @Test
  public void aBranchThatAnotherThreadEndsFreesItsStarterOnlyByCommitting() throws Exception {
    for (boolean commits : List.of(true, false)) {
      Xid branch = newXid();
      resource.start(branch, TMNOFLAGS);
      send(work, queue, "inside");
      inBackground(() -> {
        resource.end(branch, TMSUCCESS);
        if (commits) {
          resource.commit(branch, true);
        } else {
          resource.rollback(branch);
        }
        return null;
      }).get();
      assertEquals(commits ? "nothing" : TransactionRolledBackException.class.getName(),
          thrownBy(() -> send(work, queue, "outside")));
    }
    assertEquals(List.of("inside", "outside"), browse(queue, null));
  }

  @Test
  public void aSessionThatClosesWithinItsBranchLeavesNothingBehind() throws Exception {
    XASession brief = xa.createXASession();
    WeakReference<XAResource> left = new WeakReference<>(brief.getXAResource());
    XAResource own = brief.getXAResource();
    own.setTransactionTimeout(3600);
    own.start(xid, TMNOFLAGS);
    send(brief, queue, "a");
    brief.close();
    own.end(xid, TMSUCCESS);
    own.commit(xid, true);
    brief = null;
    own = null;
    Patience.until(() -> {
      System.gc();
      return left.get() == null;
    });
    assertEquals(List.of("a"), browse(queue, null));
  }

  private static ServerSession serverSession(Session session, Callable<?> run) {
    return new ServerSession() {
      @Override
      public Session getSession() {
        return session;
      }

      @Override
      public void start() {
        inBackground(run);
      }
    };
  }

  @Test
  public void aConnectionConsumerDeliversWithinTheServersBranches() throws Exception {
    BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    AtomicBoolean commits = new AtomicBoolean();
    work.setMessageListener(message -> {
      seen.add(show(message));
      commits.set(!show(message).equals("a"));
    });
    Semaphore idle = new Semaphore(1);
    ServerSession server = serverSession(work, () -> {
      Xid branch = newXid();
      resource.start(branch, TMNOFLAGS);
      work.run();
      resource.end(branch, TMSUCCESS);
      if (commits.get()) {
        resource.commit(branch, true);
      } else {
        resource.rollback(branch);
      }
      idle.release();
      return null;
    });
    send("a", "b");
    xa.createConnectionConsumer(queue, "text = 'a'", () -> {
      idle.acquireUninterruptibly();
      return server;
    }, 1);
    assertEquals(List.of("a", "a#2"), List.of(next(seen), next(seen)));
    Patience.until(() -> browse(queue, null).equals(List.of("b")));
  }

  @Test
  public void aConnectionConsumerGivesBackWhatNoSessionHasRun() throws Exception {
    Session loaded = connection.createSession();
    CompletableFuture<ServerSession> second = new CompletableFuture<>();
    AtomicInteger asked = new AtomicInteger();
    ServerSession neverRuns = serverSession(loaded, () -> null);
    ConnectionConsumer consumer = connection.createSharedDurableConnectionConsumer(topic, name,
        null, () -> asked.incrementAndGet() == 1 ? neverRuns : second.join(), 1);
    publish("a", "b");
    Patience.until(() -> asked.get() == 2);
    loaded.close();
    consumer.close();
    expectOnly(session.createSharedDurableConsumer(topic, name), "a", "b");
    second.complete(neverRuns);
  }
}
