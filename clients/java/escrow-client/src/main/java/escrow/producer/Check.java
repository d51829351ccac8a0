package escrow.producer;

import escrow.StoredMessage;
import java.time.Instant;
import java.util.List;

/**
 * The broker's question about an undecided transaction of this producer group.
 *
 * @param id the transaction's
 * @param attempt counts its checks from 1
 * @param messages its first ones: no more than fit in 1 MiB, but at least one if it has any
 */
public record Check(String id, int attempt, Instant preparedAt, List<StoredMessage> messages) {
  static Check of(escrow.v1.Producer.Check wire) {
    return new Check(wire.getId(), wire.getAttempt(), Instant.ofEpochMilli(wire.getPreparedAtMs()),
        wire.getMessagesList().stream().map(StoredMessage::of).toList());
  }
}
