package escrow.jmstest;

import static escrow.jmstest.Narayana.MANAGER;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.jca.AdministeredQueue;
import escrow.jca.EscrowManagedConnectionFactory;
import escrow.testing.Await;
import escrow.testing.Broker;
import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueConnectionFactory;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import jakarta.resource.spi.LocalTransaction;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.security.PasswordCredential;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import javax.security.auth.Subject;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.TemporaryFolder;

/** The adapter's connection factory, behind a pool. */
public class OutboundTest {
  private static final long PATIENCE_MS = Await.LIMIT.toMillis();

  @Rule public final TemporaryFolder files = new TemporaryFolder();

  private final Server server = new Server(Server.BROKER);
  private final Pool pool = new Pool();
  private final AdministeredQueue queue = new AdministeredQueue();
  private ConnectionFactory factory;
  private Connection connection;

  @Before
  public void connect() throws Exception {
    queue.setName(UUID.randomUUID().toString());
    factory = server.factory(pool);
    connection = factory.createConnection();
  }

  @After
  public void close() throws Exception {
    MANAGER.suspend();
    connection.close();
    pool.close();
    server.close();
  }

  private void send(Session session, String text) throws JMSException {
    session.createProducer(queue).send(session.createTextMessage(text));
  }

  private void assertQueued(String... expected) {
    assertEquals(List.of(expected), Server.BROKER.delivered("queue." + queue.getName()));
  }

  private static void assertForbidden(ThrowingRunnable call) {
    String said = assertThrows(IllegalStateException.class, call).getMessage();
    assertTrue(said, said.contains("not allowed in a Jakarta EE container"));
  }

  @Test
  public void eachSessionOfAKeptConnectionJoinsItsOwnTransaction() throws Exception {
    for (String text : List.of("undone", "kept")) {
      MANAGER.begin();
      try (Session session = connection.createSession(true, 0)) {
        send(session, text);
        assertThrows(IllegalStateException.class, session::commit);
      }
      if (text.equals("kept")) {
        MANAGER.commit();
      } else {
        MANAGER.rollback();
      }
    }
    try (Session session = connection.createSession()) {
      send(session, "at once");
    }
    assertQueued("kept", "at once");
    assertEquals(1, pool.all.size());
  }

  @Test
  public void aContextsReceiveAndSendCommitTogether() throws Exception {
    try (JMSContext context = factory.createContext()) {
      context.createProducer().send(queue, "order");
    }
    for (int count = 1; count <= 2; count++) {
      MANAGER.begin();
      try (JMSContext receiver = factory.createContext();
          JMSContext sender = factory.createContext()) {
        assertEquals(count, receiver.createConsumer(queue).receive(PATIENCE_MS)
            .getIntProperty("JMSXDeliveryCount"));
        sender.createProducer().send(queue, "invoice " + count);
      }
      if (count == 1) {
        MANAGER.rollback();
      } else {
        MANAGER.commit();
      }
    }
    assertQueued("order", "invoice 2");
    try (JMSContext context = factory.createContext()) {
      assertEquals("invoice 2",
          context.createConsumer(queue).receiveBody(String.class, PATIENCE_MS));
    }
  }

  @Test
  public void anOpenProducerFollowsATransactionThatBeginsLater() throws Exception {
    Session session = connection.createSession();
    MessageProducer producer = session.createProducer(queue);
    MANAGER.begin();
    pool.enlist(pool.all.get(0));
    producer.send(session.createTextMessage("undone"));
    MANAGER.rollback();
    producer.send(session.createTextMessage("at once"));
    assertQueued("at once");
  }

  @Test
  public void nothingIsSentOrReceivedAfterATimeOut() throws Exception {
    MANAGER.begin();
    Session session = connection.createSession();
    send(session, "in time");
    Reaper.run(MANAGER.getTransaction()::rollback);
    connection.start();
    assertThrows(TransactionRolledBackException.class, () -> send(session, "late"));
    assertThrows(TransactionRolledBackException.class, session.createConsumer(queue)::receive);
    session.close();
    MANAGER.suspend();
    send(connection.createSession(), "anew");
    assertQueued("anew");
  }

  @Test
  public void aPoolMayUseLocalTransactions() throws Exception {
    Session session = connection.createSession();
    LocalTransaction local = pool.all.get(0).getLocalTransaction();
    local.begin();
    send(session, "undone");
    local.rollback();
    local.begin();
    send(session, "kept");
    local.commit();
    assertQueued("kept");
  }

  @Test
  public void aLocalTransactionThatTimesOutKeepsWhatItReceived() throws Exception {
    Session session = connection.createSession();
    send(session, "order");
    connection.start();
    MessageConsumer consumer = session.createConsumer(queue);
    LocalTransaction local = pool.all.get(0).getLocalTransaction();
    local.begin();
    assertEquals("order", consumer.receive(PATIENCE_MS).getBody(String.class));
    Reaper.run(local::rollback);
    assertThrows(TransactionRolledBackException.class, consumer::receiveNoWait);
    local.begin();
    assertEquals(2, consumer.receive(PATIENCE_MS).getIntProperty("JMSXDeliveryCount"));
    local.commit();
  }

