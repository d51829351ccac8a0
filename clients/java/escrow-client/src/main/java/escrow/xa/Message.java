package escrow.xa;

import java.time.Instant;
import java.util.List;
import java.util.Map;

/** What is sent. Immutable: each {@code with} method gives a changed copy. */
public final class Message {
  final escrow.Message content;

  Message(escrow.Message content) {
    this.content = content;
  }

  /** The body may take up to 4 MiB. */
  public static Message of(String topic, byte[] body) {
    return new Message(escrow.Message.of(topic, body));
  }

  /** The body is the text in UTF-8. */
  public static Message of(String topic, String text) {
    return new Message(escrow.Message.of(topic, text));
  }

  /** A short label for the kind of message. */
  public Message withTag(String tag) {
    return new Message(content.withTag(tag));
  }

  /** Adds a business key, such as an order number, by which operators find the transaction. */
  public Message withKey(String key) {
    return new Message(content.withKey(key));
  }

  public Message withProperty(String name, String value) {
    return new Message(content.withProperty(name, value));
  }

  /** A group gets the messages of one topic and ordering key one at a time, in order. */
  public Message withOrderingKey(String key) {
    return new Message(content.withOrderingKey(key));
  }

  /** It is delivered at the later of this time and its commit. */
  public Message withDeliveryAt(Instant time) {
    return new Message(content.withDeliveryAt(time));
  }

  public String topic() {
    return content.topic();
  }

  public byte[] body() {
    return content.body();
  }

  /** The body, read as UTF-8. */
  public String text() {
    return content.text();
  }

  public String tag() {
    return content.tag();
  }

  public List<String> keys() {
    return content.keys();
  }

  public Map<String, String> properties() {
    return content.properties();
  }

  public String orderingKey() {
    return content.orderingKey();
  }
}
