package escrow.spring.autoconfigure;

import escrow.guard.Guard;
import escrow.producer.Producer;
import escrow.spring.listener.ListenerContainer;
import escrow.spring.observe.HealthCheck;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** The health indicator, whose classes are in other packages in Boot 4 than in Boot 3. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnProperty(name = "management.health.escrow.enabled", matchIfMissing = true)
class HealthConfiguration {
  @Bean
  HealthCheck escrowHealthCheck(ObjectProvider<Producer> producer, ObjectProvider<Guard> guard,
      ListenerContainer listeners) {
    return new HealthCheck(producer.getIfAvailable(), guard.getIfAvailable(), listeners);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.actuate.health.HealthIndicator")
  static class Boot3 {
    @Bean
    HealthIndicator escrowHealthIndicator(HealthCheck check) {
      return () -> {
        HealthCheck.Report report = check.report();
        return Health.status(report.status()).withDetails(report.details()).build();
      };
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
  static class Boot4 {
    @Bean
    org.springframework.boot.health.contributor.HealthIndicator escrowHealthIndicator(
        HealthCheck check) {
      return () -> {
        HealthCheck.Report report = check.report();
        return org.springframework.boot.health.contributor.Health.status(report.status())
            .withDetails(report.details())
            .build();
      };
    }
  }
}
