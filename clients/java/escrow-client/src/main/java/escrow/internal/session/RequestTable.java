package escrow.internal.session;

import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.OutcomeUnknownException;
import escrow.internal.Require;
import escrow.internal.Threads;
import escrow.v1.BrokerOuterClass.CancelRequest;
import escrow.v1.BrokerOuterClass.ClientFrame;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Command.RequestCase;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.Types;
import escrow.v1.Types.Error.Code;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.function.Function;

/**
 * The unanswered requests of a session: what to write next, what to repeat, and what each failure
 * means. It has no thread or clock. Times are those of {@link System#nanoTime}.
 */
final class RequestTable {
  /** Not in the table. */
  static final long HANDSHAKE_ID = 1;
  static final long PROBE_ID = 2;

  /** Small enough that the client, the broker and its disk can each work on another. */
  private static final int FRAME_BYTES = 256 << 10;
  private static final int FRAME_COMMANDS = 512;
  private static final long FIRST_PAUSE_NANOS = 5_000_000;
  private static final int MOST_DOUBLINGS = 6;
  /** Finding what is overdue takes a pass over all requests, so it is done no more often. */
  private static final long EXPIRY_STEP_NANOS = 10_000_000;
  private static final long FAR_NANOS = Duration.ofDays(1).toNanos();

  private final Map<Long, Request> requests = new LinkedHashMap<>();
  private final Queue<Request> opening = new ArrayDeque<>();
  private final Queue<Request> finishing = new ArrayDeque<>();
  private final Queue<Request> starting = new ArrayDeque<>();
  private long lastId = PROBE_ID;
  private Request lastCarrier;
  private long nextExpiry;
  /** After RETRY_LATER, no messages are written until {@code resumeAt}. */
  private boolean paused;
  private long resumeAt;
  private String lastDeferral = "";
  private Types.Error fence;

  RequestTable(long now) {
    nextExpiry = now + FAR_NANOS;
  }

  Collection<Request> all() {
    return requests.values();
  }

  long nanosToNextTick(long now) {
    return paused ? Math.min(nextExpiry - now, resumeAt - now) : nextExpiry - now;
  }

  void add(Request request) {
    request.id = ++lastId;
    request.deadline = request.startedAt + request.timeout.toNanos();
    request.cancelled |= fence != null && request.type() == RequestCase.PULL;
    if (request.carriesMessages) {
      request.earlier = lastCarrier;
      if (lastCarrier != null) {
        lastCarrier.later = request;
      }
      lastCarrier = request;
    }
    requests.put(request.id, request);
    queueOf(request).add(request);
    expireBy(request.cancelled ? request.startedAt : request.deadline);
  }

  /** Ends a pull early. One that the broker has still gets its reply. */
  void cancel(Request pull, long now) {
    if (pull.cancelled || !requests.containsKey(pull.id)) {
      return;
    }
    pull.cancelled = true;
    expireBy(now);
    if (pull.inFlight) {
      add(Request.of(cancelling(pull.id)).within(pull.timeout));
    }
  }

  static Command.Builder cancelling(long requestId) {
    return Command.newBuilder().setCancel(CancelRequest.newBuilder().setRequestId(requestId));
  }

  void fence(Types.Error refusal, long now) {
    fence = refusal;
    requests.values().forEach(each -> each.cancelled |= each.type() == RequestCase.PULL);
    expireBy(now);
  }

  /** Null if there is nothing to write. */
  ClientFrame takeFrame() {
    ClientFrame.Builder frame = ClientFrame.newBuilder();
    int bytes = 0;
    while (bytes < FRAME_BYTES && frame.getCommandsCount() < FRAME_COMMANDS) {
      Request next = takeNext();
      if (next == null) {
        break;
      }
      if (!next.cancelled) {
        Command.Builder command = next.command().setRequestId(next.id);
        if (next.carriesMessages) {
          command.setAfter(next.earlier == null ? 0 : next.earlier.id);
        }
        Command built = command.build();
        frame.addCommands(built);
        bytes += built.getSerializedSize();
        next.inFlight = true;
      }
    }
    int count = frame.getCommandsCount();
    return count == 0 ? null : frame.setAlone(count == requests.size()).build();
  }

  void answer(Reply reply, long now) {
    Request request = requests.get(reply.getRequestId());
    if (request == null || !request.inFlight) {
      return;
    }
    if (reply.getResponseCase().getNumber() == request.type().getNumber()) {
      finish(request, reply, null);
    } else if (reply.getError().getCode() == Code.RETRY_LATER) {
      defer(request, reply.getError(), now);
    } else {
      finish(request, null, request.callback == null ? null : refusalOf(request, reply));
    }
  }

  void streamEnded(long now) {
    // A cancel means nothing to another stream.
    requests.values().removeIf(request -> request.type() == RequestCase.CANCEL);
    for (Request request : requests.values()) {
      if (request.inFlight && request.waitNanos > 0) {
        // The time that a pull spent waiting at the broker was not lost to trouble.
        request.deadline = now + request.timeout.toNanos();
      }
      request.maybeApplied |= request.inFlight;
      request.inFlight = false;
    }
    expireBy(now);
    requeue();
  }

