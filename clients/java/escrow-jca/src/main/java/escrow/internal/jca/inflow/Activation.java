package escrow.internal.jca.inflow;

import static escrow.internal.jca.Failures.LOG;

import escrow.internal.jca.Failures;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.InvalidSelectorException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.InvalidPropertyException;
import jakarta.resource.spi.endpoint.MessageEndpointFactory;
import jakarta.resource.spi.work.Work;
import jakarta.resource.spi.work.WorkException;
import jakarta.resource.spi.work.WorkManager;
import java.lang.System.Logger.Level;
import java.util.Objects;
import javax.naming.NamingException;

/**
 * Keeps one bean connected, from its activation until it is stopped. The provider rides out a
 * broken connection by itself. This makes the first connection, and replaces one that has failed.
 */
public final class Activation {
  private final Source source;
  private final Bean bean;
  private final WorkManager work;
  /** Null while there is no connection. */
  private WorkerPool pool;

  public Activation(Source source, MessageEndpointFactory factory, WorkManager work)
      throws ResourceException {
    this.source = source;
    this.bean = Bean.of(factory);
    this.work = work;
  }

  /** Tries once on the caller's thread, so that a mistake fails the bean's deployment. */
  public void start() throws ResourceException {
    try {
      connect();
    } catch (InvalidDestinationException | InvalidSelectorException | JMSSecurityException
        | IllegalArgumentException e) {
      throw new InvalidPropertyException(describe(e), e);
    } catch (JMSException | NamingException e) {
      work.scheduleWork(new Reconnecting(null, e));
    }
  }

  /** No further delivery begins. */
  public synchronized void beginToStop() {
    bean.stop();
    if (pool != null) {
      pool.beginToClose();
    }
  }

  /** Returns once the deliveries that have begun are finished. */
  public void stop() {
    WorkerPool last;
    synchronized (this) {
      beginToStop();
      last = pool;
      pool = null;
    }
    Failures.close(last);
  }

  private void connect() throws JMSException, NamingException {
    WorkerPool fresh = new WorkerPool(source.login().connect(), work);
    try {
      fresh.subscribe(source, bean, failure -> replace(fresh, failure));
      synchronized (this) {
        if (!bean.isStopped()) {
          fresh.start();
          pool = fresh;
          return;
        }
      }
    } catch (JMSException | NamingException | RuntimeException e) {
      fresh.close();
      throw e;
    }
    fresh.close();
  }

  private synchronized void replace(WorkerPool failed, JMSException failure) {
    if (pool != failed || bean.isStopped()) {
      return;
    }
    try {
      work.scheduleWork(new Reconnecting(failed, failure));
      pool = null;
    } catch (WorkException e) {
      LOG.log(Level.ERROR, describe(failure) + ". The server has no thread to reconnect with", e);
    }
  }

  private String describe(Exception failure) {
    return "cannot receive from " + source + ": " + failure.getMessage();
  }

  private final class Reconnecting implements Work {
    private final WorkerPool failed;
    private Exception cause;

    Reconnecting(WorkerPool failed, Exception cause) {
      this.failed = failed;
      this.cause = cause;
    }

    @Override
    public void run() {
      LOG.log(Level.WARNING, describe(cause) + ". Trying again");
      Failures.close(failed);
      for (int failures = 0; bean.pause(failures); failures++) {
        try {
          connect();
          LOG.log(Level.INFO, "receiving from " + source);
          return;
        } catch (JMSException | NamingException | RuntimeException e) {
          if (!Objects.equals(e.getMessage(), cause.getMessage())) {
            LOG.log(Level.WARNING, describe(e) + ". Trying again");
          }
          cause = e;
        }
      }
    }

    /** Only a hint. The work ends when the bean is stopped. */
    @Override
    public void release() {}
  }
}
