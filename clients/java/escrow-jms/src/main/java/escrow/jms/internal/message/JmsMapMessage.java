package escrow.jms.internal.message;

import com.google.common.collect.Lists;
import com.google.protobuf.ByteString;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.MessageFormatException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Travels as {@link Fields}: each name, followed by its value. */
public final class JmsMapMessage extends JmsMessage implements MapMessage {
  private final Map<String, Object> entries = new LinkedHashMap<>();

  static JmsMapMessage decode(ByteString body) throws MessageFormatException {
    JmsMapMessage message = new JmsMapMessage();
    for (List<Object> pair : Lists.partition(Fields.decode(body), 2)) {
      if (pair.size() < 2 || !(pair.get(0) instanceof String name)) {
        throw new MessageFormatException("the body is no row of names and values");
      }
      message.entries.put(name, pair.get(1));
    }
    return message;
  }

  @Override
  public boolean getBoolean(String name) throws JMSException {
    return Values.toBoolean(entries.get(name));
  }

  @Override
  public byte getByte(String name) throws JMSException {
    return Values.toByte(entries.get(name));
  }

  @Override
  public short getShort(String name) throws JMSException {
    return Values.toShort(entries.get(name));
  }

  @Override
  public char getChar(String name) throws JMSException {
    return Values.toChar(entries.get(name));
  }

  @Override
  public int getInt(String name) throws JMSException {
    return Values.toInt(entries.get(name));
  }

  @Override
  public long getLong(String name) throws JMSException {
    return Values.toLong(entries.get(name));
  }

  @Override
  public float getFloat(String name) throws JMSException {
    return Values.toFloat(entries.get(name));
  }

  @Override
  public double getDouble(String name) throws JMSException {
    return Values.toDouble(entries.get(name));
  }

  @Override
  public String getString(String name) throws JMSException {
    return Values.toText(entries.get(name));
  }

  @Override
  public byte[] getBytes(String name) throws JMSException {
    return Values.toBytes(getObject(name));
  }

  @Override
  public Object getObject(String name) throws JMSException {
    return Values.field(entries.get(name));
  }

  @Override
  public Enumeration<String> getMapNames() {
    return Collections.enumeration(List.copyOf(entries.keySet()));
  }

  @Override
  public boolean itemExists(String name) {
    return entries.containsKey(name);
  }

  @Override
  public void setBoolean(String name, boolean value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setByte(String name, byte value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setShort(String name, short value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setChar(String name, char value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setInt(String name, int value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setLong(String name, long value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setFloat(String name, float value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setDouble(String name, double value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setString(String name, String value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setBytes(String name, byte[] value) throws JMSException {
    setObject(name, value);
  }

  @Override
  public void setBytes(String name, byte[] value, int offset, int length) throws JMSException {
    setObject(name, Values.slice(value, offset, length));
  }

  @Override
  public void setObject(String name, Object value) throws JMSException {
    checkWritable();
    if (name == null || name.isEmpty()) {
      throw new IllegalArgumentException("an entry's name may not be null or empty");
    }
    entries.put(name, Values.field(value));
  }

  @Override
  public void clearBody() {
    super.clearBody();
    entries.clear();
  }

  @Override
  Object body() throws JMSException {
    Map<String, Object> copy = new LinkedHashMap<>();
    for (String name : entries.keySet()) {
      copy.put(name, getObject(name));
    }
    return copy.isEmpty() ? null : copy;
  }

  @Override
  BodyType bodyType() {
    return BodyType.MAP;
  }

  @Override
  ByteString encodeBody() throws JMSException {
    List<Object> fields = new ArrayList<>();
    entries.forEach((name, value) -> Collections.addAll(fields, name, value));
    return Fields.encode(fields);
  }
}