  /** Ends a pause, and fails what is overdue. {@code trouble} is null while a stream is up. */
  void tick(long now, String trouble) {
    if (paused && now - resumeAt >= 0) {
      requeue();
    }
    if (now - nextExpiry < 0) {
      return;
    }
    nextExpiry = now + FAR_NANOS;
    for (Request request : List.copyOf(requests.values())) {
      long left = request.nanosLeft(now);
      if (left > 0) {
        expireBy(now + Math.max(left, EXPIRY_STEP_NANOS));
      } else {
        finish(request, null, request.callback == null ? null : overdue(request, trouble));
      }
    }
    opening.removeIf(request -> !requests.containsKey(request.id));
    finishing.removeIf(request -> !requests.containsKey(request.id));
    starting.removeIf(request -> !requests.containsKey(request.id));
  }

  /** Fails all. Those that the broker may have taken are told so. */
  void failAll(ErrorKind kind, String why) {
    Function<Request, EscrowException> failure = request -> request.inDoubt() && !onlyReads(request)
        ? new OutcomeUnknownException(why)
        : new NotDoneException(kind, why);
    List.copyOf(requests.values()).forEach(each -> finish(each, null, failure.apply(each)));
    requeue();
  }

  private void finish(Request request, Reply reply, EscrowException failure) {
    requests.remove(request.id);
    if (request.earlier != null) {
      request.earlier.later = request.later;
    }
    if (request.later != null) {
      request.later.earlier = request.earlier;
    }
    if (request == lastCarrier) {
      lastCarrier = request.earlier;
    }
    request.earlier = null;
    request.later = null;
    try {
      if (request.callback != null) {
        request.callback.done(reply, failure);
      }
    } catch (RuntimeException e) {
      Threads.LOG.log(Level.ERROR, "a request's callback threw", e);
    }
  }

  private void expireBy(long time) {
    if (time - nextExpiry < 0) {
      nextExpiry = time;
    }
  }

  private Request takeNext() {
    if (!opening.isEmpty()) {
      return opening.poll();
    }
    return finishing.isEmpty() && !paused ? starting.poll() : finishing.poll();
  }

  private Queue<Request> queueOf(Request request) {
    if (request.goesFirst) {
      return opening;
    }
    return request.carriesMessages ? starting : finishing;
  }

  private void requeue() {
    paused = false;
    opening.clear();
    finishing.clear();
    starting.clear();
    for (Request request : requests.values()) {
      if (!request.inFlight) {
        queueOf(request).add(request);
      }
    }
  }

  private void defer(Request request, Types.Error refusal, long now) {
    request.inFlight = false;
    long until = now + (FIRST_PAUSE_NANOS << Math.min(request.deferrals++, MOST_DOUBLINGS));
    if (!paused || until - resumeAt < 0) {
      resumeAt = until;
    }
    paused = true;
    expireBy(now + request.nanosLeft(now));
    lastDeferral = refusal.getMessage();
  }

  private EscrowException overdue(Request request, String trouble) {
    if (request.cancelled) {
      return fence != null
          ? new NotDoneException(fence)
          : new NotDoneException(ErrorKind.CLOSED, "the pull was closed or interrupted");
    }
    boolean deferred = !request.inFlight && (request.deferrals > 0 || paused);
    String slowness = deferred ? lastDeferral : "the broker or the network is too slow";
    String within = " within " + Require.show(request.timeout) + " ("
        + (trouble == null ? slowness : trouble) + "); ";
    return request.inDoubt()
        ? new OutcomeUnknownException(
            "the broker did not answer" + within + "the request may have taken effect")
        : new NotDoneException(ErrorKind.UNAVAILABLE,
            "no broker took the request" + within + "it is safe to try again");
  }

  private EscrowException refusalOf(Request request, Reply reply) {
    if (!reply.hasError()) {
      return new OutcomeUnknownException("the broker's reply does not match the request");
    }
    Types.Error error = reply.getError();
    if (request.maybeApplied && !settlesEarlierTries(request, error.getCode())) {
      return new OutcomeUnknownException("the reply to an earlier try was lost, and the repeat was"
          + " refused: " + error.getMessage());
    }
    // The broker forgets a fenced producer after a while.
    return new NotDoneException(fence != null && error.getCode() == Code.STALE_ID ? fence : error);
  }

  private static boolean settlesEarlierTries(Request request, Code code) {
    return switch (code) {
      case CONFLICT, FENCED, INVALID_ARGUMENT, TOO_LARGE -> true;
      // The broker recognizes a repeat before it looks at receipts.
      case LEASE_LOST -> request.type() == RequestCase.STAGE;
      // The repeat of an attach that holds would have been accepted.
      default -> onlyReads(request) || request.type() == RequestCase.ATTACH;
    };
  }

  /** A pull whose reply was lost has only taken leases, which run out. */
  private static boolean onlyReads(Request request) {
    return request.type() == RequestCase.PULL || request.type() == RequestCase.READ;
  }
}
