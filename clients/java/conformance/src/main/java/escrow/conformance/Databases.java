package escrow.conformance;

import java.lang.reflect.Proxy;
import java.net.URI;
import java.sql.DriverManager;
import javax.sql.DataSource;

/** Turns the suite's URLs into data sources without a pool. */
final class Databases {
  /** Or "mysql", with MySQL's own driver on the class path. */
  private static final String MYSQL_DRIVER = System.getProperty("mysql.driver", "mariadb");

  private Databases() {}

  static DataSource at(String url) {
    String jdbc = jdbcUrlOf(url);
    return (DataSource) Proxy.newProxyInstance(Databases.class.getClassLoader(),
        new Class<?>[] {DataSource.class}, (proxy, method, arguments) -> {
          if (!method.getName().equals("getConnection")) {
            throw new UnsupportedOperationException(method.getName());
          }
          return DriverManager.getConnection(jdbc);
        });
  }

  private static String jdbcUrlOf(String url) {
    if (url.startsWith("sqlite:")) {
      return "jdbc:" + url + "?busy_timeout=60000";
    }
    URI uri = URI.create(url);
    String place =
        "://" + uri.getHost() + ":" + uri.getPort() + uri.getPath() + "?user=" + uri.getUserInfo();
    if (uri.getScheme().equals("mysql")) {
      return "jdbc:" + MYSQL_DRIVER + place;
    }
    return "jdbc:postgresql" + place + "&sslmode=disable&gssEncMode=disable"
        + (url.endsWith("&application_name=pooled") ? "&prepareThreshold=0" : "");
  }
}
