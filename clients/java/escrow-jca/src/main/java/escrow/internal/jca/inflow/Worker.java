package escrow.internal.jca.inflow;

import static escrow.internal.jca.Failures.LOG;

import escrow.internal.jca.Enlistment;
import escrow.internal.jca.Failures;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageListener;
import jakarta.jms.ServerSession;
import jakarta.jms.Session;
import jakarta.jms.XAConnection;
import jakarta.jms.XASession;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.endpoint.MessageEndpoint;
import jakarta.resource.spi.work.Work;
import java.lang.System.Logger.Level;

/**
 * A session and an endpoint, which deliver one message at a time. The container's transaction
 * begins only once a message has come, so an idle bean makes none.
 */
final class Worker implements ServerSession, Work {
  private final Session session;
  /** Null without container transactions. */
  private final Enlistment enlistment;
  private final Bean bean;
  private final WorkerPool pool;
  private volatile MessageEndpoint endpoint;

  private Worker(Session session, Enlistment enlistment, Bean bean, WorkerPool pool) {
    this.session = session;
    this.enlistment = enlistment;
    this.bean = bean;
    this.pool = pool;
  }

  static Worker open(XAConnection connection, int acknowledgeMode, Bean bean, WorkerPool pool)
      throws JMSException {
    Worker worker;
    if (bean.transacted()) {
      XASession xa = connection.createXASession();
      worker = new Worker(xa.getSession(), new Enlistment(xa.getXAResource()), bean, pool);
    } else {
      worker = new Worker(connection.createSession(acknowledgeMode), null, bean, pool);
    }
    worker.session.setMessageListener(worker::deliver);
    return worker;
  }

  @Override
  public Session getSession() {
    return session;
  }

  @Override
  public void start() {
    pool.run(this);
  }

  @Override
  public void run() {
    try {
      if (begin()) {
        try {
          session.run();
        } finally {
          endpoint.afterDelivery();
        }
      }
    } catch (ResourceException | RuntimeException e) {
      LOG.log(Level.WARNING, "a delivery did not end well, and may come again", e);
      Failures.close(this::releaseEndpoint);
    } finally {
      pool.finished(this);
    }
  }

  /** Keeps trying, which costs the message none of its attempts. False if the pool is closing. */
  private boolean begin() {
    for (int failures = 0; pool.isOpen() && !bean.isStopped(); failures++) {
      try {
        beforeDelivery();
        return true;
      } catch (NoSuchMethodException | ResourceException | RuntimeException e) {
        LOG.log(failures == 0 ? Level.WARNING : Level.DEBUG,
            "cannot begin a delivery. Trying again", e);
        Failures.close(this::releaseEndpoint);
        if (!bean.pause(failures)) {
          break;
        }
      }
    }
    return false;
  }

  private void beforeDelivery() throws NoSuchMethodException, ResourceException {
    if (endpoint == null) {
      endpoint = bean.factory().createEndpoint(enlistment);
    }
    endpoint.beforeDelivery(bean.onMessage());
    // A container may go on although the broker did not start the branch.
    if (lacksItsBranch()) {
      endpoint.afterDelivery();
      throw new ResourceException("the broker has not joined the container's transaction");
    }
  }

  /** If this throws, the message comes again. Not every container would roll back by itself. */
  private void deliver(Message message) {
    if (lacksItsBranch()) {
      throw new IllegalStateException("the container's transaction has timed out");
    }
    try {
      ((MessageListener) endpoint).onMessage(message);
    } catch (RuntimeException | Error e) {
      if (enlistment != null) {
        enlistment.setRollbackOnly();
      }
      throw e;
    }
  }

  private boolean lacksItsBranch() {
    return enlistment != null && !enlistment.isActive();
  }

  void releaseEndpoint() {
    MessageEndpoint last = endpoint;
    endpoint = null;
    if (last != null) {
      last.release();
    }
  }

  /** Only a hint, and a delivery cannot be cut short. */
  @Override
  public void release() {}
}
