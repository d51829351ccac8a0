package escrow.xa;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.common.net.HostAndPort;
import escrow.v1.BrokerOuterClass.CancelRequest;
import escrow.v1.BrokerOuterClass.ClientFrame;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.BrokerOuterClass.ServerFrame;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.protobuf.lite.ProtoLiteUtils;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/** One Session stream to one address. Once it has ended, it stays so. Thread-safe. */
final class Link {
  static final int MAX_FRAME_BYTES = 16 << 20;

  /** gRPC for Java pings at most every 10 s, so a call that waits asks for signs of life itself. */
  private static final Duration PROBE_PERIOD = Duration.ofSeconds(1);
  private static final MethodDescriptor<ClientFrame, ServerFrame> SESSION =
      MethodDescriptor.newBuilder(
              ProtoLiteUtils.marshaller(ClientFrame.getDefaultInstance()),
              ProtoLiteUtils.marshaller(ServerFrame.getDefaultInstance()))
          .setType(MethodDescriptor.MethodType.BIDI_STREAMING)
          .setFullMethodName("escrow.v1.Broker/Session")
          .build();

  private final HostAndPort address;
  private final ManagedChannel channel;
  private final ClientCall<ClientFrame, ServerFrame> stream;
  private final AtomicLong lastRequestId = new AtomicLong();
  private final Map<Long, CompletableFuture<Reply>> unanswered = new ConcurrentHashMap<>();
  private final AtomicReference<String> whyEnded = new AtomicReference<>();
  private volatile boolean turnedAway;
  private volatile long heardAt = System.nanoTime();

  /** Each link has a new channel, so that gRPC's own slow back-off never delays a reconnect. */
  Link(HostAndPort address, Credentials credentials) throws IOException {
    this.address = address;
    channel = credentials.channelTo(address, this::end)
        .proxyDetector(target -> null)
        .disableServiceConfigLookUp()
        .disableRetry()
        .maxInboundMessageSize(MAX_FRAME_BYTES)
        .keepAliveTime(10, SECONDS)
        .keepAliveTimeout(8, SECONDS)
        .userAgent("escrow-java")
        .build();
    // The caller may be serving a gRPC call, whose end must not end this stream.
    Context callers = Context.ROOT.attach();
    try {
      stream = channel.newCall(SESSION, CallOptions.DEFAULT);
      stream.start(new Listener(), credentials.signedHeaders());
      stream.request(Integer.MAX_VALUE);
    } finally {
      Context.ROOT.detach(callers);
    }
  }

  /** Whether the broker ended it because of the credentials. */
  boolean turnedAway() {
    return turnedAway;
  }

  boolean ended() {
    return whyEnded.get() != null;
  }

  /**
   * Sends a command and waits for its reply. An interrupt stays set, and only makes a pull return
   * early: an interrupted thread must still be able to end its branch.
   *
   * @param silence how long the broker may say nothing at all; zero for no limit
   * @throws IOException if the link has ended, as it does when either limit is passed
   */
  Reply call(Command command, Deadline deadline, Duration silence) throws IOException {
    long calledAt = System.nanoTime();
    long requestId = lastRequestId.incrementAndGet();
    CompletableFuture<Reply> reply = new CompletableFuture<>();
    unanswered.put(requestId, reply);
    boolean interrupted = false;
    try {
      write(command, requestId);
      while (!ended() || reply.isDone()) {
        try {
          return reply.get(deadline.within(PROBE_PERIOD).left().toNanos(), NANOSECONDS);
        } catch (InterruptedException e) {
          interrupted = true;
          if (command.hasPull()) {
            cancel(requestId);
          }
        } catch (TimeoutException e) {
          if (deadline.passed()) {
            end("no reply in time");
          } else if (!silence.isZero()) {
            probe(Math.max(calledAt, heardAt), silence);
          }
        } catch (ExecutionException e) {
          break;
        }
      }
      throw new IOException(address + ": " + whyEnded.get());
    } finally {
      unanswered.remove(requestId);
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Sends a command whose fate does not matter. */
  void post(Command command) {
    write(command, lastRequestId.incrementAndGet());
  }

  void end(String why) {
    if (whyEnded.compareAndSet(null, why)) {
      channel.shutdownNow();
      unanswered.values().forEach(reply -> reply.completeExceptionally(new IOException(why)));
    }
  }

  private void probe(long quietSince, Duration silence) {
    if (System.nanoTime() - quietSince >= silence.toNanos()) {
      end("silent for " + silence.toSeconds() + " s");
    } else {
      cancel(0);
    }
  }

  private void cancel(long requestId) {
    CancelRequest.Builder request = CancelRequest.newBuilder().setRequestId(requestId);
    post(Command.newBuilder().setCancel(request).build());
  }

  private synchronized void write(Command command, long requestId) {
    if (!ended()) {
      Command.Builder numbered = command.toBuilder().setRequestId(requestId);
      stream.sendMessage(ClientFrame.newBuilder().addCommands(numbered).build());
    }
  }

  private final class Listener extends ClientCall.Listener<ServerFrame> {
    @Override
    public void onMessage(ServerFrame frame) {
      heardAt = System.nanoTime();
      for (Reply reply : frame.getRepliesList()) {
        CompletableFuture<Reply> waiting = unanswered.get(reply.getRequestId());
        if (waiting != null) {
          waiting.complete(reply);
        }
      }
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      turnedAway = status.getCode() == Status.Code.UNAUTHENTICATED;
      end(status.getCause() == null ? status.toString() : status.getCause().toString());
    }
  }
}
