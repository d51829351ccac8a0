package escrow.inbox;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.dynatrace.hash4j.hashing.HashStream128;
import com.dynatrace.hash4j.hashing.HashValue128;
import com.dynatrace.hash4j.hashing.Hashing;
import escrow.Event;
import escrow.Message;
import escrow.StoredMessage;
import java.util.HexFormat;

/** What the inbox knows a message by. Databases keep these, so they must never change. */
final class Identity {
  private final HashStream128 digest = Hashing.xxh3_128().hashStream();

  private Identity() {}

  static String of(StoredMessage stored) {
    Message message = stored.message();
    Event event = message.event().orElse(null);
    if (event != null) {
      Identity identity = new Identity().add(event.source()).add(event.id());
      if (event.fingerprint() != 0) {
        identity.add(Long.toUnsignedString(event.fingerprint()));
      }
      return "event:" + identity.hex();
    }
    String originId = stored.origin().map(StoredMessage.Origin::messageId).orElse("");
    if (originId.isEmpty()) {
      return stored.id();
    }
    // A RocketMQ client's retry keeps this id. But containers can make the same one, so the content
    // must match too.
    Identity identity = new Identity().add(originId).add(message.tag()).add(message.body());
    message.keys().forEach(identity::add);
    return "origin:" + identity.hex();
  }

  private Identity add(String field) {
    return add(field.getBytes(UTF_8));
  }

  private Identity add(byte[] field) {
    digest.putBytes((field.length + ":").getBytes(UTF_8)).putBytes(field);
    return this;
  }

  private String hex() {
    HashValue128 hash = digest.get();
    return HexFormat.of().toHexDigits(hash.getMostSignificantBits())
        + HexFormat.of().toHexDigits(hash.getLeastSignificantBits());
  }
}
