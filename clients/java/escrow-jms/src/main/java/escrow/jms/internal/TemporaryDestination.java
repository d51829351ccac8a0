package escrow.jms.internal;

import escrow.jms.EscrowQueue;
import escrow.jms.EscrowTopic;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;

/** A destination that ends with the connection that made it. */
public interface TemporaryDestination {
  /** The connection's side. */
  interface Owner {
    void delete(String name) throws JMSException;
  }

  /** {@code owner} is null in a copy, such as a received JMSReplyTo. */
  private static void delete(Owner owner, String name) throws JMSException {
    if (owner == null) {
      throw new InvalidDestinationException(
          "delete " + name + " through the object that its own connection made");
    }
    owner.delete(name);
  }

  /** A temporary queue. */
  final class OfQueue extends EscrowQueue implements TemporaryDestination, TemporaryQueue {
    private static final long serialVersionUID = 1;

    private final transient Owner owner;

    public OfQueue(String name, Owner owner) {
      super(name);
      this.owner = owner;
    }

    @Override
    public void delete() throws JMSException {
      TemporaryDestination.delete(owner, getName());
    }
  }

  /** A temporary topic. */
  final class OfTopic extends EscrowTopic implements TemporaryDestination, TemporaryTopic {
    private static final long serialVersionUID = 1;

    private final transient Owner owner;

    public OfTopic(String name, Owner owner) {
      super(name);
      this.owner = owner;
    }

    @Override
    public void delete() throws JMSException {
      TemporaryDestination.delete(owner, getName());
    }
  }
}
