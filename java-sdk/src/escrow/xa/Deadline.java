package escrow.xa;

import java.time.Duration;

/** A time on the monotonic clock. */
record Deadline(long nanoTime) {
  static Deadline after(Duration duration) {
    return new Deadline(System.nanoTime() + duration.toNanos());
  }

  /** Never negative. */
  Duration left() {
    return Duration.ofNanos(Math.max(0, nanoTime - System.nanoTime()));
  }

  boolean passed() {
    return left().isZero();
  }

  /** This one, or the one after {@code limit} if that is sooner. */
  Deadline within(Duration limit) {
    return limit.compareTo(left()) < 0 ? after(limit) : this;
  }
}
