package escrow.guard;

import escrow.internal.guard.OutboxTable;
import java.time.Instant;
import java.util.Optional;

/**
 * What waits in the outbox.
 *
 * @param refused those of the messages that the broker has refused. The outbox's column
 *     {@code refusal} says why.
 * @param oldest when the oldest was written
 */
public record Backlog(long messages, long bytes, long refused, Optional<Instant> oldest) {
  static Backlog of(OutboxTable.Count count) {
    return new Backlog(count.messages(), count.bytes(), count.refused(),
        Optional.of(count.oldestMs()).filter(ms -> ms != 0).map(Instant::ofEpochMilli));
  }
}
