package escrow.jms.internal.classic;

import escrow.jms.EscrowQueue;
import escrow.jms.EscrowTopic;
import escrow.jms.internal.Destinations;
import escrow.jms.internal.delivery.Source;
import escrow.jms.internal.delivery.Sources;
import escrow.jms.internal.message.JmsBytesMessage;
import escrow.jms.internal.message.JmsMapMessage;
import escrow.jms.internal.message.JmsMessage;
import escrow.jms.internal.message.JmsObjectMessage;
import escrow.jms.internal.message.JmsStreamMessage;
import escrow.jms.internal.message.JmsTextMessage;
import jakarta.jms.BytesMessage;
import jakarta.jms.Destination;
import jakarta.jms.IllegalStateException;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.ObjectMessage;
import jakarta.jms.Queue;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueReceiver;
import jakarta.jms.QueueSender;
import jakarta.jms.QueueSession;
import jakarta.jms.StreamMessage;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TextMessage;
import jakarta.jms.Topic;
import jakarta.jms.TopicPublisher;
import jakarta.jms.TopicSession;
import jakarta.jms.TopicSubscriber;
import java.io.Serializable;

/** The part of a session that only makes things: messages, destinations, producers, consumers. */
public abstract class SessionBase implements QueueSession, TopicSession {
  final JmsConnection connection;
  final ConnectionCore core;
  private final Domain domain;

  SessionBase(JmsConnection connection, Domain domain) {
    this.connection = connection;
    this.core = connection.core;
    this.domain = domain;
  }

  abstract void checkOpen() throws IllegalStateException;

  abstract JmsProducer newProducer(Destination destination) throws JMSException;

  abstract JmsConsumer newConsumer(Sources.Interest interest, Source source) throws JMSException;

  abstract QueueBrowser newBrowser(Sources.Interest interest) throws JMSException;

  @Override
  public Message createMessage() throws JMSException {
    checkOpen();
    return new JmsMessage();
  }

  @Override
  public TextMessage createTextMessage() throws JMSException {
    return createTextMessage(null);
  }

  @Override
  public TextMessage createTextMessage(String text) throws JMSException {
    checkOpen();
    return new JmsTextMessage(text);
  }

  @Override
  public BytesMessage createBytesMessage() throws JMSException {
    checkOpen();
    return new JmsBytesMessage();
  }

  @Override
  public MapMessage createMapMessage() throws JMSException {
    checkOpen();
    return new JmsMapMessage();
  }

  @Override
  public StreamMessage createStreamMessage() throws JMSException {
    checkOpen();
    return new JmsStreamMessage();
  }

  @Override
  public ObjectMessage createObjectMessage() throws JMSException {
    checkOpen();
    return new JmsObjectMessage();
  }

  @Override
  public ObjectMessage createObjectMessage(Serializable object) throws JMSException {
    ObjectMessage message = createObjectMessage();
    message.setObject(object);
    return message;
  }

  @Override
  public Queue createQueue(String name) throws JMSException {
    checkOpenFor(Domain.QUEUES);
    return (Queue) Destinations.own(new EscrowQueue(name));
  }

  @Override
  public Topic createTopic(String name) throws JMSException {
    checkOpenFor(Domain.TOPICS);
    return (Topic) Destinations.own(new EscrowTopic(name));
  }

  @Override
  public TemporaryQueue createTemporaryQueue() throws JMSException {
    checkOpenFor(Domain.QUEUES);
    return core.temporaries.createQueue();
  }

  @Override
  public TemporaryTopic createTemporaryTopic() throws JMSException {
    checkOpenFor(Domain.TOPICS);
    return core.temporaries.createTopic();
  }

  @Override
  public MessageProducer createProducer(Destination destination) throws JMSException {
    return newProducer(destination);
  }

  @Override
  public QueueSender createSender(Queue queue) throws JMSException {
    return newProducer(queue);
  }

  @Override
  public TopicPublisher createPublisher(Topic topic) throws JMSException {
    return newProducer(topic);
  }

