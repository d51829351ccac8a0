package escrow.jms;

import jakarta.jms.Queue;

/** The queue {@code orders} is the topic and the group {@code queue.orders} at the broker. */
public class EscrowQueue extends EscrowDestination implements Queue {
  private static final long serialVersionUID = 1;

  /** It needs a name before it is used. */
  public EscrowQueue() {
    this(null);
  }

  public EscrowQueue(String name) {
    super(name);
  }

  @Override
  public final String getQueueName() {
    return getName();
  }
}
