package escrow.consumer;

import escrow.v1.Consumer.ReadResponse;
import java.util.List;

/**
 * A part of a replay.
 *
 * @param nextOffset where to go on reading. It equals {@code endOffset} once there is no more.
 * @param endOffset the offset that the topic's next message will get
 */
public record Page(List<Delivery> deliveries, List<DamagedMessage> damaged, long nextOffset,
    long endOffset) {

  static Page of(ReadResponse wire) {
    return new Page(wire.getDeliveriesList().stream().map(Delivery::of).toList(),
        wire.getDamagedList().stream().map(DamagedMessage::of).toList(), wire.getNextOffset(),
        wire.getEndOffset());
  }
}
