package escrow.internal.jca.outbound;

import static escrow.internal.jca.outbound.Handle.forbidden;

import escrow.internal.jca.Failures;
import escrow.internal.jca.outbound.SharedConnections.Shared;
import escrow.jms.internal.classic.MetaData;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Destination;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicSession;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * An application's connection. It holds nothing of the server's until it makes a session, so an
 * application may keep it: each session joins the transaction in which it is made.
 */
public final class ConnectionHandle implements QueueConnection, TopicConnection {
  private final PooledConnectionFactory factory;
  private final SessionRequest request;
  private final List<AutoCloseable> atClose = new ArrayList<>();
  private SessionHandle session;
  private boolean started;
  private boolean closed;

  ConnectionHandle(PooledConnectionFactory factory, SessionRequest request) {
    this.factory = factory;
    this.request = request;
  }

  @Override
  public Session createSession() throws JMSException {
    return createSession(Session.AUTO_ACKNOWLEDGE);
  }

  /** Code that expects a container to ignore the mode often passes 0 for it. */
  @Override
  public Session createSession(boolean transacted, int mode) throws JMSException {
    if (transacted) {
      return createSession(Session.SESSION_TRANSACTED);
    }
    return createSession(mode == Session.SESSION_TRANSACTED ? Session.AUTO_ACKNOWLEDGE : mode);
  }

  @Override
  public synchronized Session createSession(int mode) throws JMSException {
    requireOpen();
    if (mode < Session.SESSION_TRANSACTED || mode > Session.DUPS_OK_ACKNOWLEDGE) {
      throw new JMSException("there is no session mode " + mode);
    }
    if (session != null && !session.isClosed()) {
      throw forbidden("a second open session on one connection");
    }
    session = factory.allocate(request);
    session.adopt(this, mode);
    return session.session();
  }

  @Override
  public QueueSession createQueueSession(boolean transacted, int mode) throws JMSException {
    return (QueueSession) createSession(transacted, mode);
  }

  @Override
  public TopicSession createTopicSession(boolean transacted, int mode) throws JMSException {
    return (TopicSession) createSession(transacted, mode);
  }

  /** The temporary destination needs its real connection until then, whatever the pool does. */
  synchronized void deleteAtClose(AutoCloseable deletion, Shared owner) {
    atClose.add(deletion);
    atClose.add(owner.retain());
  }

  @Override
  public synchronized void start() throws JMSException {
    requireOpen();
    started = true;
    notifyAll();
  }

  /** False if the time runs out first, or the consumer is closed. */
  synchronized boolean awaitStart(long timeoutMs, Handle consumer) throws JMSException {
    long began = System.nanoTime();
    long limit = TimeUnit.MILLISECONDS.toNanos(timeoutMs);
    try {
      while (!started && !consumer.isClosed() && System.nanoTime() - began < limit) {
        TimeUnit.NANOSECONDS.timedWait(this, limit - (System.nanoTime() - began));
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw Failures.causedBy(e, new JMSException("interrupted while the connection is stopped"));
    }
    return started && !consumer.isClosed();
  }

  synchronized void wake() {
    notifyAll();
  }

  @Override
  public void close() {
    SessionHandle last;
    List<AutoCloseable> rest;
    synchronized (this) {
      closed = true;
      last = session;
      rest = List.copyOf(atClose);
      atClose.clear();
    }
    if (last != null) {
      last.close();
    }
    rest.forEach(Failures::close);
  }

  @Override
  public String getClientID() throws JMSException {
    requireOpen();
    return factory.login().clientId();
  }

  @Override
  public ConnectionMetaData getMetaData() throws JMSException {
    requireOpen();
    return new MetaData();
  }

  @Override
  public ExceptionListener getExceptionListener() throws JMSException {
    requireOpen();
    return null;
  }

  private synchronized void requireOpen() throws IllegalStateException {
    if (closed) {
      throw new IllegalStateException("the connection is closed");
    }
  }

  @Override
  public void stop() throws JMSException {
    throw forbidden("stopping a connection");
  }

  @Override
  public void setClientID(String id) throws JMSException {
    throw forbidden("setting the client id");
  }

  @Override
  public void setExceptionListener(ExceptionListener listener) throws JMSException {
    throw forbidden("an exception listener");
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(Destination destination, String selector,
      ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(
      Queue queue, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(
      Topic topic, String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }

  @Override
  public ConnectionConsumer createSharedConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }

  @Override
  public ConnectionConsumer createDurableConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }

  @Override
  public ConnectionConsumer createSharedDurableConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    throw forbidden("a connection consumer");
  }
}
