package escrow.example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.zaxxer.hikari.HikariDataSource;
import escrow.ConnectionOptions;
import escrow.EscrowException;
import escrow.Message;
import escrow.consumer.Consumer;
import escrow.consumer.Disposition;
import escrow.guard.Guard;
import escrow.inbox.Inbox;
import escrow.producer.Producer;
import java.net.URI;
import java.net.URLDecoder;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Random;
import javax.sql.DataSource;

/**
 * Money moves from one bank's database to another's, exactly once. Kill any process at any time,
 * start it again, and the books balance. The C++ example opens and audits the banks.
 */
public final class Bank {
  private static final String USAGE = """
      Usage:
        bank pay URL BROKER        Pay random amounts to the other bank, until killed.
        bank receive URL BROKER    Credit them, until killed.
      A URL is postgresql://USER:PASSWORD@HOST:PORT/DATABASE.""";

  private static final int ACCOUNTS = 10;

  private Bank() {}

  // Nothing here would stop a transfer from being booked twice.
  private static void book(Connection db, String id, int account, long amount) throws SQLException {
    try (PreparedStatement insert = db.prepareStatement("INSERT INTO transfers VALUES (?, ?)");
        PreparedStatement update =
            db.prepareStatement("UPDATE accounts SET balance = balance + ? WHERE number = ?")) {
      insert.setString(1, id);
      insert.setLong(2, amount);
      insert.executeUpdate();
      update.setLong(1, amount);
      update.setInt(2, account);
      update.executeUpdate();
    }
  }

  // It pays while the broker is away too, and even starts then.
  private static void pay(DataSource db, ConnectionOptions broker) throws InterruptedException {
    try (Producer producer = Producer.builder(broker, "paying-bank").start();
        Guard guard = Guard.builder(producer, db).createTables(true).attach()) {
      Random random = new Random();
      while (true) {
        int payer = random.nextInt(ACCOUNTS);
        int payee = random.nextInt(ACCOUNTS);
        long amount = random.nextLong(1, 101);
        guard.run(tx -> {
          book(tx.connection(), tx.id(), payer, -amount);
          tx.send(Message.of("transfers", Long.toString(amount)).withKey(Integer.toString(payee)));
        });
        // Customers are slower than this loop.
        Thread.sleep(random.nextInt(20));
      }
    }
  }

  private static void receive(DataSource db, ConnectionOptions broker) throws InterruptedException {
    String group = "receiving-bank";
    Inbox inbox = Inbox.builder(db, group).createTable(true).build();
    try (Consumer consumer = Consumer.start(broker, group)) {
      consumer.subscription("transfers")
          .lease(Duration.ofSeconds(1))
          .subscribeInBackground(transfer -> {
            int payee = Integer.parseInt(transfer.message().keys().get(0));
            long amount = Long.parseLong(transfer.text());
            inbox.run(transfer, connection -> book(connection, transfer.id(), payee, amount));
            return Disposition.ack();
          });
      Thread.currentThread().join();
    }
  }

  // JDBC's URLs are libpq's, but for the user and the password.
  private static HikariDataSource open(URI url) {
    if (!"postgresql".equals(url.getScheme()) || url.getRawAuthority() == null) {
      throw new IllegalArgumentException("a URL is postgresql://USER:PASSWORD@HOST:PORT/DATABASE");
    }
    String authority = url.getRawAuthority();
    int at = authority.lastIndexOf('@');
    HikariDataSource pool = new HikariDataSource();
    pool.setJdbcUrl("jdbc:postgresql://" + authority.substring(at + 1) + url.getRawPath()
        + (url.getRawQuery() == null ? "" : "?" + url.getRawQuery()));
    if (at >= 0) {
      String[] login = authority.substring(0, at).replace("+", "%2B").split(":", 2);
      pool.setUsername(URLDecoder.decode(login[0], UTF_8));
      pool.setPassword(login.length == 2 ? URLDecoder.decode(login[1], UTF_8) : null);
    }
    pool.setMinimumIdle(1);
    return pool;
  }

  public static void main(String[] args) throws InterruptedException {
    if (args.length != 3 || !args[0].matches("pay|receive")) {
      System.err.println(USAGE);
      System.exit(2);
    }
    try (HikariDataSource db = open(URI.create(args[1]))) {
      if (args[0].equals("pay")) {
        pay(db, ConnectionOptions.of(args[2]));
      } else {
        receive(db, ConnectionOptions.of(args[2]));
      }
    } catch (EscrowException | IllegalArgumentException e) {
      System.err.println("bank: " + e.getMessage());
      System.exit(1);
    }
  }
}
