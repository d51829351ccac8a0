package escrow.jms;

import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.JMSSecurityRuntimeException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import org.junit.Test;

/** On a broker with the keys that jms_test.cc writes, and the certificate escrow.certificate. */
public class SecureTest extends JmsFixture {
  private static final String SECRET = "0123456789abcdef";

  private final Queue orders = new EscrowQueue("orders");

  public SecureTest() {
    factory.setTlsCa(System.getProperty("escrow.certificate"));
    factory.setUser("shop");
    factory.setPassword(SECRET);
  }

  @Test
  public void eachKeyNeedsOnlyTheRightsOfItsWork() throws JMSException {
    Connection billing = closing(factory.createConnection("billing", SECRET));
    billing.start();
    Session receiving = billing.createSession();
    TemporaryQueue replies = receiving.createTemporaryQueue();
    MessageConsumer subscriber = receiving.createConsumer(new EscrowTopic("prices"));
    send(session, orders, "order");
    send(session, new EscrowTopic("prices"), "price");
    send(session, replies, "reply");
    expectOnly(receiving.createConsumer(orders, "text = 'order'"), "order");
    expectOnly(subscriber, "price");
    expectOnly(receiving.createConsumer(replies, "text = 'reply'"), "reply");

    assertRefused(JMSSecurityException.class, "producerGroup", () -> send(receiving, orders, "x"));
    assertThrows(JMSSecurityException.class, () -> billing.createSession(SESSION_TRANSACTED));
    assertThrows(JMSSecurityException.class, () -> send("elsewhere"));
    assertThrows(JMSSecurityException.class, () -> session.createConsumer(orders).receiveNoWait());
  }

  @Test
  public void aWrongPasswordIsRefusedThoughAnIdleStreamHasTheRightOne() throws JMSException {
    connection.close();
    assertThrows(JMSSecurityException.class, () -> factory.createConnection("shop", "wrong"));
    assertThrows(JMSSecurityRuntimeException.class, () -> factory.createContext("shop", null));
  }
}
