package escrow.jms.internal.simplified;

import jakarta.jms.Connection;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.Session;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import jakarta.jms.XASession;
import javax.transaction.xa.XAResource;

/** A context on an XA session. It is its own {@link #getContext}. */
public final class SimpleXaContext extends SimpleContext implements XAJMSContext {
  private volatile XAResource resource;

  SimpleXaContext(XAConnection connection) {
    super(new Shared(connection), SESSION_TRANSACTED);
  }

  @Override
  public JMSContext getContext() {
    return this;
  }

  @Override
  public XAResource getXAResource() {
    if (resource == null) {
      session();
    }
    return resource;
  }

  @Override
  Session openSession(Connection connection) throws JMSException {
    XASession session = ((XAConnection) connection).createXASession();
    resource = session.getXAResource();
    return session;
  }
}
