package escrow.internal.jca.inflow;

import escrow.internal.jca.Login;
import escrow.internal.jca.outbound.PooledConnectionFactory;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import javax.naming.InitialContext;
import javax.naming.NamingException;

/** Where a bean's messages come from, as its activation properties say. What is unset is null. */
public record Source(Login own, String factoryLookup, Login defaults, String destinationLookup,
    String destinationName, Class<?> type, String selector, String subscription, boolean durable,
    int acknowledgeMode, int maxSessions) {

  /** The bean's own settings count first, then its connection factory's, and then the adapter's. */
  public Login login() throws NamingException {
    if (factoryLookup == null) {
      return own.or(defaults);
    }
    if (InitialContext.doLookup(factoryLookup) instanceof PooledConnectionFactory factory) {
      // The factory's own connection holds its client id.
      return own.or(factory.login().withoutClientId());
    }
    throw new IllegalArgumentException(
        factoryLookup + " is not a connection factory of Escrow's resource adapter");
  }

  /** Gives the pool's sessions one message at a time. */
  ConnectionConsumer consume(Connection connection, ServerSessionPool pool)
      throws JMSException, NamingException {
    Destination destination = destination(connection);
    if (!(destination instanceof Topic topic) || subscription == null) {
      return connection.createConnectionConsumer(destination, selector, pool, 1);
    }
    return durable
        ? connection.createSharedDurableConnectionConsumer(topic, subscription, selector, pool, 1)
        : connection.createSharedConnectionConsumer(topic, subscription, selector, pool, 1);
  }

  private Destination destination(Connection connection) throws JMSException, NamingException {
    if (destinationLookup == null) {
      try (Session session = connection.createSession(Session.AUTO_ACKNOWLEDGE)) {
        return type == Topic.class
            ? session.createTopic(destinationName)
            : session.createQueue(destinationName);
      }
    }
    Object found = InitialContext.doLookup(destinationLookup);
    Class<?> wanted = type == null ? Destination.class : type;
    if (!wanted.isInstance(found)) {
      throw new InvalidDestinationException(destinationLookup + " is not a " + wanted.getName());
    }
    return (Destination) found;
  }

  @Override
  public String toString() {
    return destinationLookup != null ? destinationLookup : destinationName;
  }
}
