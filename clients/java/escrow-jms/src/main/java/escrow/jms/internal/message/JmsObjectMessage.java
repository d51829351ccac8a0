package escrow.jms.internal.message;

import com.google.protobuf.ByteString;
import escrow.jms.internal.Failures;
import jakarta.jms.JMSException;
import jakarta.jms.MessageFormatException;
import jakarta.jms.ObjectMessage;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.io.Serializable;

/** Travels in Java's serialization, which is undone only when the application asks. */
public final class JmsObjectMessage extends JmsMessage implements ObjectMessage {
  /** Empty for null. */
  private ByteString serialized = ByteString.EMPTY;
  /** Null if this process has written the bytes itself. */
  private AllowList allowList;

  public JmsObjectMessage() {}

  JmsObjectMessage(ByteString received, AllowList allowList) {
    this.serialized = received;
    this.allowList = allowList;
  }

  @Override
  public void setObject(Serializable object) throws JMSException {
    checkWritable();
    serialized = object == null ? ByteString.EMPTY : serialize(object);
    allowList = null;
  }

  @Override
  public Serializable getObject() throws JMSException {
    if (serialized.isEmpty()) {
      return null;
    }
    AllowList.Check check = allowList == null ? null : allowList.checkOf(serialized.size());
    try (ObjectInputStream in = new ApplicationObjects(serialized.newInput(), check)) {
      return (Serializable) in.readObject();
    } catch (IOException | ClassNotFoundException | RuntimeException e) {
      String why = check != null && check.refusal() != null ? check.refusal() : e.toString();
      throw Failures.causedBy(new MessageFormatException("the object cannot be read: " + why), e);
    } catch (StackOverflowError e) {
      throw new MessageFormatException(
          "the object cannot be read: it is nested too deep, or hashes itself without end");
    }
  }

  @Override
  public void clearBody() {
    super.clearBody();
    serialized = ByteString.EMPTY;
  }

  @Override
  Object body() throws JMSException {
    return getObject();
  }

  @Override
  BodyType bodyType() {
    return BodyType.OBJECT;
  }

  @Override
  ByteString encodeBody() {
    return serialized;
  }

  private static ByteString serialize(Serializable object) throws MessageFormatException {
    ByteString.Output bytes = ByteString.newOutput();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(object);
    } catch (IOException e) {
      throw Failures.causedBy(new MessageFormatException("the object cannot be written: " + e), e);
    }
    return bytes.toByteString();
  }

  /** In an application server, only the thread's class loader sees the application's classes. */
  private static final class ApplicationObjects extends ObjectInputStream {
    private final AllowList.Check check;

    /** {@code check} is null for bytes that need none. */
    ApplicationObjects(InputStream bytes, AllowList.Check check) throws IOException {
      super(bytes);
      this.check = check;
      if (check != null) {
        check.guard(this);
        enableResolveObject(true);
      }
    }

    @Override
    protected Object resolveObject(Object read) throws IOException {
      check.checkRead(read);
      return read;
    }

    @Override
    protected Class<?> resolveClass(ObjectStreamClass described)
        throws IOException, ClassNotFoundException {
      try {
        return Class.forName(
            described.getName(), false, Thread.currentThread().getContextClassLoader());
      } catch (ClassNotFoundException e) {
        return super.resolveClass(described);
      }
    }
  }
}
