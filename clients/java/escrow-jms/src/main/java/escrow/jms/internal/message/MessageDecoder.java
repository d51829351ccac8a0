package escrow.jms.internal.message;

import com.google.common.base.Splitter;
import com.google.common.base.Strings;
import com.google.common.primitives.Ints;
import com.google.protobuf.ByteString;
import escrow.internal.session.Limits;
import escrow.jms.internal.Destinations;
import escrow.v1.Consumer.Delivery;
import escrow.v1.Types;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.MessageFormatException;
import java.io.IOException;
import java.io.InputStream;
import java.util.HexFormat;
import java.util.Map;
import java.util.Set;
import java.util.zip.GZIPInputStream;
import java.util.zip.InflaterInputStream;

/**
 * Turns the broker's messages into JMS's. Any client may have written one, so nothing here fails:
 * a malformed property stays text, and a malformed body bytes.
 *
 * @param plainBodiesAreText for messages that do not name their body's type
 */
public record MessageDecoder(AllowList allowList, boolean plainBodiesAreText) {
  private static final Splitter WORDS = Splitter.on(' ').omitEmptyStrings();
  private static final int MOST_INFLATED_BYTES = 64 << 20;
  private static final byte GZIP_FIRST_BYTE = 0x1f;
  private static final Set<BodyType> STRUCTURED =
      Set.of(BodyType.MAP, BodyType.STREAM, BodyType.OBJECT);

  /** {@code session} is null for a browser. */
  public JmsMessage decode(Delivery delivery, Destination from, JmsMessage.Acknowledger session) {
    Types.Message wire = delivery.getStored().getMessage();
    JmsMessage message = withBody(wire);
    addProperties(wire, message.properties);
    addSendersHeaders(wire, message);
    addProvidersHeaders(delivery, message);
    message.setJMSDestination(from);
    message.markReceived(session);
    return message;
  }

  private JmsMessage withBody(Types.Message wire) {
    ByteString body = wire.getOrigin().getCompressed() ? inflate(wire.getBody()) : wire.getBody();
    try {
      return switch (typeOf(wire, body)) {
        case NONE -> new JmsMessage();
        case NULL_TEXT -> new JmsTextMessage(null);
        case TEXT -> body.isValidUtf8()
            ? new JmsTextMessage(body.toStringUtf8())
            : new JmsBytesMessage(body);
        case MAP -> JmsMapMessage.decode(body);
        case STREAM -> new JmsStreamMessage(Fields.decode(body));
        case OBJECT -> new JmsObjectMessage(body, allowList);
        case BYTES -> new JmsBytesMessage(body);
      };
    } catch (MessageFormatException malformed) {
      return new JmsBytesMessage(body);
    }
  }

  private BodyType typeOf(Types.Message wire, ByteString body) {
    BodyType type = BodyType.labelled(
        wire.getPropertiesOrDefault(Reserved.BODY, plainBodiesAreText ? "text" : ""));
    // Each byte of these can become an object, and the provider never sends a larger one.
    return STRUCTURED.contains(type) && body.size() > Limits.BODY_BYTES ? BodyType.BYTES : type;
  }

  /** RocketMQ's clients compress large bodies without being asked. */
  private static ByteString inflate(ByteString body) {
    try (InputStream in = !body.isEmpty() && body.byteAt(0) == GZIP_FIRST_BYTE
        ? new GZIPInputStream(body.newInput())
        : new InflaterInputStream(body.newInput())) {
      byte[] inflated = in.readNBytes(MOST_INFLATED_BYTES);
      return in.read() < 0 ? ByteString.copyFrom(inflated) : body;
    } catch (IOException malformed) {
      return body;
    }
  }

  private static void addProperties(Types.Message wire, Map<String, Object> properties) {
    for (String name : WORDS.split(wire.getPropertiesOrDefault(Reserved.NULLS, ""))) {
      properties.put(name, null);
    }
    properties.putAll(wire.getPropertiesMap());
    properties.keySet().removeIf(Reserved::covers);
    for (String typed : WORDS.split(wire.getPropertiesOrDefault(Reserved.TYPES, ""))) {
      if (typed.indexOf(':') == 1) {
        properties.computeIfPresent(typed.substring(2), (name, text) -> parse(typed, text));
      }
    }
    if (!wire.getOrderingKey().isEmpty()) {
      properties.put(Reserved.GROUP_ID, wire.getOrderingKey());
    }
  }

  private static Object parse(String typed, Object text) {
    try {
      return Primitive.lettered(typed.charAt(0)).parse(text.toString());
    } catch (IllegalArgumentException malformed) {
      return text;
    }
  }

  private static void addSendersHeaders(Types.Message wire, JmsMessage message) {
    Map<String, String> carried = wire.getPropertiesMap();
    String correlationId = carried.get(Reserved.CORRELATION_ID);
    boolean isBinary = correlationId != null && carried.containsKey(Reserved.BINARY_CORRELATION)
        && correlationId.length() % 2 == 0 && correlationId.chars().allMatch(HexFormat::isHexDigit);
    message.correlationId = isBinary ? HexFormat.of().parseHex(correlationId) : correlationId;
    message.setJMSType(Strings.emptyToNull(wire.getTag()));
    message.setJMSReplyTo(Destinations.parse(carried.getOrDefault(Reserved.REPLY_TO, "")));
    Integer priority = Ints.tryParse(carried.getOrDefault(Reserved.PRIORITY, ""));
    if (priority != null) {
      message.setJMSPriority(Ints.constrainToRange(priority, 0, 9));
    }
    if (Reserved.NON_PERSISTENT.equals(carried.get(Reserved.DELIVERY_MODE))) {
      message.setJMSDeliveryMode(DeliveryMode.NON_PERSISTENT);
    }
  }

  private static void addProvidersHeaders(Delivery delivery, JmsMessage message) {
    Types.StoredMessage stored = delivery.getStored();
    Types.Message wire = stored.getMessage();
    String id = stored.getTransactionId() + (stored.getPart() == 0 ? "" : "." + stored.getPart());
    long bornAt = wire.getOrigin().getBornAtMs();
    long timestamp = bornAt != 0 ? bornAt : stored.getSentAtMs();
    message.setJMSMessageID("ID:" + wire.getPropertiesOrDefault(Reserved.ID, id));
    message.setJMSTimestamp(timestamp);
    message.setJMSDeliveryTime(Math.max(timestamp, wire.getDeliverAtMs()));
    message.setJMSExpiration(wire.getExpiresAtMs());
    message.setJMSRedelivered(delivery.getDeliveryCount() > 1);
    message.properties.put(Reserved.DELIVERY_COUNT, delivery.getDeliveryCount());
  }
}
