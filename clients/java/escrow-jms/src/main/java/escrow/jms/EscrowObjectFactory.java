package escrow.jms;

import java.util.Collections;
import java.util.HashMap;
import java.util.Hashtable;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import javax.naming.Context;
import javax.naming.Name;
import javax.naming.RefAddr;
import javax.naming.Reference;
import javax.naming.StringRefAddr;
import javax.naming.spi.ObjectFactory;

/**
 * Rebuilds the connection factories and destinations that a JNDI directory, or a container such as
 * Tomcat, keeps as references. A reference's addresses are the bean's properties.
 */
public final class EscrowObjectFactory implements ObjectFactory {
  /** What Tomcat adds to every resource. */
  private static final Set<String> CONTAINERS_OWN =
      Set.of("factory", "auth", "scope", "singleton", "description");

  /** For JNDI. */
  public EscrowObjectFactory() {}

  static Reference referenceTo(Class<?> type, Map<String, String> properties) {
    Reference reference = new Reference(type.getName(), EscrowObjectFactory.class.getName(), null);
    properties.forEach((name, value) -> reference.add(new StringRefAddr(name, value)));
    return reference;
  }

  /** Null for anything but a reference to one of the provider's three classes. */
  @Override
  public Object getObjectInstance(Object found, Name name, Context context, Hashtable<?,
      ?> environment) {
    if (!(found instanceof Reference reference)) {
      return null;
    }
    Map<String, String> properties = new HashMap<>();
    for (RefAddr address : Collections.list(reference.getAll())) {
      properties.put(address.getType(), Objects.toString(address.getContent(), null));
    }
    properties.keySet().removeAll(CONTAINERS_OWN);
    String type = reference.getClassName();
    if (type.equals(EscrowConnectionFactory.class.getName())) {
      EscrowConnectionFactory factory = new EscrowConnectionFactory();
      properties.forEach(factory::set);
      return factory;
    }
    if (type.equals(EscrowQueue.class.getName())) {
      return new EscrowQueue(properties.get("name"));
    }
    return type.equals(EscrowTopic.class.getName())
        ? new EscrowTopic(properties.get("name"))
        : null;
  }
}
