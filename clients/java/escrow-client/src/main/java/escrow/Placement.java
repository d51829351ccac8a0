package escrow;

import escrow.v1.Types;
import java.util.List;

/**
 * Where a message was released to consumers.
 *
 * @param offset its rank in its topic, from 0
 * @param held it has no offset yet: it waits for its time, or for an earlier message with its
 *     ordering key
 * @param duplicate it was dropped, since its event had been committed to this topic before
 * @param dropped it was dropped, since it was meant for the transaction's other outcome
 */
public record Placement(String topic, long offset, boolean held, boolean duplicate,
    boolean dropped) {

  /** @hidden */
  public static Placement of(Types.Placement wire) {
    return new Placement(
        wire.getTopic(), wire.getOffset(), wire.getHeld(), wire.getDuplicate(), wire.getDropped());
  }

  /** @hidden */
  public static List<Placement> allOf(List<Types.Placement> wire) {
    return wire.size() == 1 ? List.of(of(wire.get(0))) : wire.stream().map(Placement::of).toList();
  }
}
