package escrow;

import com.google.common.net.HostAndPort;
import escrow.internal.Require;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import javax.net.ssl.KeyManager;
import javax.net.ssl.TrustManager;

/**
 * Where the broker is, and how to talk to it. Immutable. Certificates and keys are PEM files, and
 * all files are read anew for each connection.
 */
public final class ConnectionOptions {
  /**
   * An access key, with its secret or a file that holds it. The other is null.
   *
   * @hidden
   */
  public record AccessKey(String name, String secret, Path secretFile) {
    @Override
    public String toString() {
      return name;
    }
  }

  /**
   * What is not set is null.
   *
   * @hidden
   */
  public record Tls(Path caFile, Path certificate, Path privateKey, String serverName,
      KeyManager[] keys, TrustManager[] trust) {}

  private final List<String> brokers;
  private final Duration connectTimeout;
  private final Duration requestTimeout;
  private final String clientName;
  private final AccessKey accessKey;
  private final Tls tls;

  private ConnectionOptions(Builder from) {
    brokers = from.brokers;
    connectTimeout = from.connectTimeout;
    requestTimeout = from.requestTimeout;
    clientName = from.clientName;
    accessKey = from.accessKey;
    tls = from.usesTls
        ? new Tls(from.caFile, from.certificate, from.privateKey, from.serverName, from.keys,
            from.trust)
        : null;
  }

  /** The defaults, for the {@code HOST:PORT} of one broker or of each node of a cluster. */
  public static ConnectionOptions of(String... brokers) {
    return builder(brokers).build();
  }

  /** Begins with the {@code HOST:PORT} of one broker or of each node of a cluster. */
  public static Builder builder(String... brokers) {
    return builder(List.of(brokers));
  }

  /** Begins with the {@code HOST:PORT} of one broker or of each node of a cluster. */
  public static Builder builder(List<String> brokers) {
    return new Builder(brokers);
  }

  /** Begins with these options. */
  public Builder toBuilder() {
    Builder copy = new Builder(brokers);
    copy.connectTimeout = connectTimeout;
    copy.requestTimeout = requestTimeout;
    copy.clientName = clientName;
    copy.accessKey = accessKey;
    if (tls != null) {
      copy.tls(tls.keys(), tls.trust());
      copy.caFile = tls.caFile();
      copy.certificate = tls.certificate();
      copy.privateKey = tls.privateKey();
      copy.serverName = tls.serverName();
    }
    return copy;
  }

  public List<String> brokers() {
    return brokers;
  }

  public Duration connectTimeout() {
    return connectTimeout;
  }

  public Duration requestTimeout() {
    return requestTimeout;
  }

  public Optional<String> clientName() {
    return Optional.ofNullable(clientName);
  }

  /** @hidden */
  public Optional<AccessKey> accessKey() {
    return Optional.ofNullable(accessKey);
  }

  /** @hidden */
  public Optional<Tls> tls() {
    return Optional.ofNullable(tls);
  }

  /** Each method throws {@link IllegalArgumentException} for a value that cannot be right. */
  public static final class Builder {
    private final List<String> brokers;
    private Duration connectTimeout = Duration.ofSeconds(10);
    private Duration requestTimeout = Duration.ofSeconds(30);
    private String clientName;
    private AccessKey accessKey;
    private boolean usesTls;
    private Path caFile;
    private Path certificate;
    private Path privateKey;
    private String serverName;
    private KeyManager[] keys;
    private TrustManager[] trust;

    private Builder(List<String> brokers) {
      Require.that(!brokers.isEmpty(), "name at least one broker, such as localhost:8081");
      this.brokers = brokers.stream().map(String::strip).toList();
      for (String text : this.brokers) {
        Require.that(isAddress(text), "a broker's address is HOST:PORT, not '" + text + "'");
      }
    }

    private static boolean isAddress(String text) {
      try {
        HostAndPort address = HostAndPort.fromString(text);
        return address.getPortOrDefault(0) > 0 && address.getHost().matches("[\\w.:%-]+");
      } catch (IllegalArgumentException malformed) {
        return false;
      }
    }

    /** How long one address has to accept a connection and answer on it. The default is 10 s. */
    public Builder connectTimeout(Duration timeout) {
      connectTimeout = Require.timeout("connectTimeout", timeout);
      return this;
    }

    /** How long a request may take, reconnects and retries included. The default is 30 s. */
    public Builder requestTimeout(Duration timeout) {
      requestTimeout = Require.timeout("requestTimeout", timeout);
      return this;
    }

    /** What operators see as the author of decisions. The default is {@code HOST:PID}. */
    public Builder clientName(String name) {
      clientName = Require.text("clientName", name, 128);
      return this;
    }

    /** Signs each connection with an access key. */
    public Builder accessKey(String name, String secret) {
      Require.that(!secret.isEmpty(), "the access key's secret is empty");
      return accessKey(new AccessKey(name, secret, null));
    }

    /** Signs each connection with an access key whose secret is in a file. */
    public Builder accessKey(String name, Path secretFile) {
      return accessKey(new AccessKey(name, null, Objects.requireNonNull(secretFile)));
    }

    private Builder accessKey(AccessKey key) {
      Require.that(key.name().matches("[A-Za-z0-9_.-]{1,64}"),
          "an access key's name is 1 to 64 letters, digits, '_', '-' and '.'");
      accessKey = key;
      return this;
    }

    /** Speaks TLS. Unless a file names others, it trusts the JVM's authorities. */
    public Builder tls() {
      usesTls = true;
      return this;
    }

    /** Speaks TLS, and trusts only the authorities in this file. */
    public Builder tls(Path authorities) {
      caFile = Objects.requireNonNull(authorities);
      return tls();
    }

    /** Speaks TLS with the application's own managers, in place of files. Each may be null. */
    public Builder tls(KeyManager[] keyManagers, TrustManager[] trustManagers) {
      keys = keyManagers == null ? null : keyManagers.clone();
      trust = trustManagers == null ? null : trustManagers.clone();
      return tls();
    }

    /** Speaks mutual TLS. The key is unencrypted PKCS #8, which begins "BEGIN PRIVATE KEY". */
    public Builder clientCertificate(Path certificateFile, Path keyFile) {
      certificate = Objects.requireNonNull(certificateFile);
      privateKey = Objects.requireNonNull(keyFile);
      return tls();
    }

    /** Speaks TLS, and expects this name in the broker's certificate, not that of its address. */
    public Builder serverName(String name) {
      serverName = Objects.requireNonNull(name);
      return tls();
    }

    public ConnectionOptions build() {
      return new ConnectionOptions(this);
    }
  }
}
