package escrow.jms;

import jakarta.jms.Topic;

/** The topic {@code orders} is the broker's topic {@code orders}. Each subscription is a group. */
public class EscrowTopic extends EscrowDestination implements Topic {
  private static final long serialVersionUID = 1;

  /** It needs a name before it is used. */
  public EscrowTopic() {
    this(null);
  }

  public EscrowTopic(String name) {
    super(name);
  }

  @Override
  public final String getTopicName() {
    return getName();
  }
}
