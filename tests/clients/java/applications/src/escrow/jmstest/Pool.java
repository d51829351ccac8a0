package escrow.jmstest;

import static escrow.jmstest.Narayana.MANAGER;

import jakarta.resource.ResourceException;
import jakarta.resource.spi.ConnectionEvent;
import jakarta.resource.spi.ConnectionEventListener;
import jakarta.resource.spi.ConnectionManager;
import jakarta.resource.spi.ConnectionRequestInfo;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.ManagedConnectionFactory;
import jakarta.transaction.RollbackException;
import jakarta.transaction.Synchronization;
import jakarta.transaction.SystemException;
import jakarta.transaction.Transaction;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * A server's connection manager. It enlists what it hands out in the thread's transaction, and
 * takes it back once that has ended and the handle is closed.
 */
@SuppressWarnings("serial")
final class Pool implements ConnectionManager, ConnectionEventListener, AutoCloseable {
  final List<ManagedConnection> all = new ArrayList<>();
  final List<String> localEvents = new ArrayList<>();
  private final Set<ManagedConnection> open = new HashSet<>();
  private final Set<ManagedConnection> enlisted = new HashSet<>();

  @Override
  public synchronized Object allocateConnection(
      ManagedConnectionFactory factory, ConnectionRequestInfo request) throws ResourceException {
    Set<ManagedConnection> idle = new HashSet<>(all);
    idle.removeAll(open);
    idle.removeAll(enlisted);
    ManagedConnection managed = factory.matchManagedConnections(idle, null, request);
    if (managed == null) {
      managed = factory.createManagedConnection(null, request);
      managed.addConnectionEventListener(this);
      all.add(managed);
    }
    managed.cleanup();
    enlist(managed);
    open.add(managed);
    return managed.getConnection(null, request);
  }

  /** A server also does this for the open handles when a bean begins a transaction. */
  synchronized void enlist(ManagedConnection managed) throws ResourceException {
    try {
      Transaction transaction = MANAGER.getTransaction();
      if (transaction == null) {
        return;
      }
      if (!transaction.enlistResource(managed.getXAResource())) {
        throw new ResourceException("could not enlist");
      }
      enlisted.add(managed);
      transaction.registerSynchronization(new Synchronization() {
        @Override
        public void beforeCompletion() {}

        @Override
        public void afterCompletion(int status) {
          synchronized (Pool.this) {
            enlisted.remove(managed);
          }
        }
      });
    } catch (RollbackException | SystemException e) {
      throw new ResourceException(e);
    }
  }

  @Override
  public synchronized void connectionClosed(ConnectionEvent event) {
    open.remove(event.getSource());
  }

  @Override
  public void localTransactionStarted(ConnectionEvent event) {
    localEvents.add("started");
  }

  @Override
  public void localTransactionCommitted(ConnectionEvent event) {
    localEvents.add("committed");
  }

  @Override
  public void localTransactionRolledback(ConnectionEvent event) {
    localEvents.add("rolled back");
  }

  @Override
  public void connectionErrorOccurred(ConnectionEvent event) {
    throw new AssertionError(event.getException());
  }

  @Override
  public void close() throws ResourceException {
    for (ManagedConnection managed : all) {
      managed.destroy();
    }
  }
}
