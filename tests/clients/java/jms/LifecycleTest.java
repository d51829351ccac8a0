package escrow.jms;

import static jakarta.jms.Session.AUTO_ACKNOWLEDGE;
import static jakarta.jms.Session.CLIENT_ACKNOWLEDGE;
import static jakarta.jms.Session.DUPS_OK_ACKNOWLEDGE;
import static jakarta.jms.Session.SESSION_TRANSACTED;
import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.internal.Require;
import escrow.jms.internal.Failures;
import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.InvalidSelectorRuntimeException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageFormatRuntimeException;
import jakarta.jms.MessageNotWriteableRuntimeException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** Listeners, asynchronous sends, and what stop and close wait for. */
public class LifecycleTest extends JmsFixture {
  private static final String ILLEGAL = IllegalStateException.class.getName();

  private final BlockingQueue<String> events = new LinkedBlockingQueue<>();
  private final Semaphore permits = new Semaphore(0);

  private CompletionListener completing(Consumer<Message> action) {
    return new CompletionListener() {
      @Override
      public void onCompletion(Message message) {
        action.accept(message);
      }

      @Override
      public void onException(Message message, Exception failure) {
        events.add(failure.getClass().getSimpleName());
      }
    };
  }

  @Test
  public void aStoppedConnectionDeliversNothing() throws Exception {
    MessageConsumer consumer = session.createConsumer(queue);
    Future<Message> waiting = blocked(consumer::receive);
    connection.stop();
    Session other = connect(factory).createSession();
    send(other, queue, "a", "b");
    expect(other.createConsumer(queue), "a");
    assertNull(connection.createSession().createConsumer(queue).receive(1));
    assertFalse(waiting.isDone());
    connection.start();
    assertEquals("b", show(waiting.get()));
  }

  @Test
  public void aCloseOrAnInterruptEndsAReceive() throws Exception {
    MessageConsumer consumer = session.createConsumer(queue);
    Thread.currentThread().interrupt();
    assertRefused(JMSException.class, "interrupted", consumer::receive);
    assertTrue(Thread.interrupted());
    Future<Message> waiting = blocked(consumer::receive);
    consumer.close();
    assertNull(waiting.get());
    assertThrows(IllegalStateException.class, consumer::receiveNoWait);

    MessageProducer producer = session.createProducer(queue);
    waiting = blocked(session.createConsumer(queue)::receive);
    connection.close();
    assertNull(waiting.get());
    for (ThrowingRunnable call : List.<ThrowingRunnable>of(connection::start,
        connection::createSession, session::createMessage, producer::getPriority)) {
      assertRefused(IllegalStateException.class, "closed", call);
    }
    session.close();
    connection.close();
  }

  @Test
  public void stopAndCloseWaitForAListenerThatKeepsItsServices() throws Exception {
    Connection own = connect(factory);
    Session listening = own.createSession();
    listening.createConsumer(queue).setMessageListener(message -> {
      events.add(show(message));
      permits.acquireUninterruptibly();
      events.add(thrownBy(() -> send(listening, topic, "from the listener")));
    });
    send("a", "b", "c");
    for (Failures.Action halt : List.<Failures.Action>of(own::stop, own::close)) {
      own.start();
      next(events);
      Future<String> halted = blocked(() -> thrownBy(halt));
      permits.release();
      assertEquals("nothing", halted.get());
      assertEquals("nothing", events.poll());
    }
    expectOnly(session.createConsumer(queue), "c");
  }

  @Test
  public void aListenerMayCloseOnlyItsConsumer() throws Exception {
    send("a", "b");
    Session listening = connection.createSession();
    MessageConsumer consumer = listening.createConsumer(queue);
    consumer.setMessageListener(message -> events.add(String.join(" ", thrownBy(connection::stop),
        thrownBy(connection::close), thrownBy(listening::close), thrownBy(consumer::close))));
    assertEquals(String.join(" ", ILLEGAL, ILLEGAL, ILLEGAL, "nothing"), next(events));
    listening.close();
    expectOnly(session.createConsumer(queue), "b");
  }

  @Test
  public void aListenersExceptionRedeliversOnlyInTheAutomaticModes() throws Exception {
    for (int mode : List.of(AUTO_ACKNOWLEDGE, DUPS_OK_ACKNOWLEDGE, CLIENT_ACKNOWLEDGE)) {
      send("a", "b", "c");
      try (Session listening = connection.createSession(mode)) {
        listening.createConsumer(queue).setMessageListener(message -> {
          events.add(show(message));
          Require.that(!show(message).equals("b"), "a failure that the test wants");
        });
        for (String expected : (mode == CLIENT_ACKNOWLEDGE ? "a b c" : "a b b#2 c").split(" ")) {
          assertEquals(expected, next(events));
        }
      }
      assertEquals(mode == CLIENT_ACKNOWLEDGE ? 3 : 0, browse(queue, null).size());
    }
  }

