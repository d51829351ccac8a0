package escrow.jms.internal.message;

import com.google.common.base.CharMatcher;
import com.google.protobuf.ByteString;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.util.Enumeration;

/** Copies another provider's messages. */
final class ForeignMessages {
  private ForeignMessages() {}

  /** Has all but the headers that a send sets. */
  static JmsMessage adopt(Message message) throws JMSException {
    if (message instanceof JmsMessage own) {
      return own;
    }
    JmsMessage copy = copyBody(message);
    copy.setJMSCorrelationID(message.getJMSCorrelationID());
    copy.setJMSReplyTo(message.getJMSReplyTo());
    copy.setJMSType(message.getJMSType());
    for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements();) {
      String name = (String) names.nextElement();
      Object value = message.getObjectProperty(name);
      // Providers add properties of other types, and with names that no type can be noted for.
      boolean keepsType =
          Values.isPropertyValue(value) && CharMatcher.whitespace().matchesNoneOf(name);
      if (!Reserved.covers(name)) {
        copy.properties.put(name, keepsType ? value : String.valueOf(value));
      }
    }
    return copy;
  }

  private static JmsMessage copyBody(Message message) throws JMSException {
    if (message instanceof TextMessage text) {
      return new JmsTextMessage(text.getText());
    }
    if (message instanceof BytesMessage bytes) {
      return copyBytes(bytes);
    }
    if (message instanceof MapMessage map) {
      return copyMap(map);
    }
    if (message instanceof StreamMessage stream) {
      return copyStream(stream);
    }
    if (message instanceof ObjectMessage object) {
      JmsObjectMessage copy = new JmsObjectMessage();
      copy.setObject(object.getObject());
      return copy;
    }
    return new JmsMessage();
  }

  private static JmsMessage copyBytes(BytesMessage message) throws JMSException {
    message.reset();
    byte[] bytes = new byte[Math.toIntExact(message.getBodyLength())];
    message.readBytes(bytes);
    message.reset();
    return new JmsBytesMessage(ByteString.copyFrom(bytes));
  }

  private static JmsMessage copyMap(MapMessage message) throws JMSException {
    JmsMapMessage copy = new JmsMapMessage();
    for (Enumeration<?> names = message.getMapNames(); names.hasMoreElements();) {
      String name = (String) names.nextElement();
      copy.setObject(name, message.getObject(name));
    }
    return copy;
  }

  private static JmsMessage copyStream(StreamMessage message) throws JMSException {
    JmsStreamMessage copy = new JmsStreamMessage();
    message.reset();
    try {
      while (true) {
        copy.writeObject(message.readObject());
      }
    } catch (MessageEOFException end) {
      message.reset();
      return copy;
    }
  }
}
