package escrow.consumer;

import escrow.internal.Require;
import escrow.v1.Consumer;
import java.time.Instant;

/** A place in a topic. */
public final class Start {
  final Consumer.Start wire;

  private Start(Consumer.Start.Builder wire) {
    this.wire = wire.build();
  }

  /** The oldest retained message. */
  public static Start oldest() {
    return new Start(Consumer.Start.newBuilder());
  }

  /** The first retained message at or after an offset, which may not lie past the topic's end. */
  public static Start offset(long first) {
    return new Start(Consumer.Start.newBuilder()
        .setOffset(Require.within("the offset", first, 0L, Long.MAX_VALUE)));
  }

  /** The first message released at or after a time, to the millisecond. */
  public static Start time(Instant since) {
    return new Start(Consumer.Start.newBuilder().setReleasedAtMs(since.toEpochMilli()));
  }

  /** The next message to be released. */
  public static Start end() {
    return new Start(Consumer.Start.newBuilder().setEnd(true));
  }
}
