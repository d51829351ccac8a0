package escrow.jmstest;

import static escrow.jmstest.Narayana.MANAGER;
import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.jca.EscrowActivationSpec;
import escrow.jms.EscrowConnectionFactory;
import escrow.jms.EscrowQueue;
import escrow.jms.EscrowTopic;
import escrow.testing.Await;
import escrow.testing.Broker;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.MessageListener;
import jakarta.resource.spi.ActivationSpec;
import jakarta.resource.spi.InvalidPropertyException;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import javax.sql.XAConnection;
import javax.transaction.xa.XAResource;
import org.junit.After;
import org.junit.Test;

/** Message-driven beans, with and without the container's XA transactions. */
public class InflowTest {
  private interface Work {
    void handle(String text, int deliveryCount) throws Exception;
  }

  private final String name = UUID.randomUUID().toString();
  private final Server server = new Server(Server.BROKER);
  private final Pool pool = new Pool();
  private final List<String> seen = new CopyOnWriteArrayList<>();
  private final List<XAConnection> connections = new CopyOnWriteArrayList<>();

  @After
  public void close() throws Exception {
    server.close();
    pool.close();
    for (XAConnection connection : connections) {
      connection.close();
    }
  }

  /** Notes each delivery in {@link #seen}, and then works. */
  private MessageListener bean(Work work) {
    return message -> {
      try {
        int count = message.getIntProperty("JMSXDeliveryCount");
        seen.add(message.getBody(String.class) + " " + count);
        work.handle(message.getBody(String.class), count);
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    };
  }

  private MessageListener idleBean() {
    return bean((text, count) -> { });
  }

  private static JMSContext connect(Broker broker) {
    return new EscrowConnectionFactory(broker.url()).createContext();
  }

  private static void send(Broker broker, Destination to, String... texts) {
    try (JMSContext jms = connect(broker)) {
      for (String text : texts) {
        jms.createProducer().setProperty("text", text).send(to, text);
      }
    }
  }

  private void bill(Bills bills, String order, Consumer<String> hook) throws Exception {
    XAConnection sql = bills.connect();
    connections.add(sql);
    MANAGER.getTransaction().enlistResource(new Watched(sql.getXAResource(), hook));
    Bills.add(sql, order);
  }

  private void awaitSeen(String... expected) {
    await("the deliveries", () -> seen.size() >= expected.length);
    assertEquals(List.of(expected), seen.stream().sorted().toList());
  }

  private void assertAllAcknowledged(Broker broker) throws JMSException {
    try (JMSContext jms = connect(broker)) {
      assertFalse(jms.createBrowser(new EscrowQueue(name)).getEnumeration().hasMoreElements());
    }
  }

  @Test
  public void theReceiptTheRowAndTheSendCommitTogether() throws Exception {
    Bills bills = Bills.create();
    ConnectionFactory factory = server.factory(pool);
    server.deploy(Server.queue(name), true, bean((order, count) -> {
      bill(bills, order + " " + count, call -> { });
      try (JMSContext jms = factory.createContext()) {
        jms.createProducer().send(jms.createQueue(name + ".invoices"), order + " " + count);
      }
      if (count == 1 && order.equals("throws")) {
        throw new IllegalArgumentException("out of paper");
      }
      if (count == 1 && order.equals("rolls back")) {
        MANAGER.setRollbackOnly();
      }
    }));
    send(Server.BROKER, new EscrowQueue(name), "plain", "rolls back", "throws");
    awaitSeen("plain 1", "rolls back 1", "rolls back 2", "throws 1", "throws 2");
    server.close();
    List<String> committed = List.of("plain 1", "rolls back 2", "throws 2");
    assertEquals(committed, bills.all());
    assertEquals(committed,
        Server.BROKER.delivered("queue." + name + ".invoices").stream().sorted().toList());
    assertAllAcknowledged(Server.BROKER);
  }

  @Test
  public void aDeliveryThatOutlivesItsTransactionComesAgain() throws Exception {
    ConnectionFactory factory = server.factory(pool);
    server.deploy(Server.queue(name), true, bean((order, count) -> {
      try (JMSContext jms = factory.createContext()) {
        jms.createProducer().send(jms.createQueue(name + ".invoices"), order + " " + count);
      }
      if (count == 1) {
        Reaper.run(MANAGER.getTransaction()::rollback);
      }
    }));
    send(Server.BROKER, new EscrowQueue(name), "slow");
    awaitSeen("slow 1", "slow 2");
    server.close();
    assertEquals(List.of("slow 2"), Server.BROKER.delivered("queue." + name + ".invoices"));
    assertAllAcknowledged(Server.BROKER);
  }

  @Test
  public void withoutATransactionAnExceptionBringsTheMessageAgain() throws Exception {
    server.deploy(Server.queue(name), false, bean((text, count) -> {
      if (count == 1 && text.equals("throws") || MANAGER.getTransaction() != null) {
        throw new IllegalArgumentException("out of paper");
      }
    }));
    send(Server.BROKER, new EscrowQueue(name), "plain", "throws");
    awaitSeen("plain 1", "throws 1", "throws 2");
    server.close();
    assertAllAcknowledged(Server.BROKER);
  }

  @Test
  public void aStopLetsRunningDeliveriesCommitAndLeavesTheRestUntried() throws Exception {
    CountDownLatch mayFinish = new CountDownLatch(1);
    send(Server.BROKER, new EscrowQueue(name), "a", "b", "c");
    Server.Deployment deployment =
        server.deploy(Server.queue(name), true, bean((text, count) -> mayFinish.await()));
    awaitSeen("a 1", "b 1");
    CompletableFuture<Void> stopped = new CompletableFuture<>();
    Thread stopper = new Thread(() -> {
      deployment.close();
      stopped.complete(null);
    });
    stopper.start();
    await("the stop to wait", () -> stopper.getState() == Thread.State.TIMED_WAITING);
    assertFalse(stopped.isDone());
    mayFinish.countDown();
    stopped.get(Await.LIMIT.toSeconds(), TimeUnit.SECONDS);
    awaitSeen("a 1", "b 1");

    server.deploy(Server.queue(name), true, idleBean());
    awaitSeen("a 1", "b 1", "c 1");
    server.close();
    assertAllAcknowledged(Server.BROKER);
  }

  private EscrowActivationSpec topic(String durability, String subscription) {
    EscrowActivationSpec spec = Server.queue(name);
    spec.setDestinationType("jakarta.jms.Topic");
    spec.setSubscriptionDurability(durability);
    spec.setSubscriptionName(subscription);
    spec.setMessageSelector("text LIKE 'for %'");
    return spec;
  }

  @Test
  public void onlyADurableSubscriptionKeepsWhatComesWhileTheBeanIsAway() throws Exception {
    server.deploy(topic("Durable", name), true, idleBean()).close();
    server.deploy(topic("NonDurable", null), true, idleBean()).close();
    send(Server.BROKER, new EscrowTopic(name), "for one", "not selected");
    server.deploy(topic("NonDurable", null), true, idleBean());
    server.deploy(topic("Durable", name), true, idleBean());
    send(Server.BROKER, new EscrowTopic(name), "for both");
    awaitSeen("for both 1", "for both 1", "for one 1");
  }

  @Test
  public void beansThatNameOneSubscriptionShareIt() throws Exception {
    server.deploy(topic("NonDurable", name), false, idleBean());
    server.deploy(topic("NonDurable", name), false, idleBean());
    send(Server.BROKER, new EscrowTopic(name), "for a", "for b", "for c");
    awaitSeen("for a 1", "for b 1", "for c 1");
    server.close();
    assertEquals(3, seen.size());
  }

  @Test
  public void aBeanStartsWithoutTheBrokerAndRecoversFromItsKill() throws Exception {
    Bills bills = Bills.create();
    try (Broker broker = new Broker(); Server own = new Server(broker)) {
      send(broker, new EscrowQueue(name), "first");
      broker.stop();
      EscrowActivationSpec spec = Server.queue(name);
      // The commit at the dead broker waits this out, and every other call must fit into it.
      spec.setUrl(broker.url(Duration.ofSeconds(20)));
      AtomicBoolean killed = new AtomicBoolean();
      // The database prepares last, so the broker dies between the two phases.
      own.deploy(spec, true, bean((order, count) -> bill(bills, order, call -> {
        if (call.equals("prepared") && !killed.getAndSet(true)) {
          broker.stop();
        }
      })));
      broker.start();
      await("the database's commit", () -> !bills.all().isEmpty());
      broker.start();
      assertTrue(Server.hasBranches(broker, "prepared"));

      XAResource[] resources = own.adapter.getXAResources(new ActivationSpec[] {spec, spec});
      assertEquals(1, resources.length);
      assertSame(resources[0], own.adapter.getXAResources(new ActivationSpec[] {spec})[0]);
      await("recovery", () -> {
        Narayana.recover(resources);
        return !Server.hasBranches(broker, "prepared");
      });
      send(broker, new EscrowQueue(name), "second");
      await("the next order", () -> bills.all().size() >= 2);
      own.adapter.stop();
      assertEquals(List.of("first", "second"), bills.all());
      assertAllAcknowledged(broker);
    }
  }

  private void assertRefused(String why, Consumer<EscrowActivationSpec> mistake) {
    EscrowActivationSpec spec = Server.queue(name);
    mistake.accept(spec);
    String said = assertThrows(InvalidPropertyException.class,
        () -> server.deploy(spec, true, idleBean())).getMessage();
    assertTrue(said, said.contains(why));
  }

  @Test
  public void mistakesFailTheDeployment() {
    assertRefused("set one of", spec -> spec.setDestination(" "));
    assertRefused("destinationLookup", spec -> spec.setDestination("java:/jms/orders"));
    assertRefused("needs a destinationType", spec -> spec.setDestinationType(null));
    assertRefused("not 'Queue'", spec -> spec.setDestinationType("Queue"));
    assertRefused("not 'Client'", spec -> spec.setAcknowledgeMode("Client"));
    assertRefused("subscriptionName", spec -> spec.setSubscriptionDurability("Durable"));
    assertRefused("not 0", spec -> spec.setMaxSessions(0));
    assertRefused("cannot receive from " + name, spec -> spec.setMessageSelector("price >"));
    assertRefused("escrow://", spec -> spec.setUrl("tcp://127.0.0.1"));
  }
}
