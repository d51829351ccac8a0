package escrow.jms.internal.classic;

import escrow.jms.internal.BodyReceiver;
import escrow.jms.internal.Failures;
import escrow.jms.internal.delivery.Dispatcher;
import escrow.jms.internal.delivery.Feed;
import escrow.jms.internal.delivery.Lease;
import escrow.jms.internal.delivery.Sources;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatException;
import jakarta.jms.MessageListener;
import jakarta.jms.Queue;
import jakarta.jms.QueueReceiver;
import jakarta.jms.Topic;
import jakarta.jms.TopicSubscriber;

/** A consumer of any domain. */
public final class JmsConsumer implements QueueReceiver, TopicSubscriber, BodyReceiver {
  private final JmsSession session;
  private final Sources.Interest interest;
  private final Feed feed;
  private volatile MessageListener listener;
  private volatile boolean closed;

  JmsConsumer(JmsSession session, Sources.Interest interest, Feed feed) {
    this.session = session;
    this.interest = interest;
    this.feed = feed;
  }

  @Override
  public String getMessageSelector() throws JMSException {
    checkOpen();
    return interest.selector();
  }

  @Override
  public Queue getQueue() throws JMSException {
    checkOpen();
    return (Queue) interest.destination();
  }

  @Override
  public Topic getTopic() throws JMSException {
    checkOpen();
    return (Topic) interest.destination();
  }

  @Override
  public boolean getNoLocal() throws JMSException {
    checkOpen();
    return interest.notFrom() != null;
  }

  @Override
  public MessageListener getMessageListener() throws JMSException {
    checkOpen();
    return listener;
  }

  @Override
  public void setMessageListener(MessageListener given) throws JMSException {
    checkOpen();
    listener = given;
    session.dispatcher
        .setListener(feed, given == null ? null : lease -> session.deliver(lease, given));
  }

  @Override
  public Message receive() throws JMSException {
    return receive(0);
  }

  @Override
  public Message receive(long timeout) throws JMSException {
    return receiveWithBody(null, timeout);
  }

  @Override
  public Message receiveNoWait() throws JMSException {
    return receive(-1);
  }

  /** {@code wanted} is null for any message. */
  @Override
  public Message receiveWithBody(Class<?> wanted, long timeout) throws JMSException {
    checkOpen();
    if (listener != null) {
      throw new IllegalStateException("a consumer that has a MessageListener cannot receive");
    }
    session.work.beginReceive();
    long wait = timeout == 0 ? Dispatcher.FOREVER : Math.max(0, timeout);
    return session.dispatcher.receive(feed, wait, lease -> take(lease, wanted));
  }

  @Override
  public void close() {
    if (!closed) {
      session.dispatcher.close(feed);
      closed = true;
      session.core.stream.awaitTracked();
    }
  }

  private Message take(Lease lease, Class<?> wanted) throws JMSException {
    Message message = session.decode(lease);
    if (wanted != null && session.work.acknowledgesReceives()) {
      try {
        BodyReceiver.bodyOf(message, wanted);
      } catch (MessageFormatException e) {
        session.dispatcher.unread(feed, lease);
        throw e;
      }
    }
    return session.work.admit(lease, false) ? message : null;
  }

  private void checkOpen() throws IllegalStateException {
    session.checkOpen();
    if (closed) {
      throw Failures.closed("consumer");
    }
  }
}
