package escrow.consumer;

import escrow.Receipt;
import escrow.v1.Consumer.PullResponse;
import java.util.List;

/** What a pull has leased. Both lists are empty if its wait ran out. */
public record Pulled(List<Delivery> deliveries, List<DamagedMessage> damaged) {
  static Pulled of(PullResponse wire) {
    return new Pulled(wire.getDeliveriesList().stream().map(Delivery::of).toList(),
        wire.getDamagedList().stream().map(DamagedMessage::of).toList());
  }

  /** Those of the deliveries. */
  public List<Receipt> receipts() {
    return deliveries.stream().map(Delivery::receipt).toList();
  }
}
