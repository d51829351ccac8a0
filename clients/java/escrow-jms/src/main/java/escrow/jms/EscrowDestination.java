package escrow.jms;

import jakarta.jms.Destination;
import jakarta.jms.Queue;
import java.io.Serializable;
import java.util.Collections;
import javax.naming.Reference;
import javax.naming.Referenceable;

/** A queue or a topic, as a JavaBean that JNDI can store. Its name may be any text. */
public abstract class EscrowDestination implements Destination, Referenceable, Serializable {
  private static final long serialVersionUID = 1;

  /** What the application calls it. */
  private String name;

  EscrowDestination(String name) {
    this.name = name;
  }

  public final String getName() {
    return name;
  }

  public final void setName(String name) {
    this.name = name;
  }

  @Override
  public final Reference getReference() {
    Class<?> type = this instanceof Queue ? EscrowQueue.class : EscrowTopic.class;
    return EscrowObjectFactory.referenceTo(type, Collections.singletonMap("name", name));
  }

  @Override
  public final boolean equals(Object other) {
    return other instanceof EscrowDestination && toString().equals(other.toString());
  }

  @Override
  public final int hashCode() {
    return toString().hashCode();
  }

  /** Its name after {@code queue://} or {@code topic://}. */
  @Override
  public final String toString() {
    return (this instanceof Queue ? "queue://" : "topic://") + name;
  }
}