  @Test
  public void outsideTheServersTransactionATransactedSessionHasItsOwn() throws Exception {
    try (Session session = connection.createSession(Session.SESSION_TRANSACTED)) {
      assertTrue(session.getTransacted());
      send(session, "undone");
      session.rollback();
      send(session, "kept");
      session.commit();
      send(session, "left open");
    }
    assertQueued("kept");
    assertEquals(
        List.of("started", "rolled back", "started", "committed", "started", "rolled back"),
        pool.localEvents);
  }

  @Test
  public void aConnectionDeliversOnlyOnceItIsStarted() throws Exception {
    try (QueueConnection queues = ((QueueConnectionFactory) factory).createQueueConnection()) {
      QueueSession session = queues.createQueueSession(false, Session.AUTO_ACKNOWLEDGE);
      session.createSender(queue).send(session.createTextMessage("early"));
      MessageConsumer consumer = session.createReceiver(queue);
      assertNull(consumer.receiveNoWait());
      assertNull(consumer.receive(1));
      queues.start();
      assertEquals("early", consumer.receive(PATIENCE_MS).getBody(String.class));
    }
  }

  @Test
  public void aTemporaryQueueLastsAsLongAsItsConnection() throws Exception {
    Session first = connection.createSession();
    Queue replies = first.createTemporaryQueue();
    first.close();
    pool.close();
    connection.start();
    Session second = connection.createSession();
    second.createProducer(replies).send(second.createTextMessage("reply"));
    assertEquals("reply",
        second.createConsumer(replies).receive(PATIENCE_MS).getBody(String.class));
    connection.close();
    try (Connection other = factory.createConnection()) {
      Session session = other.createSession();
      assertThrows(InvalidDestinationException.class,
          () -> session.createProducer(replies).send(session.createMessage()));
    }
  }

  @Test
  public void aClosedHandleCannotReachThePooledSession() throws Exception {
    Session session = connection.createSession();
    MessageProducer producer = session.createProducer(queue);
    MessageConsumer consumer = session.createConsumer(queue);
    session.close();
    session.close();
    Session next = connection.createSession();
    assertThrows(IllegalStateException.class, () -> producer.send(next.createMessage()));
    assertThrows(IllegalStateException.class, consumer::receiveNoWait);
    assertThrows(IllegalStateException.class, session::createMessage);
    pool.all.get(0).cleanup();
    assertThrows(IllegalStateException.class, next::createMessage);
  }

  @Test
  public void whatAContainerForbidsIsRefused() throws Exception {
    Session session = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
    MessageConsumer consumer = session.createConsumer(queue);
    assertForbidden(connection::createSession);
    assertForbidden(connection::stop);
    assertForbidden(() -> connection.setClientID("mine"));
    assertForbidden(() -> connection.setExceptionListener(failure -> { }));
    assertForbidden(() -> connection.createConnectionConsumer(queue, null, null, 1));
    assertForbidden(() -> session.setMessageListener(message -> { }));
    assertForbidden(() -> consumer.setMessageListener(message -> { }));
    assertForbidden(consumer::receiveNoWait);
    assertForbidden(() ->
        session.createProducer(queue).send(session.createMessage(), (CompletionListener) null));
    assertThrows(JMSException.class,
        () -> session.createConsumer(session.createTopic("news"), null, true));
  }

  @Test
  public void pooledSessionsShareTheFactorysClientId() throws Exception {
    EscrowManagedConnectionFactory managed = server.managedFactory();
    managed.setClientId(queue.getName());
    ConnectionFactory unpooled = (ConnectionFactory) managed.createConnectionFactory();
    try (JMSContext first = unpooled.createContext();
        JMSContext second = unpooled.createContext()) {
      first.createDurableConsumer(first.createTopic(queue.getName()), "news").close();
      second.createProducer().send(second.createTopic(queue.getName()), "kept");
      assertEquals("kept", second.createDurableConsumer(second.createTopic(queue.getName()), "news")
          .receiveBody(String.class, PATIENCE_MS));
    }
  }

  @Test
  public void aSessionServesOnlyTheKeyThatMadeIt() throws Exception {
    String secret = "0123456789abcdef0123456789abcdef";
    Path access = Files.writeString(files.newFile().toPath(), """
        [keys.shop]
        secret = "%s"
        producer_group = "shop"
        produce = ["queue.*"]
        """.formatted(secret));
    try (Broker broker = new Broker("--access-file", access.toString());
        Server secured = new Server(broker);
        Pool sessions = new Pool()) {
      ConnectionFactory keyed = secured.factory(sessions);
      try (Connection right = keyed.createConnection("shop", secret)) {
        send(right.createSession(), "signed");
      }
      assertThrows(JMSSecurityException.class,
          keyed.createConnection("shop", secret.replace('0', '1'))::createSession);
      assertThrows(JMSSecurityException.class, keyed.createConnection()::createSession);

      EscrowManagedConnectionFactory managed = secured.managedFactory();
      PasswordCredential key = new PasswordCredential("shop", secret.toCharArray());
      key.setManagedConnectionFactory(managed);
      Set<ManagedConnection> idle = Set.copyOf(sessions.all);
      assertEquals(sessions.all.get(0), managed.matchManagedConnections(
          idle, new Subject(true, Set.of(), Set.of(), Set.of(key)), null));
      assertTrue(managed.getInvalidConnections(idle).isEmpty());
      sessions.all.get(0).destroy();
      assertFalse(managed.getInvalidConnections(idle).isEmpty());
    }
  }
}
