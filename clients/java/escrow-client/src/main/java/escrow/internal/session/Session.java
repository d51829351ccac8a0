package escrow.internal.session;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.common.util.concurrent.Uninterruptibles;
import escrow.ConnectionOptions;
import escrow.ErrorKind;
import escrow.EscrowException;
import escrow.NotDoneException;
import escrow.internal.Threads;
import escrow.internal.session.Request.OnClose;
import escrow.v1.BrokerOuterClass.ClientFrame;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.BrokerOuterClass.Reply;
import escrow.v1.BrokerOuterClass.ServerFrame;
import escrow.v1.Producer.Check;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.Function;

/**
 * A pipelined connection that outlives its streams, and repeats what they lose. Thread-safe.
 *
 * <p>One I/O thread owns the requests and the stream. Other threads leave requests in a list, and
 * wake it once for all that gather there. It has one timer, for the earliest deadline.
 */
public final class Session {
  /** What a producer adds. All is called on the I/O thread. */
  interface Hooks {
    /** Cancelling nothing is the cheapest proof that a broker is listening. */
    default Command.Builder handshake() {
      return RequestTable.cancelling(0);
    }

    default void onHandshake(Reply reply) {}

    default void onCheck(Check check) {}
  }

  public static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(10);

  /** Below this, a second frame and sync cost more than their overlap gives. */
  private static final int SMALLEST_SPLIT_WAVE = 96;

  private final Hooks hooks;
  private final ScheduledExecutorService ioThread = Threads.loop(IoThread::new);
  private final Dialer dialer;
  private final RequestTable table = new RequestTable(System.nanoTime());
  /** Whether every request had been answered by then. */
  private final CompletableFuture<Boolean> closed = new CompletableFuture<>();
  private final Set<Runnable> streamLostListeners = ConcurrentHashMap.newKeySet();
  private volatile Duration requestTimeout;
  private volatile long streamsLost;

  // Guarded by this.
  private List<Request> submitted = new ArrayList<>();
  private boolean stepDue;
  private boolean closing;
  private boolean refusing;

  // The I/O thread's.
  private Future<?> timer;
  private long timerAt;
  private boolean draining;

  /** A session that does not register, as a consumer's. */
  public Session(ConnectionOptions options) {
    this(options, new Hooks() {});
  }

  Session(ConnectionOptions options, Hooks hooks) {
    this.hooks = hooks;
    requestTimeout = options.requestTimeout();
    dialer = new Dialer(options, ioThread, new StreamEvents());
  }

  /** Connects in the background, and logs a first round that fails. */
  public void start() {
    dialer.firstRound.whenComplete((connected, failure) -> {
      if (failure instanceof EscrowException e && e.kind() != ErrorKind.CLOSED) {
        Threads.LOG.log(Level.WARNING, () -> "the client will keep trying: " + e.getMessage());
      }
    });
    ioThread.execute(dialer::start);
  }

  /** Tries each address once, and closes if none answers. */
  public void connect() {
    refuseOnIoThread();
    ioThread.execute(dialer::start);
    try {
      await(dialer.firstRound);
    } catch (EscrowException e) {
      close(Duration.ZERO);
      throw e;
    }
  }

  /** Ends, perhaps with an exception, when each address has been tried once. */
  public CompletableFuture<Void> firstRound() {
    return dialer.firstRound;
  }

  /** Why there is no stream, unless there is one. */
  public Optional<String> trouble() {
    return Optional.ofNullable(dialer.trouble());
  }

  public long streamsLost() {
    return streamsLost;
  }

  /** It runs on the I/O thread, and what it submits is in line before the next stream opens. */
  public void addStreamLostListener(Runnable listener) {
    streamLostListeners.add(listener);
  }

  public void removeStreamLostListener(Runnable listener) {
    streamLostListeners.remove(listener);
  }

  synchronized boolean isClosing() {
    return closing;
  }

  public Duration requestTimeout() {
    return requestTimeout;
  }

  public void setRequestTimeout(Duration timeout) {
    requestTimeout = timeout;
  }

  /** Never waits. If the session is closed, the request's callback runs on this thread. */
  public void submit(Request request) {
    if (request.timeout == null) {
      request.timeout = requestTimeout;
    }
    if (!enqueue(request) && request.callback != null) {
      request.callback.done(null, closedFailure());
    }
  }

  public <T> CompletableFuture<T> submit(Request request, Function<Reply, T> read) {
    CompletableFuture<T> result = request.future(read);
    submit(request);
    return result;
  }

  /** Sends a command whose fate does not matter. */
  public void post(Command.Builder command) {
    submit(Request.of(command).onClose(OnClose.WAIT_IF_CONNECTED));
  }

  /**
   * Waits for the reply. An interrupt stays set, and only ends a pull's wait: an interrupted thread
   * must still be able to end its transaction.
   */
  public Reply call(Request request) {
    refuseOnIoThread();
    CompletableFuture<Reply> reply = submit(request, Function.identity());
    if (request.waitNanos > 0) {
      try {
        return reply.get();
      } catch (InterruptedException e) {
        cancel(request);
        Thread.currentThread().interrupt();
      } catch (ExecutionException e) {
        return await(reply);
      }
    }
    return await(reply);
  }

  public Reply call(Command.Builder command) {
    return call(Request.of(command));
  }

