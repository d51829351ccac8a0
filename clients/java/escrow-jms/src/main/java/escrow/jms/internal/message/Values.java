package escrow.jms.internal.message;

import com.google.common.base.Utf8;
import com.google.protobuf.ByteString;
import jakarta.jms.MessageFormatException;
import java.util.Arrays;
import java.util.Objects;

/**
 * The specification's conversions of properties and of map and stream fields. A null is read as
 * the type's {@code valueOf} reads a null string.
 */
public final class Values {
  private Values() {}

  public static boolean toBoolean(Object value) throws MessageFormatException {
    return value instanceof Boolean flag ? flag : Boolean.parseBoolean(text(value, "a boolean"));
  }

  public static byte toByte(Object value) throws MessageFormatException {
    return value instanceof Byte number ? number : Byte.parseByte(text(value, "a byte"));
  }

  public static short toShort(Object value) throws MessageFormatException {
    return value instanceof Byte || value instanceof Short
        ? ((Number) value).shortValue()
        : Short.parseShort(text(value, "a short"));
  }

  public static int toInt(Object value) throws MessageFormatException {
    return fitsInt(value) ? ((Number) value).intValue() : Integer.parseInt(text(value, "an int"));
  }

  public static long toLong(Object value) throws MessageFormatException {
    return fitsInt(value) || value instanceof Long
        ? ((Number) value).longValue()
        : Long.parseLong(text(value, "a long"));
  }

  public static float toFloat(Object value) throws MessageFormatException {
    return value instanceof Float number ? number : Float.parseFloat(text(value, "a float"));
  }

  public static double toDouble(Object value) throws MessageFormatException {
    return value instanceof Float || value instanceof Double
        ? ((Number) value).doubleValue()
        : Double.parseDouble(text(value, "a double"));
  }

  public static String toText(Object value) throws MessageFormatException {
    if (value instanceof byte[]) {
      throw mismatch(value, "a String");
    }
    return value == null ? null : value.toString();
  }

  static char toChar(Object value) throws MessageFormatException {
    if (Objects.requireNonNull(value, "null cannot be read as a char") instanceof Character one) {
      return one;
    }
    throw mismatch(value, "a char");
  }

  /** Not a copy. */
  static byte[] toBytes(Object value) throws MessageFormatException {
    if (value == null || value instanceof byte[]) {
      return (byte[]) value;
    }
    throw mismatch(value, "a byte[]");
  }

  /** Whether a property may have this value. */
  static boolean isPropertyValue(Object value) {
    return value == null || value instanceof String || value instanceof Boolean || fitsInt(value)
        || value instanceof Long || value instanceof Float || value instanceof Double;
  }

  /** Gives a copy of a value that a body may hold. */
  static Object field(Object value) throws MessageFormatException {
    if (value instanceof byte[] bytes) {
      return bytes.clone();
    }
    if (isPropertyValue(value) || value instanceof Character) {
      return value;
    }
    throw new MessageFormatException("this message cannot hold a " + value.getClass().getName()
        + "; use a primitive, a String or a byte[]");
  }

  /** A part of an array. */
  static byte[] slice(byte[] bytes, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, bytes.length);
    return Arrays.copyOfRange(bytes, offset, offset + length);
  }

  /** Refuses half a surrogate pair, which UTF-8 would turn into a question mark. */
  static ByteString utf8(String text) throws MessageFormatException {
    try {
      Utf8.encodedLength(text);
    } catch (IllegalArgumentException e) {
      throw new MessageFormatException("the text is not valid Unicode: " + e.getMessage());
    }
    return ByteString.copyFromUtf8(text);
  }

  private static boolean fitsInt(Object value) {
    return value instanceof Byte || value instanceof Short || value instanceof Integer;
  }

  private static String text(Object value, String wanted) throws MessageFormatException {
    if (value == null || value instanceof String) {
      return (String) value;
    }
    throw mismatch(value, wanted);
  }

  private static MessageFormatException mismatch(Object value, String wanted) {
    return new MessageFormatException(
        "a value of type " + value.getClass().getSimpleName() + " cannot be read as " + wanted);
  }
}
