package escrow.jms;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.google.common.collect.Iterables;
import escrow.Patience;
import escrow.consumer.Consumer;
import escrow.consumer.Pull;
import escrow.consumer.Start;
import escrow.jms.internal.Failures;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueRequestor;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.Test;

/** Queues, their selectors and browsers, and the acknowledge modes. */
public class QueueTest extends JmsFixture {
  @Test
  public void anyNameIsADestinationOfItsOwn() throws JMSException {
    String longer = name + "ü".repeat(200);
    List<Destination> all = new ArrayList<>();
    for (String each : List.of(name, "queue." + name, name + "/a b:🙂", name + "%2F", name + "/",
        "%" + name, "RMQ_SYS_" + name, name + "\ud800", name + "?", longer + 1, longer + 2)) {
      Collections.addAll(all, session.createQueue(each), session.createTopic(each));
    }
    List<MessageConsumer> consumers = new ArrayList<>();
    for (Destination destination : all) {
      consumers.add(session.createConsumer(destination));
    }
    for (int i = 0; i < all.size(); i++) {
      send(session, all.get(i), "m" + i);
    }
    for (int i = 0; i < all.size(); i++) {
      assertEquals(all.get(i), expect(consumers.get(i), "m" + i).getJMSDestination());
      assertNull(consumers.get(i).receiveNoWait());
    }
    assertThrows(InvalidDestinationException.class, () -> session.createQueue(""));
    assertThrows(InvalidDestinationException.class, () -> session.createConsumer(null));
  }

  @Test
  public void aConsumerTakesOnlyWhatItIsAskedFor() throws JMSException {
    send("a", "b", "c", "d");
    MessageConsumer first = session.createConsumer(queue);
    MessageConsumer second = connect(factory).createSession().createConsumer(queue);
    assertEquals("a", show(first.receiveNoWait()));
    assertEquals("b", show(first.receive(1)));
    assertEquals("c", show(second.receiveNoWait()));
    assertEquals(List.of("d"), browse(queue, null));
    expectOnly(first, "d");
    assertNull(first.receive(20));
  }

  @Test
  public void whatWasFetchedAheadGoesBackUncounted() throws JMSException {
    String[] texts = IntStream.range(0, 60).mapToObj(i -> "m" + i).toArray(String[]::new);
    send(texts);
    factory.setPrefetch(100);
    MessageConsumer idle = connect(factory).createSession().createConsumer(queue);
    expect(idle, Arrays.copyOf(texts, 20));
    MessageConsumer other = session.createConsumer(queue);
    Set<String> rest = new HashSet<>();
    while (rest.size() < 40) {
      assertTrue(rest.add(show(next(other))));
    }
    assertEquals(Set.of(Arrays.copyOfRange(texts, 20, 60)), rest);
  }

  @Test
  public void whatASelectorPassesOverStaysForOthers() throws JMSException {
    send("apple", "pear", "apricot", "plum");
    assertEquals(List.of("pear", "plum"), browse(queue, "text LIKE 'p%'"));
    expectOnly(session.createConsumer(queue, "text LIKE 'ap%'"), "apple", "apricot");
    MessageConsumer all = session.createConsumer(queue, " ");
    assertNull(all.getMessageSelector());
    expectOnly(all, "pear", "plum");
  }

  @Test
  public void aSelectorIsCheckedAtOnce() {
    for (String bad : List.of("text =", "a = 1) OR (b = 2", "a".repeat(20 << 20))) {
      assertThrows(InvalidSelectorException.class, () -> session.createConsumer(queue, bad));
      assertThrows(InvalidSelectorException.class, () -> session.createConsumer(topic, bad, true));
      assertThrows(InvalidSelectorException.class, () -> session.createBrowser(queue, bad));
    }
  }

  @Test
  public void aBrowserPagesThroughALongQueue() throws JMSException {
    assertEquals(List.of(), browse(queue, null));
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    List<String> texts = IntStream.range(0, 1500).mapToObj(i -> "m" + i).toList();
    send(transacted, queue, texts.toArray(String[]::new));
    transacted.commit();
    assertEquals(texts, browse(queue, null));
    assertEquals(List.of("m1499"), browse(queue, "text = 'm1499'"));
  }

