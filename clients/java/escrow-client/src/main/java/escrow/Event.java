package escrow;

import escrow.v1.Types;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.UUID;

/**
 * The context attributes of CloudEvents 1.0. The broker drops a second event with the same source
 * and id on a topic. Those two and the type are required, and the others may be empty.
 *
 * @param time in the form of RFC 3339
 * @param fingerprint for a source that may use an id again, a digest of the content, or else 0.
 *     Events whose fingerprints differ are never duplicates.
 */
public record Event(String source, String id, String type, String subject, String time,
    String dataContentType, String dataSchema, long fingerprint) {

  /** An event with only the required attributes. */
  public static Event of(String source, String id, String type) {
    return new Event(source, id, type, "", "", "", "", 0);
  }

  static Event of(Types.Event wire) {
    return new Event(wire.getSource(), wire.getId(), wire.getType(), wire.getSubject(),
        wire.getTime(), wire.getDataContentType(), wire.getDataSchema(), wire.getFingerprint());
  }

  /** An event with a random id and the present time. Keep it for every try to send it. */
  public static Event now(String source, String type) {
    String time = Instant.now().truncatedTo(ChronoUnit.MILLIS).toString();
    return new Event(source, UUID.randomUUID().toString(), type, "", time, "", "", 0);
  }

  public Event withSubject(String value) {
    return of(wire().setSubject(value).build());
  }

  public Event withDataContentType(String value) {
    return of(wire().setDataContentType(value).build());
  }

  Types.Event.Builder wire() {
    return Types.Event.newBuilder().setSource(source).setId(id).setType(type).setSubject(subject)
        .setTime(time).setDataContentType(dataContentType).setDataSchema(dataSchema)
        .setFingerprint(fingerprint);
  }
}
