package escrow.consumer;

import com.google.common.collect.Comparators;
import escrow.internal.session.Reasons;
import escrow.v1.Consumer.NackRequest;
import java.time.Duration;

/** What a handler wants done with its message. */
public final class Disposition {
  /** For messages that no handler has seen, so that they use up no attempt. */
  static final Disposition UNTRIED = nack(NackRequest.newBuilder().setUntried(true));

  private static final Disposition ACK = new Disposition(null);
  private static final Disposition RETRY = nack(NackRequest.newBuilder());
  private static final Disposition REJECT = nack(NackRequest.newBuilder().setDeadLetter(true));

  /** Without its receipts. Null for an ack. */
  final NackRequest nack;

  private Disposition(NackRequest nack) {
    this.nack = nack;
  }

  private static Disposition nack(NackRequest.Builder request) {
    return new Disposition(request.build());
  }

  /** The message is done with, and never returns to this group. */
  public static Disposition ack() {
    return ACK;
  }

  /** Deliver it again after the group's back-off. After its last attempt it is a dead letter. */
  public static Disposition retry() {
    return RETRY;
  }

  /** Deliver it again after a delay, which is held to between 0 and 12 hours. */
  public static Disposition retry(Duration delay) {
    Duration held = Comparators.max(Duration.ZERO, Comparators.min(delay, Pull.LONGEST_LEASE));
    return nack(NackRequest.newBuilder().setDelayMs((int) held.toMillis()));
  }

  /** No retry can help: make it a dead letter now. */
  public static Disposition reject() {
    return REJECT;
  }

  /** Tells operators why, in a trace and on a dead letter: 512 bytes of it. An ack ignores this. */
  public Disposition because(String reason) {
    return nack == null ? this : nack(nack.toBuilder().setReason(Reasons.fit(reason)));
  }
}
