package escrow.xa;

import bitronix.tm.BitronixTransactionManager;
import bitronix.tm.TransactionManagerServices;
import bitronix.tm.recovery.Recoverer;
import bitronix.tm.resource.ehcache.EhCacheXAResourceProducer;
import bitronix.tm.resource.jdbc.PoolingDataSource;
import escrow.Patience;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.time.Duration;
import java.util.List;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;

/**
 * Bitronix over the broker and PostgreSQL, which stops at a chosen point of its two-phase commit.
 *
 * <p>With the arguments BROKER JDBC_URL DIR, it only recovers. With FIRST POINT after them, it also
 * bills an order: FIRST is what commits first, "broker" or "database", and POINT is "before" or
 * "after" and a call of the broker's XAResource, as in "after prepare". At a stop it prints the
 * stop's name, and waits for a file of that name in DIR.
 */
public final class PausingManager {
  private final XaSession session;
  private final Path dir;
  private String point;

  private PausingManager(XaSession session, Path dir, String point) {
    this.session = session;
    this.dir = dir;
    this.point = point;
  }

  public static void main(String[] args) throws Exception {
    boolean bills = args.length > 3;
    TransactionManagerServices.getConfiguration()
        .setServerId("billing-1")
        .setDisableJmx(true)
        .setDefaultTransactionTimeout(3600)
        .setBackgroundRecoveryIntervalSeconds(3600)
        .setLogPart1Filename(args[2] + "/part1.tlog")
        .setLogPart2Filename(args[2] + "/part2.tlog");
    PoolingDataSource database = new PoolingDataSource();
    database.setUniqueName("postgres");
    database.setClassName("org.postgresql.xa.PGXADataSource");
    database.setMaxPoolSize(2);
    database.getDriverProperties().setProperty("url", args[1]);
    // Bitronix prepares in rising order of position, and commits in falling order.
    database.setTwoPcOrderingPosition(bills && args[3].equals("database") ? 100 : -100);
    database.init();

    try (XaSession session = XaSession.connect(List.of(args[0]), "billing")) {
      new PausingManager(session, Path.of(args[2]), bills ? args[4] : "").run(database, bills);
    } finally {
      database.close();
    }
  }

  private void run(PoolingDataSource database, boolean bills) throws Exception {
    XAResource resource = (XAResource) Proxy.newProxyInstance(getClass().getClassLoader(),
        new Class<?>[] {XAResource.class}, (proxy, method, args) -> intercept(method, args));
    EhCacheXAResourceProducer.registerXAResource("escrow", resource);
    BitronixTransactionManager manager = TransactionManagerServices.getTransactionManager();
    Recoverer recoverer = TransactionManagerServices.getRecoverer();
    try {
      if (bills) {
        manager.begin();
        manager.getTransaction().enlistResource(resource);
        bill(database);
        manager.commit();
        stopAt("finished");
        session.setRequestTimeout(Patience.LIMIT);
        // A running Bitronix recovers only what is older than some transaction in flight.
        manager.begin();
        recoverer.run();
        manager.rollback();
      }
      if (recoverer.getCompletionException() != null) {
        throw recoverer.getCompletionException();
      }
    } finally {
      manager.shutdown();
    }
  }

  private void bill(PoolingDataSource database) throws Exception {
    String order = session.receive("orders", Patience.LIMIT).orElseThrow().message().text();
    try (Connection connection = database.getConnection();
        PreparedStatement update =
            connection.prepareStatement("UPDATE orders SET billed = billed + 1 WHERE id = ?")) {
      update.setString(1, order);
      update.executeUpdate();
    }
    session.send(Message.of("invoices", "invoice for " + order));
  }

  private Object intercept(Method method, Object[] args) throws Throwable {
    pass("before " + method.getName());
    try {
      Object result = method.invoke(session.xaResource(), args);
      pass("after " + method.getName());
      return result;
    } catch (InvocationTargetException e) {
      if (e.getCause() instanceof XAException failure) {
        System.out.println(method.getName() + " gave " + failure.errorCode);
      }
      throw e.getCause();
    }
  }

  private void pass(String here) throws Exception {
    if (here.equals(point)) {
      point = "";
      stopAt("paused");
      // A test that lets it go on has killed the broker.
      session.setRequestTimeout(Duration.ofMillis(100));
    }
  }

  private void stopAt(String name) throws Exception {
    System.out.println(name);
    Patience.until(() -> Files.exists(dir.resolve(name)));
  }
}
