package escrow;

import escrow.v1.Types;
import java.time.Instant;
import java.util.Optional;

/**
 * A message with what the broker knows of its origin.
 *
 * @param message the content, which can be sent on as it is
 * @param transactionId the transaction, or plain send, that it was part of
 * @param part its rank among that transaction's messages, from 0
 * @param transactional whether it was sent as a half
 * @param forRollback whether it was sent {@linkplain Message#withReleaseOnRollback for a rollback}
 */
public record StoredMessage(Message message, String transactionId, int part, Instant sentAt,
    boolean transactional, boolean forRollback, Optional<Origin> origin) {

  /**
   * What a RocketMQ client said of its message.
   *
   * @param compressed the body is compressed, as gzip or zlib
   */
  public record Origin(String messageId, Instant bornAt, String bornHost, boolean compressed,
      String traceContext) {}

  /** @hidden */
  public static StoredMessage of(Types.StoredMessage wire) {
    Types.Message sent = wire.getMessage();
    Types.Message content = sent.hasOrigin() || sent.getOnRollback() || sent.hasQueue()
        ? sent.toBuilder().clearOrigin().clearOnRollback().clearQueue().build()
        : sent;
    return new StoredMessage(new Message(content), wire.getTransactionId(), wire.getPart(),
        Instant.ofEpochMilli(wire.getSentAtMs()), wire.getTransactional(), sent.getOnRollback(),
        sent.hasOrigin() ? Optional.of(originOf(sent.getOrigin())) : Optional.empty());
  }

  private static Origin originOf(Types.Origin wire) {
    return new Origin(wire.getMessageId(), Instant.ofEpochMilli(wire.getBornAtMs()),
        wire.getBornHost(), wire.getCompressed(), wire.getTraceContext());
  }

  /** The message id, which is the same on every delivery. */
  public String id() {
    return part == 0 ? transactionId : transactionId + "." + part;
  }
}
