package escrow.springtest;

import escrow.consumer.Delivery;
import escrow.spring.EscrowListener;
import escrow.spring.EscrowTemplate;
import io.opentelemetry.api.trace.Span;
import jakarta.persistence.EntityManager;
import jakarta.persistence.PersistenceContext;
import java.io.IOException;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.sql.DataSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionTemplate;

/** An application with Boot's own JPA transaction manager, and two more. */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
@Import({Shop.Checkout.class, Shop.Listeners.class, JmsCases.Desk.class})
class Shop {
  /** The topics' names begin with this, so that several shops can share a broker. */
  static final String PREFIX = "${spring.application.name}";

  record Order(String id, LocalDate dueDate) {}

  @Bean(defaultCandidate = false)
  JdbcTransactionManager jdbcManager(DataSource dataSource) {
    return new JdbcTransactionManager(dataSource);
  }

  @Bean(defaultCandidate = false)
  JdbcTransactionManager otherManager(DataSource dataSource) {
    return new JdbcTransactionManager(new DelegatingDataSource(dataSource));
  }

  static class Checkout {
    private final EscrowTemplate escrow;
    @PersistenceContext private EntityManager entities;

    Checkout(EscrowTemplate escrow) {
      this.escrow = escrow;
    }

    @Transactional
    public void buy(String id, String topic, Object payload) {
      entities.persist(new Purchase(id, "bought", null));
      escrow.send(topic, payload);
    }
  }

  static class Listeners {
    static final Map<String, Object> SEEN = new ConcurrentHashMap<>();

    private final EscrowTemplate escrow;
    private final JdbcTemplate jdbc;
    @Autowired private TransactionTemplate transactions;
    @PersistenceContext private EntityManager entities;

    Listeners(EscrowTemplate escrow, JdbcTemplate jdbc) {
      this.escrow = escrow;
      this.jdbc = jdbc;
    }

    /** Its first attempt at an order goes wrong as the order's id says. */
    @EscrowListener(value = PREFIX + ".orders", concurrency = "2")
    public void bill(Order order, Delivery delivery) throws IOException {
      jdbc.update("INSERT INTO notes VALUES (?)", "bill " + order.id());
      escrow.send(delivery.topic() + ".bills", order.id());
      if (delivery.attempt() == 1 && order.id().equals("throws")) {
        throw new IOException("the printer is out of paper");
      }
      if (delivery.attempt() == 1 && order.id().equals("loses its transaction")) {
        jdbc.execute("ROLLBACK");
      }
      if (delivery.attempt() == 1 && order.id().equals("is doomed by its flush")) {
        entities.persist(new Purchase(delivery.id(), "doomed", null).afterInsert(
            () -> transactions.executeWithoutResult(TransactionStatus::setRollbackOnly)));
      }
    }

    @EscrowListener(value = PREFIX + ".mixed", tags = "list")
    public void list(List<Order> orders, Delivery delivery) {
      SEEN.put(delivery.topic() + " list", orders);
    }

    @EscrowListener(value = PREFIX + ".mixed", group = "raw", filter = "kind = 'bytes'")
    public void bytes(byte[] body, escrow.Message message) {
      SEEN.put(message.topic() + " bytes", body);
    }

    @EscrowListener(PREFIX + ".traced")
    @Transactional(isolation = Isolation.SERIALIZABLE)
    public void traced(String key) {
      SEEN.put(key + " isolation", jdbc.execute(java.sql.Connection::getTransactionIsolation));
      SEEN.put(key, Span.current().getSpanContext());
    }
  }
}
