package escrow.internal.session;

import static java.util.concurrent.TimeUnit.MINUTES;

import escrow.Verdict;
import escrow.internal.Require;
import escrow.internal.Threads;
import escrow.v1.BrokerOuterClass.Command;
import escrow.v1.Producer.AnswerRequest;
import escrow.v1.Producer.Check;
import escrow.v1.Producer.RegisterRequest;
import escrow.v1.Types.Outcome;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.Consumer;
import java.util.function.Function;

/** Gives each check to the guard that its half names, or to the checker, on a pool of threads. */
public final class Checks {
  private static final int MOST_GUARDS = 1024;
  private static final int DETAIL_CHARACTERS = 256;
  /**
   * The transactions whose work may still be running, which a checker would find no trace of. It is
   * for the whole process, since the broker may ask any producer of the group.
   */
  private static final Map<String, Reference<Object>> RUNNING = new ConcurrentHashMap<>();

  private final Function<Check, Verdict> checker;
  private final Consumer<Command.Builder> post;
  private final ThreadPoolExecutor pool;
  private final Map<String, Function<Check, Verdict>> guards = new ConcurrentHashMap<>();
  private final Set<String> unanswered = ConcurrentHashMap.newKeySet();
  private final Set<Thread> answering = ConcurrentHashMap.newKeySet();

  /** {@code checker} may be null. */
  Checks(Function<Check, Verdict> checker, int threads, Consumer<Command.Builder> post) {
    this.checker = checker;
    this.post = post;
    pool = new ThreadPoolExecutor(threads, threads, 1, MINUTES, new ArrayBlockingQueue<>(threads),
        Threads.daemons("escrow-check"));
    pool.allowCoreThreadTimeOut(true);
  }

  /** Until {@link #allow}, or until the application has dropped the handle. */
  public static void holdOff(String transactionId, Object handle) {
    RUNNING.put(transactionId, new WeakReference<>(handle));
  }

  public static void allow(String transactionId) {
    RUNNING.remove(transactionId);
  }

  void addGuard(String databaseId, Function<Check, Verdict> guard) {
    Require.that(guards.size() < MOST_GUARDS, "a producer may have 1,024 guards; connect another");
    Require.that(guards.putIfAbsent(databaseId, guard) == null,
        "the producer has a guard on this database already; share that one");
  }

  void removeGuard(String databaseId) {
    guards.remove(databaseId);
  }

  /** Tells the broker which checks this producer takes. */
  void describe(RegisterRequest.Builder registration) {
    RegisterRequest.Scope scope = RegisterRequest.Scope.newBuilder()
        .setUnguarded(checker != null).addAllGuards(guards.keySet()).build();
    boolean answers = scope.getUnguarded() || scope.getGuardsCount() > 0;
    registration.setScope(scope).setMaxChecksInFlight(answers ? pool.getMaximumPoolSize() : 0);
  }

  void ask(Check check) {
    if (RUNNING.computeIfPresent(check.getId(), (id, held) -> held.refersTo(null) ? null : held)
        != null) {
      send(answerOf(check, Verdict.unknown("its local work is still running")).setRunning(true));
    } else if (unanswered.add(check.getId())) { // Or else the earlier one's answer serves for both.
      try {
        pool.execute(() -> conclude(check, judge(check)));
      } catch (RejectedExecutionException e) {
        conclude(check, Verdict.unknown("the producer is closing, or its check threads are busy"));
      }
    }
  }

  /** Waits for those that are being answered. */
  void close() {
    if (answering.contains(Thread.currentThread())) {
      throw new IllegalStateException("a checker cannot close its producer; use another thread");
    }
    Threads.finish(pool);
  }

  private Verdict judge(Check check) {
    String databaseId = check.getMessagesCount() == 0 ? "" : check.getMessages(0).getGuard();
    // A guard's half never goes to the checker, which would find no trace and roll it back.
    Function<Check, Verdict> judge = databaseId.isEmpty() ? checker : guards.get(databaseId);
    if (judge == null) {
      return Verdict.unknown(databaseId.isEmpty()
          ? "it was not sent through a guard, and the producer has no checker"
          : "wrong database: the producer has no guard on " + databaseId);
    }
    if (pool.isShutdown()) {
      return Verdict.unknown("the producer is closing");
    }
    answering.add(Thread.currentThread());
    try {
      Verdict verdict = judge.apply(check);
      return verdict == null ? Verdict.unknown("the checker returned null") : verdict;
    } catch (RuntimeException | Error e) {
      return Verdict.unknown("the checker threw " + e);
    } finally {
      answering.remove(Thread.currentThread());
    }
  }

  private void conclude(Check check, Verdict verdict) {
    // First, or the check that this answer prompts might go unanswered.
    unanswered.remove(check.getId());
    send(answerOf(check, verdict));
  }

  /** The broker asks again if the answer is lost. */
  private void send(AnswerRequest.Builder answer) {
    post.accept(Command.newBuilder().setAnswer(answer));
  }

  private static AnswerRequest.Builder answerOf(Check check, Verdict verdict) {
    String detail = verdict.detail();
    return AnswerRequest.newBuilder()
        .setId(check.getId())
        .setDetail(detail.substring(0, Math.min(detail.length(), DETAIL_CHARACTERS)))
        .setOutcome(switch (verdict.kind()) {
          case COMMIT -> Outcome.OUTCOME_COMMIT;
          case ROLLBACK -> Outcome.OUTCOME_ROLLBACK;
          case UNKNOWN -> Outcome.OUTCOME_UNSPECIFIED;
        });
  }
}
