package escrow.xa;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import com.google.common.net.HostAndPort;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.netty.NettyChannelBuilder;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslProvider;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * What a session proves itself with, and whom it trusts. Immutable. Files are PEM, and are read
 * anew for each connection.
 */
public final class Credentials {
  /** No access key, and plaintext. */
  public static final Credentials NONE = new Credentials(null, false, null, null);

  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  private record Key(String name, byte[] secret) {}

  private record Identity(Path certificate, Path privateKey) {}

  private final Key key;
  private final boolean tls;
  private final Path authorities;
  private final Identity identity;

  private Credentials(Key key, boolean tls, Path authorities, Identity identity) {
    this.key = key;
    this.tls = tls;
    this.authorities = authorities;
    this.identity = identity;
  }

  public Credentials withAccessKey(String name, String secret) {
    if (!name.matches("[A-Za-z0-9_.-]{1,64}") || secret.isEmpty()) {
      throw new IllegalArgumentException(
          "an access key has a secret, and a name of 1 to 64 letters, digits, '_', '-' and '.'");
    }
    return new Credentials(new Key(name, secret.getBytes(UTF_8)), tls, authorities, identity);
  }

  /** Speaks TLS, and trusts the JVM's authorities. */
  public Credentials withTls() {
    return new Credentials(key, true, null, identity);
  }

  /** Speaks TLS, and trusts only the authorities in this file. */
  public Credentials withTls(Path caFile) {
    return new Credentials(key, true, Objects.requireNonNull(caFile), identity);
  }

  /** Speaks mutual TLS. The key is unencrypted PKCS #8, which begins "BEGIN PRIVATE KEY". */
  public Credentials withClientCertificate(Path certificate, Path privateKey) {
    return new Credentials(key, true, authorities,
        new Identity(Objects.requireNonNull(certificate), Objects.requireNonNull(privateKey)));
  }

  boolean hasAccessKey() {
    return key != null;
  }

  ManagedChannelBuilder<?> channelTo(HostAndPort address, Consumer<String> onTlsFailure)
      throws IOException {
    NettyChannelBuilder channel =
        NettyChannelBuilder.forAddress(address.getHost(), address.getPort()).usePlaintext();
    if (!tls) {
      return channel;
    }
    SslContextBuilder context = SslContextBuilder.forClient().sslProvider(SslProvider.JDK);
    try {
      if (authorities != null) {
        context.trustManager(authorities.toFile());
      }
      if (identity != null) {
        context.keyManager(identity.certificate().toFile(), identity.privateKey().toFile());
      }
    } catch (IllegalArgumentException unreadable) {
      throw new IOException(unreadable.getMessage(), unreadable);
    }
    return channel.eventLoopGroup(TlsSockets.LOOPS)
        .channelFactory(new TlsSockets(context.build(), address, onTlsFailure));
  }

  /** The access key, if there is one, and the present time signed with its secret. */
  Metadata signedHeaders() {
    Metadata headers = new Metadata();
    if (key != null) {
      String text = key.name() + ":" + Instant.now().getEpochSecond();
      headers.put(AUTHORIZATION, "Escrow-HMAC-SHA256 " + text + ":"
          + Hashing.hmacSha256(key.secret()).hashString(text, UTF_8));
    }
    return headers;
  }
}
