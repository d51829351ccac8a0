package escrow.springtest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_NESTED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRES_NEW;
import static org.springframework.transaction.support.TransactionSynchronizationManager.registerSynchronization;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.io.Serializable;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.Test;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.JmsException;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionTemplate;

/** Boot's JmsTemplate and listeners, on the starter's connection factory. */
public abstract class JmsCases extends TransactionCases {
  record Parcel(String label) implements Serializable {}

  static class Desk {
    private final JmsTemplate jms;
    private final JdbcTemplate jdbc;

    Desk(JmsTemplate jms, JdbcTemplate jdbc) {
      this.jms = jms;
      this.jdbc = jdbc;
    }

    @JmsListener(destination = Shop.PREFIX + ".parcels")
    @Transactional
    public void ship(Parcel parcel, @Header("JMSXDeliveryCount") int count) {
      jdbc.update("INSERT INTO notes VALUES (?)", "ship " + parcel.label() + " at " + count);
      jms.convertAndSend(parcel.label(), "shipped at " + count);
      if (count == 1) {
        throw new IllegalStateException("the van is late");
      }
    }

    @JmsListener(destination = Shop.PREFIX + ".questions")
    public String answer(String question) {
      return "yes, " + question;
    }
  }

  private final JmsTemplate jms;

  JmsCases(App app) {
    super(app);
    jms = app.bean(JmsTemplate.class);
  }

  private void post(JmsTemplate template, String text) {
    app.jdbc().update("INSERT INTO notes VALUES (?)", topic + text);
    template.convertAndSend(topic, text);
  }

  private void assertQueued(String... expected) {
    assertEquals(List.of(expected), app.broker().delivered("queue." + topic));
  }

  private JmsTemplate transacted() {
    JmsTemplate template = new JmsTemplate(app.bean(ConnectionFactory.class));
    template.setSessionTransacted(true);
    return template;
  }

  @Test
  public void jmsSendsFollowTheDatabaseThroughTheGuard() {
    double sent = app.sent("broker");
    for (JmsTemplate template : List.of(jms, transacted())) {
      rollBack(JPA, PROPAGATION_REQUIRED, () -> {
        post(template, "undone");
        commit(JPA, PROPAGATION_REQUIRES_NEW, () -> post(template, "inner"));
      });
      commit(JDBC, () -> {
        rollBack(JDBC, PROPAGATION_NESTED, () -> post(template, "nested"));
        post(template, "kept");
      });
    }
    assertQueued("inner", "kept", "inner", "kept");
    assertEquals(List.of("inner", "inner", "kept", "kept"), app.notes(topic));
    assertEquals(sent + 4, app.sent("broker"), 0);
  }

  @Test
  public void aGuardedJmsMessageKeepsItsIdAndItsTypes() throws JMSException {
    AtomicReference<Message> sent = new AtomicReference<>();
    commit(JPA, () -> jms.convertAndSend(topic, "typed", message -> {
      message.setIntProperty("weight", 7);
      sent.set(message);
      return message;
    }));
    Message received = jms.receiveSelected(topic, "weight > 6");
    assertEquals("typed", received.getBody(String.class));
    assertEquals(7, received.getObjectProperty("weight"));
    assertTrue(received.getJMSMessageID().startsWith("ID:"));
    assertEquals(sent.get().getJMSMessageID(), received.getJMSMessageID());
  }

  @Test
  public void aJmsSendWithNothingToBeAtomicWithGoesAtOnce() {
    jms.convertAndSend(topic, "no transaction");
    TransactionTemplate reading = tx(JPA, PROPAGATION_REQUIRED);
    reading.setReadOnly(true);
    reading.executeWithoutResult(status -> jms.convertAndSend(topic, "read-only"));
    commit(JPA, () -> registerSynchronization(new TransactionSynchronization() {
      @Override
      public void afterCommit() {
        jms.convertAndSend(topic, "after the commit");
      }
    }));
    assertQueued("no transaction", "read-only", "after the commit");
  }

  @Test
  public void theApplicationsOwnJmsTransactionStaysItsOwn() {
    commit(JDBC, () -> {
      try (JMSContext context =
          app.bean(ConnectionFactory.class).createContext(JMSContext.SESSION_TRANSACTED)) {
        context.createProducer().send(context.createQueue(topic), "undone");
        context.rollback();
        context.createProducer().send(context.createQueue(topic), "kept");
        context.commit();
      }
    });
    assertQueued("kept");
  }

  @Test
  public void aJmsSendThatCouldOutliveItsTransactionIsRefused() {
    String said = assertThrows(JmsException.class,
        () -> commit("otherManager", () -> jms.convertAndSend(topic, "refused"))).getMessage();
    assertTrue(said, said.contains("primary DataSource"));
    JmsTemplate template = transacted();
    rollBack("otherManager", PROPAGATION_REQUIRED, () -> template.convertAndSend(topic, "undone"));
    commit("otherManager", () -> template.convertAndSend(topic, "kept"));
    assertQueued("kept");
  }

  @Test
  public void aJmsRequestIsAnsweredWithinATransaction() throws JMSException {
    Message reply = tx(JPA, PROPAGATION_REQUIRED).execute(status -> jms.sendAndReceive(
        app.name() + ".questions", session -> session.createTextMessage("in stock")));
    assertEquals("yes, in stock", reply.getBody(String.class));
  }

  @Test
  public void aJmsListenerThatThrowsLeavesNothingAndRunsAgain() {
    jms.convertAndSend(app.name() + ".parcels", new Parcel(topic));
    assertEquals("shipped at 2", jms.receiveAndConvert(topic));
    await("the row", () -> app.notes("ship " + topic).equals(List.of(" at 2")));
    assertQueued("shipped at 2");
  }
}
