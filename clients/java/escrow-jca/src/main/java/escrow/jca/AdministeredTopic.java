package escrow.jca;

import jakarta.jms.InvalidDestinationException;
import jakarta.jms.Topic;
import java.io.Serializable;
import java.util.Objects;

/** A topic that a server makes from its configuration, and binds in JNDI. */
public class AdministeredTopic implements Topic, Serializable {
  private static final long serialVersionUID = 1;

  private String name;

  public String getName() {
    return name;
  }

  /** The topic's name, as a session's {@code createTopic} takes it. */
  public void setName(String name) {
    this.name = name;
  }

  @Override
  public String getTopicName() throws InvalidDestinationException {
    if (name == null) {
      throw new InvalidDestinationException("the administered topic lacks its property 'name'");
    }
    return name;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof AdministeredTopic topic && Objects.equals(name, topic.name);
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
