package escrow.testing;

import java.net.URI;
import java.util.UUID;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** The JDBC URL of a new database on one of the servers of with-databases. */
public record Database(String url) {
  public static Database postgres() {
    return create("TEST_POSTGRES_URL", "postgresql", "&sslmode=disable");
  }

  public static Database mariaDb() {
    return create("TEST_MYSQL_URL", "mariadb", "");
  }

  private static Database create(String variable, String driver, String options) {
    String given = System.getenv(variable);
    if (given == null) {
      throw new IllegalStateException(variable + " is not set; run this under with-databases");
    }
    URI server = URI.create(given);
    String form = "jdbc:" + driver + "://" + server.getHost() + ":" + server.getPort() + "%s?user="
        + server.getUserInfo() + options;
    String name = "t" + UUID.randomUUID().toString().replace("-", "");
    new Database(form.formatted(server.getPath())).execute("CREATE DATABASE " + name);
    return new Database(form.formatted("/" + name));
  }

  public JdbcTemplate jdbc() {
    return new JdbcTemplate(new DriverManagerDataSource(url));
  }

  public void execute(String sql) {
    jdbc().execute(sql);
  }

  public long number(String query) {
    return jdbc().queryForObject(query, Long.class);
  }
}
