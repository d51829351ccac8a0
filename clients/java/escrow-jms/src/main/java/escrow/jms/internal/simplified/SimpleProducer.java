package escrow.jms.internal.simplified;

import static escrow.jms.internal.Failures.runUnchecked;
import static escrow.jms.internal.Failures.unchecked;

import escrow.jms.internal.message.JmsMessage;
import escrow.jms.internal.message.Outgoing;
import escrow.jms.internal.message.PropertyRules;
import escrow.jms.internal.message.Values;
import jakarta.jms.BytesMessage;
import jakarta.jms.CompletionListener;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageProducer;
import java.io.Serializable;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** Options, headers and properties for sends through its context's producer. */
public final class SimpleProducer implements JMSProducer {
  private final SimpleContext context;
  private final Map<String, Object> properties = new LinkedHashMap<>();
  /** Holds the correlation id, type and reply-to. */
  private final JmsMessage headers = new JmsMessage();
  private boolean correlatesByBytes;
  private Outgoing.Options options = Outgoing.Options.DEFAULT;
  private boolean disableId;
  private boolean disableTimestamp;
  private CompletionListener async;

  SimpleProducer(SimpleContext context) {
    this.context = context;
  }

  @Override
  public JMSProducer send(Destination to, Message message) {
    MessageProducer producer = context.producer();
    runUnchecked(() -> {
      decorate(message);
      producer.setDeliveryDelay(options.delay());
      if (async == null) {
        producer.send(to, message, getDeliveryMode(), getPriority(), getTimeToLive());
      } else {
        producer.send(to, message, getDeliveryMode(), getPriority(), getTimeToLive(), async);
      }
    });
    return this;
  }

  @Override
  public JMSProducer send(Destination to, String body) {
    return send(to, context.createTextMessage(body));
  }

  @Override
  public JMSProducer send(Destination to, Map<String, Object> body) {
    MapMessage message = context.createMapMessage();
    if (body != null) {
      body.forEach((name, value) -> runUnchecked(() -> message.setObject(name, value)));
    }
    return send(to, message);
  }

  @Override
  public JMSProducer send(Destination to, byte[] body) {
    BytesMessage message = context.createBytesMessage();
    if (body != null) {
      runUnchecked(() -> message.writeBytes(body));
    }
    return send(to, message);
  }

  @Override
  public JMSProducer send(Destination to, Serializable body) {
    return send(to, context.createObjectMessage(body));
  }

  @Override
  public JMSProducer setDisableMessageID(boolean value) {
    disableId = value;
    return this;
  }

  @Override
  public boolean getDisableMessageID() {
    return disableId;
  }

  @Override
  public JMSProducer setDisableMessageTimestamp(boolean value) {
    disableTimestamp = value;
    return this;
  }

  @Override
  public boolean getDisableMessageTimestamp() {
    return disableTimestamp;
  }

  @Override
  public JMSProducer setDeliveryMode(int mode) {
    return with(mode, getPriority(), getTimeToLive(), getDeliveryDelay());
  }

  @Override
  public int getDeliveryMode() {
    return options.deliveryMode();
  }

  @Override
  public JMSProducer setPriority(int priority) {
    return with(getDeliveryMode(), priority, getTimeToLive(), getDeliveryDelay());
  }

  @Override
  public int getPriority() {
    return options.priority();
  }

  @Override
  public JMSProducer setTimeToLive(long millis) {
    return with(getDeliveryMode(), getPriority(), millis, getDeliveryDelay());
  }

  @Override
  public long getTimeToLive() {
    return options.timeToLive();
  }

  @Override
  public JMSProducer setDeliveryDelay(long millis) {
    return with(getDeliveryMode(), getPriority(), getTimeToLive(), millis);
  }

  @Override
  public long getDeliveryDelay() {
    return options.delay();
  }

  @Override
  public JMSProducer setAsync(CompletionListener listener) {
    async = listener;
    return this;
  }

