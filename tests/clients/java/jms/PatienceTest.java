package escrow.jms;

import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import escrow.LossyProxy;
import escrow.Patience;
import escrow.consumer.Consumer;
import escrow.consumer.Pull;
import escrow.consumer.Pulled;
import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.Test;

/** What takes as long as a lease. It uses hardly any processor time. */
public class PatienceTest extends JmsFixture {
  @Test
  public void leasesAreRenewedAndALongOutageIsReported() throws Exception {
    send("a");
    Message held = expect(connection.createSession(CLIENT_ACKNOWLEDGE).createConsumer(queue), "a");
    // A lease of the same length, which begins later and is not renewed.
    Consumer clock = nativeConsumer();
    publish("tick");
    assertEquals(1, clock.pull(name).deliveries().size());

    LossyProxy proxy = closing(new LossyProxy(BROKERS));
    Connection fragile = connect(factoryAt(proxy.address()));
    BlockingQueue<JMSException> reports = new LinkedBlockingQueue<>();
    fragile.setExceptionListener(reports::add);
    Session own = fragile.createSession();
    TemporaryQueue temporary = own.createTemporaryQueue();
    MessageConsumer consumer = own.createConsumer(temporary);
    proxy.goDown();
    assertEquals("UNAVAILABLE", next(reports).getErrorCode());

    Pulled lapsed = clock.pull(Pull.of(name).maxWait(Patience.LIMIT));
    assertEquals(2, lapsed.deliveries().get(0).attempt());
    expectOnly(session.createConsumer(queue));
    held.acknowledge();

    assertThrows(InvalidDestinationException.class, () -> send(session, temporary, "late"));
    proxy.heal();
    assertEquals("ENDED", next(reports).getErrorCode());
    assertThrows(InvalidDestinationException.class, consumer::receive);
    send(own, queue, "b");
    assertEquals(List.of("b"), browse(queue, null));
  }
}
