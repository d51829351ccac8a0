package escrow.jms;

import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;

import escrow.LossyProxy;
import escrow.Patience;
import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TransactionRolledBackException;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.Before;
import org.junit.Test;

/** Connections that break while the broker lives on. */
public class CutTest extends JmsFixture {
  private LossyProxy proxy;
  private Connection fragile;

  @Before
  public void connectThroughProxy() throws IOException, JMSException {
    proxy = closing(new LossyProxy(BROKERS));
    fragile = connect(factoryAt(proxy.address()));
  }

  /** Returns once the client has noticed, and has a new stream. */
  private void cut() throws IOException, JMSException {
    proxy.heal();
    fragile.createSession().createBrowser(queue).getEnumeration();
  }

  @Test
  public void aLostConnectionRollsATransactionBack() throws Exception {
    send("a");
    Session transacted = fragile.createSession(SESSION_TRANSACTED);
    MessageConsumer consumer = transacted.createConsumer(queue);
    expect(consumer, "a");
    send(transacted, queue, "lost");
    cut();
    send(transacted, queue, "lost too");
    assertRefused(TransactionRolledBackException.class, "connection", transacted::commit);
    expectOnly(consumer, "a#2");
    send(transacted, queue, "b");
    transacted.commit();
    assertEquals(List.of("b"), browse(queue, null));
  }

  @Test
  public void aCommitOrSendWhoseReplyIsLostTakesEffectOnce() throws Exception {
    Session transacted = fragile.createSession(SESSION_TRANSACTED);
    Session plain = fragile.createSession();
    send(transacted, queue, "a");
    proxy.discardReplies();
    Future<String> committed = inBackground(() -> thrownBy(transacted::commit));
    Patience.until(() -> browse(queue, null).size() == 1);
    Future<String> sent = inBackground(() -> thrownBy(() -> send(plain, queue, "b")));
    Patience.until(() -> browse(queue, null).size() == 2);
    proxy.heal();
    assertEquals("nothing nothing", committed.get() + " " + sent.get());
    assertEquals(List.of("a", "b"), browse(queue, null));
  }

  @Test
  public void whatASessionHoldsIsNotDeliveredToItTwice() throws Exception {
    send("a", "b");
    MessageConsumer consumer = fragile.createSession(CLIENT_ACKNOWLEDGE).createConsumer(queue);
    expect(consumer, "a");
    proxy.goDown();
    try (Session other = connection.createSession(CLIENT_ACKNOWLEDGE)) {
      next(other.createConsumer(queue, "text = 'a'"));
    }
    cut();
    expect(consumer, "b").acknowledge();
    assertEquals(List.of(), browse(queue, null));
  }

  @Test
  public void messagesGoToOthersAtOnceAndALateAcknowledgementSaysSo() throws Exception {
    send("a");
    MessageConsumer consumer = fragile.createSession(CLIENT_ACKNOWLEDGE).createConsumer(queue);
    Message held = expect(consumer, "a");
    proxy.goDown();
    expect(connection.createSession(CLIENT_ACKNOWLEDGE).createConsumer(queue), "a#2");
    assertNull(consumer.receive(1));
    proxy.heal();
    assertRefused(IllegalStateException.class, "delivered again", held::acknowledge);
  }

  @Test
  public void subscriptionsAndTemporaryQueuesSurvive() throws Exception {
    Session own = fragile.createSession();
    TemporaryQueue temporary = own.createTemporaryQueue();
    MessageConsumer subscriber = own.createConsumer(topic);
    publish("a", "b", "c", "d");
    expect(subscriber, "a", "b");
    proxy.goDown();
    publish("e");
    send(session, temporary, "reply");
    cut();
    expectOnly(subscriber, "c", "d", "e");
    expectOnly(own.createConsumer(temporary), "reply");
  }

  @Test
  public void aClientIdIsTakenAgainOrGoesToTheNextInstance() throws Exception {
    EscrowConnectionFactory named = factoryAt(proxy.address());
    named.setClientID(name);
    fragile = connect(named);
    BlockingQueue<JMSException> reports = new LinkedBlockingQueue<>();
    fragile.setExceptionListener(reports::add);
    MessageConsumer durable = fragile.createSession().createDurableConsumer(topic, "s");
    cut();
    publish("a", "b");
    expect(durable, "a");
    assertThrows(InvalidClientIDException.class, () -> connectAs(name));

    proxy.goDown();
    Connection successor = closing(factory.createConnection());
    Patience.until(() -> thrownBy(() -> successor.setClientID(name)).equals("nothing"));
    successor.start();
    expectOnly(successor.createSession().createDurableConsumer(topic, "s"), "b");
    proxy.heal();
    Patience.until(() -> next(reports).getErrorCode().equals("ENDED"));
    assertThrows(IllegalStateException.class, durable::receiveNoWait);
  }

  @Test
  public void noConnectionIsMadeWithoutABroker() throws IOException, JMSException {
    fragile.close();
    proxy.goDown();
    assertRefused(JMSException.class, "no broker answers",
        factoryAt(proxy.address())::createConnection);
  }
}
