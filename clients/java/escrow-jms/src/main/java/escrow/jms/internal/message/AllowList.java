package escrow.jms.internal.message;

import com.google.common.base.CharMatcher;
import com.google.common.base.Splitter;
import java.io.InvalidObjectException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;

/** The classes that a received ObjectMessage may instantiate. */
public final class AllowList {
  /** Values and plain collections. Object and Map.Entry are there for the collections' arrays. */
  private static final String HARMLESS = String.join(";",
      within("java.lang.", "Object String Boolean Character Number Byte Short Integer Long Float"
          + " Double Enum"),
      within("java.math.", "BigInteger BigDecimal"),
      within("java.util.", "ArrayList LinkedList ArrayDeque Vector HashMap LinkedHashMap TreeMap"
          + " Hashtable HashSet LinkedHashSet TreeSet Map$Entry Arrays$ArrayList CollSer"
          + " ImmutableCollections$* Collections$Empty* Collections$Singleton*"
          + " Collections$Unmodifiable* Date UUID Currency Locale"),
      "java.time.*");
  /** Reading takes stack for each level. */
  private static final int DEFAULT_DEPTH = 24;
  /** A hash table may have this many slots for each byte of its entries. */
  private static final int ARRAY_SLOTS_PER_BYTE = 4;

  private final ObjectInputFilter filter;

  /**
   * Adds the application's own classes to the harmless ones.
   *
   * @param patterns as for {@code jdk.serialFilter}, with commas or semicolons between them
   * @throws IllegalArgumentException if one is malformed
   */
  public AllowList(String patterns) {
    String trusted = String.join(";",
        Splitter.on(CharMatcher.anyOf(",;").or(CharMatcher.whitespace())).split(patterns));
    filter = ObjectInputFilter.Config.createFilter(
        "maxdepth=" + DEFAULT_DEPTH + ";" + trusted + ";" + HARMLESS + ";!*");
  }

  private static String within(String prefix, String names) {
    return prefix + names.replace(" ", ";" + prefix);
  }

  Check checkOf(int bodySize) {
    return new Check(1024 + (long) ARRAY_SLOTS_PER_BYTE * bodySize);
  }

  /** The filter of one body. */
  final class Check implements ObjectInputFilter {
    private final Expansion expansion = new Expansion();
    /** For all its arrays together, since each is allocated before its elements are read. */
    private long slotsLeft;
    private String refusal;

    private Check(long slots) {
      slotsLeft = slots;
    }

    /** A filter that is set for the whole JVM goes on applying. */
    void guard(ObjectInputStream in) {
      in.setObjectInputFilter(ObjectInputFilter.merge(this, in.getObjectInputFilter()));
    }

    /** For each object that has been read, before another gets it. */
    void checkRead(Object object) throws InvalidObjectException {
      if (!expansion.add(object)) {
        refusal = "its collections hold over " + Expansion.MOST_VALUES
            + " values, if shared ones are counted each time";
        throw new InvalidObjectException(refusal);
      }
    }

    /** Null unless it has refused something. */
    String refusal() {
      return refusal;
    }

    @Override
    public Status checkInput(FilterInfo found) {
      slotsLeft -= Math.max(0, found.arrayLength());
      if (slotsLeft < 0) {
        refusal = "its arrays claim more elements than the body can hold";
        return Status.REJECTED;
      }
      Status status = filter.checkInput(found);
      if (status == Status.REJECTED && refusal == null) {
        refusal = "the connection factory's trustedClasses do not allow "
            + (found.serialClass() == null ? "an object" : found.serialClass().getTypeName())
            + " at depth " + found.depth();
      }
      return status;
    }
  }
}
