package escrow.springtest;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;
import static org.springframework.orm.jpa.EntityManagerFactoryUtils.getTransactionalEntityManager;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_NESTED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_NOT_SUPPORTED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRED;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_REQUIRES_NEW;
import static org.springframework.transaction.TransactionDefinition.PROPAGATION_SUPPORTS;
import static org.springframework.transaction.support.TransactionSynchronizationManager.registerSynchronization;

import escrow.EscrowException;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import javax.sql.DataSource;
import org.hibernate.FlushMode;
import org.hibernate.Session;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionTemplate;

/** Each case ends by showing that exactly the committed work's messages were delivered. */
public abstract class TransactionCases {
  static final String JPA = "transactionManager";
  static final String JDBC = "jdbcManager";
  static final List<String> BOTH = List.of(JPA, JDBC);

  final App app;
  final String topic = UUID.randomUUID().toString();

  TransactionCases(App app) {
    this.app = app;
  }

  TransactionTemplate tx(String manager, int propagation) {
    TransactionTemplate template = new TransactionTemplate(
        app.context().getBean(manager, PlatformTransactionManager.class));
    template.setPropagationBehavior(propagation);
    return template;
  }

  void commit(String manager, int propagation, Runnable work) {
    tx(manager, propagation).executeWithoutResult(status -> work.run());
  }

  void commit(String manager, Runnable work) {
    commit(manager, PROPAGATION_REQUIRED, work);
  }

  void rollBack(String manager, int propagation, Runnable work) {
    tx(manager, propagation).executeWithoutResult(status -> {
      work.run();
      status.setRollbackOnly();
    });
  }

  /** Writes a row, and sends its message. */
  void order(String text) {
    app.jdbc().update("INSERT INTO notes VALUES (?)", topic + text);
    app.escrow().send(topic, text);
  }

  void assertOrders(String... expected) {
    assertEquals(List.of(expected), app.broker().delivered(topic));
    assertEquals(List.of(expected).stream().sorted().toList(), app.notes(topic));
  }

  static void beforeCommit(Runnable hook) {
    registerSynchronization(new TransactionSynchronization() {
      @Override
      public void beforeCommit(boolean readOnly) {
        hook.run();
      }
    });
  }

  private EntityManager entities() {
    return getTransactionalEntityManager(app.bean(EntityManagerFactory.class));
  }

  private void persist(String label, String announceTo) {
    entities().persist(new Purchase(topic + label, label, announceTo));
  }

  private int purchases() {
    return app.jdbc().queryForObject(
        "SELECT count(*) FROM purchase WHERE id LIKE ?", Integer.class, topic + "%");
  }

  private void assertRefused(String why, ThrowingRunnable call) {
    String said = assertThrows(IllegalStateException.class, call).getMessage();
    assertTrue(said, said.contains(why));
  }

  private void send() {
    app.escrow().send(topic, "refused");
  }

  @Test
  public void aTransactionalMethodSendsWithItsEntities() {
    app.bean(Shop.Checkout.class).buy(topic, topic, "bought");
    assertEquals(List.of("bought"), app.broker().delivered(topic));
    assertEquals(1, purchases());
  }

  @Test
  public void aCommitDeliversAllInOrder() {
    BOTH.forEach(manager -> commit(manager, () -> {
      order(manager + " 1");
      order(manager + " 2");
    }));
    assertOrders(JPA + " 1", JPA + " 2", JDBC + " 1", JDBC + " 2");
  }

  @Test
  public void anOuterRollbackUndoesAnInnerMethod() {
    BOTH.forEach(manager ->
        rollBack(manager, PROPAGATION_REQUIRED, () -> commit(manager, () -> order("inner"))));
    assertOrders();
  }

  @Test
  public void aNewTransactionCommitsThoughTheOuterRollsBack() {
    BOTH.forEach(manager -> rollBack(manager, PROPAGATION_REQUIRED, () -> {
      order("before");
      commit(manager, PROPAGATION_REQUIRES_NEW, () -> order(manager));
      order("after");
    }));
    assertOrders(JPA, JDBC);
  }

  @Test
  public void aNewTransactionRollsBackThoughTheOuterCommits() {
    BOTH.forEach(manager -> commit(manager, () -> {
      order(manager + " before");
      rollBack(manager, PROPAGATION_REQUIRES_NEW, () -> order("inner"));
      order(manager + " after");
    }));
    assertOrders(JPA + " before", JPA + " after", JDBC + " before", JDBC + " after");
  }

  @Test
  public void aRollbackToASavepointDiscardsOnlyItsMessages() {
    commit(JDBC, () -> {
      rollBack(JDBC, PROPAGATION_NESTED, () -> order("first, undone"));
      order("outer");
      commit(JDBC, PROPAGATION_NESTED, () -> order("nested"));
      rollBack(JDBC, PROPAGATION_NESTED, () -> order("last, undone"));
    });
    commit(JDBC, () -> rollBack(JDBC, PROPAGATION_NESTED, () -> order("only, undone")));
    rollBack(JDBC, PROPAGATION_REQUIRED,
        () -> commit(JDBC, PROPAGATION_NESTED, () -> order("released, then undone")));
    assertOrders("outer", "nested");
  }

