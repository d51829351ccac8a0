package escrow.springtest;

import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import escrow.spring.EscrowListener;
import escrow.spring.autoconfigure.EscrowAutoConfiguration;
import escrow.testing.Database;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Future;
import javax.sql.DataSource;
import org.junit.Test;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.io.UrlResource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.samples.Clinic;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;

/** What cannot work stops the application's start, and says why. */
public class MistakesTest {
  private static final Database DATABASE = Database.postgres();

  static class ReturnsAFuture {
    @EscrowListener("orders")
    Future<String> handle() {
      return null;
    }
  }

  static class RunsElsewhere {
    @Async
    @EscrowListener("orders")
    void handle() {}
  }

  @Transactional(propagation = Propagation.REQUIRES_NEW)
  static class LeavesTheTransaction {
    @EscrowListener("orders")
    void handle() {}
  }

  static class TakesTwoPayloads {
    @EscrowListener("orders")
    void handle(String text, byte[] bytes) {}
  }

  static class Competes {
    @EscrowListener("orders")
    void bill() {}

    @EscrowListener("orders")
    void ship() {}
  }

  /** The first one's first pull would make the group skip the second one's messages. */
  static class SplitsByTag {
    @EscrowListener(value = "orders", tags = "paid")
    void ship() {}

    @EscrowListener(value = "orders", tags = "cancelled")
    void refund() {}
  }

  static class UsesAnotherDatabase {
    @Bean(defaultCandidate = false)
    static JdbcTransactionManager other() {
      return new JdbcTransactionManager(new DriverManagerDataSource(DATABASE.url()));
    }

    @Transactional("other")
    @EscrowListener("orders")
    void handle() {}
  }

  private static void assertFails(String why, Class<?> bean, Map<String, Object> changes) {
    Map<String, Object> properties = new HashMap<>(Map.of("escrow.guard.enabled", "false",
        "escrow.brokers", App.BROKER.address(), "spring.application.name", "mistaken"));
    properties.putAll(changes);
    properties.values().remove("");
    try (AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext()) {
      context.getEnvironment().getPropertySources()
          .addFirst(new MapPropertySource("test", properties));
      DataSource dataSource = new DriverManagerDataSource(DATABASE.url());
      context.registerBean(DataSource.class, () -> dataSource);
      context.registerBean(JdbcTransactionManager.class, dataSource);
      context.register(bean, EscrowAutoConfiguration.class);
      String said = NestedExceptionUtils.getMostSpecificCause(
          assertThrows(RuntimeException.class, context::refresh)).getMessage();
      assertTrue(said, said.contains(why));
    }
  }

  @Test
  public void listenersThatWouldLoseWork() {
    assertFails("must return void", ReturnsAFuture.class, Map.of());
    assertFails("must not be @Async", RunsElsewhere.class, Map.of());
    assertFails("out of the inbox's transaction", LeavesTheTransaction.class, Map.of());
    assertFails("more than one payload", TakesTwoPayloads.class, Map.of());
    assertFails("only some of the messages", Competes.class, Map.of());
    assertFails("only some of the messages", SplitsByTag.class, Map.of());
  }

  @Test
  public void aListenerThatWouldFailEveryMessage() {
    assertFails("primary DataSource", UsesAnotherDatabase.class, Map.of());
  }

  @Test
  public void aMissingInboxIsNoticedAlsoForAListenerInSpringsOwnPackages() {
    assertFails("absent", Clinic.class,
        Map.of("escrow.create-tables", "false", "escrow.inbox.table", "absent"));
  }

  @Test
  public void propertiesThatAreMissing() {
    assertFails("Set escrow.brokers", Object.class, Map.of("escrow.brokers", ""));
    assertFails("HOST:PORT", Object.class, Map.of("escrow.brokers", "broker"));
    assertFails("escrow.group", Object.class, Map.of("spring.application.name", ""));
    assertFails("escrow.secret", Object.class, Map.of("escrow.access-key", "shop"));
    assertFails("escrow.ssl.certificate-file", Object.class, Map.of("escrow.ssl.key-file", "k"));
  }

  @Test
  public void editorsCanCompleteTheProperties() throws Exception {
    String jar = EscrowListener.class.getProtectionDomain().getCodeSource().getLocation() + "!/";
    String metadata = new UrlResource("jar:" + jar + "META-INF/spring-configuration-metadata.json")
        .getContentAsString(StandardCharsets.UTF_8);
    assertTrue(metadata.contains("\"escrow.outbox.max-size\""));
    assertTrue(metadata.contains("HOST:PORT of the broker"));
  }
}
