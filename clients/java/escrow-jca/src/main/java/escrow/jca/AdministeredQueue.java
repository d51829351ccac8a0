package escrow.jca;

import jakarta.jms.InvalidDestinationException;
import jakarta.jms.Queue;
import java.io.Serializable;
import java.util.Objects;

/** A queue that a server makes from its configuration, and binds in JNDI. */
public class AdministeredQueue implements Queue, Serializable {
  private static final long serialVersionUID = 1;

  private String name;

  public String getName() {
    return name;
  }

  /** The queue's name, as a session's {@code createQueue} takes it. */
  public void setName(String name) {
    this.name = name;
  }

  @Override
  public String getQueueName() throws InvalidDestinationException {
    if (name == null) {
      throw new InvalidDestinationException("the administered queue lacks its property 'name'");
    }
    return name;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof AdministeredQueue queue && Objects.equals(name, queue.name);
  }

  @Override
  public int hashCode() {
    return Objects.hashCode(name);
  }

  @Override
  public String toString() {
    return String.valueOf(name);
  }
}