  @Test
  public void aReadOnlyTransactionIsRefused() {
    for (String manager : BOTH) {
      TransactionTemplate reading = tx(manager, PROPAGATION_REQUIRED);
      reading.setReadOnly(true);
      assertRefused("read-only",
          () -> reading.executeWithoutResult(status -> commit(manager, this::send)));
    }
    assertOrders();
  }

  @Test
  public void aSendWithoutATransactionIsRefused() {
    assertRefused("there is none", this::send);
    for (String manager : BOTH) {
      assertRefused("there is none", () -> commit(manager, PROPAGATION_SUPPORTS, this::send));
      assertRefused("there is none",
          () -> commit(manager, () -> commit(manager, PROPAGATION_NOT_SUPPORTED, this::send)));
    }
    assertOrders();
  }

  @Test
  public void anotherDataSourcesTransactionIsRefused() {
    assertRefused("primary DataSource", () -> commit("otherManager", () -> order("joined")));
    commit(JDBC, () -> {
      assertRefused("primary DataSource", () -> commit("otherManager", this::send));
      app.escrow().send(topic, "outer");
    });
    rollBack("otherManager", PROPAGATION_REQUIRED,
        () -> commit(JDBC, () -> app.escrow().send(topic, "inner")));
    assertEquals(List.of("outer", "inner"), app.broker().delivered(topic));
  }

  @Test
  public void aManagerThatIsNoBeanIsRefused() {
    TransactionTemplate unknown =
        new TransactionTemplate(new JdbcTransactionManager(app.bean(DataSource.class)));
    assertRefused("manager bean", () -> unknown.executeWithoutResult(status -> order("lost")));
    assertOrders();
  }

  @Test
  public void aMessageOverALimitFailsAtTheSend() {
    commit(JPA, () -> {
      assertThrows(EscrowException.class, () -> app.escrow().send(topic, new byte[5 << 20]));
      order("small");
    });
    assertOrders("small");
  }

  @Test
  public void aFailingFlushPreparesNothing() {
    double prepares = app.prepares();
    assertThrows(DataAccessException.class, () -> commit(JPA, () -> {
      order("doomed");
      persist("too long for its column", null);
    }));
    assertEquals(prepares, app.prepares(), 0);
    assertOrders();
  }

  @Test
  public void aSessionThatFlushesByHandIsNotFlushed() {
    commit(JPA, () -> {
      entities().unwrap(Session.class).setHibernateFlushMode(FlushMode.MANUAL);
      persist("unsaved", null);
      order("saved");
    });
    assertOrders("saved");
    assertEquals(0, purchases());
  }

  @Test
  public void sendsDuringTheCommitsFlushAreDelivered() {
    commit(JPA, () -> {
      persist("first", topic);
      persist("second", topic);
    });
    commit(JPA, () -> {
      persist("fourth", topic);
      app.escrow().send(topic, "third");
    });
    assertEquals(List.of("first", "second", "third", "fourth"), app.broker().delivered(topic));
    assertEquals(3, purchases());
  }

  @Test
  public void aSendDuringAFlushThatThenFailsIsDiscarded() {
    double prepares = app.prepares();
    assertThrows(DataAccessException.class, () -> commit(JPA, () -> {
      persist("announced", topic);
      persist("too long for its column", null);
    }));
    assertEquals(prepares + 1, app.prepares(), 0);
    assertOrders();
    assertEquals(0, purchases());
  }

  @Test
  public void sendsFromCommitHooksAreDelivered() {
    for (String manager : BOTH) {
      commit(manager, () -> beforeCommit(() -> order(manager + " only")));
      commit(manager, () -> {
        order(manager + " early");
        registerSynchronization(new TransactionSynchronization() {
          @Override
          public void beforeCompletion() {
            order(manager + " late");
          }
        });
      });
    }
    assertOrders(JPA + " only", JPA + " early", JPA + " late",
        JDBC + " only", JDBC + " early", JDBC + " late");
  }

  @Test
  public void aFailingCommitHookDiscardsTheMessages() {
    BOTH.forEach(manager -> assertThrows(ArithmeticException.class, () -> commit(manager, () -> {
      order("doomed");
      beforeCommit(() -> {
        throw new ArithmeticException();
      });
    })));
    assertOrders();
  }

  @Test
  public void aSendAfterTheCommitNeedsANewTransaction() {
    List<String> hooks = new ArrayList<>();
    BOTH.forEach(manager -> commit(manager, () ->
        registerSynchronization(new TransactionSynchronization() {
          @Override
          public void afterCommit() {
            assertRefused("has ended", () -> commit(manager, () -> send()));
            commit(manager, PROPAGATION_REQUIRES_NEW, () -> order(manager));
          }

          @Override
          public void afterCompletion(int status) {
            assertRefused("has ended", () -> send());
            hooks.add(manager);
          }
        })));
    assertEquals(BOTH, hooks);
    assertOrders(JPA, JDBC);
  }
}
