package escrow.internal.session;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.base.Throwables;
import com.google.common.hash.Hashing;
import com.google.common.net.HostAndPort;
import com.google.protobuf.MessageLite;
import com.google.protobuf.Parser;
import escrow.ConnectionOptions;
import escrow.v1.BrokerOuterClass.ClientFrame;
import escrow.v1.BrokerOuterClass.ServerFrame;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.time.Instant;
import java.util.concurrent.Executor;
import java.util.stream.Collectors;

/** One Session stream to one address. It is used on, and calls back on, the I/O thread. */
final class Link {
  /** Hears nothing more once the link has ended. */
  interface Listener {
    void onFrame(ServerFrame frame);

    void onWritable();

    /** {@code turnedAway} says that the broker refused the credentials. */
    void onEnd(String why, boolean turnedAway);
  }

  private static final int MAX_FRAME_BYTES = 16 << 20;
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final MethodDescriptor<ClientFrame, ServerFrame> SESSION =
      MethodDescriptor.newBuilder(
              new Codec<>(ClientFrame.parser()), new Codec<>(ServerFrame.parser()))
          .setType(MethodDescriptor.MethodType.BIDI_STREAMING)
          .setFullMethodName("escrow.v1.Broker/Session")
          .build();

  private final Listener listener;
  private final ManagedChannel channel;
  private final ClientCall<ClientFrame, ServerFrame> stream;
  private boolean ended;

  /**
   * Each link has a new channel, so that gRPC's own slow back-off never delays a reconnect.
   *
   * @throws IOException if a file of the credentials cannot be read
   */
  Link(String address, ConnectionOptions options, Executor ioThread, Listener listener)
      throws IOException {
    this.listener = listener;
    Metadata headers = signedHeaders(options);
    HostAndPort target = HostAndPort.fromString(address);
    ManagedChannelBuilder<?> builder =
        Grpc.newChannelBuilderForAddress(target.getHost(), target.getPort(), credentialsOf(options))
            .executor(ioThread)
            .proxyDetector(any -> null)
            .disableServiceConfigLookUp()
            .disableRetry()
            .maxInboundMessageSize(MAX_FRAME_BYTES)
            .keepAliveTime(10, SECONDS)
            .keepAliveTimeout(8, SECONDS)
            .userAgent("escrow-java");
    options.tls().map(ConnectionOptions.Tls::serverName).ifPresent(builder::overrideAuthority);
    channel = builder.build();
    // An agent may have passed on the context of a gRPC call, whose end must not end this stream.
    Context inherited = Context.ROOT.attach();
    try {
      stream = channel.newCall(SESSION, CallOptions.DEFAULT);
      stream.start(new Events(), headers);
      stream.request(Integer.MAX_VALUE);
    } finally {
      Context.ROOT.detach(inherited);
    }
  }

  boolean isWritable() {
    return !ended && stream.isReady();
  }

  void write(ClientFrame frame) {
    stream.sendMessage(frame);
  }

  void abort(String why) {
    end(why, false);
  }

  private void end(String why, boolean turnedAway) {
    if (!ended) {
      ended = true;
      channel.shutdownNow();
      listener.onEnd(why, turnedAway);
    }
  }

  private static ChannelCredentials credentialsOf(ConnectionOptions options) throws IOException {
    ConnectionOptions.Tls files = options.tls().orElse(null);
    if (files == null) {
      return InsecureChannelCredentials.create();
    }
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    if (files.trust() != null) {
      tls.trustManager(files.trust());
    } else if (files.caFile() != null) {
      tls.trustManager(files.caFile().toFile());
    }
    if (files.keys() != null) {
      tls.keyManager(files.keys());
    } else if (files.certificate() != null) {
      tls.keyManager(files.certificate().toFile(), files.privateKey().toFile());
    }
    return tls.build();
  }

  /** The access key, if there is one, and the present time signed with its secret. */
  private static Metadata signedHeaders(ConnectionOptions options) throws IOException {
    Metadata headers = new Metadata();
    ConnectionOptions.AccessKey key = options.accessKey().orElse(null);
    if (key != null) {
      String secret = key.secret() != null
          ? key.secret()
          : Files.readString(key.secretFile()).replace("\uFEFF", "").strip();
      if (secret.isEmpty()) {
        throw new IOException(key.secretFile() + " holds no secret");
      }
      String text = key.name() + ":" + Instant.now().getEpochSecond();
      headers.put(AUTHORIZATION, "Escrow-HMAC-SHA256 " + text + ":"
          + Hashing.hmacSha256(secret.getBytes(UTF_8)).hashString(text, UTF_8));
    }
    return headers;
  }

  private final class Events extends ClientCall.Listener<ServerFrame> {
    @Override
    public void onMessage(ServerFrame frame) {
      if (!ended) {
        listener.onFrame(frame);
      }
    }

    @Override
    public void onReady() {
      if (!ended) {
        listener.onWritable();
      }
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      String why = status.getCause() == null
          ? status.getCode() + ": " + status.getDescription()
          : Throwables.getCausalChain(status.getCause()).stream()
              .map(Throwable::toString).distinct().collect(Collectors.joining(", from "));
      end(why, status.getCode() == Status.Code.UNAUTHENTICATED);
    }
  }

  private record Codec<T extends MessageLite>(Parser<T> parser)
      implements MethodDescriptor.Marshaller<T> {
    @Override
    public InputStream stream(T frame) {
      return new ByteArrayInputStream(frame.toByteArray());
    }

    @Override
    public T parse(InputStream bytes) {
      try {
        return parser.parseFrom(bytes);
      } catch (IOException e) {
        throw Status.INTERNAL.withDescription("the broker sent a frame that cannot be parsed")
            .asRuntimeException();
      }
    }
  }
}
