package escrow.jms.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.base.CharMatcher;
import com.google.common.hash.Hashing;
import escrow.internal.session.Attachment;
import escrow.jms.EscrowDestination;
import jakarta.jms.Queue;
import java.util.HexFormat;
import java.util.regex.Pattern;

/** The topics and groups that stand for JMS's names. No two names share one. */
public final class Names {
  private static final String QUEUE = "queue.";
  private static final String DEAD_LETTERS = "%DLQ%";
  /** Leaves room for the prefix of a group's dead letters. */
  private static final int LONGEST = 120;
  private static final int DIGEST_DIGITS = 32;
  private static final Pattern TEMPORARY = Pattern.compile("%TMP%[0-9a-f]{32}");
  /** The broker's own topics, and those of queues. */
  private static final Pattern TAKEN = Pattern.compile("%|(?i:RMQ_SYS_)|queue\\.");
  private static final CharMatcher PLAIN = CharMatcher.inRange('a', 'z')
      .or(CharMatcher.inRange('A', 'Z')).or(CharMatcher.anyOf("0123456789_-.")).precomputed();
  private static final HexFormat ESCAPE = HexFormat.of().withPrefix("%").withUpperCase();

  private Names() {}

  public static boolean isTemporary(String name) {
    return name.startsWith("%") && TEMPORARY.matcher(name).matches();
  }

  /** Whether it names the dead letters of a queue. */
  public static boolean isDeadLetters(EscrowDestination destination) {
    return destination instanceof Queue && destination.getName().startsWith(DEAD_LETTERS);
  }

  public static String topicOf(EscrowDestination destination) {
    String name = destination.getName();
    if (isTemporary(name)) {
      return name;
    }
    if (destination instanceof Queue) {
      return (isDeadLetters(destination) ? DEAD_LETTERS : "") + groupOf(destination);
    }
    String escaped = escape(name);
    return fit(TAKEN.matcher(escaped).lookingAt() ? "topic|" + escaped : escaped);
  }

  /** The one group that reads a queue. */
  public static String groupOf(EscrowDestination queue) {
    String name = queue.getName().substring(isDeadLetters(queue) ? DEAD_LETTERS.length() : 0);
    return isTemporary(queue.getName()) ? name : fit(QUEUE + escape(name));
  }

  /** {@code clientId} may be null. */
  public static String durableGroup(String clientId, String name) {
    return subscription("jms.durable.", clientId, name);
  }

  /** {@code clientId} may be null. */
  public static String sharedGroup(String clientId, String name) {
    return subscription("jms.shared.", clientId, name);
  }

  /** An access key needs no right to a group with such a name. */
  public static String newSubscriberGroup() {
    return Attachment.TEMPORARY + "jms.subscriber." + Attachment.randomName();
  }

  /** The name that a connection claims, so that no other has its client id. */
  public static String clientClaim(String clientId) {
    return fit("jms.client." + escape(clientId));
  }

  public static String digest(String text) {
    return Hashing.sha256().hashUnencodedChars(text).toString().substring(0, DIGEST_DIGITS);
  }

  private static String subscription(String prefix, String clientId, String name) {
    return fit(prefix + (clientId == null ? "" : escape(clientId) + "|") + escape(name));
  }

  private static String escape(String name) {
    if (PLAIN.matchesAllOf(name)) {
      return name;
    }
    StringBuilder escaped = new StringBuilder();
    name.codePoints().mapToObj(Character::toString).forEach(character -> escaped.append(
        PLAIN.matchesAllOf(character) ? character : ESCAPE.formatHex(bytesOf(character))));
    return escaped.toString();
  }

  /** Half a surrogate pair has no UTF-8, and gets a byte that UTF-8 never has. */
  private static byte[] bytesOf(String character) {
    char first = character.charAt(0);
    return character.length() == 1 && Character.isSurrogate(first)
        ? new byte[] {(byte) 0xff, (byte) (first >> Byte.SIZE), (byte) first}
        : character.getBytes(UTF_8);
  }

  /** No escaped name has two percent signs in a row. */
  private static String fit(String name) {
    return name.length() <= LONGEST
        ? name
        : name.substring(0, LONGEST - DIGEST_DIGITS - 2) + "%%" + digest(name);
  }
}
