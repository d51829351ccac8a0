package escrow.jmstest;

import java.util.concurrent.FutureTask;

/** A manager's time-out, at a moment of the test's choosing. */
final class Reaper {
  interface Rollback {
    void run() throws Exception;
  }

  private Reaper() {}

  /** Runs it on another thread, and waits for that. */
  static void run(Rollback rollback) throws Exception {
    FutureTask<Void> task = new FutureTask<>(() -> {
      rollback.run();
      return null;
    });
    new Thread(task, "reaper").start();
    task.get();
  }
}
