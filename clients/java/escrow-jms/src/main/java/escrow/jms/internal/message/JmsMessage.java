package escrow.jms.internal.message;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageNotReadableException;
import jakarta.jms.MessageNotWriteableException;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Headers and properties. By itself, it is the message without a body. */
public class JmsMessage implements Message {
  /** The session that has delivered a message. */
  public interface Acknowledger {
    void acknowledge() throws JMSException;
  }

  final Map<String, Object> properties = new LinkedHashMap<>();
  /** A string, an array of bytes, or null. */
  Object correlationId;
  boolean bodyIsReadOnly;
  private boolean propertiesAreReadOnly;
  private Acknowledger acknowledger;
  private String id;
  private String type;
  private Destination destination;
  private Destination replyTo;
  private long timestamp;
  private long expiration;
  private long deliveryTime;
  private int deliveryMode = DEFAULT_DELIVERY_MODE;
  private int priority = DEFAULT_PRIORITY;
  private boolean redelivered;

  @Override
  public String getJMSMessageID() {
    return id;
  }

  @Override
  public void setJMSMessageID(String id) {
    this.id = id;
  }

  @Override
  public long getJMSTimestamp() {
    return timestamp;
  }

  @Override
  public void setJMSTimestamp(long timestamp) {
    this.timestamp = timestamp;
  }

  @Override
  public byte[] getJMSCorrelationIDAsBytes() {
    if (correlationId instanceof byte[] bytes) {
      return bytes.clone();
    }
    return correlationId instanceof String text ? text.getBytes(UTF_8) : null;
  }

  @Override
  public void setJMSCorrelationIDAsBytes(byte[] bytes) {
    correlationId = bytes == null ? null : bytes.clone();
  }

  @Override
  public String getJMSCorrelationID() {
    return correlationId instanceof byte[] bytes
        ? HexFormat.of().formatHex(bytes)
        : (String) correlationId;
  }

  @Override
  public void setJMSCorrelationID(String text) {
    correlationId = text;
  }

  @Override
  public Destination getJMSReplyTo() {
    return replyTo;
  }

  @Override
  public void setJMSReplyTo(Destination replyTo) {
    this.replyTo = replyTo;
  }

  @Override
  public Destination getJMSDestination() {
    return destination;
  }

  @Override
  public void setJMSDestination(Destination destination) {
    this.destination = destination;
  }

  @Override
  public int getJMSDeliveryMode() {
    return deliveryMode;
  }

  @Override
  public void setJMSDeliveryMode(int deliveryMode) {
    this.deliveryMode = deliveryMode;
  }

  @Override
  public boolean getJMSRedelivered() {
    return redelivered;
  }

  @Override
  public void setJMSRedelivered(boolean redelivered) {
    this.redelivered = redelivered;
  }

  @Override
  public String getJMSType() {
    return type;
  }

  @Override
  public void setJMSType(String type) {
    this.type = type;
  }

  @Override
  public long getJMSExpiration() {
    return expiration;
  }

  @Override
  public void setJMSExpiration(long expiration) {
    this.expiration = expiration;
  }

  @Override
  public long getJMSDeliveryTime() {
    return deliveryTime;
  }

  @Override
  public void setJMSDeliveryTime(long deliveryTime) {
    this.deliveryTime = deliveryTime;
  }

  @Override
  public int getJMSPriority() {
    return priority;
  }

  @Override
  public void setJMSPriority(int priority) {
    this.priority = priority;
  }

  @Override
  public void clearProperties() {
    properties.clear();
    propertiesAreReadOnly = false;
  }

  @Override
  public boolean propertyExists(String name) {
    return properties.containsKey(name);
  }

  @Override
  public boolean getBooleanProperty(String name) throws JMSException {
    return Values.toBoolean(properties.get(name));
  }

  @Override
  public byte getByteProperty(String name) throws JMSException {
    return Values.toByte(properties.get(name));
  }

  @Override
  public short getShortProperty(String name) throws JMSException {
    return Values.toShort(properties.get(name));
  }

  @Override
  public int getIntProperty(String name) throws JMSException {
    return Values.toInt(properties.get(name));
  }

  @Override
  public long getLongProperty(String name) throws JMSException {
    return Values.toLong(properties.get(name));
  }

  @Override
  public float getFloatProperty(String name) throws JMSException {
    return Values.toFloat(properties.get(name));
  }

  @Override
  public double getDoubleProperty(String name) throws JMSException {
    return Values.toDouble(properties.get(name));
  }

  @Override
  public String getStringProperty(String name) throws JMSException {
    return Values.toText(properties.get(name));
  }

  @Override
  public Object getObjectProperty(String name) {
    return properties.get(name);
  }

  @Override
  public Enumeration<String> getPropertyNames() {
    return Collections.enumeration(List.copyOf(properties.keySet()));
  }

  @Override
  public void setBooleanProperty(String name, boolean value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setByteProperty(String name, byte value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setShortProperty(String name, short value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setIntProperty(String name, int value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setLongProperty(String name, long value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setFloatProperty(String name, float value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setDoubleProperty(String name, double value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setStringProperty(String name, String value) throws JMSException {
    setObjectProperty(name, value);
  }

  @Override
  public void setObjectProperty(String name, Object value) throws JMSException {
    if (propertiesAreReadOnly) {
      throw new MessageNotWriteableException(
          "a received message's properties are read-only; call clearProperties() first");
    }
    PropertyRules.check(name, value);
    properties.put(name, value);
  }

  @Override
  public void acknowledge() throws JMSException {
    if (acknowledger != null) {
      acknowledger.acknowledge();
    }
  }

  @Override
  public void clearBody() {
    bodyIsReadOnly = false;
  }

  @Override
  public <T> T getBody(Class<T> wanted) throws JMSException {
    Object body = body();
    if (body != null && !wanted.isInstance(body)) {
      throw new MessageFormatException(
          "the body is a " + body.getClass().getTypeName() + ", not a " + wanted.getTypeName());
    }
    return wanted.cast(body);
  }

  @SuppressWarnings("rawtypes") // The interface's.
  @Override
  public boolean isBodyAssignableTo(Class wanted) throws JMSException {
    try {
      Object body = body();
      return body == null || wanted.isInstance(body);
    } catch (MessageFormatException unreadable) {
      return false;
    }
  }

  /** Leaves out the content, which may be large or private. */
  @Override
  public String toString() {
    return getClass().getSimpleName() + "[" + id + " for " + destination + "]";
  }

  /** A copy of the body, or null if there is none. */
  Object body() throws JMSException {
    return null;
  }

  BodyType bodyType() {
    return BodyType.NONE;
  }

  ByteString encodeBody() throws JMSException {
    return ByteString.EMPTY;
  }

  /** Makes it read-only. {@code session} is null for a browser's message. */
  final void markReceived(Acknowledger session) {
    acknowledger = session;
    bodyIsReadOnly = true;
    propertiesAreReadOnly = true;
  }

  final void checkWritable() throws MessageNotWriteableException {
    if (bodyIsReadOnly) {
      throw new MessageNotWriteableException("the body is read-only; call clearBody() first");
    }
  }

  final void checkReadable() throws MessageNotReadableException {
    if (!bodyIsReadOnly) {
      throw new MessageNotReadableException("the body is write-only; call reset() first");
    }
  }
}
