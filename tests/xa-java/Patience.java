package escrow.xa;

import java.time.Duration;
import java.util.concurrent.Callable;

/** Waiting for conditions. */
final class Patience {
  /** Only a failing test waits this long. */
  static final Duration LIMIT = Duration.ofSeconds(60);

  private Patience() {}

  static void until(Callable<Boolean> condition) throws Exception {
    Deadline deadline = Deadline.after(LIMIT);
    while (!condition.call()) {
      if (deadline.passed()) {
        throw new AssertionError("the condition did not come to hold");
      }
      Thread.sleep(5);
    }
  }
}
