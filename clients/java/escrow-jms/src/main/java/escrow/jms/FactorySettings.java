package escrow.jms;

import com.google.common.primitives.Ints;
import escrow.ConnectionOptions;
import escrow.internal.Require;
import escrow.internal.session.Limits;
import escrow.jms.internal.Failures;
import escrow.jms.internal.ProviderUrl;
import escrow.jms.internal.message.AllowList;
import java.io.ObjectInputFilter;
import java.io.Serializable;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * The properties of an {@link EscrowConnectionFactory}. Each can also be a parameter of the URL,
 * under the same name. A setter overrides the URL, and null undoes that. A value that cannot be
 * right throws {@link IllegalArgumentException}. Changes reach only later connections.
 */
public abstract class FactorySettings implements Serializable {
  private static final long serialVersionUID = 1;
  private static final String DEFAULT_URL = "escrow://localhost:8081";
  private static final Consumer<String> ANY_TEXT = text -> {};
  /** Each property's check. */
  private static final Map<String, Consumer<String>> CHECKS = Map.ofEntries(
      Map.entry("user", ANY_TEXT),
      Map.entry("password", ANY_TEXT),
      Map.entry("passwordFile", Path::of),
      Map.entry("clientID", ANY_TEXT),
      Map.entry("producerGroup", ANY_TEXT),
      Map.entry("tls", text -> checkOneOf("tls", text, "true", "false")),
      Map.entry("tlsCa", Path::of),
      Map.entry("tlsCertificate", Path::of),
      Map.entry("tlsKey", Path::of),
      Map.entry("tlsServerName", ANY_TEXT),
      Map.entry("trustedClasses", AllowList::new),
      Map.entry("plainBodies", text -> checkOneOf("plainBodies", text, "bytes", "text")),
      Map.entry("prefetch", text -> checkNumber("prefetch", text, 0, Limits.RECEIPTS)),
      Map.entry("connectTimeoutMillis", text -> checkMillis("connectTimeoutMillis", text)),
      Map.entry("requestTimeoutMillis", text -> checkMillis("requestTimeoutMillis", text)));

  /** What the setters have set, the URL included. */
  private final ConcurrentHashMap<String, String> values = new ConcurrentHashMap<>();
  private transient volatile ProviderUrl parsedUrl;

  FactorySettings() {}

  public final String getUrl() {
    return values.getOrDefault("url", DEFAULT_URL);
  }

  /** Such as {@code escrow://node1:8081,node2:8081?tls=true}. The default is localhost:8081. */
  public final void setUrl(String url) {
    String text = url == null ? DEFAULT_URL : url;
    ProviderUrl parsed = ProviderUrl.parse(text);
    parsed.parameters().forEach(FactorySettings::check);
    values.put("url", text);
    parsedUrl = parsed;
  }

  public final String getUser() {
    return get("user", null);
  }

  /** The name of the access key, for connections that are made without one. */
  public final void setUser(String name) {
    set("user", name);
  }

  public final String getPassword() {
    return get("password", null);
  }

  /** The access key's secret. */
  public final void setPassword(String secret) {
    set("password", secret);
  }

  public final String getPasswordFile() {
    return get("passwordFile", null);
  }

  /** A file that holds the secret, in place of a password. */
  public final void setPasswordFile(String file) {
    set("passwordFile", file);
  }

  public final String getClientID() {
    return get("clientID", null);
  }

  /** The client id of its connections, of which only one can then be open at a time. */
  public final void setClientID(String id) {
    set("clientID", id);
  }

  public final String getProducerGroup() {
    return get("producerGroup", null);
  }

  /** It must be the access key's. The default is the key's name, and without a key "jms". */
  public final void setProducerGroup(String group) {
    set("producerGroup", group);
  }

  public final boolean isTls() {
    return Boolean.parseBoolean(get("tls", "false"));
  }

  /** Speaks TLS, and trusts the JVM's authorities. Each other TLS property implies it. */
  public final void setTls(boolean tls) {
    set("tls", String.valueOf(tls));
  }

  public final String getTlsCa() {
    return get("tlsCa", null);
  }

  /** A PEM file with the only authorities to trust. */
  public final void setTlsCa(String file) {
    set("tlsCa", file);
  }

  public final String getTlsCertificate() {
    return get("tlsCertificate", null);
  }

  /** A PEM file with the client's certificate, for mutual TLS. */
  public final void setTlsCertificate(String file) {
    set("tlsCertificate", file);
  }

  public final String getTlsKey() {
    return get("tlsKey", null);
  }

