package escrow.internal.session;

import com.google.common.base.Ascii;
import com.google.common.base.CharMatcher;
import com.google.common.base.Utf8;
import escrow.ErrorKind;
import escrow.NotDoneException;
import escrow.Receipt;
import escrow.internal.Require;
import escrow.v1.Types;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/** The broker's limits, checked first so that a bad request cannot break the frame it shares. */
public final class Limits {
  public static final int MESSAGES = 1024;
  public static final int RECEIPTS = 4096;
  public static final int BODY_BYTES = 4 << 20;
  public static final int REQUEST_BYTES = 8 << 20;
  static final int PROPERTIES = 128;
  static final int ATTRIBUTE_BYTES = 32 << 10;

  private static final int NAME_LENGTH = 127;
  private static final CharMatcher NAME = CharMatcher.inRange('a', 'z')
      .or(CharMatcher.inRange('A', 'Z')).or(CharMatcher.anyOf("0123456789_-.%|")).precomputed();

  private Limits() {}

  /** Which topics are reserved is for the broker to say. */
  public static String checkName(String what, String name) {
    if (name.isEmpty() || name.length() > NAME_LENGTH || !NAME.matchesAllOf(name)) {
      String shown =
          CharMatcher.javaIsoControl().replaceFrom(Ascii.truncate(name, NAME_LENGTH, "..."), '?');
      throw new NotDoneException(ErrorKind.INVALID_ARGUMENT, "'" + shown + "' is an illegal " + what
          + " name; use 1 to 127 letters, digits, '_', '-', '.', '%' and '|'");
    }
    return name;
  }

  /** Gives what the message counts against a request's bytes. */
  public static int check(Types.Message message) {
    checkName("topic", message.getTopic());
    int body = message.getBody().size();
    int attributes = attributeBytes(message);
    checkBytes("the body has", body, BODY_BYTES, "store it elsewhere and send a reference");
    checkCount("the ordering key's size in bytes", bytesOf(message.getOrderingKey()), 256);
    checkCount("the number of keys", message.getKeysCount(), 128);
    checkCount("the number of properties", message.getPropertiesCount(), PROPERTIES);
    checkBytes("tag, keys, properties and event attributes have", attributes, ATTRIBUTE_BYTES,
        "move large values to the body");
    return body + attributes;
  }

  /** Gives the size of one request's messages. */
  public static int check(List<Types.Message> messages) {
    long bytes = 0;
    for (Types.Message message : messages) {
      bytes += check(message);
    }
    checkBatch(messages.size(), bytes);
    return (int) bytes;
  }

  public static void checkBatch(int messages, long bytes) {
    if (messages == 0) {
      throw new NotDoneException(
          ErrorKind.INVALID_ARGUMENT, "the request has no message; give 1 to " + MESSAGES);
    }
    checkCount("the number of messages", messages, MESSAGES);
    checkBytes("the messages of the request have", bytes, REQUEST_BYTES, "send fewer at once");
  }

  public static List<String> tokensOf(Collection<Receipt> receipts) {
    Require.within("the number of receipts", receipts.size(), 0, RECEIPTS);
    return receipts.stream().map(each -> Require.text("a receipt", each.token(), 1024)).toList();
  }

  static int attributeBytes(Types.Message message) {
    int bytes = bytesOf(message.getTag()) + bytesOf(message.getOrderingKey())
        + message.getEvent().getSerializedSize() + message.getOrigin().getSerializedSize();
    for (String key : message.getKeysList()) {
      bytes += bytesOf(key);
    }
    for (Map.Entry<String, String> property : message.getPropertiesMap().entrySet()) {
      bytes += bytesOf(property.getKey()) + bytesOf(property.getValue());
    }
    return bytes;
  }

  private static int bytesOf(String text) {
    try {
      return Utf8.encodedLength(text);
    } catch (IllegalArgumentException halfOfAPair) {
      throw new NotDoneException(ErrorKind.INVALID_ARGUMENT,
          "a tag, key or property is not valid Unicode; mend it, or move it into the body");
    }
  }

  private static void checkCount(String what, int count, int limit) {
    if (count > limit) {
      throw new NotDoneException(
          ErrorKind.INVALID_ARGUMENT, what + " is " + count + "; use at most " + limit);
    }
  }

  private static void checkBytes(String subject, long bytes, int limit, String remedy) {
    if (bytes > limit) {
      throw new NotDoneException(ErrorKind.TOO_LARGE,
          subject + " " + bytes + " bytes, over the limit of " + limit + "; " + remedy);
    }
  }
}
