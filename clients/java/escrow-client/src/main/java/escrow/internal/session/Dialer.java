package escrow.internal.session;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.internal.Require;
import escrow.v1.BrokerOuterClass.ClientFrame;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.BrokerOuterClass.ServerFrame;
import escrow.v1.Types.Error.Code;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;

/** Keeps one stream open: tries the addresses in turn, shakes hands, and leaves a silent broker. */
final class Dialer implements Link.Listener {
  /** What the stream is for. All is called on the I/O thread. */
  interface Owner {
    Command.Builder handshake();

    /** The handshake has succeeded, or found the producer fenced. */
    void onHandshake(Reply reply);

    void onFrame(ServerFrame frame);

    void onWritable();

    void onStreamLost();

    /** No address would have this client. Dialling goes on, in case its key is restored. */
    void onDenied(NotDoneException denial);

    boolean awaitsReplies();
  }

  /** With another address to go to. About as long as a cluster takes to replace its leader. */
  private static final int SILENT_SECONDS = 4;

  /** Fails if the first round of the addresses does. */
  final CompletableFuture<Void> firstRound = new CompletableFuture<>();

  private final ConnectionOptions options;
  private final ScheduledExecutorService ioThread;
  private final Owner owner;
  private final Map<String, String> causes = new LinkedHashMap<>();
  private volatile String trouble = "no broker has answered yet";
  private Link link;
  private Future<?> connectTimer;
  private int addressIndex;
  private int failedDials;
  private NotDoneException denial;
  private boolean handshakeUnanswered;
  private boolean handshakeDue;
  private int silentSeconds;
  /** Each gives the next more time, so that a large request gets through a slow network. */
  private int silencesInARow;
  private boolean stopped;

  Dialer(ConnectionOptions options, ScheduledExecutorService ioThread, Owner owner) {
    this.options = options;
    this.ioThread = ioThread;
    this.owner = owner;
  }

  /** Why there is no stream, or null if there is one. For any thread. */
  String trouble() {
    return trouble;
  }

  void start() {
    if (options.brokers().size() > 1) {
      ioThread.scheduleWithFixedDelay(this::listenForLife, 1, 1, SECONDS);
    }
    dial();
  }

  void stop() {
    stopped = true;
    if (link != null) {
      link.abort("the client was closed");
    }
    trouble = "the client was closed";
    firstRound.completeExceptionally(new NotDoneException(ErrorKind.CLOSED, trouble));
  }

  boolean isWritable() {
    return trouble == null && link.isWritable();
  }

  void write(ClientFrame frame) {
    link.write(frame);
  }

  void repeatHandshake() {
    handshakeDue = true;
    if (trouble == null && !handshakeUnanswered) {
      sendHandshake();
    }
  }

  @Override
  public void onFrame(ServerFrame frame) {
    silentSeconds = 0;
    for (Reply reply : frame.getRepliesList()) {
      if (reply.getRequestId() > RequestTable.PROBE_ID) {
        silencesInARow = 0;
      } else if (reply.getRequestId() == RequestTable.HANDSHAKE_ID) {
        takeHandshake(reply);
      }
    }
    owner.onFrame(frame);
  }

  @Override
  public void onWritable() {
    owner.onWritable();
  }

  @Override
  public void onEnd(String why, boolean turnedAway) {
    if (stopped) {
      return;
    }
    boolean wasUp = trouble == null;
    link = null;
    if (connectTimer != null) {
      connectTimer.cancel(false);
    }
    if (turnedAway && !wasUp) {
      denial = new NotDoneException(ErrorKind.UNAUTHENTICATED, address() + ": " + why);
    }
    causes.put(address(), why);
    trouble = causes.entrySet().stream()
        .map(cause -> cause.getKey() + ": " + cause.getValue())
        .collect(Collectors.joining("; "));
    addressIndex = (addressIndex + 1) % options.brokers().size();
    if (wasUp) {
      owner.onStreamLost();
    } else {
      failedDials++;
    }
    ioThread.schedule(this::dial, pauseMillis(), MILLISECONDS);
    if (!wasUp && failedDials % options.brokers().size() == 0) {
      reportFailedRound();
    }
  }

  private String address() {
    return options.brokers().get(addressIndex);
  }

  private void dial() {
    if (stopped) {
      return;
    }
    try {
      link = new Link(address(), options, ioThread, this);
    } catch (IOException | RuntimeException e) {
      firstRound.completeExceptionally(new NotDoneException(ErrorKind.INVALID_ARGUMENT,
          "the address or a file of the credentials cannot be used: " + e, e));
      onEnd(e.toString(), false);
      return;
    }
    Link dialled = link;
    connectTimer = ioThread.schedule(
        () -> dialled.abort("no answer within " + Require.show(options.connectTimeout())),
        options.connectTimeout().toMillis(), MILLISECONDS);
    sendHandshake();
  }

  /** Doubles from 10 ms to 640 ms a round, less a random part so that clients fall out of step. */
  private long pauseMillis() {
    int addresses = options.brokers().size();
    long longest = 10L << Math.min(failedDials / addresses, 6);
    return failedDials % addresses == 0
        ? ThreadLocalRandom.current().nextLong(longest / 2, longest + 1)
        : 0;
  }

  private void reportFailedRound() {
    if (denial != null) {
      firstRound.completeExceptionally(denial);
      owner.onDenied(denial);
      denial = null;
    } else if (!firstRound.isDone()) {
      firstRound.completeExceptionally(new NotDoneException(ErrorKind.UNAVAILABLE,
          "no broker answers at " + trouble + ". Check the address, and that escrow-broker is"
              + " running" + (options.tls().isPresent() ? " and trusts this client" : "")));
    }
  }

  private void sendHandshake() {
    handshakeDue = false;
    handshakeUnanswered = true;
    writeAlone(owner.handshake().setRequestId(RequestTable.HANDSHAKE_ID));
  }

  private void writeAlone(Command.Builder command) {
    link.write(ClientFrame.newBuilder().addCommands(command).build());
  }

  private void takeHandshake(Reply reply) {
    handshakeUnanswered = false;
    Code code = reply.getError().getCode();
    if (reply.hasError() && code != Code.FENCED) {
      NotDoneException refusal = new NotDoneException(reply.getError());
      if (code != Code.RETRY_LATER) {
        firstRound.completeExceptionally(refusal);
      }
      if (code == Code.PERMISSION_DENIED) {
        denial = refusal;
      }
      link.abort("the broker refused: " + refusal.getMessage());
      return;
    }
    owner.onHandshake(reply);
    connectTimer.cancel(false);
    denial = null;
    failedDials = 0;
    causes.clear();
    trouble = null;
    firstRound.complete(null);
    if (handshakeDue) {
      sendHandshake();
    }
  }

  /**
   * gRPC for Java pings at most every 10 s, so this asks for signs of life itself. It counts its
   * own turns, not the time, so that a pause of the JVM is not held against the broker.
   */
  private void listenForLife() {
    if (trouble != null || !owner.awaitsReplies()) {
      silentSeconds = 0;
    } else if (++silentSeconds > SILENT_SECONDS * (1 + silencesInARow)) {
      silencesInARow++;
      link.abort("silent for " + (silentSeconds - 1) + " s");
    } else if (silentSeconds > 1) {
      writeAlone(RequestTable.cancelling(0).setRequestId(RequestTable.PROBE_ID));
    }
  }
}
