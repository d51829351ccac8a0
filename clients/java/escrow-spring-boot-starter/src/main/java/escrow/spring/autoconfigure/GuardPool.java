package escrow.spring.autoconfigure;

import com.zaxxer.hikari.HikariConfigMXBean;
import com.zaxxer.hikari.HikariDataSource;
import java.io.Closeable;
import java.io.IOException;
import javax.sql.DataSource;
import org.springframework.boot.jdbc.DataSourceBuilder;
import org.springframework.boot.jdbc.DataSourceUnwrapper;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.util.ClassUtils;

/**
 * The guard's own connections. They never come from the application's pool, whose connections may
 * all be held by transactions that wait for the guard. It is not itself a {@code DataSource}, as a
 * second such bean would change what Boot configures.
 */
record GuardPool(DataSource dataSource) implements AutoCloseable {
  static GuardPool beside(DataSource application, EscrowProperties.Guard settings) {
    if (settings.url() != null) {
      return new GuardPool(DataSourceBuilder.create()
          .type(SimpleDriverDataSource.class)
          .url(settings.url())
          .username(settings.username())
          .password(settings.password())
          .build());
    }
    DataSource copy =
        ClassUtils.isPresent("com.zaxxer.hikari.HikariDataSource", GuardPool.class.getClassLoader())
            ? Hikari.copy(application, settings.maxConnections())
            : null;
    try {
      return new GuardPool(copy != null
          ? copy
          : DataSourceBuilder.derivedFrom(application).type(SimpleDriverDataSource.class).build());
    } catch (RuntimeException e) {
      throw new IllegalStateException("Escrow cannot tell where a "
          + application.getClass().getName() + " leads. Set escrow.guard.url, "
          + "escrow.guard.username and escrow.guard.password", e);
    }
  }

  @Override
  public void close() throws IOException {
    if (dataSource instanceof Closeable pool) {
      pool.close();
    }
  }

  private static final class Hikari {
    /** Keeps the schema, the driver's properties and all else that leads to the same tables. */
    static DataSource copy(DataSource application, int size) {
      HikariDataSource original = DataSourceUnwrapper.unwrap(
          application, HikariConfigMXBean.class, HikariDataSource.class);
      if (original == null) {
        return null;
      }
      HikariDataSource copy = new HikariDataSource();
      original.copyStateTo(copy);
      copy.setPoolName("escrow-guard");
      copy.setMaximumPoolSize(size);
      copy.setMinimumIdle(0);
      // The guard keeps its connections, and gives back those that it no longer trusts.
      copy.setMaxLifetime(30_000);
      copy.setIdleTimeout(10_000);
      copy.setKeepaliveTime(0);
      copy.setLeakDetectionThreshold(0);
      copy.setRegisterMbeans(false);
      return copy;
    }
  }
}
