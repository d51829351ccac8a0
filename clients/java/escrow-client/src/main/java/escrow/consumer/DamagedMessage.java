package escrow.consumer;

import escrow.Receipt;

/**
 * A message that cannot be read from the broker's disk. A group is offered it again like any other,
 * until an ack gives it up.
 *
 * @param detail names the file and the place in it
 */
public record DamagedMessage(long offset, String detail, Receipt receipt) {
  static DamagedMessage of(escrow.v1.Consumer.DamagedMessage wire) {
    return new DamagedMessage(wire.getOffset(), wire.getDetail(), new Receipt(wire.getReceipt()));
  }
}
