package escrow.consumer;

import escrow.internal.Require;
import escrow.v1.Consumer;

/**
 * Which messages a consumer wants. One that does not match waits for another consumer if a recent
 * filter of the group wants it, and is otherwise skipped for the group.
 */
public final class Filter {
  private static final int MOST_BYTES = 8 << 10;

  final Consumer.Filter wire;
  final boolean leavesUnmatched;

  private Filter(Consumer.Filter.Builder wire) {
    this(wire.build(), false);
  }

  private Filter(Consumer.Filter wire, boolean leavesUnmatched) {
    this.wire = wire;
    this.leavesUnmatched = leavesUnmatched;
  }

  /** Such as {@code red || blue}. No tags, or {@code *}, match everything. */
  public static Filter tags(String tags) {
    Consumer.Filter.Builder wire = Consumer.Filter.newBuilder();
    Require.text("the filter", tags, MOST_BYTES);
    return new Filter(tags.isEmpty() ? wire : wire.setTags(tags));
  }

  /** Over the properties and TAGS, such as {@code region = 'eu' AND total > 100}. */
  public static Filter sql(String condition) {
    return new Filter(
        Consumer.Filter.newBuilder().setSql(Require.text("the filter", condition, MOST_BYTES)));
  }

  /** A JMS message selector, such as {@code JMSType = 'paid' AND region LIKE 'eu-%'}. */
  public static Filter jms(String selector) {
    return new Filter(
        Consumer.Filter.newBuilder().setJms(Require.text("the filter", selector, MOST_BYTES)));
  }

  /** The same, but it skips nothing: what it does not match stays for the group's others. */
  public Filter leavingUnmatched() {
    return new Filter(wire, true);
  }
}
