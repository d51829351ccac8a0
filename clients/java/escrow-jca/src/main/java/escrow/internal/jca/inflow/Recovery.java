package escrow.internal.jca.inflow;

import escrow.internal.jca.Enlistment;
import escrow.internal.jca.Failures;
import escrow.internal.jca.Login;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.transaction.xa.XAResource;

/**
 * The connections on which a server recovers. It asks for them in each round and never closes them,
 * so they are kept. They reconnect by themselves.
 */
public final class Recovery implements AutoCloseable {
  private final Map<Login, XAResource> resources = new HashMap<>();
  private final List<XAConnection> connections = new ArrayList<>();

  public synchronized XAResource resource(Login login) throws JMSException {
    if (!resources.containsKey(login)) {
      XAConnection connection = login.connect();
      try {
        resources.put(login, new Enlistment(connection.createXASession().getXAResource()));
      } catch (JMSException | RuntimeException e) {
        Failures.close(connection);
        throw e;
      }
      connections.add(connection);
    }
    return resources.get(login);
  }

  @Override
  public synchronized void close() {
    connections.forEach(Failures::close);
    connections.clear();
    resources.clear();
  }
}
