package escrow.internal.guard;

import escrow.v1.Types;
import java.util.List;

/**
 * Messages that go to the broker as one prepare, under an id that is in the guard's table.
 *
 * @param enteredAtMs no later than when the id was inserted
 */
public record Batch(String id, long enteredAtMs, List<Types.Message> messages) {
  /** Where they were handed. */
  public enum Route { NOWHERE, BROKER, OUTBOX }

  /** Their encoded size. */
  long bytes() {
    return messages.stream().mapToLong(Types.Message::getSerializedSize).sum();
  }
}