  @Test
  public void messagesWaitForTheirDelayAndExpire() throws Exception {
    MessageProducer producer = session.createProducer(queue);
    Message brief = session.createTextMessage("brief");
    producer.send(brief, DeliveryMode.PERSISTENT, 4, 1);
    producer.send(session.createTextMessage("lasting"), DeliveryMode.PERSISTENT, 4, Long.MAX_VALUE);
    producer.setDeliveryDelay(3_600_000);
    producer.send(session.createTextMessage("distant"));
    producer.setDeliveryDelay(100);
    producer.send(session.createTextMessage("soon"));
    Patience.until(() -> browse(queue, null).equals(List.of("lasting", "soon")));
    MessageConsumer consumer = session.createConsumer(queue);
    Message soon = expect(consumer, "lasting", "soon");
    assertEquals(soon.getJMSTimestamp() + 100, soon.getJMSDeliveryTime());
    assertNull(consumer.receiveNoWait());
  }

  @Test
  public void recoverStartsAgainAfterTheLastAcknowledgement() throws JMSException {
    for (int prefetch : List.of(0, 100)) {
      factory.setPrefetch(prefetch);
      send("a", "b", "c", "d", "e", "f");
      Session client = connect(factory).createSession(CLIENT_ACKNOWLEDGE);
      MessageConsumer consumer = client.createConsumer(queue);
      Message first = expect(consumer, "a");
      expect(consumer, "b");
      first.acknowledge();
      expect(consumer, "c", "d").clearBody();
      client.recover();
      Message last = expect(consumer, "c#2", "d#2", "e");
      client.close();
      assertThrows(IllegalStateException.class, last::acknowledge);
      try (MessageConsumer after = session.createConsumer(queue)) {
        assertEquals(Set.of("c#3", "d#3", "e#2", "f"),
            Set.of(show(next(after)), show(next(after)), show(next(after)), show(next(after))));
      }
    }
  }

  @Test
  public void aRollbackKeepsTheOrderThoughLaterMessagesWentBackFirst() throws JMSException {
    factory.setPrefetch(100);
    Connection own = connect(factory);
    Session transacted = own.createSession(SESSION_TRANSACTED);
    MessageConsumer consumer = transacted.createConsumer(queue);
    send("a", "b", "c", "d", "e", "f", "g", "h");
    expect(consumer, "a", "b", "c", "d");
    own.stop();
    transacted.rollback();
    own.start();
    expectOnly(consumer, "a#2", "b#2", "c#2", "d#2", "e", "f", "g", "h");
  }

  @Test
  public void aSessionGetsAWholeGroupBeforeItAcknowledges() throws JMSException {
    send("a-1", "a-2", "b-1", "a-3");
    for (int mode : List.of(CLIENT_ACKNOWLEDGE, SESSION_TRANSACTED)) {
      try (Session holder = connection.createSession(mode);
          MessageConsumer other = session.createConsumer(queue)) {
        String again = mode == SESSION_TRANSACTED ? "#2" : "";
        expect(holder.createConsumer(queue), "a-1" + again, "a-2" + again, "b-1" + again);
        assertNull(other.receiveNoWait());
      }
    }
    Session holder = connection.createSession(SESSION_TRANSACTED);
    MessageConsumer consumer = holder.createConsumer(queue, "text IS NOT NULL");
    assertEquals("a", expect(consumer, "a-1#3", "a-2#3").getStringProperty("JMSXGroupID"));
    holder.commit();
    expectOnly(session.createConsumer(queue), "b-1#3", "a-3");
  }

  @Test
  public void aTransactionIsAllOrNothing() throws JMSException {
    send("a", "b");
    Session transacted = connection.createSession(true, 0);
    MessageConsumer input = transacted.createConsumer(queue);
    MessageConsumer output = session.createConsumer(topic);
    expect(input, "a", "b");
    send(transacted, topic, "lost");
    transacted.rollback();
    expect(input, "a#2");
    MessageProducer producer = transacted.createProducer(topic);
    List<Message> sent = new ArrayList<>();
    for (String text : List.of("x", "y".repeat(1 << 20), "z")) {
      sent.add(transacted.createTextMessage(text));
      producer.send(Iterables.getLast(sent));
    }
    assertThrows(MessageFormatException.class, () -> send(transacted, topic, "\ud800"));
    assertNull(output.receiveNoWait());
    input.close();
    transacted.commit();
    for (Message message : sent) {
      assertEquals(message.getJMSMessageID(), next(output).getJMSMessageID());
    }
    assertNull(output.receiveNoWait());
    assertEquals(List.of("b"), browse(queue, null));
    assertThrows(IllegalStateException.class, transacted::recover);
    assertThrows(IllegalStateException.class, session::commit);
  }

