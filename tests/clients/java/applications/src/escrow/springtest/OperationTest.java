package escrow.springtest;

import static escrow.testing.Await.await;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.guard.Guard;
import escrow.spring.EscrowListener;
import escrow.spring.EscrowTemplate;
import escrow.spring.listener.ListenerContainer;
import escrow.testing.Broker;
import escrow.testing.Database;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import javax.sql.DataSource;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.transaction.support.TransactionTemplate;

/** Starting, stopping and doing without the broker, in applications with plain JDBC. */
public class OperationTest {
  @Rule public final TemporaryFolder files = new TemporaryFolder();

  @EnableAutoConfiguration
  static class Billing {
    final Semaphore entered = new Semaphore(0);
    final Semaphore mayFinish = new Semaphore(0);
    private final JdbcTemplate jdbc;
    private final ObjectProvider<EscrowTemplate> escrow;

    Billing(JdbcTemplate jdbc, ObjectProvider<EscrowTemplate> escrow) {
      this.jdbc = jdbc;
      this.escrow = escrow;
    }

    @EscrowListener("orders")
    void bill(String order) throws InterruptedException {
      if (order.equals("slow")) {
        entered.release();
        mayFinish.acquire();
      }
      jdbc.update("INSERT INTO notes VALUES (?)", "bill " + order);
      escrow.ifAvailable(template -> template.send("bills", order));
    }
  }

  @EnableAutoConfiguration(excludeName = {
      "org.springframework.boot.autoconfigure.jackson.JacksonAutoConfiguration",
      "org.springframework.boot.jackson.autoconfigure.JacksonAutoConfiguration"})
  static class WithoutMapper {}

  private static void order(App app, String topic, String text) {
    app.bean(TransactionTemplate.class).executeWithoutResult(status -> {
      app.jdbc().update("INSERT INTO notes VALUES (?)", "order " + text);
      app.escrow().send(app.escrow().message(topic, text).withOrderingKey("customer"));
    });
  }

  @Test
  public void aPoolOfOneStartsAndTakesOrdersWhileTheBrokerIsAway() throws Exception {
    try (Broker broker = new Broker()) {
      broker.stop();
      try (App app = App.jdbc(Billing.class, broker, Database.postgres(),
          "spring.datasource.hikari.maximum-pool-size=1", "escrow.outbox.max-messages=3",
          "escrow.guard.prepare-timeout=1s", "spring.main.lazy-initialization=true")) {
        order(app, "early", "1");
        order(app, "early", "2");
        await("the backlog", () -> app.gauge("escrow.outbox.messages") == 2);
        assertEquals("UP", app.health("status.code"));
        assertEquals("away", app.health("details['broker']"));
        assertEquals(1, app.gauge("escrow.broker.away"), 0);

        order(app, "orders", "3");
        assertEquals(3, app.bean(Guard.class).countBacklog().messages());
        assertEquals(ErrorKind.OUTBOX_FULL,
            assertThrows(EscrowException.class, () -> order(app, "early", "4")).kind());
        assertEquals("DOWN", app.health("status.code"));
        assertEquals(3, app.sent("outbox"), 0);
        assertEquals(List.of("1", "2", "3"), app.notes("order "));

        // The guard drains the outbox while the application holds its only connection.
        try (var held = app.bean(DataSource.class).getConnection()) {
          broker.start();
          await("the drain", () -> app.gauge("escrow.outbox.messages") == 0);
          assertFalse(held.isClosed());
        }
        assertEquals(List.of("1", "2"), broker.delivered("early"));
        await("the listener", () -> broker.delivered("bills").equals(List.of("3")));
        assertEquals(List.of("3"), app.notes("bill "));
        assertEquals("UP", app.health("status.code"));
      }
    }
  }

  @Test
  public void aShutdownLetsAHandlerFinishAndSend() throws Exception {
    Database database = Database.postgres();
    try (App app = App.jdbc(Billing.class, App.BROKER, database, "escrow.guard.url="
        + database.url(), "spring.lifecycle.timeout-per-shutdown-phase=10m")) {
      Billing billing = app.bean(Billing.class);
      ListenerContainer listeners = app.bean(ListenerContainer.class);
      await("the broker", () -> app.health("details['broker']").equals("connected"));
      order(app, "orders", "slow");
      assertTrue(billing.entered.tryAcquire(2, TimeUnit.MINUTES));
      CompletableFuture<Void> closed = CompletableFuture.runAsync(app::close);
      await("the shutdown to begin", () -> !listeners.isRunning());
      assertFalse(closed.isDone());
      billing.mayFinish.release();
      closed.get(2, TimeUnit.MINUTES);
      assertEquals(List.of("slow"), App.BROKER.delivered("bills"));
    }
  }

  @Test
  public void tablesThatExistNeedNoRightToCreateThem() {
    Database database = Database.postgres();
    String user = "u" + UUID.randomUUID().toString().replace("-", "");
    database.execute("""
        CREATE ROLE %1$s;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO %1$s""".formatted(user));
    try (Broker broker = new Broker()) {
      App.jdbc(Billing.class, broker, database).close();
      database.execute("DROP TABLE notes");
      try (App app = App.jdbc(Billing.class, broker, database,
          "spring.datasource.hikari.connection-init-sql=SET ROLE " + user)) {
        order(app, "orders", "modest");
        await("the bill", () -> app.notes("bill ").equals(List.of("modest")));
      }
    }
  }

  @Test
  public void itNeedsNeitherHikariNorAMapperBean() {
    try (App app = App.jdbc(WithoutMapper.class, App.BROKER, Database.postgres(),
        "spring.datasource.type=" + SimpleDriverDataSource.class.getName())) {
      app.bean(TransactionTemplate.class).executeWithoutResult(status ->
          app.escrow().send("plain", new Shop.Order("a", LocalDate.of(2030, 1, 2))));
      await("the message", () -> !App.BROKER.delivered("plain").isEmpty());
      assertEquals(
          List.of("{\"id\":\"a\",\"dueDate\":\"2030-01-02\"}"), App.BROKER.delivered("plain"));
    }
  }

  @Test
  public void keysWorkOverTlsAndAListenerNeedsOnlyToConsume() throws Exception {
    String secret = "0123456789abcdef0123456789abcdef";
    Path secretFile = Files.writeString(files.newFile().toPath(), secret + "\n");
    Path access = Files.writeString(files.newFile().toPath(), """
        [keys.shop]
        secret = "%1$s"
        producer_group = "shop"
        produce = ["orders"]
        [keys.billing]
        secret = "%1$s"
        consume = { topics = ["orders"], groups = ["billing"] }
        """.formatted(secret));
    try (Broker broker = new Broker("--access-file", access.toString(), "--require-tls")) {
      try (App shop = App.jdbc(App.Empty.class, broker, Database.postgres(),
              "escrow.ssl.ca-file=" + broker.certificate(),
              "escrow.group=shop", "escrow.access-key=shop", "escrow.secret=" + secret);
          App billing = App.jdbc(Billing.class, broker, Database.postgres(),
              "spring.ssl.bundle.pem.broker.truststore.certificate=file:" + broker.certificate(),
              "escrow.ssl.bundle=broker",
              "escrow.group=billing", "escrow.access-key=billing",
              "escrow.secret-file=" + secretFile, "escrow.guard.enabled=false")) {
        order(shop, "orders", "signed");
        await("the bill", () -> billing.notes("bill ").equals(List.of("signed")));
        assertEquals("connected", billing.health("details['broker']"));
      }
    }
  }
}
