package escrow;

import com.google.protobuf.ByteString;
import escrow.internal.Require;
import escrow.v1.Types;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * What is sent. Immutable: each {@code with} method gives a changed copy.
 *
 * <p>The body may take 4 MiB, and all else but the topic 32 KiB together. The limits are checked
 * when the message is sent.
 */
public final class Message {
  private static final long EARLIEST_EXPIRY_MS = 100_000_000_000L;
  private static final Duration LONGEST_LIFE = Duration.ofDays(36_525);

  private final Types.Message wire;
  /** 0 for none. */
  private final long timeToLiveMs;

  /** @hidden */
  public Message(Types.Message wire) {
    this(wire, 0);
  }

  private Message(Types.Message wire, long timeToLiveMs) {
    this.wire = wire;
    this.timeToLiveMs = timeToLiveMs;
  }

  private Message changed(Types.Message.Builder content) {
    return new Message(content.build(), timeToLiveMs);
  }

  /** A message for a topic, whose name is 1 to 127 of {@code A-Z a-z 0-9 _ - . % |}. */
  public static Message of(String topic, byte[] body) {
    return of(topic, ByteString.copyFrom(body));
  }

  /** A message whose body is the text in UTF-8. */
  public static Message of(String topic, String text) {
    return of(topic, ByteString.copyFromUtf8(text));
  }

  private static Message of(String topic, ByteString body) {
    return new Message(Types.Message.newBuilder().setTopic(topic).setBody(body).build());
  }

  /** Sends the same content to another topic. */
  public Message withTopic(String topic) {
    return changed(wire.toBuilder().setTopic(topic));
  }

  /** Sets a short label for the kind of message, by which consumers can filter. */
  public Message withTag(String tag) {
    return changed(wire.toBuilder().setTag(tag));
  }

  /** Adds a business key, such as an order number, by which operators find the transaction. */
  public Message withKey(String key) {
    return changed(wire.toBuilder().addKeys(key));
  }

  /** Sets one of up to 128 properties. */
  public Message withProperty(String name, String value) {
    return changed(wire.toBuilder().putProperties(name, value));
  }

  /** A group gets the messages of one topic and ordering key one at a time, in order. */
  public Message withOrderingKey(String key) {
    return changed(wire.toBuilder().setOrderingKey(key));
  }

  /** It is delivered no earlier than this, up to 366 days ahead, and can be recalled until then. */
  public Message withDeliveryAt(Instant time) {
    long roundedUp = time.plusNanos(999_999).toEpochMilli();
    return changed(wire.toBuilder().setDeliverAtMs(roundedUp));
  }

  /** As {@link #withDeliveryAt}, counted from this call. */
  public Message withDelay(Duration delay) {
    return withDeliveryAt(Instant.now().plus(delay));
  }

  /** No group is given it after this time. Each that was still owed it counts it as expired. */
  public Message withExpiryAt(Instant time) {
    Require.that(time.toEpochMilli() >= EARLIEST_EXPIRY_MS,
        "the time of expiry is " + time + "; was it given in seconds, or as a duration?");
    return changed(wire.toBuilder().setExpiresAtMs(time.toEpochMilli()));
  }

  /** As {@link #withExpiryAt}, counted from each send. If both are set, the earlier holds. */
  public Message withTimeToLive(Duration life) {
    return new Message(wire,
        Require.within("the time to live", life, Require.MILLISECOND, LONGEST_LIFE).toMillis());
  }

  /** Makes it a CloudEvent. The body is the event's data, and the properties its extensions. */
  public Message withEvent(Event event) {
    return changed(wire.toBuilder().setEvent(event.wire()));
  }

  /** In a transaction, it is released by a rollback, whoever decides that, and not by a commit. */
  public Message withReleaseOnRollback() {
    return changed(wire.toBuilder().setOnRollback(true));
  }

  public String topic() {
    return wire.getTopic();
  }

  /** A copy of the body. */
  public byte[] body() {
    return wire.getBody().toByteArray();
  }

  /** The body, read as UTF-8. */
  public String text() {
    return wire.getBody().toStringUtf8();
  }

  /** Empty if it has none. */
  public String tag() {
    return wire.getTag();
  }

  public List<String> keys() {
    return List.copyOf(wire.getKeysList());
  }

  public Map<String, String> properties() {
    return wire.getPropertiesMap();
  }

  /** Empty if it has none. */
  public String orderingKey() {
    return wire.getOrderingKey();
  }

  public Optional<Instant> deliveryAt() {
    return Optional.of(wire.getDeliverAtMs()).filter(ms -> ms != 0).map(Instant::ofEpochMilli);
  }

  /** A time to live shows here once the message has been received. */
  public Optional<Instant> expiresAt() {
    return Optional.of(wire.getExpiresAtMs()).filter(ms -> ms != 0).map(Instant::ofEpochMilli);
  }

  public Optional<Event> event() {
    return wire.hasEvent() ? Optional.of(Event.of(wire.getEvent())) : Optional.empty();
  }

  /** @hidden */
  public Types.Message wire() {
    return wire;
  }

  /** @hidden */
  public Types.Message wireAsSentNow() {
    if (timeToLiveMs == 0) {
      return wire;
    }
    long end = System.currentTimeMillis() + timeToLiveMs;
    boolean endsSooner = wire.getExpiresAtMs() != 0 && wire.getExpiresAtMs() < end;
    return endsSooner ? wire : wire.toBuilder().setExpiresAtMs(end).build();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Message message && wire.equals(message.wire)
        && timeToLiveMs == message.timeToLiveMs;
  }

  @Override
  public int hashCode() {
    return wire.hashCode();
  }

  /** Leaves out the content, which may be large or private. */
  @Override
  public String toString() {
    return "Message[" + wire.getBody().size() + " bytes for " + topic() + "]";
  }
}
