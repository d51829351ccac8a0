package escrow.internal;

import com.google.common.base.Utf8;
import java.time.Duration;
import java.util.Locale;

/** Checks of options. Each gives its value back, or throws {@link IllegalArgumentException}. */
public final class Require {
  public static final Duration MILLISECOND = Duration.ofMillis(1);
  public static final Duration DAY = Duration.ofDays(1);

  private Require() {}

  public static void that(boolean holds, String otherwise) {
    if (!holds) {
      throw new IllegalArgumentException(otherwise);
    }
  }

  public static <T extends Comparable<T>> T within(String what, T value, T least, T most) {
    if (value.compareTo(least) < 0 || value.compareTo(most) > 0) {
      throw new IllegalArgumentException(what + " is " + show(value) + "; it must be from "
          + show(least) + " to " + show(most));
    }
    return value;
  }

  public static Duration timeout(String what, Duration value) {
    return within(what, value, MILLISECOND, DAY);
  }

  public static String text(String what, String value, int maxBytes) {
    within("the size in bytes of " + what, Utf8.encodedLength(value), 0, maxBytes);
    return value;
  }

  /** Writes a duration as 1m30s. */
  public static String show(Object value) {
    String text = value.toString();
    return value instanceof Duration ? text.substring(2).toLowerCase(Locale.ROOT) : text;
  }
}
