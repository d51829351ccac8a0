package escrow.jms.internal.classic;

import escrow.internal.session.Attachment;
import escrow.jms.internal.Failures;
import escrow.jms.internal.Names;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Source;
import escrow.jms.internal.delivery.Sources;
import escrow.jms.internal.work.Work;
import jakarta.jms.ConnectionConsumer;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Destination;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateException;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.Queue;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicSession;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** A connection of any domain. It reconnects by itself until it is closed. */
public class JmsConnection implements QueueConnection, TopicConnection {
  final ConnectionCore core;
  private final Domain domain;
  private final Set<JmsSession> sessions = ConcurrentHashMap.newKeySet();
  private final Set<JmsConnectionConsumer> consumers = ConcurrentHashMap.newKeySet();
  private volatile String clientId;
  /** Its mark on what it publishes. A durable subscription knows it again by its client id. */
  private volatile String sender = Attachment.randomName();
  private volatile boolean used;
  private volatile boolean closed;

  public JmsConnection(Settings settings, Domain domain) throws JMSException {
    this.domain = domain;
    core = new ConnectionCore(settings);
    try {
      if (settings.clientId() != null) {
        claim(settings.clientId());
      }
    } catch (JMSException e) {
      core.close();
      throw e;
    }
  }

  @Override
  public Session createSession() throws JMSException {
    return createSession(Session.AUTO_ACKNOWLEDGE);
  }

  @Override
  public Session createSession(int mode) throws JMSException {
    return openSession(Work.checkMode(mode), Domain.ANY);
  }

  @Override
  public Session createSession(boolean transacted, int mode) throws JMSException {
    return openSession(modeOf(transacted, mode), Domain.ANY);
  }

  @Override
  public QueueSession createQueueSession(boolean transacted, int mode) throws JMSException {
    return openSession(modeOf(transacted, mode), Domain.QUEUES);
  }

  @Override
  public TopicSession createTopicSession(boolean transacted, int mode) throws JMSException {
    return openSession(modeOf(transacted, mode), Domain.TOPICS);
  }

  @Override
  public String getClientID() throws JMSException {
    checkOpen();
    return clientId;
  }

  @Override
  public synchronized void setClientID(String id) throws JMSException {
    checkOpen();
    if (clientId != null || used) {
      throw new IllegalStateException(clientId != null
          ? "the connection has the client id " + Failures.quote(clientId) + " already"
          : "set the client id before using the connection");
    }
    claim(id);
  }

  @Override
  public ConnectionMetaData getMetaData() throws JMSException {
    checkOpen();
    return new MetaData();
  }

  @Override
  public ExceptionListener getExceptionListener() throws JMSException {
    checkOpen();
    return core.exceptionListener;
  }

  @Override
  public void setExceptionListener(ExceptionListener listener) throws JMSException {
    checkOpen();
    core.exceptionListener = listener;
  }

  @Override
  public void start() throws JMSException {
    use();
    core.start();
  }

  @Override
  public void stop() throws JMSException {
    use();
    core.halt(Dispatcher::stop);
  }

  @Override
  public void close() throws JMSException {
    if (closed) {
      return;
    }
    for (JmsSession session : sessions) {
      session.completions.refuseListener();
    }
    core.halt(Dispatcher::shutDown);
    for (JmsSession session : sessions) {
      session.completions.awaitAll();
    }
    finishClosing();
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(Destination destination, String selector,
      ServerSessionPool pool, int maxMessages) throws JMSException {
    use();
    return consume(pool, maxMessages,
        () -> core.sources.open(Sources.Interest.of(destination, selector, null)));
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(Queue queue, String selector,
      ServerSessionPool pool, int maxMessages) throws JMSException {
    return createConnectionConsumer((Destination) queue, selector, pool, maxMessages);
  }

  @Override
  public ConnectionConsumer createConnectionConsumer(Topic topic, String selector,
      ServerSessionPool pool, int maxMessages) throws JMSException {
    return createConnectionConsumer((Destination) topic, selector, pool, maxMessages);
  }

  @Override
  public ConnectionConsumer createSharedConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    useForTopics();
    return consume(pool, maxMessages,
        () -> core.sources.openShared(Sources.Interest.of(topic, selector, null), clientId, name));
  }

  @Override
  public ConnectionConsumer createDurableConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    useForTopics();
    return consume(pool, maxMessages, () -> core.sources
        .openDurable(Sources.Interest.of(topic, selector, null), clientId, name, false));
  }

  @Override
  public ConnectionConsumer createSharedDurableConnectionConsumer(Topic topic, String name,
      String selector, ServerSessionPool pool, int maxMessages) throws JMSException {
    useForTopics();
    return consume(pool, maxMessages, () -> core.sources
        .openDurable(Sources.Interest.of(topic, selector, null), clientId, name, true));
  }

  /** Null if it has none. */
  final String clientId() {
    return clientId;
  }

  final String sender() {
    return sender;
  }

  /** A close either finds the session, or comes before it and fails it. */
  final synchronized <T extends JmsSession> T register(Failures.Call<T> opener)
      throws JMSException {
    use();
    T session = opener.call();
    sessions.add(session);
    return session;
  }

  final void forget(JmsSession session) {
    sessions.remove(session);
  }

  final void forget(JmsConnectionConsumer consumer) {
    consumers.remove(consumer);
  }

  private JmsSession openSession(int mode, Domain sessionDomain) throws JMSException {
    return register(() -> new JmsSession(this, sessionDomain, mode, parts -> Work.of(mode, parts)));
  }

  private static int modeOf(boolean transacted, int mode) throws JMSException {
    if (!transacted && mode == Session.SESSION_TRANSACTED) {
      // Code for application servers passes (false, 0), where the mode does not matter.
      return Session.AUTO_ACKNOWLEDGE;
    }
    return transacted ? Session.SESSION_TRANSACTED : Work.checkMode(mode);
  }

  private synchronized ConnectionConsumer consume(
      ServerSessionPool pool, int maxMessages, Failures.Call<Source> source) throws JMSException {
    checkOpen();
    if (pool == null || maxMessages < 1) {
      throw new JMSException("a connection consumer needs a pool, and maxMessages of at least 1");
    }
    JmsConnectionConsumer consumer =
        new JmsConnectionConsumer(this, source.call(), pool, maxMessages);
    consumers.add(consumer);
    consumer.start();
    return consumer;
  }

  private void claim(String id) throws JMSException {
    if (id == null || id.isEmpty()) {
      throw new InvalidClientIDException("a client id may not be null or empty");
    }
    core.claims.takeClientId(id);
    clientId = id;
    sender = Names.digest(id);
  }

  private void finishClosing() throws JMSException {
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
    }
    List.copyOf(consumers).forEach(JmsConnectionConsumer::close);
    for (JmsSession session : List.copyOf(sessions)) {
      session.close();
    }
    core.close();
  }

  private void useForTopics() throws IllegalStateException {
    use();
    domain.require(Domain.TOPICS);
  }

  private void use() throws IllegalStateException {
    checkOpen();
    used = true;
  }

  private void checkOpen() throws IllegalStateException {
    if (closed) {
      throw Failures.closed("connection");
    }
  }
}
