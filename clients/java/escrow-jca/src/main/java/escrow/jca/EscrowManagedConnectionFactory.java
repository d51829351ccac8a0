package escrow.jca;

import escrow.internal.jca.Login;
import escrow.internal.jca.outbound.ManagedSession;
import escrow.internal.jca.outbound.PooledConnectionFactory;
import escrow.internal.jca.outbound.SessionRequest;
import escrow.internal.jca.outbound.SharedConnections;
import escrow.internal.jca.outbound.Unpooled;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionFactory;
import jakarta.resource.spi.ResourceAdapter;
import jakarta.resource.spi.ResourceAdapterAssociation;
import jakarta.resource.spi.ValidatingManagedConnectionFactory;
import jakarta.resource.spi.security.PasswordCredential;
import java.io.PrintWriter;
import java.util.Set;
import java.util.stream.Collectors;
import javax.security.auth.Subject;

/**
 * Makes what a server pools and enlists in transactions, which is JMS sessions. Applications get a
 * {@link jakarta.jms.ConnectionFactory}.
 */
@SuppressWarnings("rawtypes") // The API's sets are raw.
public class EscrowManagedConnectionFactory extends ConnectionProperties implements
    ManagedConnectionFactory, ResourceAdapterAssociation, ValidatingManagedConnectionFactory {
  private static final long serialVersionUID = 1;

  private String clientId;
  private EscrowResourceAdapter adapter;
  private transient SharedConnections connections;
  private transient PrintWriter logWriter;

  public String getClientId() {
    return clientId;
  }

  /** What unshared durable subscriptions need. Only one server at a time can have it. */
  public void setClientId(String clientId) {
    this.clientId = given(clientId);
  }

  @Override
  public Object createConnectionFactory(ConnectionManager manager) {
    return new PooledConnectionFactory(this, manager, login());
  }

  /** For use outside a server: nothing is pooled or enlisted. */
  @Override
  public Object createConnectionFactory() {
    return createConnectionFactory(new Unpooled());
  }

  @Override
  public ManagedConnection createManagedConnection(Subject subject, ConnectionRequestInfo request)
      throws ResourceException {
    return ManagedSession.open(connections(), login(subject, request));
  }

  @Override
  public ManagedConnection matchManagedConnections(
      Set candidates, Subject subject, ConnectionRequestInfo request) {
    Login login = login(subject, request);
    for (Object candidate : candidates) {
      if (candidate instanceof ManagedSession session && session.serves(login)) {
        return session;
      }
    }
    return null;
  }

  @Override
  public Set getInvalidConnections(Set candidates) {
    return ((Set<?>) candidates).stream()
        .filter(candidate -> candidate instanceof ManagedSession session && !session.isValid())
        .collect(Collectors.toSet());
  }

  private Login login() {
    return adapter == null ? ownLogin(clientId) : ownLogin(clientId).or(adapter.ownLogin(null));
  }

  /** The server's credential counts first, then the application's, and then the configured one. */
  private Login login(Subject subject, ConnectionRequestInfo request) {
    if (subject != null) {
      for (PasswordCredential key : subject.getPrivateCredentials(PasswordCredential.class)) {
        if (equals(key.getManagedConnectionFactory())) {
          return login().as(key.getUserName(), new String(key.getPassword()));
        }
      }
    }
    return request instanceof SessionRequest asked
        ? login().as(asked.userName(), asked.password())
        : login();
  }

  private synchronized SharedConnections connections() {
    if (connections == null) {
      connections = new SharedConnections();
    }
    return connections;
  }

  @Override
  public ResourceAdapter getResourceAdapter() {
    return adapter;
  }

  @Override
  public void setResourceAdapter(ResourceAdapter adapter) throws ResourceException {
    if (!(adapter instanceof EscrowResourceAdapter ours)) {
      throw new ResourceException("the resource adapter is not Escrow's: " + adapter);
    }
    this.adapter = ours;
  }

  @Override
  public PrintWriter getLogWriter() {
    return logWriter;
  }

  @Override
  public void setLogWriter(PrintWriter logWriter) {
    this.logWriter = logWriter;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof EscrowManagedConnectionFactory factory
        && login().equals(factory.login());
  }

  @Override
  public int hashCode() {
    return login().hashCode();
  }
}
