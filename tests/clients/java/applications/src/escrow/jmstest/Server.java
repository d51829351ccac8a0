package escrow.jmstest;

import static escrow.jmstest.Narayana.MANAGER;

import escrow.jca.EscrowActivationSpec;
import escrow.jca.EscrowManagedConnectionFactory;
import escrow.jca.EscrowResourceAdapter;
import escrow.testing.Broker;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.MessageListener;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.work.Work;
import jakarta.resource.spi.work.WorkManager;
import java.lang.reflect.Proxy;
import org.springframework.jca.endpoint.GenericMessageEndpointFactory;
import org.springframework.jca.support.SimpleBootstrapContext;

/** The adapter as a server runs it, with Narayana's transactions and Spring's endpoints. */
final class Server implements AutoCloseable {
  static final Broker BROKER = new Broker();

  static {
    Factories.warm(BROKER.url());
  }

  /** Undeploys a bean. */
  interface Deployment extends AutoCloseable {
    @Override
    void close();
  }

  final EscrowResourceAdapter adapter = new EscrowResourceAdapter();

  Server(Broker broker) {
    WorkManager threads = (WorkManager) Proxy.newProxyInstance(getClass().getClassLoader(),
        new Class<?>[] {WorkManager.class}, (proxy, method, args) -> {
          new Thread((Work) args[0]).start();
          return 0L;
        });
    adapter.setUrl(broker.url());
    adapter.start(new SimpleBootstrapContext(threads));
  }

  static EscrowActivationSpec queue(String name) {
    EscrowActivationSpec spec = new EscrowActivationSpec();
    spec.setDestination(name);
    spec.setDestinationType("jakarta.jms.Queue");
    spec.setMaxSession(2);
    return spec;
  }

  static boolean hasBranches(Broker broker, String state) {
    return broker.ctl("xa", "list", "--state", state, "--json").contains(state);
  }

  Deployment deploy(EscrowActivationSpec spec, boolean transacted, MessageListener bean)
      throws ResourceException {
    GenericMessageEndpointFactory endpoints = new GenericMessageEndpointFactory();
    endpoints.setMessageListener(bean);
    if (transacted) {
      endpoints.setTransactionManager(MANAGER);
    }
    spec.setResourceAdapter(adapter);
    adapter.endpointActivation(endpoints, spec);
    return () -> adapter.endpointDeactivation(endpoints, spec);
  }

  EscrowManagedConnectionFactory managedFactory() throws ResourceException {
    EscrowManagedConnectionFactory managed = new EscrowManagedConnectionFactory();
    managed.setResourceAdapter(adapter);
    return managed;
  }

  ConnectionFactory factory(Pool pool) throws ResourceException {
    return (ConnectionFactory) managedFactory().createConnectionFactory(pool);
  }

  @Override
  public void close() {
    adapter.stop();
  }
}
