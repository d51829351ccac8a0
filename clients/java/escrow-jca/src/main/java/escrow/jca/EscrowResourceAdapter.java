package escrow.jca;

import escrow.internal.jca.Login;
import escrow.internal.jca.inflow.Activation;
import escrow.internal.jca.inflow.Recovery;
import jakarta.jms.JMSException;
import jakarta.resource.NotSupportedException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ActivationSpec;
import jakarta.resource.spi.BootstrapContext;
import jakarta.resource.spi.CommException;
import jakarta.resource.spi.ResourceAdapter;
import jakarta.resource.spi.endpoint.MessageEndpointFactory;
import jakarta.resource.spi.work.WorkManager;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import javax.naming.NamingException;
import javax.transaction.xa.XAResource;

/** Delivers messages to message-driven beans, and gives the server what it needs for recovery. */
public class EscrowResourceAdapter extends ConnectionProperties implements ResourceAdapter {
  private static final long serialVersionUID = 1;

  private record Endpoint(MessageEndpointFactory factory, ActivationSpec spec) {}

  /** What the adapter has between its start and its stop. */
  private record Running(WorkManager work, Map<Endpoint, Activation> active, Recovery recovery) {}

  private transient volatile Running running;

  @Override
  public void start(BootstrapContext server) {
    running = new Running(server.getWorkManager(), new ConcurrentHashMap<>(), new Recovery());
  }

  /** Lets the deliveries that have begun finish. */
  @Override
  public void stop() {
    Running ended = running;
    running = null;
    if (ended != null) {
      ended.active().values().forEach(Activation::beginToStop);
      ended.active().values().forEach(Activation::stop);
      ended.recovery().close();
    }
  }

  /**
   * Fails if the spec is wrong, or the broker refuses it. If the broker is away, the bean starts
   * all the same, and gets its messages once the broker is back.
   */
  @Override
  public void endpointActivation(MessageEndpointFactory factory, ActivationSpec spec)
      throws ResourceException {
    if (!(spec instanceof EscrowActivationSpec ours)) {
      throw new NotSupportedException("the activation spec is not Escrow's: " + spec);
    }
    ours.validate();
    Running now = requireRunning();
    Activation activation = new Activation(ours.source(this), factory, now.work());
    activation.start();
    now.active().put(new Endpoint(factory, spec), activation);
  }

  @Override
  public void endpointDeactivation(MessageEndpointFactory factory, ActivationSpec spec) {
    Running now = running;
    Activation activation = now == null ? null : now.active().remove(new Endpoint(factory, spec));
    if (activation != null) {
      activation.stop();
    }
  }

  /** One for each broker and access key among the specs. They stay open until the adapter stops. */
  @Override
  public XAResource[] getXAResources(ActivationSpec[] specs) throws ResourceException {
    Recovery recovery = requireRunning().recovery();
    try {
      Set<Login> logins = new LinkedHashSet<>();
      for (ActivationSpec spec : specs) {
        if (spec instanceof EscrowActivationSpec ours) {
          logins.add(ours.source(this).login().withoutClientId());
        }
      }
      List<XAResource> resources = new ArrayList<>();
      for (Login login : logins) {
        resources.add(recovery.resource(login));
      }
      return resources.toArray(XAResource[]::new);
    } catch (JMSException | NamingException e) {
      throw new CommException("cannot recover yet: " + e.getMessage(), e);
    }
  }

  private Running requireRunning() throws ResourceException {
    Running now = running;
    if (now == null) {
      throw new jakarta.resource.spi.IllegalStateException("the resource adapter is not started");
    }
    return now;
  }

  /** The specification asks for this method. Each adapter has its own beans, so none is equal. */
  @Override
  public boolean equals(Object other) {
    return this == other;
  }

  @Override
  public int hashCode() {
    return System.identityHashCode(this);
  }
}
