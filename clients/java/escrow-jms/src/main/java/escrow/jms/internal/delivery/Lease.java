package escrow.jms.internal.delivery;

import escrow.v1.Consumer.Delivery;

/** A message that this process holds. Its connection renews it until it is released. */
public final class Lease {
  private final Source source;
  private final Delivery delivery;
  private final long arrivedAtMillis = System.currentTimeMillis();

  Lease(Source source, Delivery delivery) {
    this.source = source;
    this.delivery = delivery;
  }

  public Source source() {
    return source;
  }

  public Delivery delivery() {
    return delivery;
  }

  public String receipt() {
    return delivery.getReceipt();
  }

  /** False once its temporary destination has been deleted. */
  public boolean needsAck() {
    return !source.isDeleted();
  }

  /** Stops renewing it. */
  public void release() {
    source.leases.forget(this);
  }

  /** What came too late by this clock is the broker's to judge, or it would come for ever. */
  boolean hasExpiredHere() {
    long end = delivery.getExpiresAtMs();
    return end > arrivedAtMillis && end <= System.currentTimeMillis();
  }
}
