package escrow.internal.jca.outbound;

import escrow.internal.jca.Enlistment;
import escrow.internal.jca.Failures;
import escrow.internal.jca.Login;
import escrow.internal.jca.outbound.SharedConnections.Shared;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Session;
import jakarta.jms.XASession;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.CommException;
import jakarta.resource.spi.ConnectionEvent;
import jakarta.resource.spi.ConnectionEventListener;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.InvalidPropertyException;
import jakarta.resource.spi.LocalTransaction;
import jakarta.resource.spi.LocalTransactionException;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionMetaData;
import java.io.PrintWriter;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import javax.security.auth.Subject;

/** What a server pools and enlists: one session, which applications use through handles. */
public final class ManagedSession implements ManagedConnection {
  private final Shared shared;
  private final Session session;
  private final Enlistment enlistment;
  private final LocalTransaction local = new ServersTransaction();
  private final List<SessionHandle> handles = new CopyOnWriteArrayList<>();
  private final List<ConnectionEventListener> listeners = new CopyOnWriteArrayList<>();
  private final AtomicBoolean destroyed = new AtomicBoolean();
  private boolean endsWithItsHandle;
  private PrintWriter logWriter;

  private ManagedSession(Shared shared, XASession xa) throws JMSException {
    this.shared = shared;
    session = xa.getSession();
    enlistment = new Enlistment(xa.getXAResource());
  }

  public static ManagedSession open(SharedConnections connections, Login login)
      throws ResourceException {
    try {
      Shared shared = connections.acquire(login);
      try {
        return new ManagedSession(shared, shared.connection().createXASession());
      } catch (JMSException | RuntimeException e) {
        shared.close();
        throw e;
      }
    } catch (JMSSecurityException e) {
      throw new jakarta.resource.spi.SecurityException(e.getMessage(), e);
    } catch (JMSException e) {
      throw new CommException(e.getMessage(), e);
    } catch (IllegalArgumentException e) {
      throw new InvalidPropertyException(e.getMessage(), e);
    }
  }

  /** One whose transaction was cut short refuses work outside the next, and is not reused. */
  public boolean isValid() {
    return !destroyed.get() && !shared.hasFailed() && !enlistment.wasCutShort();
  }

  public boolean serves(Login login) {
    return isValid() && shared.login().equals(login);
  }

  Shared shared() {
    return shared;
  }

  Session session() {
    return session;
  }

  Enlistment enlistment() {
    return enlistment;
  }

  void endWithItsHandle() {
    endsWithItsHandle = true;
  }

  /** The result is a {@link Session}. */
  @Override
  public Object getConnection(Subject subject, ConnectionRequestInfo request) {
    SessionHandle handle = new SessionHandle(this);
    handles.add(handle);
    return handle.session();
  }

  @Override
  public void associateConnection(Object connection) throws ResourceException {
    SessionHandle handle = SessionHandle.of(connection);
    handle.moveTo(this).handles.remove(handle);
    handles.add(handle);
  }

  /** The application has closed the handle. */
  void closed(SessionHandle handle) {
    handles.remove(handle);
    tell(handle, ConnectionEvent.CONNECTION_CLOSED, ConnectionEventListener::connectionClosed);
    if (endsWithItsHandle) {
      destroy();
    }
  }

  void tell(SessionHandle handle, int what,
      BiConsumer<ConnectionEventListener, ConnectionEvent> method) {
    ConnectionEvent event = new ConnectionEvent(this, what);
    event.setConnectionHandle(handle.session());
    listeners.forEach(listener -> method.accept(listener, event));
  }

  @Override
  public void cleanup() {
    handles.forEach(SessionHandle::invalidate);
    handles.clear();
  }

  @Override
  public void destroy() {
    if (!destroyed.getAndSet(true)) {
      cleanup();
      Failures.close(session);
      shared.close();
    }
  }

  @Override
  public Enlistment getXAResource() {
    return enlistment;
  }

  @Override
  public LocalTransaction getLocalTransaction() {
    return local;
  }

  @Override
  public void addConnectionEventListener(ConnectionEventListener listener) {
    listeners.add(listener);
  }

  @Override
  public void removeConnectionEventListener(ConnectionEventListener listener) {
    listeners.remove(listener);
  }

  @Override
  public ManagedConnectionMetaData getMetaData() throws ResourceException {
    try {
      return new MetaData("Escrow", shared.connection().getMetaData().getProviderVersion(), 0,
          shared.login().userName());
    } catch (JMSException e) {
      throw new ResourceException(e.getMessage(), e);
    }
  }

  @Override
  public PrintWriter getLogWriter() {
    return logWriter;
  }

  @Override
  public void setLogWriter(PrintWriter logWriter) {
    this.logWriter = logWriter;
  }

  private record MetaData(String getEISProductName, String getEISProductVersion,
      int getMaxConnections, String getUserName) implements ManagedConnectionMetaData {}

  /** For a server whose pool is set to local transactions. */
  private final class ServersTransaction implements LocalTransaction {
    private LocalBranch branch;

    @Override
    public synchronized void begin() throws ResourceException {
      try {
        branch = LocalBranch.begin(enlistment);
      } catch (JMSException e) {
        throw new LocalTransactionException(e.getMessage(), e);
      }
    }

    @Override
    public void commit() throws ResourceException {
      try {
        take().commit();
      } catch (JMSException e) {
        throw new LocalTransactionException(e.getMessage(), e);
      }
    }

    @Override
    public void rollback() throws ResourceException {
      take().rollback();
    }

    private synchronized LocalBranch take() throws ResourceException {
      LocalBranch taken = branch;
      if (taken == null) {
        throw new LocalTransactionException("no local transaction has begun");
      }
      branch = null;
      return taken;
    }
  }
}
