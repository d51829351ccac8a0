package escrow.jms.internal.message;

import com.google.protobuf.ByteString;
import jakarta.jms.JMSException;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.StreamMessage;
import java.util.ArrayList;
import java.util.List;

/** Travels as {@link Fields}. */
public final class JmsStreamMessage extends JmsMessage implements StreamMessage {
  private interface Conversion<T> {
    T apply(Object value) throws MessageFormatException;
  }

  private final List<Object> fields;
  private int next;
  /** How much of the next field {@link #readBytes} has given. */
  private int bytesRead;

  public JmsStreamMessage() {
    this(new ArrayList<>());
  }

  JmsStreamMessage(List<Object> fields) {
    this.fields = fields;
  }

  @Override
  public boolean readBoolean() throws JMSException {
    return read(Values::toBoolean);
  }

  @Override
  public byte readByte() throws JMSException {
    return read(Values::toByte);
  }

  @Override
  public short readShort() throws JMSException {
    return read(Values::toShort);
  }

  @Override
  public char readChar() throws JMSException {
    return read(Values::toChar);
  }

  @Override
  public int readInt() throws JMSException {
    return read(Values::toInt);
  }

  @Override
  public long readLong() throws JMSException {
    return read(Values::toLong);
  }

  @Override
  public float readFloat() throws JMSException {
    return read(Values::toFloat);
  }

  @Override
  public double readDouble() throws JMSException {
    return read(Values::toDouble);
  }

  @Override
  public String readString() throws JMSException {
    return read(Values::toText);
  }

  @Override
  public Object readObject() throws JMSException {
    return read(Values::field);
  }

  @Override
  public int readBytes(byte[] buffer) throws JMSException {
    byte[] field = Values.toBytes(peek());
    if (field == null || (bytesRead > 0 && bytesRead == field.length)) {
      advance();
      return -1;
    }
    int count = Math.min(buffer.length, field.length - bytesRead);
    System.arraycopy(field, bytesRead, buffer, 0, count);
    bytesRead += count;
    if (count < buffer.length || field.length == 0) {
      advance();
    }
    return count;
  }

  @Override
  public void writeBoolean(boolean value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeByte(byte value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeShort(short value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeChar(char value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeInt(int value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeLong(long value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeFloat(float value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeDouble(double value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeString(String value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeBytes(byte[] value) throws JMSException {
    writeObject(value);
  }

  @Override
  public void writeBytes(byte[] value, int offset, int length) throws JMSException {
    writeObject(Values.slice(value, offset, length));
  }

  @Override
  public void writeObject(Object value) throws JMSException {
    checkWritable();
    fields.add(Values.field(value));
  }

  @Override
  public void reset() {
    bodyIsReadOnly = true;
    next = 0;
    bytesRead = 0;
  }

  @Override
  public void clearBody() {
    reset();
    fields.clear();
    super.clearBody();
  }

  @Override
  Object body() throws JMSException {
    throw new MessageFormatException("a StreamMessage's body can only be read field by field");
  }

  @Override
  BodyType bodyType() {
    return BodyType.STREAM;
  }

  @Override
  ByteString encodeBody() throws JMSException {
    return Fields.encode(fields);
  }

  /** A field that cannot be converted stays the next. */
  private <T> T read(Conversion<T> conversion) throws JMSException {
    // Many applications leave out the last readBytes, which would only have given -1.
    if (bytesRead > 0 && bytesRead == ((byte[]) peek()).length) {
      advance();
    }
    if (bytesRead > 0) {
      throw new MessageFormatException("readBytes has begun this field, and must finish it");
    }
    T value = conversion.apply(peek());
    advance();
    return value;
  }

  private Object peek() throws JMSException {
    checkReadable();
    if (next == fields.size()) {
      throw new MessageEOFException("all " + next + " fields of the stream have been read");
    }
    return fields.get(next);
  }

  private void advance() {
    next++;
    bytesRead = 0;
  }
}
