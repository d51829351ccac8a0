package escrow.jms;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.InvalidClientIDRuntimeException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.Topic;
import jakarta.jms.TopicSession;
import java.util.List;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** The four kinds of subscription, and client ids. */
public class TopicTest extends JmsFixture {
  @Test
  public void eachSubscriberGetsWhatIsPublishedDuringItsLife() throws JMSException {
    publish("before");
    MessageConsumer all = session.createConsumer(topic);
    MessageConsumer some = session.createConsumer(topic, "text <> 'a'");
    MessageConsumer foreign = session.createConsumer(topic, "text = 'a' OR text = 'c'", true);
    publish("a", "b");
    send(connect(factory).createSession(), topic, "c", "d");
    expectOnly(all, "a", "b", "c", "d");
    expectOnly(some, "b", "c", "d");
    expectOnly(foreign, "c");
  }

  @Test
  public void aTransactionCommitsAfterItsSubscriberHasClosed() throws JMSException {
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    MessageConsumer subscriber = transacted.createConsumer(topic);
    publish("a", "b", "c", "d");
    expect(subscriber, "a", "b");
    transacted.rollback();
    expect(subscriber, "a#2", "b#2", "c");
    subscriber.close();
    send(transacted, queue, "done");
    transacted.commit();
    assertEquals(List.of("done"), browse(queue, null));
  }

  @Test
  public void aClientIdIsExclusiveAndSetFirst() throws JMSException {
    Connection first = connectAs(name);
    assertThrows(IllegalStateException.class, () -> first.setClientID("other"));
    assertThrows(IllegalStateException.class, () -> connection.setClientID("late"));
    assertThrows(InvalidClientIDException.class, () -> connectAs(name));
    assertThrows(InvalidClientIDException.class, () -> connectAs(""));
    factory.setClientID(name);
    assertThrows(InvalidClientIDRuntimeException.class, factory::createContext);
    first.close();
    assertEquals(name, connect(factory).getClientID());
  }

  @Test
  public void aDurableSubscriptionOutlivesItsConnection() throws JMSException {
    String subscription = "é".repeat(128);
    assertThrows(IllegalStateException.class, () -> session.createDurableConsumer(topic, "s"));
    try (Connection first = connectAs(name)) {
      Session own = first.createSession();
      own.createDurableConsumer(topic, subscription, null, true);
      assertThrows(JMSException.class,
          () -> own.createDurableConsumer(topic, subscription, null, true));
      assertThrows(JMSException.class, () -> own.unsubscribe(subscription));
      send(own, topic, "local");
    }
    publish("a");
    Session again = connectAs(name).createSession();
    assertThrows(JMSException.class, () -> again.createSharedDurableConsumer(topic, subscription));
    assertThrows(InvalidSelectorException.class,
        () -> again.createDurableConsumer(topic, subscription, "(", true));
    try (MessageConsumer consumer = again.createDurableConsumer(topic, subscription, null, true)) {
      expectOnly(consumer, "a");
    }
    publish("b");
    try (MessageConsumer changed = again.createDurableConsumer(topic, subscription)) {
      publish("c");
      expectOnly(changed, "c");
    }
    again.unsubscribe(subscription);
    assertThrows(InvalidDestinationException.class, () -> again.unsubscribe(subscription));
  }

  @Test
  public void aSharedDurableSubscriptionDividesItsMessages() throws JMSException {
    session.createSharedDurableConsumer(topic, name).close();
    publish("a", "b", "c");
    Session client = connect(factory).createSession(CLIENT_ACKNOWLEDGE);
    MessageConsumer one = client.createSharedDurableConsumer(topic, name);
    MessageConsumer other = session.createSharedDurableConsumer(topic, name);
    assertThrows(JMSException.class,
        () -> session.createSharedDurableConsumer(topic, name, "text = 'a'"));
    Message held = expect(one, "a");
    expectOnly(other, "b", "c");
    one.close();
    other.close();
    assertThrows(JMSException.class, () -> session.unsubscribe(name));
    held.acknowledge();
    session.unsubscribe(name);
  }

  @Test
  public void aSharedSubscriptionEndsWithItsLastConsumer() throws JMSException {
    for (Topic shared : List.of(topic, session.createTemporaryTopic())) {
      MessageConsumer one = session.createSharedConsumer(shared, name);
      MessageConsumer other = connection.createSession().createSharedConsumer(shared, name);
      assertThrows(JMSException.class, () -> session.createSharedConsumer(shared, name, "n = 1"));
      send(session, shared, "a", "b", "c");
      expect(one, "a");
      one.close();
      expect(other, "b");
      other.close();
      expectOnly(session.createSharedConsumer(shared, name));
    }
  }

  @Test
  public void aTemporaryTopicHasManySubscribersOfOneConnection() throws JMSException {
    TemporaryTopic temporary = session.createTemporaryTopic();
    List<MessageConsumer> subscribers =
        List.of(session.createConsumer(temporary), session.createConsumer(temporary, "text = 'a'"));
    Session foreign = connect(factory).createSession();
    assertThrows(InvalidDestinationException.class, () -> foreign.createConsumer(temporary));
    send(foreign, temporary, "a");
    for (MessageConsumer subscriber : subscribers) {
      expectOnly(subscriber, "a");
      subscriber.close();
    }
    temporary.delete();
    assertThrows(InvalidDestinationException.class, () -> send(foreign, temporary, "b"));
  }

  @Test
  public void aSessionOfOneDomainRefusesTheOthers() throws JMSException {
    QueueConnection queues = closing(factory.createQueueConnection());
    QueueSession forQueues = queues.createQueueSession(false, AUTO_ACKNOWLEDGE);
    TopicSession forTopics =
        closing(factory.createTopicConnection()).createTopicSession(false, AUTO_ACKNOWLEDGE);
    for (ThrowingRunnable call : List.<ThrowingRunnable>of(() -> forQueues.createTopic(name),
        forQueues::createTemporaryTopic, () -> forQueues.unsubscribe(name),
        () -> forQueues.createSharedConsumer(topic, name),
        () -> queues.createSharedConnectionConsumer(topic, name, null, () -> null, 1),
        () -> forTopics.createQueue(name), () -> forTopics.createBrowser(queue),
        forTopics::createTemporaryQueue)) {
      assertRefused(IllegalStateException.class, "only", call);
    }
  }
}
