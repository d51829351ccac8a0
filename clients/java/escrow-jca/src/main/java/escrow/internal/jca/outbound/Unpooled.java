package escrow.internal.jca.outbound;

import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.ManagedConnectionFactory;

/** The connection manager outside a server. Each session is new, and ends when it is closed. */
public final class Unpooled implements ConnectionManager {
  private static final long serialVersionUID = 1;

  @Override
  public Object allocateConnection(ManagedConnectionFactory factory, ConnectionRequestInfo request)
      throws ResourceException {
    ManagedSession session = (ManagedSession) factory.createManagedConnection(null, request);
    session.endWithItsHandle();
    return session.getConnection(null, request);
  }
}
