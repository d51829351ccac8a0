package escrow.jms.internal.classic;

import escrow.internal.Require;
import escrow.jms.EscrowDestination;
import escrow.jms.internal.Destinations;
import escrow.jms.internal.Failures;
import escrow.jms.internal.message.Outgoing;
import jakarta.jms.CompletionListener;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.QueueSender;
import jakarta.jms.Topic;
import jakarta.jms.TopicPublisher;

/** A producer of any domain. Messages always get an id and a timestamp, whatever the hints. */
public final class JmsProducer implements QueueSender, TopicPublisher {
  private final JmsSession session;
  /** As the application gave it. Both are null if each send names its own. */
  private final Destination given;
  private final EscrowDestination destination;
  private Outgoing.Options options = Outgoing.Options.DEFAULT;
  private boolean disableId;
  private boolean disableTimestamp;
  private volatile boolean closed;

  JmsProducer(JmsSession session, Destination given) throws JMSException {
    this.session = session;
    this.given = given;
    destination = given == null ? null : Destinations.own(given);
  }

  @Override
  public void setDisableMessageID(boolean value) throws JMSException {
    checkOpen();
    disableId = value;
  }

  @Override
  public boolean getDisableMessageID() throws JMSException {
    checkOpen();
    return disableId;
  }

  @Override
  public void setDisableMessageTimestamp(boolean value) throws JMSException {
    checkOpen();
    disableTimestamp = value;
  }

  @Override
  public boolean getDisableMessageTimestamp() throws JMSException {
    checkOpen();
    return disableTimestamp;
  }

  @Override
  public void setDeliveryMode(int mode) throws JMSException {
    options = with(mode, options.priority(), options.timeToLive());
  }

  @Override
  public int getDeliveryMode() throws JMSException {
    return defaults().deliveryMode();
  }

  @Override
  public void setPriority(int priority) throws JMSException {
    options = with(options.deliveryMode(), priority, options.timeToLive());
  }

  @Override
  public int getPriority() throws JMSException {
    return defaults().priority();
  }

  @Override
  public void setTimeToLive(long millis) throws JMSException {
    options = with(options.deliveryMode(), options.priority(), millis);
  }

  @Override
  public long getTimeToLive() throws JMSException {
    return defaults().timeToLive();
  }

  @Override
  public void setDeliveryDelay(long millis) throws JMSException {
    options = Outgoing.Options.of(getDeliveryMode(), getPriority(), getTimeToLive(), millis);
  }

  @Override
  public long getDeliveryDelay() throws JMSException {
    return defaults().delay();
  }

  @Override
  public Destination getDestination() throws JMSException {
    checkOpen();
    return given;
  }

  @Override
  public Queue getQueue() throws JMSException {
    return (Queue) getDestination();
  }

  @Override
  public Topic getTopic() throws JMSException {
    return (Topic) getDestination();
  }

  @Override
  public void close() throws JMSException {
    if (!closed) {
      session.completions.awaitAll();
      closed = true;
    }
  }

  @Override
  public void send(Message message) throws JMSException {
    session.send(own(), message, options, null);
  }

  @Override
  public void send(Message message, int mode, int priority, long timeToLive) throws JMSException {
    session.send(own(), message, with(mode, priority, timeToLive), null);
  }

  @Override
  public void send(Destination to, Message message) throws JMSException {
    session.send(named(to), message, options, null);
  }

  @Override
  public void send(Destination to, Message message, int mode, int priority, long timeToLive)
      throws JMSException {
    session.send(named(to), message, with(mode, priority, timeToLive), null);
  }

  @Override
  public void send(Message message, CompletionListener listener) throws JMSException {
    session.send(own(), message, options, required(listener));
  }

  @Override
  public void send(Message message, int mode, int priority, long timeToLive,
      CompletionListener listener) throws JMSException {
    session.send(own(), message, with(mode, priority, timeToLive), required(listener));
  }

  @Override
  public void send(Destination to, Message message, CompletionListener listener)
      throws JMSException {
    session.send(named(to), message, options, required(listener));
  }

  @Override
  public void send(Destination to, Message message, int mode, int priority, long timeToLive,
      CompletionListener listener) throws JMSException {
    session.send(named(to), message, with(mode, priority, timeToLive), required(listener));
  }

  @Override
  public void send(Queue to, Message message) throws JMSException {
    send((Destination) to, message);
  }

  @Override
  public void send(Queue to, Message message, int mode, int priority, long timeToLive)
      throws JMSException {
    send((Destination) to, message, mode, priority, timeToLive);
  }

  @Override
  public void publish(Message message) throws JMSException {
    send(message);
  }

  @Override
  public void publish(Message message, int mode, int priority, long timeToLive)
      throws JMSException {
    send(message, mode, priority, timeToLive);
  }

  @Override
  public void publish(Topic to, Message message) throws JMSException {
    send(to, message);
  }

  @Override
  public void publish(Topic to, Message message, int mode, int priority, long timeToLive)
      throws JMSException {
    send(to, message, mode, priority, timeToLive);
  }

  private EscrowDestination own() throws JMSException {
    checkOpen();
    if (destination == null) {
      throw new UnsupportedOperationException("this producer has no destination; give one to send");
    }
    return destination;
  }

  private EscrowDestination named(Destination to) throws JMSException {
    checkOpen();
    if (destination != null) {
      throw new UnsupportedOperationException("this producer sends only to " + destination
          + "; leave the destination out, or make a producer without one");
    }
    return Destinations.own(to);
  }

  private Outgoing.Options defaults() throws JMSException {
    checkOpen();
    return options;
  }

  private Outgoing.Options with(int mode, int priority, long timeToLive) throws JMSException {
    return Outgoing.Options.of(mode, priority, timeToLive, defaults().delay());
  }

  private static CompletionListener required(CompletionListener listener) {
    Require.that(listener != null, "the CompletionListener is null");
    return listener;
  }

  private void checkOpen() throws IllegalStateException {
    session.checkOpen();
    if (closed) {
      throw Failures.closed("producer");
    }
  }
}
