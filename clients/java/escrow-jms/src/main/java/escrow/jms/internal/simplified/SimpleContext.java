package escrow.jms.internal.simplified;

import static escrow.jms.internal.Failures.runUnchecked;
import static escrow.jms.internal.Failures.unchecked;

import escrow.ErrorKind;
import escrow.jms.internal.Failures;
import escrow.jms.internal.work.Work;
import jakarta.jms.BytesMessage;
import jakarta.jms.Connection;
import jakarta.jms.ConnectionMetaData;
import jakarta.jms.Destination;
import jakarta.jms.ExceptionListener;
import jakarta.jms.IllegalStateRuntimeException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSProducer;
import jakarta.jms.JMSRuntimeException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.Session;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import java.io.Serializable;
import java.util.concurrent.atomic.AtomicInteger;

/** The simplified API, on any connection of the classic one. */
public class SimpleContext implements JMSContext {
  /** A connection, which the last of its contexts closes. */
  record Shared(Connection connection, AtomicInteger contexts) {
    Shared(Connection connection) {
      this(connection, new AtomicInteger());
    }
  }

  private final Shared shared;
  private final int mode;
  /** Made at its first use, since the client id cannot be set after that. */
  private Session session;
  private MessageProducer producer;
  private volatile Message lastReceived;
  private volatile boolean autoStart = true;
  private volatile boolean closed;

  SimpleContext(Shared shared, int mode) {
    this.shared = shared;
    this.mode = unchecked(() -> Work.checkMode(mode));
    shared.contexts().incrementAndGet();
  }

  /** The context owns the connection from now on. */
  public static JMSContext over(Connection connection, int mode) {
    try {
      return new SimpleContext(new Shared(connection), mode);
    } catch (JMSRuntimeException e) {
      runUnchecked(connection::close);
      throw e;
    }
  }

  /** The context owns the connection from now on. */
  public static XAJMSContext overXa(XAConnection connection) {
    return new SimpleXaContext(connection);
  }

  @Override
  public JMSContext createContext(int sessionMode) {
    checkOpen();
    return new SimpleContext(shared, sessionMode);
  }

  @Override
  public JMSProducer createProducer() {
    session();
    return new SimpleProducer(this);
  }

  @Override
  public String getClientID() {
    return unchecked(connection()::getClientID);
  }

  @Override
  public void setClientID(String id) {
    runUnchecked(() -> connection().setClientID(id));
  }

  @Override
  public ConnectionMetaData getMetaData() {
    return unchecked(connection()::getMetaData);
  }

  @Override
  public ExceptionListener getExceptionListener() {
    return unchecked(connection()::getExceptionListener);
  }

  @Override
  public void setExceptionListener(ExceptionListener listener) {
    runUnchecked(() -> connection().setExceptionListener(listener));
  }

  @Override
  public void start() {
    runUnchecked(connection()::start);
  }

  @Override
  public void stop() {
    runUnchecked(connection()::stop);
  }

  @Override
  public void setAutoStart(boolean autoStart) {
    checkOpen();
    this.autoStart = autoStart;
  }

  @Override
  public boolean getAutoStart() {
    checkOpen();
    return autoStart;
  }

