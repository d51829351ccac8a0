package escrow.jms;

import static jakarta.jms.Session.SESSION_TRANSACTED;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import com.google.common.collect.Iterables;
import escrow.EscrowException;
import escrow.LossyProxy;
import escrow.Patience;
import escrow.jms.internal.Failures;
import escrow.producer.Producer;
import escrow.producer.StagedTransaction;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XASession;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.Collectors;
import javax.transaction.xa.Xid;
import org.junit.Test;

/** Whoever runs this kills the broker, or a cluster's leader, each time that it asks. */
public class KillTest extends JmsFixture {
  private static final AtomicInteger KILLS = new AtomicInteger();

  /** Returns once a broker serves again, which a file in the folder escrow.signals says. */
  private static void kill() throws Exception {
    String signal = "kill-" + KILLS.incrementAndGet();
    System.out.println(signal);
    Patience.until(() -> Files.exists(Path.of(System.getProperty("escrow.signals"), signal)));
  }

  @Test
  public void whatIsDurableSurvives() throws Exception {
    send("passed", "taken");
    expect(session.createConsumer(queue, "text = 'taken'"), "taken");
    session.createSharedDurableConsumer(topic, name).close();
    publish("kept");
    XASession xa = closing(factory.createXAConnection()).createXASession();
    Xid xid = XaTest.newXid();
    xa.getXAResource().start(xid, TMNOFLAGS);
    send(xa, topic, "prepared");
    xa.getXAResource().end(xid, TMSUCCESS);
    xa.getXAResource().prepare(xid);
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    send(transacted, queue, "lost");
    Queue grouped = new EscrowQueue(name + ".grouped");
    AutoCloseable outage = stageThroughAnOutage(grouped);

    kill();
    assertEquals(List.of("passed"), browse(queue, null));
    assertThrows(TransactionRolledBackException.class, transacted::commit);
    expectOnly(session.createConsumer(queue), "passed");
    assertEquals(List.of(xid), List.of(xa.getXAResource().recover(TMSTARTRSCAN)));
    xa.getXAResource().commit(xid, false);
    expectOnly(session.createSharedDurableConsumer(topic, name), "kept", "prepared");
    outage.close();
    MessageConsumer freed = session.createConsumer(grouped);
    assertEquals(Set.of("a-1", "b-1"), Set.of(show(next(freed)), show(next(freed))));
  }

  /**
   * Opens two transactions that hold back a-1 and b-1, and leaves the commit of one in doubt. Gives
   * what abandons both while their connection is down, and then ends that outage.
   */
  private AutoCloseable stageThroughAnOutage(Queue to) throws IOException, JMSException {
    LossyProxy proxy = closing(new LossyProxy(BROKERS));
    Producer producer =
        closing(Producer.connect(factoryAt(proxy.address()).connectionOptions(), name));
    StagedTransaction open = holdBack(producer, to, "a");
    StagedTransaction inDoubt = holdBack(producer, to, "b");
    send(session, to, "a-1", "b-1");
    proxy.stall();
    producer.core().session().setRequestTimeout(Duration.ofMillis(100));
    assertThrows(EscrowException.class, inDoubt::commit);
    return () -> {
      open.close();
      inDoubt.close();
      // After this, their rollbacks have waited for longer than a request does.
      assertThrows(EscrowException.class, () -> producer.rollback(producer.core().nextId()));
      producer.core().session().setRequestTimeout(Patience.LIMIT);
      proxy.heal();
    };
  }

  /** As a large transacted session does, to the later messages of a JMSXGroupID. */
  private static StagedTransaction holdBack(Producer producer, Queue queue, String group)
      throws JMSException {
    StagedTransaction transaction = producer.begin(Duration.ofDays(1));
    transaction.send(
        escrow.Message.of("queue." + queue.getQueueName(), "staged").withOrderingKey(group));
    transaction.flush();
    return transaction;
  }

  @Test
  public void nothingIsLostOrDoubledUnderLoad() throws Exception {
    Queue output = new EscrowQueue(name + " out");
    for (int i = 0; i < 3; i++) {
      relay(connect(factory).createSession(SESSION_TRANSACTED), output);
    }
    List<String> received = new CopyOnWriteArrayList<>();
    connection.createSession().createConsumer(output)
        .setMessageListener(message -> received.add(show(message).replaceFirst("#.*", "")));
    Future<?> killed = inBackground(() -> {
      Patience.until(() -> received.size() > 20);
      kill();
      return null;
    });
    List<String> sent = new ArrayList<>();
    for (int after = 0; after < 20; after += killed.isDone() ? 1 : 0) {
      int lead = sent.size() - 30;
      Patience.until(() -> received.size() > lead);
      sent.add(sent.size() % 7 + "-" + sent.size());
      send(Iterables.getLast(sent));
    }
    killed.get();
    Patience.until(() -> browse(queue, null).isEmpty() && browse(output, null).isEmpty());
    Function<List<String>, Object> byGroup =
        texts -> texts.stream().collect(Collectors.groupingBy(text -> text.charAt(0)));
    assertEquals(byGroup.apply(sent), byGroup.apply(received));
  }

  private void relay(Session transacted, Queue output) throws JMSException {
    transacted.createConsumer(queue).setMessageListener(message -> Failures.runUnchecked(() -> {
      send(transacted, output, message.getBody(String.class));
      try {
        transacted.commit();
      } catch (TransactionRolledBackException e) {
        System.out.println("rolled back: " + e.getMessage());
      }
    }));
  }
}
