package escrow.xa;

import escrow.ConnectionOptions;
import java.nio.file.Path;
import java.util.function.Consumer;

/**
 * What a session proves itself with, and whom it trusts. Immutable. Files are PEM, and are read
 * anew for each connection.
 */
public final class Credentials {
  /** No access key, and plaintext. */
  public static final Credentials NONE = new Credentials(options -> {});

  final Consumer<ConnectionOptions.Builder> settings;

  private Credentials(Consumer<ConnectionOptions.Builder> settings) {
    this.settings = settings;
  }

  public Credentials withAccessKey(String name, String secret) {
    return with(options -> options.accessKey(name, secret));
  }

  /** Speaks TLS. Unless a file names others, it trusts the JVM's authorities. */
  public Credentials withTls() {
    return with(ConnectionOptions.Builder::tls);
  }

  /** Speaks TLS, and trusts only the authorities in this file. */
  public Credentials withTls(Path caFile) {
    return with(options -> options.tls(caFile));
  }

  /** Speaks mutual TLS. The key is unencrypted PKCS #8, which begins "BEGIN PRIVATE KEY". */
  public Credentials withClientCertificate(Path certificate, Path privateKey) {
    return with(options -> options.clientCertificate(certificate, privateKey));
  }

  private Credentials with(Consumer<ConnectionOptions.Builder> setting) {
    return new Credentials(settings.andThen(setting));
  }
}
