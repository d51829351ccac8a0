package escrow.jms.internal.message;

import com.google.common.base.Strings;
import escrow.NotDoneException;
import escrow.internal.session.Limits;
import escrow.jms.EscrowDestination;
import escrow.jms.internal.Destinations;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.v1.Types;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.Topic;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** A JMS message that is being sent, in the broker's form. */
public final class Outgoing {
  /** What a producer adds to a message. Times are in milliseconds, and 0 means none. */
  public record Options(int deliveryMode, int priority, long timeToLive, long delay) {
    public static final Options DEFAULT =
        new Options(Message.DEFAULT_DELIVERY_MODE, Message.DEFAULT_PRIORITY, 0, 0);

    public static Options of(int deliveryMode, int priority, long timeToLive, long delay)
        throws JMSException {
      if (deliveryMode != DeliveryMode.PERSISTENT && deliveryMode != DeliveryMode.NON_PERSISTENT) {
        throw new JMSException(deliveryMode + " is no DeliveryMode");
      }
      if (priority < 0 || priority > 9) {
        throw new JMSException("a priority is from 0 to 9, not " + priority);
      }
      if (delay < 0 || delay > Duration.ofDays(366).toMillis()) {
        throw new JMSException("a delivery delay is from 0 to 366 days, not " + delay + " ms");
      }
      return new Options(deliveryMode, priority, timeToLive, delay);
    }
  }

  /** A time to live that reaches beyond the year 9999 is for ever. */
  private static final long END_OF_TIME = Instant.parse("9999-12-31T00:00:00Z").toEpochMilli();

  private final Message original;
  private final Types.Message.Builder wire = Types.Message.newBuilder();

  /**
   * Sets the headers of the original, all but its id.
   *
   * @param sender see {@link Reserved#SENDER}
   */
  public Outgoing(Message original, EscrowDestination to, Options options, String sender)
      throws JMSException {
    this.original = original;
    JmsMessage content = ForeignMessages.adopt(original);
    wire.setTopic(Names.topicOf(to))
        .setBody(content.encodeBody())
        .putProperties(Reserved.BODY, content.bodyType().label);
    if (to instanceof Topic) {
      wire.putProperties(Reserved.SENDER, sender);
    }
    addProperties(content.properties);
    addHeaders(content);
    addOptions(options);
    original.setJMSDestination(to);
    try {
      Limits.check(wire.build());
    } catch (NotDoneException e) {
      throw Failures.causedBy(new MessageFormatException(e.getMessage(), e.kind().name()), e);
    }
  }

  public escrow.Message encoded() {
    return new escrow.Message(wire.build());
  }

  /** For a send whose id the broker has not given yet. As a key, operators can search for it. */
  public escrow.Message encodedWithOwnId() throws JMSException {
    if (!wire.containsProperties(Reserved.ID)) {
      String id = UUID.randomUUID().toString();
      wire.putProperties(Reserved.ID, id).addKeys(id);
      sentAs(id);
    }
    return encoded();
  }

  /** Notes the broker's id of the message. */
  public void sentAs(String id) throws JMSException {
    original.setJMSMessageID("ID:" + wire.getPropertiesOrDefault(Reserved.ID, id));
  }

  private void addProperties(Map<String, Object> properties) {
    List<String> types = new ArrayList<>();
    List<String> nulls = new ArrayList<>();
    properties.forEach((name, value) -> {
      if (name.equals(Reserved.DELIVERY_COUNT)) {
        return;
      }
      if (value == null) {
        nulls.add(name);
      } else if (name.equals(Reserved.GROUP_ID) && !value.equals("")) {
        wire.setOrderingKey(value.toString());
      } else {
        wire.putProperties(name, value.toString());
        if (!(value instanceof String)) {
          types.add(Primitive.of(value) + ":" + name);
        }
      }
    });
    addList(Reserved.TYPES, types);
    addList(Reserved.NULLS, nulls);
  }

  private void addList(String name, List<String> words) {
    if (!words.isEmpty()) {
      wire.putProperties(name, String.join(" ", words));
    }
  }

  private void addHeaders(JmsMessage content) throws JMSException {
    wire.setTag(Strings.nullToEmpty(content.getJMSType()));
    if (content.correlationId != null) {
      wire.putProperties(Reserved.CORRELATION_ID, content.getJMSCorrelationID());
    }
    if (content.correlationId instanceof byte[]) {
      wire.putProperties(Reserved.BINARY_CORRELATION, "true");
    }
    if (content.getJMSReplyTo() != null) {
      wire.putProperties(Reserved.REPLY_TO, Destinations.own(content.getJMSReplyTo()).toString());
    }
  }

  private void addOptions(Options options) throws JMSException {
    long now = System.currentTimeMillis();
    wire.getOriginBuilder().setBornAtMs(now);
    if (options.timeToLive() > 0 && options.timeToLive() < END_OF_TIME - now) {
      wire.setExpiresAtMs(now + options.timeToLive());
    }
    if (options.delay() > 0) {
      wire.setDeliverAtMs(now + options.delay());
    }
    if (options.priority() != Message.DEFAULT_PRIORITY) {
      wire.putProperties(Reserved.PRIORITY, String.valueOf(options.priority()));
    }
    if (options.deliveryMode() == DeliveryMode.NON_PERSISTENT) {
      wire.putProperties(Reserved.DELIVERY_MODE, Reserved.NON_PERSISTENT);
    }
    original.setJMSTimestamp(now);
    original.setJMSExpiration(wire.getExpiresAtMs());
    original.setJMSPriority(options.priority());
    original.setJMSDeliveryMode(options.deliveryMode());
    try {
      original.setJMSDeliveryTime(now + options.delay());
    } catch (AbstractMethodError e) {
      // A message of a JMS 1.1 provider has no such header.
    }
  }
}
