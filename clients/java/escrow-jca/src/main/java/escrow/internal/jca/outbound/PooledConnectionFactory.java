package escrow.internal.jca.outbound;

import escrow.internal.jca.Failures;
import escrow.internal.jca.Login;
import escrow.jms.internal.simplified.SimpleContext;
import jakarta.jms.Connection;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueConnectionFactory;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicConnectionFactory;
import jakarta.resource.Referenceable;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.ManagedConnectionFactory;
import java.io.Serializable;
import javax.naming.Reference;

/** The factory that applications look up. Its sessions come from the server's pool. */
public final class PooledConnectionFactory
    implements QueueConnectionFactory, TopicConnectionFactory, Referenceable, Serializable {
  private static final long serialVersionUID = 1;

  private final ManagedConnectionFactory sessions;
  private final ConnectionManager manager;
  private final Login login;
  private Reference reference;

  public PooledConnectionFactory(
      ManagedConnectionFactory sessions, ConnectionManager manager, Login login) {
    this.sessions = sessions;
    this.manager = manager;
    this.login = login;
  }

  public Login login() {
    return login;
  }

  SessionHandle allocate(SessionRequest request) throws JMSException {
    try {
      return SessionHandle.of(manager.allocateConnection(sessions, request));
    } catch (ResourceException e) {
      // A server's own text seldom names the cause.
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        if (cause instanceof JMSException failure) {
          throw Failures.causedBy(e, failure instanceof JMSSecurityException
              ? new JMSSecurityException(failure.getMessage(), failure.getErrorCode())
              : new JMSException(failure.getMessage(), failure.getErrorCode()));
        }
      }
      throw Failures.causedBy(e, new JMSException("the server gave no session: " + e.getMessage()));
    }
  }

  private ConnectionHandle connect(String userName, String password) {
    return new ConnectionHandle(this, new SessionRequest(userName, password));
  }

  @Override
  public Connection createConnection() {
    return connect(null, null);
  }

  @Override
  public Connection createConnection(String userName, String password) {
    return connect(userName, password);
  }

  @Override
  public QueueConnection createQueueConnection() {
    return connect(null, null);
  }

  @Override
  public QueueConnection createQueueConnection(String userName, String password) {
    return connect(userName, password);
  }

  @Override
  public TopicConnection createTopicConnection() {
    return connect(null, null);
  }

  @Override
  public TopicConnection createTopicConnection(String userName, String password) {
    return connect(userName, password);
  }

  @Override
  public JMSContext createContext() {
    return createContext(JMSContext.AUTO_ACKNOWLEDGE);
  }

  @Override
  public JMSContext createContext(int mode) {
    return createContext(null, null, mode);
  }

  @Override
  public JMSContext createContext(String userName, String password) {
    return createContext(userName, password, JMSContext.AUTO_ACKNOWLEDGE);
  }

  @Override
  public JMSContext createContext(String userName, String password, int mode) {
    return SimpleContext.over(connect(userName, password), mode);
  }

  @Override
  public Reference getReference() {
    return reference;
  }

  @Override
  public void setReference(Reference reference) {
    this.reference = reference;
  }
}
