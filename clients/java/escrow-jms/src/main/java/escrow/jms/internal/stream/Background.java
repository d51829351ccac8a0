package escrow.jms.internal.stream;

import static java.util.concurrent.TimeUnit.SECONDS;

import escrow.internal.Threads;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.BooleanSupplier;

/** The provider's threads. Each ends soon after it has run out of work. */
public final class Background {
  private static final int IDLE_SECONDS = 2;

  /** For all connections, so its tasks must be quick. */
  public static final ScheduledExecutorService TIMERS = newTimers();

  private Background() {}

  /** Runs its tasks in order, one at a time. It needs no shutdown. */
  public static Executor serial(String name) {
    return new ThreadPoolExecutor(
        0, 1, IDLE_SECONDS, SECONDS, new LinkedBlockingQueue<>(), Threads.daemons(name));
  }

  /** Unlike the others, such a thread keeps the JVM alive. */
  public static void startUserThread(String name, Runnable work) {
    Thread thread = new Thread(work, name);
    thread.setDaemon(false);
    thread.start();
  }

  /** Waits on a monitor that the caller holds. An interrupt does not end that, and stays set. */
  public static void await(Object monitor, BooleanSupplier condition) {
    boolean interrupted = false;
    while (!condition.getAsBoolean()) {
      try {
        monitor.wait();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private static ScheduledExecutorService newTimers() {
    ScheduledThreadPoolExecutor timers = Threads.loop(Threads.daemons("escrow-jms-timers"));
    timers.setKeepAliveTime(IDLE_SECONDS, SECONDS);
    timers.allowCoreThreadTimeOut(true);
    return timers;
  }
}