  @Override
  public MessageConsumer createConsumer(Destination destination) throws JMSException {
    return consume(destination, null, false);
  }

  @Override
  public MessageConsumer createConsumer(Destination destination, String selector)
      throws JMSException {
    return consume(destination, selector, false);
  }

  @Override
  public MessageConsumer createConsumer(Destination destination, String selector, boolean noLocal)
      throws JMSException {
    return consume(destination, selector, noLocal);
  }

  @Override
  public QueueReceiver createReceiver(Queue queue) throws JMSException {
    return consume(queue, null, false);
  }

  @Override
  public QueueReceiver createReceiver(Queue queue, String selector) throws JMSException {
    return consume(queue, selector, false);
  }

  @Override
  public TopicSubscriber createSubscriber(Topic topic) throws JMSException {
    return consume(topic, null, false);
  }

  @Override
  public TopicSubscriber createSubscriber(Topic topic, String selector, boolean noLocal)
      throws JMSException {
    return consume(topic, selector, noLocal);
  }

  @Override
  public MessageConsumer createSharedConsumer(Topic topic, String name) throws JMSException {
    return createSharedConsumer(topic, name, null);
  }

  @Override
  public MessageConsumer createSharedConsumer(Topic topic, String name, String selector)
      throws JMSException {
    checkOpenFor(Domain.TOPICS);
    Sources.Interest interest = interestIn(topic, selector, false);
    return newConsumer(interest, core.sources.openShared(interest, connection.clientId(), name));
  }

  @Override
  public TopicSubscriber createDurableSubscriber(Topic topic, String name) throws JMSException {
    return consumeDurably(topic, name, null, false, false);
  }

  @Override
  public TopicSubscriber createDurableSubscriber(Topic topic, String name, String selector,
      boolean noLocal) throws JMSException {
    return consumeDurably(topic, name, selector, noLocal, false);
  }

  @Override
  public MessageConsumer createDurableConsumer(Topic topic, String name) throws JMSException {
    return consumeDurably(topic, name, null, false, false);
  }

  @Override
  public MessageConsumer createDurableConsumer(Topic topic, String name, String selector,
      boolean noLocal) throws JMSException {
    return consumeDurably(topic, name, selector, noLocal, false);
  }

  @Override
  public MessageConsumer createSharedDurableConsumer(Topic topic, String name) throws JMSException {
    return consumeDurably(topic, name, null, false, true);
  }

  @Override
  public MessageConsumer createSharedDurableConsumer(Topic topic, String name, String selector)
      throws JMSException {
    return consumeDurably(topic, name, selector, false, true);
  }

  @Override
  public void unsubscribe(String name) throws JMSException {
    checkOpenFor(Domain.TOPICS);
    core.sources.unsubscribe(connection.clientId(), name);
  }

  @Override
  public QueueBrowser createBrowser(Queue queue) throws JMSException {
    return createBrowser(queue, null);
  }

  @Override
  public QueueBrowser createBrowser(Queue queue, String selector) throws JMSException {
    checkOpenFor(Domain.QUEUES);
    return newBrowser(interestIn(queue, selector, false));
  }

  private JmsConsumer consume(Destination destination, String selector, boolean noLocal)
      throws JMSException {
    checkOpen();
    Sources.Interest interest = interestIn(destination, selector, noLocal);
    return newConsumer(interest, core.sources.open(interest));
  }

  private JmsConsumer consumeDurably(
      Topic topic, String name, String selector, boolean noLocal, boolean shared)
      throws JMSException {
    checkOpenFor(Domain.TOPICS);
    Sources.Interest interest = interestIn(topic, selector, noLocal);
    return newConsumer(
        interest, core.sources.openDurable(interest, connection.clientId(), name, shared));
  }

  private Sources.Interest interestIn(Destination destination, String selector, boolean noLocal)
      throws JMSException {
    return Sources.Interest.of(destination, selector, noLocal ? connection.sender() : null);
  }

  private void checkOpenFor(Domain needed) throws IllegalStateException {
    checkOpen();
    domain.require(needed);
  }
}
