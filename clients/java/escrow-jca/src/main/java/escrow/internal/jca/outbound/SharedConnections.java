package escrow.internal.jca.outbound;

import escrow.internal.jca.Failures;
import escrow.internal.jca.Login;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import java.lang.System.Logger.Level;
import java.util.HashMap;
import java.util.Map;

/**
 * A factory's real connections, one for each login. All pooled sessions share it, so that any of
 * them can use the client id, or a temporary destination that another has made.
 */
public final class SharedConnections {
  private final Map<Login, Shared> open = new HashMap<>();

  /** The caller closes the result once. */
  synchronized Shared acquire(Login login) throws JMSException {
    Shared shared = open.get(login);
    if (shared == null || shared.failed) {
      if (shared != null) {
        // Its client id must be free before the next one asks for it.
        Failures.close(shared.connection);
      }
      shared = new Shared(login, login.connect());
      shared.start();
      open.put(login, shared);
    }
    return shared.retain();
  }

  /** A connection that closes when its last user has closed it. */
  final class Shared implements AutoCloseable {
    private final Login login;
    private final XAConnection connection;
    private volatile boolean failed;
    private int users;

    private Shared(Login login, XAConnection connection) {
      this.login = login;
      this.connection = connection;
    }

    private void start() throws JMSException {
      try {
        connection.setExceptionListener(this::onTrouble);
        connection.start();
      } catch (JMSException e) {
        Failures.close(connection);
        throw e;
      }
    }

    /** A lost client id concerns all its users, and only a new connection can claim it again. */
    private void onTrouble(JMSException trouble) {
      Failures.LOG.log(Level.WARNING, login + ": " + trouble.getMessage());
      if (login.clientId() != null && Failures.hasEnded(trouble)) {
        failed = true;
      }
    }

    Login login() {
      return login;
    }

    XAConnection connection() {
      return connection;
    }

    boolean hasFailed() {
      return failed;
    }

    Shared retain() {
      synchronized (SharedConnections.this) {
        users++;
        return this;
      }
    }

    @Override
    public void close() {
      synchronized (SharedConnections.this) {
        if (--users == 0) {
          open.remove(login, this);
          Failures.close(connection);
        }
      }
    }
  }
}