  /** Throws the future's own exception, with this thread's stack. */
  public static <T> T await(CompletableFuture<T> result) {
    try {
      return result.join();
    } catch (CompletionException e) {
      if (e.getCause() instanceof EscrowException failure) {
        failure.fillInStackTrace();
        throw failure;
      }
      throw e;
    }
  }

  public static void refuseOnIoThread() {
    if (Thread.currentThread() instanceof IoThread) {
      throw new IllegalStateException("a blocking call would hold up the I/O thread that completes"
          + " futures; use the Async call, or continue on an executor of your own");
    }
  }

  static NotDoneException closedFailure() {
    return new NotDoneException(ErrorKind.CLOSED, "the client has been closed; connect a new one");
  }

  /** Ends a pull early. Requests that are submitted later reach the broker after that. */
  public void cancel(Request pull) {
    enqueue(Request.cancelling(pull));
  }

  void repeatHandshake() {
    ioThread.execute(dialer::repeatHandshake);
  }

  /** Ends waiting pulls, and gives the other requests some time. False if any then had to fail. */
  public boolean close(Duration timeout) {
    refuseOnIoThread();
    synchronized (this) {
      closing = true;
    }
    ioThread.execute(() -> drain(timeout));
    boolean answered = closed.join();
    Uninterruptibles.awaitTerminationUninterruptibly(ioThread);
    return answered;
  }

  private boolean enqueue(Request request) {
    synchronized (this) {
      if (refusing || (closing && request.waitNanos > 0)) {
        return false;
      }
      submitted.add(request);
      if (stepDue) {
        return true;
      }
      stepDue = true;
    }
    ioThread.execute(this::step);
    return true;
  }

  private void admitSubmitted() {
    List<Request> batch;
    synchronized (this) {
      batch = submitted;
      submitted = new ArrayList<>();
      stepDue = false;
    }
    for (Request request : batch) {
      if (request.cancels == null) {
        table.add(request);
      } else {
        table.cancel(request.cancels, System.nanoTime());
      }
    }
  }

  private void step() {
    if (closed.isDone()) {
      return;
    }
    admitSubmitted();
    table.tick(System.nanoTime(), dialer.trouble());
    writeFrames();
    if (draining && !isWorthWaiting()) {
      shutDown();
    } else {
      setTimer();
    }
  }

  private void writeFrames() {
    while (dialer.isWritable()) {
      ClientFrame frame = table.takeFrame();
      if (frame == null) {
        return;
      }
      dialer.write(frame);
    }
  }

  private void setTimer() {
    long now = System.nanoTime();
    long delay = table.nanosToNextTick(now);
    if (timer != null && timerAt - now <= delay) {
      return;
    }
    if (timer != null) {
      timer.cancel(false);
    }
    timerAt = now + delay;
    timer = ioThread.schedule(() -> {
      timer = null;
      step();
    }, delay, NANOSECONDS);
  }

  private void drain(Duration timeout) {
    admitSubmitted();
    draining = true;
    for (Request request : List.copyOf(table.all())) {
      if (request.waitNanos > 0) {
        table.cancel(request, System.nanoTime());
      }
    }
    ioThread.schedule(this::shutDown, NANOSECONDS.convert(timeout), NANOSECONDS);
    if (!timeout.isZero()) {
      step();
    }
  }

  private boolean isWorthWaiting() {
    synchronized (this) {
      if (stepDue) {
        return true;
      }
    }
    return table.all().stream().anyMatch(request -> request.onClose == OnClose.WAIT
        || (request.onClose == OnClose.WAIT_IF_CONNECTED && dialer.trouble() == null));
  }

  private void shutDown() {
    synchronized (this) {
      refusing = true;
    }
    admitSubmitted();
    boolean answered = table.all().stream().noneMatch(request -> request.onClose == OnClose.WAIT);
    table.failAll(ErrorKind.CLOSED, "the client was closed before a broker answered");
    dialer.stop();
    ioThread.shutdown();
    closed.complete(answered);
  }

  private final class StreamEvents implements Dialer.Owner {
    @Override
    public Command.Builder handshake() {
      return hooks.handshake();
    }

    @Override
    public void onHandshake(Reply reply) {
      if (reply.hasError()) {
        table.fence(reply.getError(), System.nanoTime());
      } else {
        hooks.onHandshake(reply);
      }
    }

    @Override
    public void onFrame(ServerFrame frame) {
      long now = System.nanoTime();
      int count = frame.getRepliesCount();
      // When most requests are answered at once, their successors would again travel as one frame,
      // and client and broker would take turns. With two waves, each works on one.
      boolean split = count >= SMALLEST_SPLIT_WAVE && 3 * count > 2 * table.all().size();
      for (int i = 0; i < count; i++) {
        if (split && i == count / 2) {
          admitSubmitted();
          writeFrames();
        }
        table.answer(frame.getReplies(i), now);
      }
      frame.getChecksList().forEach(hooks::onCheck);
      step();
    }

    @Override
    public void onWritable() {
      step();
    }

    @Override
    public void onStreamLost() {
      streamsLost++;
      table.streamEnded(System.nanoTime());
      streamLostListeners.forEach(Runnable::run);
      step();
    }

    @Override
    public void onDenied(NotDoneException denial) {
      table.failAll(denial.kind(), denial.getMessage());
      step();
    }

    @Override
    public boolean awaitsReplies() {
      return !table.all().isEmpty();
    }
  }
}
