package escrow.spring.autoconfigure;

import escrow.ConnectionOptions;
import escrow.inbox.Inbox.IfPruned;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.boot.ssl.SslManagerBundle;
import org.springframework.util.Assert;
import org.springframework.util.unit.DataSize;

/**
 * The properties under {@code escrow}.
 *
 * @param enabled Whether to connect to Escrow at all.
 * @param brokers HOST:PORT of the broker, or of each node of a cluster.
 * @param group Producer group, and the listeners' consumer group. The default is
 *     spring.application.name.
 * @param accessKey Name of the access key.
 * @param secret Secret of the access key.
 * @param secretFile File that holds the secret, and is read anew for each connection.
 * @param createTables Whether to create the tables that are missing.
 * @param checkDurability Whether to refuse database settings under which a power cut could undo a
 *     commit.
 * @param horizon How long the guard and the inbox keep their rows.
 */
@ConfigurationProperties("escrow")
public record EscrowProperties(
    @DefaultValue("true") boolean enabled,
    @DefaultValue List<String> brokers,
    String group,
    String accessKey,
    String secret,
    Path secretFile,
    @DefaultValue("true") boolean createTables,
    @DefaultValue("true") boolean checkDurability,
    @DefaultValue("30d") Duration horizon,
    @DefaultValue Ssl ssl,
    @DefaultValue Guard guard,
    @DefaultValue Outbox outbox,
    @DefaultValue Inbox inbox,
    @DefaultValue Jms jms) {

  /**
   * TLS to the broker.
   *
   * @param enabled Whether to speak TLS. Each other SSL property implies it.
   * @param bundle Name of an SSL bundle, in place of the PEM files.
   * @param caFile PEM file with the authorities to trust, in place of the JVM's.
   * @param serverName Name to expect in the broker's certificate, in place of its address.
   * @param certificateFile PEM file with the client's certificate, for mutual TLS.
   * @param keyFile PEM file with that certificate's private key.
   */
  public record Ssl(@DefaultValue("false") boolean enabled, String bundle, Path caFile,
      String serverName, Path certificateFile, Path keyFile) {
    private void apply(ConnectionOptions.Builder options, Supplier<SslBundles> bundles) {
      Assert.state((certificateFile == null) == (keyFile == null),
          "Set both escrow.ssl.certificate-file and escrow.ssl.key-file, or neither");
      if (enabled) {
        options.tls();
      }
      if (bundle != null) {
        Assert.state(caFile == null && keyFile == null, "Set escrow.ssl.bundle or the PEM files");
        SslManagerBundle managers = bundles.get().getBundle(bundle).getManagers();
        options.tls(managers.getKeyManagers(), managers.getTrustManagers());
      }
      if (caFile != null) {
        options.tls(caFile);
      }
      if (serverName != null) {
        options.serverName(serverName);
      }
      if (certificateFile != null) {
        options.clientCertificate(certificateFile, keyFile);
      }
    }
  }

  /**
   * The sending side.
   *
   * @param enabled Whether the application sends. One whose key may only consume turns this off.
   * @param table Name of the guard's table. The outbox's has _outbox added.
   * @param prepareTimeout How long a commit waits for the broker before it uses the outbox.
   * @param maxConnections Most connections that the guard opens, beside the application's pool.
   * @param url JDBC URL for those connections. The default is that of the application's pool.
   * @param username User for that URL.
   * @param password Password for that URL.
   */
  public record Guard(
      @DefaultValue("true") boolean enabled,
      @DefaultValue("escrow_guard") String table,
      @DefaultValue("1s") Duration prepareTimeout,
      @DefaultValue("4") int maxConnections,
      String url,
      String username,
      String password) {
    @Override
    public String toString() {
      return "Guard[" + table + "]";
    }
  }

  /**
   * Where messages wait while the broker is away.
   *
   * @param maxMessages Most messages that the outbox takes.
   * @param maxSize Most bytes that the outbox takes.
   */
  public record Outbox(
      @DefaultValue("1000000") long maxMessages, @DefaultValue("1GB") DataSize maxSize) {}

  /**
   * The receiving side.
   *
   * @param table Name of the inbox's table.
   * @param ifPruned What to do with a message so old that the inbox may have forgotten it.
   */
  public record Inbox(
      @DefaultValue("escrow_inbox") String table, @DefaultValue("refuse") IfPruned ifPruned) {}

  /**
   * The JMS connection factory.
   *
   * @param guard Whether a JMS send in a database transaction is part of that transaction.
   * @param trustedClasses Classes that a received ObjectMessage may hold, such as com.shop.**.
   */
  public record Jms(
      @DefaultValue("true") boolean guard, @DefaultValue List<String> trustedClasses) {}

  ConnectionOptions connection(Supplier<SslBundles> bundles) {
    Assert.state(!brokers.isEmpty(), "Set escrow.brokers, as in escrow.brokers=localhost:8081");
    ConnectionOptions.Builder options = ConnectionOptions.builder(brokers);
    if (accessKey == null) {
      Assert.state(secret == null && secretFile == null, "A secret needs escrow.access-key");
    } else if (secretFile == null) {
      Assert.state(secret != null, "escrow.access-key needs escrow.secret or escrow.secret-file");
      options.accessKey(accessKey, secret);
    } else {
      Assert.state(secret == null, "Set only one of escrow.secret and escrow.secret-file");
      options.accessKey(accessKey, secretFile);
    }
    ssl.apply(options, bundles);
    return options.build();
  }

  /** Leaves out the secrets. */
  @Override
  public String toString() {
    return "EscrowProperties" + brokers;
  }
}
