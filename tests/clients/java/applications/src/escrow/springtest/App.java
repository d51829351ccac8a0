package escrow.springtest;

import static escrow.testing.Await.await;

import escrow.spring.EscrowTemplate;
import escrow.testing.Broker;
import escrow.testing.Database;
import io.micrometer.core.instrument.MeterRegistry;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.UUID;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;

/** A running Boot application. It uses only what Boot 3.5 and 4 have in common. */
record App(ConfigurableApplicationContext context, Broker broker) implements AutoCloseable {
  /** No check-back comes, so the starter itself must settle each transaction. */
  static final Broker BROKER = new Broker("--check-after", "1h");

  @EnableAutoConfiguration
  static class Empty {}

  static App shop(Database database) {
    App shop = start(Shop.class, BROKER, database, List.of(
        "spring.jpa.hibernate.ddl-auto=create",
        "spring.jpa.defer-datasource-initialization=true",
        "spring.jms.template.receive-timeout=3m",
        "escrow.jms.trusted-classes=escrow.springtest.*",
        "spring.jackson.property-naming-strategy=SNAKE_CASE"));
    BROKER.ctl("group", "set", shop.name(), "--back-off", "10ms");
    // Until then, sends go to the outbox.
    await("the broker", () -> shop.health("details['broker']").equals("connected"));
    return shop;
  }

  static App jdbc(Class<?> source, Broker broker, Database database, String... settings) {
    List<String> all = new ArrayList<>(List.of("spring.autoconfigure.exclude="
        + "org.springframework.boot.autoconfigure.orm.jpa.HibernateJpaAutoConfiguration,"
        + "org.springframework.boot.hibernate.autoconfigure.HibernateJpaAutoConfiguration"));
    all.addAll(List.of(settings));
    return start(source, broker, database, all);
  }

  private static App start(Class<?> source, Broker broker, Database database, List<String> more) {
    database.execute("CREATE TABLE notes (text VARCHAR(200))");
    return new App(new SpringApplicationBuilder(source)
        .properties("spring.application.name=app-" + UUID.randomUUID(),
            "escrow.brokers=" + broker.address(),
            "escrow.guard.prepare-timeout=1m",
            "spring.datasource.url=" + database.url(),
            "spring.datasource.hikari.minimum-idle=1",
            "spring.data.jpa.repositories.enabled=false",
            "spring.main.banner-mode=off",
            "management.endpoint.health.show-details=always",
            "management.health.db.enabled=false")
        .properties(more.toArray(String[]::new))
        .run(), broker);
  }

  <T> T bean(Class<T> type) {
    return context.getBean(type);
  }

  String name() {
    return context.getEnvironment().getProperty("spring.application.name");
  }

  EscrowTemplate escrow() {
    return bean(EscrowTemplate.class);
  }

  JdbcTemplate jdbc() {
    return bean(JdbcTemplate.class);
  }

  /** The rest of each note that begins so, sorted. */
  List<String> notes(String prefix) {
    return jdbc().queryForList("SELECT text FROM notes WHERE text LIKE ?", String.class,
        prefix + "%").stream().map(text -> text.substring(prefix.length())).sorted().toList();
  }

  /** Evaluates a path in what the health endpoint says of Escrow. */
  Object health(String path) {
    return new SpelExpressionParser().parseExpression("healthForPath('escrow')." + path)
        .getValue(context.getBean("healthEndpoint"));
  }

  MeterRegistry meters() {
    return bean(MeterRegistry.class);
  }

  double gauge(String name) {
    return meters().get(name).gauge().value();
  }

  double sent(String route) {
    return meters().get("escrow.sent").tag("route", route).functionCounter().count();
  }

  double prepares() {
    return meters().get("escrow.prepare").functionTimer().count();
  }

  /** During the work, the JDBC manager calls the hook between the prepare and the COMMIT. */
  void afterPrepare(Runnable hook, Runnable work) {
    Collection<TransactionExecutionListener> listeners = context
        .getBean("jdbcManager", JdbcTransactionManager.class).getTransactionExecutionListeners();
    TransactionExecutionListener last = new TransactionExecutionListener() {
      @Override
      public void beforeCommit(TransactionExecution transaction) {
        hook.run();
      }
    };
    listeners.add(last);
    try {
      work.run();
    } finally {
      listeners.remove(last);
    }
  }

  @Override
  public void close() {
    context.close();
  }
}