  @Override
  public void close() {
    Session open;
    synchronized (this) {
      open = session;
    }
    // First, since a listener may still use the context, and may not be the one to close it.
    if (open != null) {
      runUnchecked(open::close);
    }
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
    }
    if (shared.contexts().decrementAndGet() == 0) {
      runUnchecked(shared.connection()::close);
    }
  }

  @Override
  public Message createMessage() {
    return unchecked(session()::createMessage);
  }

  @Override
  public TextMessage createTextMessage() {
    return unchecked(session()::createTextMessage);
  }

  @Override
  public TextMessage createTextMessage(String text) {
    return unchecked(() -> session().createTextMessage(text));
  }

  @Override
  public BytesMessage createBytesMessage() {
    return unchecked(session()::createBytesMessage);
  }

  @Override
  public MapMessage createMapMessage() {
    return unchecked(session()::createMapMessage);
  }

  @Override
  public StreamMessage createStreamMessage() {
    return unchecked(session()::createStreamMessage);
  }

  @Override
  public ObjectMessage createObjectMessage() {
    return unchecked(session()::createObjectMessage);
  }

  @Override
  public ObjectMessage createObjectMessage(Serializable object) {
    return unchecked(() -> session().createObjectMessage(object));
  }

  @Override
  public boolean getTransacted() {
    return getSessionMode() == SESSION_TRANSACTED;
  }

  @Override
  public int getSessionMode() {
    checkOpen();
    return mode;
  }

  @Override
  public void commit() {
    runUnchecked(session()::commit);
  }

  @Override
  public void rollback() {
    runUnchecked(session()::rollback);
  }

  @Override
  public void recover() {
    runUnchecked(session()::recover);
  }

  @Override
  public void acknowledge() {
    checkOpen();
    if (lastReceived != null) {
      runUnchecked(lastReceived::acknowledge);
    }
  }

  @Override
  public Queue createQueue(String name) {
    return unchecked(() -> session().createQueue(name));
  }

  @Override
  public Topic createTopic(String name) {
    return unchecked(() -> session().createTopic(name));
  }

  @Override
  public TemporaryQueue createTemporaryQueue() {
    return unchecked(session()::createTemporaryQueue);
  }

  @Override
  public TemporaryTopic createTemporaryTopic() {
    return unchecked(session()::createTemporaryTopic);
  }

  @Override
  public JMSConsumer createConsumer(Destination destination) {
    return consumer(() -> session().createConsumer(destination));
  }

  @Override
  public JMSConsumer createConsumer(Destination destination, String selector) {
    return consumer(() -> session().createConsumer(destination, selector));
  }

  @Override
  public JMSConsumer createConsumer(Destination destination, String selector, boolean noLocal) {
    return consumer(() -> session().createConsumer(destination, selector, noLocal));
  }

  @Override
  public JMSConsumer createDurableConsumer(Topic topic, String name) {
    return consumer(() -> session().createDurableConsumer(topic, name));
  }

  @Override
  public JMSConsumer createDurableConsumer(Topic topic, String name, String selector,
      boolean noLocal) {
    return consumer(() -> session().createDurableConsumer(topic, name, selector, noLocal));
  }

  @Override
  public JMSConsumer createSharedDurableConsumer(Topic topic, String name) {
    return consumer(() -> session().createSharedDurableConsumer(topic, name));
  }

  @Override
  public JMSConsumer createSharedDurableConsumer(Topic topic, String name, String selector) {
    return consumer(() -> session().createSharedDurableConsumer(topic, name, selector));
  }

  @Override
  public JMSConsumer createSharedConsumer(Topic topic, String name) {
    return consumer(() -> session().createSharedConsumer(topic, name));
  }

  @Override
  public JMSConsumer createSharedConsumer(Topic topic, String name, String selector) {
    return consumer(() -> session().createSharedConsumer(topic, name, selector));
  }

  @Override
  public QueueBrowser createBrowser(Queue queue) {
    return unchecked(() -> session().createBrowser(queue));
  }

  @Override
  public QueueBrowser createBrowser(Queue queue, String selector) {
    return unchecked(() -> session().createBrowser(queue, selector));
  }

  @Override
  public void unsubscribe(String name) {
    runUnchecked(() -> session().unsubscribe(name));
  }

  Session openSession(Connection connection) throws JMSException {
    return connection.createSession(mode);
  }

  final synchronized Session session() {
    checkOpen();
    if (session == null) {
      session = unchecked(() -> openSession(shared.connection()));
    }
    return session;
  }

  /** All of its JMSProducers send through this one. */
  final synchronized MessageProducer producer() {
    Session open = session();
    if (producer == null) {
      producer = unchecked(() -> open.createProducer(null));
    }
    return producer;
  }

  /** The classic API acknowledges through a message. {@code message} may be null. */
  final Message noteReceived(Message message) {
    if (message != null && mode == CLIENT_ACKNOWLEDGE) {
      lastReceived = message;
    }
    return message;
  }

  private JMSConsumer consumer(Failures.Call<MessageConsumer> opener) {
    JMSConsumer consumer = new SimpleConsumer(this, unchecked(opener));
    if (autoStart) {
      start();
    }
    return consumer;
  }

  private Connection connection() {
    checkOpen();
    return shared.connection();
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateRuntimeException("the context is closed", ErrorKind.CLOSED.name());
    }
  }
}
