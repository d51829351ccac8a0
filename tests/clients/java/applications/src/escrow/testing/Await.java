package escrow.testing;

import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Waiting for conditions. */
public final class Await {
  /** Only a failing test waits this long. */
  public static final Duration LIMIT = Duration.ofMinutes(3);

  private Await() {}

  public static void await(String what, BooleanSupplier condition) {
    long deadline = System.nanoTime() + LIMIT.toNanos();
    for (long pause = 2; !condition.getAsBoolean(); pause = Math.min(2 * pause, 200)) {
      if (System.nanoTime() - deadline > 0) {
        throw new AssertionError("waited in vain for " + what);
      }
      LockSupport.parkNanos(pause * 1_000_000);
    }
  }
}
