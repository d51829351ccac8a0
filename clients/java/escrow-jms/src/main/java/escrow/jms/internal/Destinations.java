package escrow.jms.internal;

import escrow.jms.EscrowDestination;
import escrow.jms.EscrowQueue;
import escrow.jms.EscrowTopic;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.Topic;

/** Makes this provider's destinations. */
public final class Destinations {
  private static final String QUEUE = "queue://";
  private static final String TOPIC = "topic://";

  private Destinations() {}

  /** A copy of any provider's destination, which later changes to that do not reach. */
  public static EscrowDestination own(Destination destination) throws JMSException {
    if (destination instanceof TemporaryDestination temporary) {
      return (EscrowDestination) temporary;
    }
    if (destination instanceof Queue queue) {
      return queue(checkName(queue.getQueueName()));
    }
    if (destination instanceof Topic topic) {
      return topic(checkName(topic.getTopicName()));
    }
    throw new InvalidDestinationException("the destination is " + destination
        + "; give a queue or a topic");
  }

  /** Undoes {@link EscrowDestination#toString}. Null for any other text. */
  public static EscrowDestination parse(String text) {
    if (text.startsWith(QUEUE) && !text.equals(QUEUE)) {
      return queue(text.substring(QUEUE.length()));
    }
    return text.startsWith(TOPIC) && !text.equals(TOPIC)
        ? topic(text.substring(TOPIC.length()))
        : null;
  }

  private static EscrowQueue queue(String name) {
    return Names.isTemporary(name)
        ? new TemporaryDestination.OfQueue(name, null)
        : new EscrowQueue(name);
  }

  private static EscrowTopic topic(String name) {
    return Names.isTemporary(name)
        ? new TemporaryDestination.OfTopic(name, null)
        : new EscrowTopic(name);
  }

  private static String checkName(String name) throws InvalidDestinationException {
    if (name == null || name.isEmpty()) {
      throw new InvalidDestinationException("a destination's name may not be null or empty");
    }
    return name;
  }
}
