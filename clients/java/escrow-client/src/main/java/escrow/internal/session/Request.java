package escrow.internal.session;

import escrow.EscrowException;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Supplier;

/** A command on its way to the broker. Once it is submitted, only the I/O thread touches it. */
public final class Request {
  /** Hears once how a request ended, on the I/O thread. One of the two is null. */
  public interface Callback {
    void done(Reply reply, EscrowException failure);
  }

  /** What a closing session does about an unanswered request. */
  public enum OnClose { WAIT, WAIT_IF_CONNECTED, DROP }

  OnClose onClose = OnClose.WAIT;
  /** Null if nobody waits for the reply. */
  Callback callback;
  /** Requests that carry messages keep their order, and give way to all others. */
  boolean carriesMessages;
  /** It goes ahead of all that waits to be written, also on a new stream. */
  boolean goesFirst;
  /** How long the broker may sit on it, on top of the time-out. */
  long waitNanos;
  /** Null for the session's own. */
  Duration timeout;
  long startedAt = System.nanoTime();
  /** If set, this is no command but stands in line for the cancellation of that pull. */
  Request cancels;

  long id;
  long deadline;
  boolean inFlight;
  /** A stream had it, and ended without a reply. */
  boolean maybeApplied;
  boolean cancelled;
  int deferrals;
  /** Its neighbours among the unanswered requests that carry messages. */
  Request earlier;
  Request later;

  private final Supplier<Command.Builder> maker;
  private Command.Builder command;

  private Request(Supplier<Command.Builder> maker) {
    this.maker = maker;
  }

  public static Request of(Command.Builder command) {
    Request request = new Request(null);
    request.command = command;
    return request;
  }

  /** The command is made when it is first written, and so after the stream has registered. */
  public static Request whenConnected(Supplier<Command.Builder> maker) {
    return new Request(maker);
  }

  static Request cancelling(Request pull) {
    Request request = new Request(null);
    request.cancels = pull;
    return request;
  }

  public Request carryingMessages() {
    carriesMessages = true;
    return this;
  }

  Request first() {
    goesFirst = true;
    return this;
  }

  public Request waiting(Duration wait) {
    waitNanos = wait.toNanos();
    return this;
  }

  public Request within(Duration limit) {
    timeout = limit;
    return this;
  }

  public Request onClose(OnClose treatment) {
    onClose = treatment;
    return this;
  }

  public Request then(Callback whenDone) {
    callback = whenDone;
    return this;
  }

  /** Sets the callback to one that completes the future. */
  public <T> CompletableFuture<T> future(Function<Reply, T> read) {
    CompletableFuture<T> result = new CompletableFuture<>();
    callback = (reply, failure) -> {
      if (failure == null) {
        result.complete(read.apply(reply));
      } else {
        result.completeExceptionally(failure);
      }
    };
    return result;
  }

  /** Whether the reply to an earlier try was lost. For any thread, once the request has ended. */
  public boolean wasRepeated() {
    return maybeApplied;
  }

  Command.Builder command() {
    if (command == null) {
      command = maker.get();
    }
    return command;
  }

  Command.RequestCase type() {
    return command == null ? Command.RequestCase.REQUEST_NOT_SET : command.getRequestCase();
  }

  boolean inDoubt() {
    return inFlight || maybeApplied;
  }

  long nanosLeft(long now) {
    if (inFlight) {
      return deadline + waitNanos - now;
    }
    return cancelled ? 0 : deadline - now;
  }
}
