import bitronix.tm.BitronixTransactionManager;
import bitronix.tm.TransactionManagerServices;
import bitronix.tm.resource.ehcache.EhCacheXAResourceProducer;
import bitronix.tm.resource.jdbc.PoolingDataSource;
import escrow.xa.Delivery;
import escrow.xa.Message;
import escrow.xa.XaSession;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import javax.sql.DataSource;
import javax.transaction.TransactionManager;

/**
 * Bills the waiting orders, each in one global transaction of Bitronix, the broker and PostgreSQL.
 *
 * <p>Its arguments are the broker's HOST:PORT, a JDBC URL, and a directory for Bitronix's journal.
 * The database needs the table {@code invoices (order_id text)}.
 */
public final class Billing {
  private Billing() {}

  public static void main(String[] args) throws Exception {
    if (args.length != 3) {
      System.err.println("Usage: Billing BROKER JDBC_URL JOURNAL_DIR");
      System.exit(2);
    }
    TransactionManagerServices.getConfiguration()
        .setServerId("billing-1")
        .setLogPart1Filename(args[2] + "/part1.tlog")
        .setLogPart2Filename(args[2] + "/part2.tlog");
    PoolingDataSource database = new PoolingDataSource();
    database.setUniqueName("postgres");
    database.setClassName("org.postgresql.xa.PGXADataSource");
    database.setMaxPoolSize(2);
    database.getDriverProperties().setProperty("url", args[1]);
    database.init();

    try (XaSession session = XaSession.connect(List.of(args[0]), "billing")) {
      // Despite its name, this takes any XAResource. Starting the manager then runs recovery.
      EhCacheXAResourceProducer.registerXAResource("escrow", session.xaResource());
      BitronixTransactionManager manager = TransactionManagerServices.getTransactionManager();
      try {
        while (billOne(manager, session, database)) {
          System.out.println("billed an order");
        }
      } finally {
        manager.shutdown();
      }
    } finally {
      database.close();
    }
  }

  private static boolean billOne(TransactionManager manager, XaSession session, DataSource database)
      throws Exception {
    Optional<Delivery> order;
    manager.begin();
    try {
      manager.getTransaction().enlistResource(session.xaResource());
      order = session.receive("orders", Duration.ofSeconds(1));
      if (order.isPresent()) {
        String id = order.get().message().text();
        insertInvoice(database, id);
        session.send(Message.of("invoices", "invoice for " + id).withKey(id));
      }
    } catch (Exception e) {
      manager.rollback();
      throw e;
    }
    manager.commit(); // The ack, the row and the send: all or none.
    return order.isPresent();
  }

  private static void insertInvoice(DataSource database, String orderId) throws Exception {
    try (Connection connection = database.getConnection();
        PreparedStatement insert = connection.prepareStatement("INSERT INTO invoices VALUES (?)")) {
      insert.setString(1, orderId);
      insert.executeUpdate();
    }
  }
}
