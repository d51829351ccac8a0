package escrow.jms.internal.simplified;

import static escrow.jms.internal.Failures.runUnchecked;
import static escrow.jms.internal.Failures.unchecked;

import escrow.jms.internal.BodyReceiver;
import jakarta.jms.JMSConsumer;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageListener;

/** A classic consumer, with unchecked exceptions. */
public final class SimpleConsumer implements JMSConsumer {
  private final SimpleContext context;
  private final MessageConsumer consumer;
  private volatile MessageListener listener;

  SimpleConsumer(SimpleContext context, MessageConsumer consumer) {
    this.context = context;
    this.consumer = consumer;
  }

  @Override
  public String getMessageSelector() {
    return unchecked(consumer::getMessageSelector);
  }

  @Override
  public MessageListener getMessageListener() {
    return unchecked(consumer::getMessageListener) == null ? null : listener;
  }

  @Override
  public void setMessageListener(MessageListener given) {
    runUnchecked(() -> consumer.setMessageListener(
        given == null ? null : message -> given.onMessage(context.noteReceived(message))));
    listener = given;
  }

  @Override
  public Message receive() {
    return context.noteReceived(unchecked(consumer::receive));
  }

  @Override
  public Message receive(long timeout) {
    return context.noteReceived(unchecked(() -> consumer.receive(timeout)));
  }

  @Override
  public Message receiveNoWait() {
    return context.noteReceived(unchecked(consumer::receiveNoWait));
  }

  @Override
  public <T> T receiveBody(Class<T> wanted) {
    return receiveBody(wanted, 0);
  }

  @Override
  public <T> T receiveBody(Class<T> wanted, long timeout) {
    Message message = consumer instanceof BodyReceiver receiver
        ? context.noteReceived(unchecked(() -> receiver.receiveWithBody(wanted, timeout)))
        : timeout < 0 ? receiveNoWait() : receive(timeout);
    return message == null ? null : unchecked(() -> BodyReceiver.bodyOf(message, wanted));
  }

  @Override
  public <T> T receiveBodyNoWait(Class<T> wanted) {
    return receiveBody(wanted, -1);
  }

  @Override
  public void close() {
    runUnchecked(consumer::close);
  }
}
