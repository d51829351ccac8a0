package escrow.spring.autoconfigure;

import escrow.ConnectionOptions;
import escrow.guard.Guard;
import escrow.producer.Producer;
import escrow.spring.EscrowTemplate;
import escrow.spring.PayloadConverter;
import escrow.spring.observe.GuardCounts;
import escrow.spring.observe.GuardMetrics;
import javax.sql.DataSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;

/** The producer, the guard and the template. None of them waits for a broker. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty(name = "escrow.guard.enabled", matchIfMissing = true)
class SendingConfiguration {
  @Bean
  Producer escrowProducer(
      ConnectionOptions connection, EscrowProperties properties, Environment environment) {
    String group = EscrowAutoConfiguration.group(properties, environment);
    return Producer.builder(connection, group).start();
  }

  @Bean
  GuardPool escrowGuardPool(DataSource dataSource, EscrowProperties properties) {
    return GuardPool.beside(dataSource, properties.guard());
  }

  @Bean
  GuardCounts escrowGuardCounts() {
    return new GuardCounts();
  }

  // Never lazy, since it answers checks and drains the outbox for earlier runs too. After the
  // migrations, which may make its tables, and which refuse a new schema that is not empty.
  @Bean
  @Lazy(false)
  @DependsOnDatabaseInitialization
  Guard escrowGuard(Producer escrowProducer, DataSource dataSource, GuardPool pool,
      GuardCounts counts, EscrowProperties properties, ConfigurableListableBeanFactory beans) {
    // So that it closes after the beans that send.
    beans.registerDependentBean("escrowGuard", "escrowTemplate");
    return Guard.builder(escrowProducer, dataSource)
        .ownConnections(pool.dataSource())
        .maxConnections(properties.guard().maxConnections())
        .table(properties.guard().table())
        .prepareTimeout(properties.guard().prepareTimeout())
        .outboxLimit(properties.outbox().maxMessages(), properties.outbox().maxSize().toBytes())
        .createTables(properties.createTables())
        .checkDurability(properties.checkDurability())
        .horizon(properties.horizon())
        .listener(counts)
        .attach();
  }

  // It gets the guard late. An entity listener may need the template while JPA starts, and the
  // guard may have to wait for JPA to initialize the database.
  @Bean
  EscrowTemplate escrowTemplate(
      ObjectProvider<Guard> guard, DataSource dataSource, PayloadConverter converter) {
    return new EscrowTemplate(SingletonSupplier.of(guard::getObject), dataSource, converter);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "io.micrometer.core.instrument.binder.MeterBinder")
  static class Metrics {
    @Bean
    GuardMetrics escrowGuardMetrics(Guard guard, GuardCounts counts) {
      return new GuardMetrics(guard, counts);
    }
  }
}
