package escrow.jms.internal.message;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.io.ByteArrayDataOutput;
import com.google.common.io.ByteStreams;
import com.google.protobuf.ByteString;
import escrow.internal.Require;
import escrow.jms.internal.Failures;
import jakarta.jms.MessageFormatException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** The body of a map or stream: values in a row, each a letter for its type and then its bytes. */
final class Fields {
  private static final byte NULL = 'N';
  /** These two have their length first, in four bytes. */
  private static final byte TEXT = 'T';
  private static final byte BYTES = 'A';

  private Fields() {}

  static ByteString encode(List<Object> values) throws MessageFormatException {
    ByteArrayDataOutput out = ByteStreams.newDataOutput();
    for (Object value : values) {
      if (value == null) {
        out.write(NULL);
      } else if (value instanceof String text) {
        writeSized(out, TEXT, Values.utf8(text).toByteArray());
      } else if (value instanceof byte[] bytes) {
        writeSized(out, BYTES, bytes);
      } else {
        Primitive type = Primitive.of(value);
        out.write(type.name().charAt(0));
        type.write(out, value);
      }
    }
    return ByteString.copyFrom(out.toByteArray());
  }

  static List<Object> decode(ByteString body) throws MessageFormatException {
    ByteBuffer in = body.asReadOnlyByteBuffer();
    List<Object> values = new ArrayList<>();
    try {
      while (in.hasRemaining()) {
        byte letter = in.get();
        values.add(switch (letter) {
          case NULL -> null;
          case TEXT -> new String(readSized(in), UTF_8);
          case BYTES -> readSized(in);
          default -> Primitive.lettered(letter).read(in);
        });
      }
    } catch (BufferUnderflowException | IllegalArgumentException e) {
      throw Failures.causedBy(new MessageFormatException("the body is malformed"), e);
    }
    return values;
  }

  private static void writeSized(ByteArrayDataOutput out, byte letter, byte[] bytes) {
    out.write(letter);
    out.writeInt(bytes.length);
    out.write(bytes);
  }

  private static byte[] readSized(ByteBuffer in) {
    byte[] bytes = new byte[Require.within("a field's size", in.getInt(), 0, in.remaining())];
    in.get(bytes);
    return bytes;
  }
}