  @Override
  public CompletionListener getAsync() {
    return async;
  }

  @Override
  public JMSProducer setProperty(String name, boolean value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, byte value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, short value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, int value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, long value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, float value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, double value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, String value) {
    return setProperty(name, (Object) value);
  }

  @Override
  public JMSProducer setProperty(String name, Object value) {
    runUnchecked(() -> PropertyRules.check(name, value));
    properties.put(name, value);
    return this;
  }

  @Override
  public JMSProducer clearProperties() {
    properties.clear();
    return this;
  }

  @Override
  public boolean propertyExists(String name) {
    return properties.containsKey(name);
  }

  @Override
  public boolean getBooleanProperty(String name) {
    return unchecked(() -> Values.toBoolean(properties.get(name)));
  }

  @Override
  public byte getByteProperty(String name) {
    return unchecked(() -> Values.toByte(properties.get(name)));
  }

  @Override
  public short getShortProperty(String name) {
    return unchecked(() -> Values.toShort(properties.get(name)));
  }

  @Override
  public int getIntProperty(String name) {
    return unchecked(() -> Values.toInt(properties.get(name)));
  }

  @Override
  public long getLongProperty(String name) {
    return unchecked(() -> Values.toLong(properties.get(name)));
  }

  @Override
  public float getFloatProperty(String name) {
    return unchecked(() -> Values.toFloat(properties.get(name)));
  }

  @Override
  public double getDoubleProperty(String name) {
    return unchecked(() -> Values.toDouble(properties.get(name)));
  }

  @Override
  public String getStringProperty(String name) {
    return unchecked(() -> Values.toText(properties.get(name)));
  }

  @Override
  public Object getObjectProperty(String name) {
    return properties.get(name);
  }

  @Override
  public Set<String> getPropertyNames() {
    return Collections.unmodifiableSet(properties.keySet());
  }

  @Override
  public JMSProducer setJMSCorrelationIDAsBytes(byte[] id) {
    headers.setJMSCorrelationIDAsBytes(id);
    correlatesByBytes = id != null;
    return this;
  }

  @Override
  public byte[] getJMSCorrelationIDAsBytes() {
    return headers.getJMSCorrelationIDAsBytes();
  }

  @Override
  public JMSProducer setJMSCorrelationID(String id) {
    headers.setJMSCorrelationID(id);
    correlatesByBytes = false;
    return this;
  }

  @Override
  public String getJMSCorrelationID() {
    return headers.getJMSCorrelationID();
  }

  @Override
  public JMSProducer setJMSType(String type) {
    headers.setJMSType(type);
    return this;
  }

  @Override
  public String getJMSType() {
    return headers.getJMSType();
  }

  @Override
  public JMSProducer setJMSReplyTo(Destination replyTo) {
    headers.setJMSReplyTo(replyTo);
    return this;
  }

  @Override
  public Destination getJMSReplyTo() {
    return headers.getJMSReplyTo();
  }

  private JMSProducer with(int mode, int priority, long timeToLive, long delay) {
    options = unchecked(() -> Outgoing.Options.of(mode, priority, timeToLive, delay));
    return this;
  }

  /** What is set here overrides the message's own. */
  private void decorate(Message message) throws JMSException {
    if (message == null) {
      throw new MessageFormatException("the message is null");
    }
    for (Map.Entry<String, Object> property : properties.entrySet()) {
      message.setObjectProperty(property.getKey(), property.getValue());
    }
    if (correlatesByBytes) {
      message.setJMSCorrelationIDAsBytes(getJMSCorrelationIDAsBytes());
    } else if (getJMSCorrelationID() != null) {
      message.setJMSCorrelationID(getJMSCorrelationID());
    }
    if (getJMSType() != null) {
      message.setJMSType(getJMSType());
    }
    if (getJMSReplyTo() != null) {
      message.setJMSReplyTo(getJMSReplyTo());
    }
  }
}
