package escrow.internal.session;

import com.google.common.base.Ascii;
import escrow.ConnectionOptions;
import escrow.NotDoneException;
import escrow.Verdict;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Producer.Check;
import escrow.v1.Producer.DecideRequest;
import escrow.v1.Producer.FindUndecidedRequest;
import escrow.v1.Producer.FindUndecidedResponse;
import escrow.v1.Producer.RegisterRequest;
import escrow.v1.Types.Outcome;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** A session that registers as a producer: it makes ids, bounds sends, and answers checks. */
public final class ProducerSession {
  /** {@code checker} may be null. */
  public record Settings(String transactionalId, Function<Check, Verdict> checker, int checkThreads,
      int bufferedRequests, long bufferedBytes) {
    public static final Settings DEFAULT = new Settings("", null, 8, 16_384, 64 << 20);
  }

  private final RegisterRequest registration;
  private final Session session;
  private final SendBuffer buffer;
  private final Checks checks;

  // Guarded by this. Until the first registration, the producer id is one of its own making.
  private String producerId = HexFormat.of().toHexDigits(new SecureRandom().nextLong());
  private boolean registered;
  private long sequence;

  public ProducerSession(ConnectionOptions options, String group, Settings settings) {
    registration = RegisterRequest.newBuilder()
        .setGroup(Limits.checkName("producer group", group))
        .setTransactionalId(settings.transactionalId())
        .setClientName(options.clientName().orElseGet(ProducerSession::hostAndPid))
        .build();
    session = new Session(options, new Registrar());
    buffer = new SendBuffer(settings.bufferedRequests(), settings.bufferedBytes());
    checks = new Checks(settings.checker(), settings.checkThreads(), session::post);
  }

  public Session session() {
    return session;
  }

  public String group() {
    return registration.getGroup();
  }

  public synchronized String nextId() {
    return producerId + "-" + ++sequence;
  }

  /** Whether the broker will know the producer id of {@link #nextId}. */
  public synchronized boolean isRegistered() {
    return registered;
  }

  /**
   * Submits a send or prepare through the send buffer. Its callback hears of any failure.
   *
   * @param patience how long to wait for room, which counts against the request's time-out
   */
  public void submit(Request request, int bytes, Duration patience) {
    Request.Callback callback = request.callback;
    try {
      buffer.reserve(bytes, patience.toNanos());
    } catch (NotDoneException e) {
      callback.done(null, e);
      return;
    }
    session.submit(request.carryingMessages().then((reply, failure) -> {
      buffer.release(bytes);
      callback.done(reply, failure);
    }));
  }

  public static Command.Builder decision(String id, boolean commit) {
    return Command.newBuilder().setDecide(DecideRequest.newBuilder()
        .setId(id).setOutcome(commit ? Outcome.OUTCOME_COMMIT : Outcome.OUTCOME_ROLLBACK));
  }

  /** Lists those of the ids that are pending or parked. Without ids, it is a ping. */
  public CompletableFuture<FindUndecidedResponse> findUndecided(
      List<String> ids, Duration timeout) {
    Command.Builder find =
        Command.newBuilder().setFindUndecided(FindUndecidedRequest.newBuilder().addAllIds(ids));
    return session.submit(
        Request.of(find).within(timeout).onClose(Request.OnClose.DROP), Reply::getFindUndecided);
  }

  public void addGuard(String databaseId, Function<Check, Verdict> guard) {
    checks.addGuard(databaseId, guard);
    session.repeatHandshake();
  }

  public void removeGuard(String databaseId) {
    checks.removeGuard(databaseId);
    session.repeatHandshake();
  }

  /** As {@link Session#close}, after the running checks. */
  public boolean close(Duration timeout) {
    Session.refuseOnIoThread();
    checks.close();
    buffer.close();
    return session.close(timeout);
  }

  private static String hostAndPid() {
    String host;
    try {
      host = InetAddress.getLocalHost().getHostName();
    } catch (UnknownHostException e) {
      host = "unknown";
    }
    return Ascii.truncate(host, 100, "") + ":" + ProcessHandle.current().pid();
  }

  private final class Registrar implements Session.Hooks {
    @Override
    public Command.Builder handshake() {
      RegisterRequest.Builder request = registration.toBuilder();
      checks.describe(request);
      synchronized (ProducerSession.this) {
        request.setProducerId(registered ? producerId : "");
      }
      return Command.newBuilder().setRegisterProducer(request);
    }

    @Override
    public void onHandshake(Reply reply) {
      String given = reply.getRegisterProducer().getProducerId();
      synchronized (ProducerSession.this) {
        registered = true;
        if (!given.equals(producerId)) {
          producerId = given;
          sequence = 0;
        }
      }
    }

    @Override
    public void onCheck(Check check) {
      checks.ask(check);
    }
  }
}
