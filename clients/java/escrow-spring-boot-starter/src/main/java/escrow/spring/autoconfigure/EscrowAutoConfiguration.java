package escrow.spring.autoconfigure;

import escrow.ConnectionOptions;
import escrow.inbox.Inbox;
import escrow.spring.PayloadConverter;
import escrow.spring.listener.ListenerContainer;
import escrow.spring.transaction.TransactionWatcher;
import javax.sql.DataSource;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;
import org.springframework.util.Assert;

/** Sets up sending and listening on the application's primary {@code DataSource}. */
@AutoConfiguration
@ConditionalOnProperty(name = "escrow.enabled", matchIfMissing = true)
@EnableConfigurationProperties(EscrowProperties.class)
@Import({SendingConfiguration.class, HealthConfiguration.class})
public class EscrowAutoConfiguration {
  @Bean
  static TransactionWatcher escrowTransactionWatcher() {
    return new TransactionWatcher();
  }

  @Bean
  @ConditionalOnMissingBean
  PayloadConverter escrowPayloadConverter(BeanFactory beans) {
    return new JsonConverter(beans);
  }

  @Bean
  @ConditionalOnMissingBean
  ConnectionOptions escrowConnectionOptions(
      EscrowProperties properties, ObjectProvider<SslBundles> bundles) {
    return properties.connection(bundles::getObject);
  }

  @Bean
  ListenerContainer escrowListeners(ConfigurableListableBeanFactory beans, DataSource dataSource,
      ConnectionOptions connection, EscrowProperties properties, Environment environment) {
    return new ListenerContainer(beans, connection, group(properties, environment),
        dataSource, group -> inbox(dataSource, group, properties));
  }

  private static Inbox inbox(DataSource dataSource, String group, EscrowProperties properties) {
    Inbox inbox = Inbox.builder(dataSource, group)
        .table(properties.inbox().table())
        .ifPruned(properties.inbox().ifPruned())
        .createTable(properties.createTables())
        .checkDurability(properties.checkDurability())
        .horizon(properties.horizon())
        .build();
    inbox.checkTable();
    return inbox;
  }

  static String group(EscrowProperties properties, Environment environment) {
    String group = properties.group() != null
        ? properties.group()
        : environment.getProperty("spring.application.name");
    Assert.state(group != null, "Set spring.application.name or escrow.group");
    return group;
  }
}
