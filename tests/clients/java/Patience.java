package escrow;

import java.time.Duration;
import java.util.concurrent.Callable;

/** Waiting for conditions. */
public final class Patience {
  /** Only a failing test waits this long. */
  public static final Duration LIMIT = Duration.ofSeconds(60);

  private Patience() {}

  public static void until(Callable<Boolean> condition) throws Exception {
    long began = System.nanoTime();
    while (!condition.call()) {
      if (System.nanoTime() - began > LIMIT.toNanos()) {
        throw new AssertionError("the condition did not come to hold");
      }
      Thread.sleep(5);
    }
  }
}
