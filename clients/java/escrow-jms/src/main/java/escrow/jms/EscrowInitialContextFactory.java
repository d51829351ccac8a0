package escrow.jms;

import static java.nio.charset.StandardCharsets.UTF_8;

import escrow.jms.internal.MemoryContext;
import java.util.HashMap;
import java.util.Hashtable;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import javax.naming.ConfigurationException;
import javax.naming.Context;
import javax.naming.NamingException;
import javax.naming.spi.InitialContextFactory;

/**
 * A JNDI context that needs no server. Its names come from its environment:
 *
 * <pre>
 * java.naming.factory.initial = escrow.jms.EscrowInitialContextFactory
 * java.naming.provider.url = escrow://localhost:8081
 * queue.jms/Orders = orders
 * topic.jms/Prices = prices
 * connectionFactory.jms/Other = escrow://other:8081
 * </pre>
 *
 * <p>The provider URL's factory is bound as {@code ConnectionFactory}, {@code XAConnectionFactory},
 * {@code QueueConnectionFactory} and {@code TopicConnectionFactory}. JNDI's principal and
 * credentials are its user and password. Any destination can be looked up as
 * {@code dynamicQueues/NAME} or {@code dynamicTopics/NAME}.
 */
public final class EscrowInitialContextFactory implements InitialContextFactory {
  private static final List<String> FACTORY_NAMES = List.of("ConnectionFactory",
      "XAConnectionFactory", "QueueConnectionFactory", "TopicConnectionFactory");

  /** For JNDI. */
  public EscrowInitialContextFactory() {}

  @Override
  public Context getInitialContext(Hashtable<?, ?> environment) throws NamingException {
    Map<String, String> settings = new HashMap<>();
    environment.forEach((key, value) -> settings.put(key.toString(), textOf(value)));
    Map<String, Object> bindings = new HashMap<>();
    try {
      EscrowConnectionFactory main = factoryAt(settings.get(Context.PROVIDER_URL), settings);
      FACTORY_NAMES.forEach(name -> bindings.put(name, main));
      bindAll("connectionFactory.", settings, url -> factoryAt(url, settings), bindings);
      bindAll("queue.", settings, EscrowQueue::new, bindings);
      bindAll("topic.", settings, EscrowTopic::new, bindings);
    } catch (IllegalArgumentException e) {
      NamingException failure = new ConfigurationException(e.getMessage());
      failure.setRootCause(e);
      throw failure;
    }
    return new MemoryContext(bindings, environment);
  }

  /** A properties file keeps the spaces at the end of a line, where nobody sees them. */
  private static String textOf(Object value) {
    if (value instanceof byte[] bytes) {
      return new String(bytes, UTF_8);
    }
    return value instanceof char[] secret ? new String(secret) : value.toString().strip();
  }

  private static EscrowConnectionFactory factoryAt(String url, Map<String, String> settings) {
    EscrowConnectionFactory factory = new EscrowConnectionFactory(url);
    if (factory.getUser() == null) {
      factory.setUser(settings.get(Context.SECURITY_PRINCIPAL));
      factory.setPassword(settings.get(Context.SECURITY_CREDENTIALS));
    }
    return factory;
  }

  private static void bindAll(String prefix, Map<String, String> settings,
      Function<String, Object> make, Map<String, Object> bindings) {
    settings.forEach((key, value) -> {
      if (key.startsWith(prefix)) {
        bindings.put(key.substring(prefix.length()), make.apply(value));
      }
    });
  }
}
