package escrow.xa;

import com.google.protobuf.ByteString;
import escrow.v1.Types;
import java.time.Instant;
import java.util.List;
import java.util.Map;

/** What is sent. Immutable: each {@code with} method gives a changed copy. */
public final class Message {
  private final Types.Message wire;

  Message(Types.Message wire) {
    this.wire = wire;
  }

  private Message(Types.Message.Builder wire) {
    this(wire.build());
  }

  /** The body may take up to 4 MiB. */
  public static Message of(String topic, byte[] body) {
    return of(topic, ByteString.copyFrom(body));
  }

  /** The body is the text in UTF-8. */
  public static Message of(String topic, String text) {
    return of(topic, ByteString.copyFromUtf8(text));
  }

  private static Message of(String topic, ByteString body) {
    return new Message(Types.Message.newBuilder().setTopic(topic).setBody(body));
  }

  /** A short label for the kind of message. */
  public Message withTag(String tag) {
    return new Message(wire.toBuilder().setTag(tag));
  }

  /** Adds a business key, such as an order number, by which operators find the transaction. */
  public Message withKey(String key) {
    return new Message(wire.toBuilder().addKeys(key));
  }

  public Message withProperty(String name, String value) {
    return new Message(wire.toBuilder().putProperties(name, value));
  }

  /** A group gets the messages of one topic and ordering key one at a time, in order. */
  public Message withOrderingKey(String key) {
    return new Message(wire.toBuilder().setOrderingKey(key));
  }

  /** It is delivered at the later of this time and its commit. */
  public Message withDeliveryAt(Instant time) {
    return new Message(wire.toBuilder().setDeliverAtMs(time.toEpochMilli()));
  }

  public String topic() {
    return wire.getTopic();
  }

  public byte[] body() {
    return wire.getBody().toByteArray();
  }

  /** The body, read as UTF-8. */
  public String text() {
    return wire.getBody().toStringUtf8();
  }

  public String tag() {
    return wire.getTag();
  }

  public List<String> keys() {
    return List.copyOf(wire.getKeysList());
  }

  public Map<String, String> properties() {
    return wire.getPropertiesMap();
  }

  public String orderingKey() {
    return wire.getOrderingKey();
  }

  Types.Message wire() {
    return wire;
  }
}
