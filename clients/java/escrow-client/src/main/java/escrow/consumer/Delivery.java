package escrow.consumer;

import escrow.Message;
import escrow.Placement;
import escrow.Receipt;
import escrow.StoredMessage;
import java.time.Instant;
import java.util.Optional;

/**
 * A received message.
 *
 * @param offset its rank in its topic, from 0
 * @param attempt counts this group's deliveries of it from 1, and is 0 in a replay
 * @param receipt has an empty token in a replay
 * @param deadLetterOf on a dead-letter topic, where it was when its group gave up on it
 * @param deliveryCount as {@code attempt}, without the deliveries that no handler has seen
 * @param expiresAt as the message's own, but a dead letter or a redriven message does not expire
 */
public record Delivery(StoredMessage stored, long offset, Instant releasedAt, int attempt,
    Receipt receipt, Optional<Placement> deadLetterOf, int deliveryCount,
    Optional<Instant> expiresAt) {

  /** One whose every attempt has reached a handler. */
  public Delivery(StoredMessage stored, long offset, Instant releasedAt, int attempt,
      Receipt receipt, Optional<Placement> deadLetterOf) {
    this(stored, offset, releasedAt, attempt, receipt, deadLetterOf, attempt,
        stored.message().expiresAt());
  }

  static Delivery of(escrow.v1.Consumer.Delivery wire) {
    return new Delivery(StoredMessage.of(wire.getStored()), wire.getOffset(),
        Instant.ofEpochMilli(wire.getReleasedAtMs()), wire.getAttempt(),
        new Receipt(wire.getReceipt()),
        wire.hasDeadLetterOf()
            ? Optional.of(Placement.of(wire.getDeadLetterOf()))
            : Optional.empty(),
        wire.getDeliveryCount(),
        Optional.of(wire.getExpiresAtMs()).filter(ms -> ms != 0).map(Instant::ofEpochMilli));
  }

  public Message message() {
    return stored.message();
  }

  /** The same on every delivery, so that a handler can recognize a message that it has seen. */
  public String id() {
    return stored.id();
  }

  public String topic() {
    return message().topic();
  }

  /** A copy of the body. */
  public byte[] body() {
    return message().body();
  }

  /** The body, read as UTF-8. */
  public String text() {
    return message().text();
  }
}