  @Test
  public void aSessionsListenersRunOneAtATime() throws Exception {
    Connection own = closing(factory.createConnection());
    Session listening = own.createSession();
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    for (Destination from : List.of(queue, topic)) {
      listening.createConsumer(from).setMessageListener(message -> {
        threads.add(Thread.currentThread());
        events.add(show(message));
      });
    }
    send("q1", "q2");
    publish("t1", "t2");
    own.start();
    assertEquals(Set.of("q1", "q2", "t1", "t2"),
        Set.of(next(events), next(events), next(events), next(events)));
    assertEquals(List.of(false), threads.stream().map(Thread::isDaemon).toList());
  }

  @Test
  public void completionsComeInOrderAndCloseWaitsForThem() throws Exception {
    TemporaryQueue gone = session.createTemporaryQueue();
    gone.delete();
    MessageProducer producer = session.createProducer(null);
    CompletionListener listener = completing(message -> {
      permits.acquireUninterruptibly();
      events.add(Failures.unchecked(
          () -> message.getJMSMessageID().substring(0, 3) + message.getBody(String.class)));
    });
    producer.send(queue, session.createTextMessage("a"), listener);
    producer.send(gone, session.createTextMessage("b"), listener);
    producer.send(queue, session.createTextMessage("c"));
    producer.send(queue, session.createTextMessage("d"), listener);
    Future<String> closed = blocked(() -> thrownBy(producer::close));
    permits.release(2);
    assertEquals("nothing", closed.get());
    assertEquals(List.of("ID:a", "InvalidDestinationException", "ID:d"), List.copyOf(events));
    assertEquals(List.of("a", "c", "d"), browse(queue, null));
  }

  @Test
  public void aCompletionListenerMayNotEndItsSessionsWork() throws JMSException {
    Session transacted = connection.createSession(SESSION_TRANSACTED);
    MessageProducer producer = transacted.createProducer(queue);
    producer.send(transacted.createTextMessage("a"), completing(message -> Stream
        .<Failures.Action>of(transacted::commit, transacted::rollback, producer::close,
            transacted::close, connection::close)
        .forEach(call -> events.add(thrownBy(call)))));
    transacted.commit();
    assertEquals(Collections.nCopies(5, ILLEGAL), List.copyOf(events));
    assertEquals(List.of("a"), browse(queue, null));
  }

  @Test
  public void aProducerOfTheSimplifiedApiDecoratesItsMessages() throws JMSException {
    JMSContext context = closing(factory.createContext(CLIENT_ACKNOWLEDGE));
    context.setClientID(name);
    JMSProducer producer = context.createProducer().setProperty("n", 3).setPriority(9)
        .setJMSCorrelationID("c").setJMSType("t").setJMSReplyTo(topic);
    producer.send(queue, "a").send(queue, Map.<String, Object>of("k", 1));
    producer.send(queue, new byte[] {1});
    JMSConsumer consumer = context.createConsumer(queue, "n = 3 AND JMSCorrelationID = 'c'");
    Message got = consumer.receive(PATIENCE);
    assertEquals(List.of(9, "t", topic),
        List.of(got.getJMSPriority(), got.getJMSType(), got.getJMSReplyTo()));
    assertThrows(MessageNotWriteableRuntimeException.class, () -> producer.send(queue, got));
    assertThrows(MessageFormatRuntimeException.class, () -> consumer.receiveBody(String.class));
    assertArrayEquals(new byte[] {1}, consumer.receiveBody(byte[].class));
    context.acknowledge();
    assertThrows(InvalidSelectorRuntimeException.class, () -> context.createConsumer(queue, "("));
    assertThrows(IllegalStateRuntimeException.class, context::commit);
    JMSContext sibling = closing(context.createContext(AUTO_ACKNOWLEDGE));
    context.close();
    assertThrows(IllegalStateRuntimeException.class, () -> producer.send(queue, "late"));
    assertNull(sibling.createConsumer(queue).receiveNoWait());
    assertThrows(JMSRuntimeException.class, () -> factory.createContext(17));
  }

  @Test
  public void aBodyOfTheWrongTypeStaysTheNext() throws JMSException {
    send("a", "b");
    JMSConsumer consumer = closing(factory.createContext()).createConsumer(queue);
    assertThrows(MessageFormatRuntimeException.class, () -> consumer.receiveBody(Map.class));
    assertEquals("a", show(consumer.receive(PATIENCE)));
    assertEquals("b", consumer.receiveBodyNoWait(String.class));
    assertNull(consumer.receiveBody(String.class, 1));
  }

  @Test
  public void anInterceptorSendsInTheSessionsPlace() throws JMSException {
    List<escrow.Message> diverted = new ArrayList<>();
    factory.setSendInterceptor((from, original, encoded) ->
        original.propertyExists("divert") && diverted.add(encoded.get()));
    Session own = connect(factory).createSession();
    Message message = own.createTextMessage("diverted");
    message.setBooleanProperty("divert", true);
    own.createProducer(queue).send(message);
    send(own, queue, "direct");
    nativeProducer().send(diverted);
    assertEquals(message.getJMSMessageID(),
        expect(session.createConsumer(queue), "direct", "diverted").getJMSMessageID());
  }
}
