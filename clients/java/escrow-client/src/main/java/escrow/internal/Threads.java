package escrow.internal;

import com.google.common.util.concurrent.ThreadFactoryBuilder;
import com.google.common.util.concurrent.Uninterruptibles;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;

/** The library's own threads, and its log. */
public final class Threads {
  public static final System.Logger LOG = System.getLogger("escrow");

  private Threads() {}

  public static ThreadFactory daemons(String name) {
    return new ThreadFactoryBuilder().setNameFormat(name + "-%d").setDaemon(true).build();
  }

  /** One thread with timers. After a shutdown it drops those, and any new task. */
  public static ScheduledThreadPoolExecutor loop(ThreadFactory factory) {
    var loop = new ScheduledThreadPoolExecutor(1, factory, new ThreadPoolExecutor.DiscardPolicy());
    loop.setRemoveOnCancelPolicy(true);
    loop.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
    return loop;
  }

  /** Shuts it down, and waits for its running tasks. */
  public static void finish(ExecutorService executor) {
    executor.shutdown();
    Uninterruptibles.awaitTerminationUninterruptibly(executor);
  }
}
