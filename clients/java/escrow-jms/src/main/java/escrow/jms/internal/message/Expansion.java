package escrow.jms.internal.message;

import com.google.common.collect.Iterables;
import java.util.Collection;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/**
 * Counts the values in a body's collections as hashing them would: a shared one each time that it
 * occurs. A kilobyte of lists that each hold the one before twice would take years to hash.
 */
final class Expansion {
  static final long MOST_VALUES = 100_000_000;

  private final Map<Object, Long> sizes = new IdentityHashMap<>();
  private long total;

  /** For each object that has been read. False once there are too many values. */
  boolean add(Object object) {
    // An application's own collection may do anything when it is iterated.
    if (object != null && object.getClass().getClassLoader() == null) {
      long size = sizeOf(object);
      if (size > 0) {
        sizes.put(object, size);
        total += size;
      }
    }
    return total <= MOST_VALUES;
  }

  private long sizeOf(Object object) {
    long size = 0;
    try {
      for (Object part : partsOf(object)) {
        size += 1 + sizes.getOrDefault(part, 0L);
      }
    } catch (RuntimeException unfinished) {
      // It is a view of a collection that is still being read.
    }
    return size;
  }

  private static Iterable<?> partsOf(Object object) {
    if (object instanceof Map<?, ?> map) {
      return Iterables.concat(map.keySet(), map.values());
    }
    return object instanceof Collection<?> collection ? collection : List.of();
  }
}