  @Test
  public void aMessageThatAlwaysFailsBecomesADeadLetter() throws Exception {
    Queue deadLetters = session.createQueue("%DLQ%" + name);
    assertEquals(List.of(), browse(deadLetters, null));
    send("poison", "fine");
    BlockingQueue<String> seen = new LinkedBlockingQueue<>();
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    transacted.createConsumer(queue).setMessageListener(message -> {
      seen.add(show(message));
      Failures.runUnchecked(
          show(message).equals("fine") ? transacted::commit : transacted::rollback);
    });
    assertEquals("poison", next(seen));
    for (int count = 2; count <= 17; count++) {
      assertEquals("poison#" + count, next(seen));
    }
    assertEquals("fine", next(seen));
    assertEquals(List.of("poison"), browse(deadLetters, null));
    expectOnly(session.createConsumer(deadLetters), "poison");
    assertThrows(InvalidDestinationException.class, () -> send(session, deadLetters, "forged"));
  }

  @Test
  public void aRequestGetsItsReplyOnATemporaryQueue() throws Exception {
    Session server = connect(factory).createSession(SESSION_TRANSACTED);
    MessageConsumer requests = server.createConsumer(queue);
    QueueConnection client = closing(factory.createQueueConnection());
    client.start();
    QueueSession asking = client.createQueueSession(false, AUTO_ACKNOWLEDGE);
    QueueRequestor requestor = new QueueRequestor(asking, queue);
    Future<Message> reply = inBackground(() -> requestor.request(asking.createTextMessage("ping")));
    TemporaryQueue replyTo = (TemporaryQueue) expect(requests, "ping").getJMSReplyTo();
    assertThrows(InvalidDestinationException.class, () -> server.createConsumer(replyTo));
    send(server, server.createQueue(replyTo.getQueueName()), "pong");
    server.commit();
    assertEquals("pong", show(reply.get()));
    client.close();
    assertThrows(InvalidDestinationException.class, () -> send(server, replyTo, "late"));
    assertThrows(InvalidDestinationException.class, () -> send(session, replyTo, "late"));
  }

  @Test
  public void aTemporaryQueueIsDeletedOnlyWithoutConsumers() throws JMSException {
    TemporaryQueue temporary = session.createTemporaryQueue();
    send(session, temporary, "a", "b");
    assertEquals(List.of("b"), browse(temporary, "text = 'b'"));
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    MessageConsumer consumer = transacted.createConsumer(temporary);
    expect(consumer, "a");
    assertThrows(JMSException.class, temporary::delete);
    consumer.close();
    temporary.delete();
    send(transacted, queue, "done");
    transacted.commit();
    assertEquals(List.of("done"), browse(queue, null));
    assertThrows(InvalidDestinationException.class, () -> send(session, temporary, "c"));
    assertThrows(InvalidDestinationException.class, () -> session.createConsumer(temporary));
  }

  @Test
  public void aSendMakesItsQueuesGroupAndConnectionsReuseAStream() throws JMSException {
    Set<String> producerIds = new HashSet<>();
    factory.setProducerGroup(name);
    for (int i = 0; i < 5; i++) {
      try (JMSContext context = factory.createContext()) {
        Message message = context.createMessage();
        context.createProducer().send(queue, message);
        producerIds.add(message.getJMSMessageID().replaceFirst("-.*", ""));
      }
    }
    assertEquals(1, producerIds.size());
    Consumer owner = closing(Consumer.connect(factory.connectionOptions(), "queue." + name));
    assertEquals(5, owner.pull(Pull.of("queue." + name).from(Start.end())).deliveries().size());
  }
}
