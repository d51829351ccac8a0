package escrow.spring.autoconfigure;

import escrow.ConnectionOptions;
import escrow.jms.EscrowConnectionFactory;
import escrow.jms.SendInterceptor;
import escrow.spring.EscrowTemplate;
import escrow.spring.jms.GuardedSends;
import jakarta.jms.ConnectionFactory;
import javax.sql.DataSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.jms.connection.CachingConnectionFactory;

/**
 * Gives an application that has the JMS provider its connection factory, from which Boot makes the
 * {@code JmsTemplate} and the listeners' containers. Boot 3 and 4 differ in their packages.
 */
@AutoConfiguration(
    after = EscrowAutoConfiguration.class,
    afterName = {
        "org.springframework.boot.autoconfigure.jms.JndiConnectionFactoryAutoConfiguration",
        "org.springframework.boot.jms.autoconfigure.JndiConnectionFactoryAutoConfiguration"},
    beforeName = {
        "org.springframework.boot.autoconfigure.jms.JmsAutoConfiguration",
        "org.springframework.boot.jms.autoconfigure.JmsAutoConfiguration"})
@ConditionalOnClass({EscrowConnectionFactory.class, CachingConnectionFactory.class})
@ConditionalOnProperty(name = "escrow.enabled", matchIfMissing = true)
public class EscrowJmsAutoConfiguration {
  @Bean
  @ConditionalOnBean(EscrowTemplate.class)
  @ConditionalOnProperty(name = "escrow.jms.guard", matchIfMissing = true)
  SendInterceptor escrowGuardedSends(EscrowTemplate template, DataSource dataSource) {
    return new GuardedSends(template, dataSource);
  }

  @Bean
  @ConditionalOnMissingBean
  ConnectionFactory jmsConnectionFactory(ConnectionOptions connection, EscrowProperties properties,
      ObjectProvider<SendInterceptor> interceptor, Environment environment) {
    EscrowConnectionFactory factory = new EscrowConnectionFactory(connection);
    factory.setProducerGroup(EscrowAutoConfiguration.group(properties, environment));
    factory.setTrustedClasses(String.join(",", properties.jms().trustedClasses()));
    interceptor.ifAvailable(factory::setSendInterceptor);
    return cached(factory, Binder.get(environment));
  }

  /** As Boot does for other providers, and by the same properties. */
  private static ConnectionFactory cached(ConnectionFactory factory, Binder settings) {
    String prefix = "spring.jms.cache.";
    if (!settings.bind(prefix + "enabled", Boolean.class).orElse(true)) {
      return factory;
    }
    CachingConnectionFactory cache = new CachingConnectionFactory(factory);
    cache.setCacheConsumers(settings.bind(prefix + "consumers", Boolean.class).orElse(false));
    cache.setCacheProducers(settings.bind(prefix + "producers", Boolean.class).orElse(true));
    settings.bind(prefix + "session-cache-size", Integer.class).ifBound(cache::setSessionCacheSize);
    return cache;
  }
}
