package escrow.jms.internal.message;

import com.google.common.io.ByteArrayDataOutput;
import com.google.common.io.ByteStreams;
import com.google.protobuf.ByteString;
import escrow.jms.internal.Failures;
import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MessageEOFException;
import jakarta.jms.MessageFormatException;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Objects;

/** Travels as it is. Values are laid out as {@link java.io.DataOutput} writes them. */
public final class JmsBytesMessage extends JmsMessage implements BytesMessage {
  /** Null while the body is read-only. */
  private ByteArrayDataOutput out = ByteStreams.newDataOutput();
  private ByteString content;
  private ByteBuffer in;

  public JmsBytesMessage() {}

  JmsBytesMessage(ByteString received) {
    beginReading(received);
  }

  @Override
  public long getBodyLength() throws JMSException {
    checkReadable();
    return content.size();
  }

  @Override
  public boolean readBoolean() throws JMSException {
    return readByte() != 0;
  }

  @Override
  public byte readByte() throws JMSException {
    return having(Byte.BYTES).get();
  }

  @Override
  public int readUnsignedByte() throws JMSException {
    return Byte.toUnsignedInt(readByte());
  }

  @Override
  public short readShort() throws JMSException {
    return having(Short.BYTES).getShort();
  }

  @Override
  public int readUnsignedShort() throws JMSException {
    return Short.toUnsignedInt(readShort());
  }

  @Override
  public char readChar() throws JMSException {
    return having(Character.BYTES).getChar();
  }

  @Override
  public int readInt() throws JMSException {
    return having(Integer.BYTES).getInt();
  }

  @Override
  public long readLong() throws JMSException {
    return having(Long.BYTES).getLong();
  }

  @Override
  public float readFloat() throws JMSException {
    return having(Float.BYTES).getFloat();
  }

  @Override
  public double readDouble() throws JMSException {
    return having(Double.BYTES).getDouble();
  }

  @Override
  public String readUTF() throws JMSException {
    int start = having(Short.BYTES).position();
    int size = Short.BYTES + Short.toUnsignedInt(in.getShort(start));
    having(size);
    try {
      String text = new DataInputStream(content.substring(start).newInput()).readUTF();
      in.position(start + size);
      return text;
    } catch (IOException e) {
      throw Failures.causedBy(new MessageFormatException("the bytes are no UTF string"), e);
    }
  }

  @Override
  public int readBytes(byte[] buffer) throws JMSException {
    return readBytes(buffer, buffer.length);
  }

  @Override
  public int readBytes(byte[] buffer, int length) throws JMSException {
    checkReadable();
    Objects.checkFromIndexSize(0, length, buffer.length);
    if (!in.hasRemaining()) {
      return -1;
    }
    int count = Math.min(length, in.remaining());
    in.get(buffer, 0, count);
    return count;
  }

  @Override
  public void writeBoolean(boolean value) throws JMSException {
    out().writeBoolean(value);
  }

  @Override
  public void writeByte(byte value) throws JMSException {
    out().writeByte(value);
  }

  @Override
  public void writeShort(short value) throws JMSException {
    out().writeShort(value);
  }

  @Override
  public void writeChar(char value) throws JMSException {
    out().writeChar(value);
  }

  @Override
  public void writeInt(int value) throws JMSException {
    out().writeInt(value);
  }

  @Override
  public void writeLong(long value) throws JMSException {
    out().writeLong(value);
  }

  @Override
  public void writeFloat(float value) throws JMSException {
    out().writeFloat(value);
  }

  @Override
  public void writeDouble(double value) throws JMSException {
    out().writeDouble(value);
  }

  @Override
  public void writeUTF(String value) throws JMSException {
    ByteArrayOutputStream encoded = new ByteArrayOutputStream();
    try {
      new DataOutputStream(encoded).writeUTF(value);
    } catch (IOException e) {
      throw Failures.causedBy(
          new MessageFormatException("writeUTF takes up to 65,535 bytes; use writeBytes"), e);
    }
    writeBytes(encoded.toByteArray());
  }

  @Override
  public void writeBytes(byte[] value) throws JMSException {
    out().write(value);
  }

  @Override
  public void writeBytes(byte[] value, int offset, int length) throws JMSException {
    out().write(value, offset, length);
  }

  @Override
  public void writeObject(Object value) throws JMSException {
    Object field = Values.field(Objects.requireNonNull(value, "bytes cannot stand for null"));
    if (field instanceof String text) {
      writeUTF(text);
    } else if (field instanceof byte[] bytes) {
      writeBytes(bytes);
    } else {
      Primitive.of(field).write(out(), field);
    }
  }

  @Override
  public void reset() {
    beginReading(encodeBody());
  }

  @Override
  public void clearBody() {
    super.clearBody();
    out = ByteStreams.newDataOutput();
    content = null;
    in = null;
  }

  @Override
  public <T> T getBody(Class<T> wanted) throws JMSException {
    reset();
    return super.getBody(wanted);
  }

  @Override
  Object body() {
    ByteString bytes = encodeBody();
    return bytes.isEmpty() ? null : bytes.toByteArray();
  }

  @Override
  BodyType bodyType() {
    return BodyType.BYTES;
  }

  @Override
  ByteString encodeBody() {
    return out == null ? content : ByteString.copyFrom(out.toByteArray());
  }

  private void beginReading(ByteString bytes) {
    bodyIsReadOnly = true;
    out = null;
    content = bytes;
    in = bytes.asReadOnlyByteBuffer().slice();
  }

  private ByteArrayDataOutput out() throws JMSException {
    checkWritable();
    return out;
  }

  private ByteBuffer having(int size) throws JMSException {
    checkReadable();
    if (in.remaining() < size) {
      throw new MessageEOFException(
          "the value takes " + size + " bytes, and the body has " + in.remaining() + " left");
    }
    return in;
  }
}