  /** A PEM file with that certificate's key, as unencrypted PKCS #8. */
  public final void setTlsKey(String file) {
    set("tlsKey", file);
  }

  public final String getTlsServerName() {
    return get("tlsServerName", null);
  }

  /** The name to expect in the broker's certificate, if it is not that of the address. */
  public final void setTlsServerName(String name) {
    set("tlsServerName", name);
  }

  public final String getTrustedClasses() {
    return get("trustedClasses", "");
  }

  /**
   * What a received ObjectMessage may hold, beyond the JDK's values and plain collections: patterns
   * of {@link ObjectInputFilter.Config#createFilter}, such as {@code shop.Order,shop.dto.*}.
   */
  public final void setTrustedClasses(String patterns) {
    set("trustedClasses", patterns);
  }

  public final String getPlainBodies() {
    return get("plainBodies", "bytes");
  }

  /** Whether other clients' messages arrive as "bytes", the default, or as "text". */
  public final void setPlainBodies(String type) {
    set("plainBodies", type);
  }

  public final int getPrefetch() {
    return Integer.parseInt(get("prefetch", "0"));
  }

  /**
   * How many messages a quick consumer may fetch at once, up to 4,096. If it crashes, they all
   * count as delivered. The default, 0, means one, but 256 where that does no harm.
   */
  public final void setPrefetch(int messages) {
    set("prefetch", String.valueOf(messages));
  }

  public final int getConnectTimeoutMillis() {
    return Integer.parseInt(get("connectTimeoutMillis", "10000"));
  }

  /** How long one address has to accept a connection and answer on it. The default is 10 s. */
  public final void setConnectTimeoutMillis(int millis) {
    set("connectTimeoutMillis", String.valueOf(millis));
  }

  public final int getRequestTimeoutMillis() {
    return Integer.parseInt(get("requestTimeoutMillis", "30000"));
  }

  /** How long a send or commit may take, reconnects included. The default is 30 s. */
  public final void setRequestTimeoutMillis(int millis) {
    set("requestTimeoutMillis", String.valueOf(millis));
  }

  /** The addresses, time-outs and TLS. */
  final ConnectionOptions.Builder transport() {
    ConnectionOptions.Builder options = ConnectionOptions.builder(url().brokers())
        .connectTimeout(Duration.ofMillis(getConnectTimeoutMillis()))
        .requestTimeout(Duration.ofMillis(getRequestTimeoutMillis()));
    if (isTls()) {
      options.tls();
    }
    Optional.ofNullable(getTlsCa()).map(Path::of).ifPresent(options::tls);
    Optional.ofNullable(getTlsServerName()).ifPresent(options::serverName);
    Require.that((getTlsCertificate() == null) == (getTlsKey() == null),
        "give both tlsCertificate and tlsKey, or neither");
    if (getTlsKey() != null) {
      options.clientCertificate(Path.of(getTlsCertificate()), Path.of(getTlsKey()));
    }
    return options;
  }

  final Map<String, String> values() {
    return new TreeMap<>(values);
  }

  /** Containers pass an empty value for a property that is not set. */
  final void set(String name, String value) {
    if (name.equals("url")) {
      setUrl(value);
    } else if (value == null || value.isEmpty()) {
      values.remove(name);
    } else {
      check(name, value);
      values.put(name, value);
    }
  }

  private String get(String name, String otherwise) {
    String value = values.getOrDefault(name, url().parameters().get(name));
    return value == null || value.isEmpty() ? otherwise : value;
  }

  private ProviderUrl url() {
    if (parsedUrl == null) {
      parsedUrl = ProviderUrl.parse(getUrl());
    }
    return parsedUrl;
  }

  private static void check(String name, String value) {
    Require.that(CHECKS.containsKey(name), "a connection factory has no property "
        + Failures.quote(name) + "; it has " + String.join(", ", new TreeSet<>(CHECKS.keySet())));
    CHECKS.get(name).accept(value);
  }

  private static void checkOneOf(String name, String text, String one, String other) {
    Require.that(text.equals(one) || text.equals(other),
        name + " is " + one + " or " + other + ", not " + Failures.quote(text));
  }

  private static void checkMillis(String name, String text) {
    checkNumber(name, text, 1, (int) Require.DAY.toMillis());
  }

  private static void checkNumber(String name, String text, int least, int most) {
    Integer number = Ints.tryParse(text);
    Require.that(number != null, name + " is a whole number, not " + Failures.quote(text));
    Require.within(name, number, least, most);
  }
}
